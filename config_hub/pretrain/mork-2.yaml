# Mork-2: 97,536,768 parameters, held at a constant rate for 30,000 steps. mork-2-cooldown.yaml finishes it.
# Data: litkiln prepare --config config_hub/prepare/mork-2.yaml
model_name: mork-2
model_config:
  name: mork-2
  n_layer: 12
  n_head: 12
  n_embd: 768
  intermediate_size: 2048
  block_size: 512
  vocab_size: 16384
  norm_class_name: RMSNorm
  norm_eps: 1.0e-6
  mlp_class_name: LLaMAMLP
  bias: false
  parallel_residual: false
  rotary_percentage: 1.0
tokenizer_dir: data/mork-2/tokenizer
out_dir: out/pretrain/mork-2
resume: auto
seed: 1337
data:
  class_path: recipes.Pretrain
  init_args:
    sources: {data/mork-2/cosmopedia: 3, data/mork-2/python-edu: 3, data/mork-2/fineweb-edu: 2}
    decay_fraction: 0
    init: gpt2
optimizer:
  class_path: torch.optim.AdamW
  # 8e-4 is Mork-2's default. Its author turned the rate down during the long run, and did not publish how far.
  init_args: {lr: 8.0e-4, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, decay_embeddings: true}
train:
  max_tokens: 983_040_000
  global_batch_size: 64
  micro_batch_size: 16
  lr_warmup_steps: 100
  max_norm: 1.0
  tie_embeddings: true
  save_interval: 1000
eval: {interval: 100, max_iters: 125}  # 1,024,000 tokens

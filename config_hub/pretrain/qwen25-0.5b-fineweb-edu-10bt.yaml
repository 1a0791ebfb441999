# Qwen2.5-0.5B's architecture and tokenizer, 630,167,424 parameters, from random weights on FineWeb-Edu.
# Data: litkiln prepare --config config_hub/prepare/fineweb-edu-10bt.yaml
model_name: Qwen2.5-0.5B
tokenizer_dir: data/qwen/fineweb-edu/tokenizer
out_dir: out/pretrain/qwen25-0.5b-fineweb-edu-10bt-lit  # where the FineMath stage looks; no conversion comes between
resume: auto
seed: 42
# The published run logged to W&B. To upload yours too, add: logger_name: wandb
data:
  class_path: recipes.Pretrain
  init_args:
    sources: {data/qwen/fineweb-edu: 1}
    schedule: cosine
    init: neox
optimizer:
  class_path: torch.optim.AdamW
  init_args: {lr: 4.0e-4, betas: [0.9, 0.95], weight_decay: 0.1, decay_embeddings: true}
train:
  max_tokens: 10_000_000_000
  max_seq_length: 2048
  global_batch_size: 512
  micro_batch_size: 8
  lr_warmup_steps: 1000
  min_lr: 4.0e-5
  max_norm: 1.0
  tie_embeddings: false
  save_interval: 2000
eval: {interval: 1000, max_iters: 50}  # 800 sequences, as published, but held out

# Mork-1.1's shape, 29,368,832 parameters, with Mork-2's optimiser. Depth, heads, width and vocabulary are published;
# the MLP's size is inferred from the total. Its corpus is private, so this names the demo's: put your own here.
model_name: mork-1.1
model_config:
  name: mork-1.1
  n_layer: 8
  n_head: 8
  n_embd: 512
  intermediate_size: 1536
  block_size: 512
  vocab_size: 4096
  norm_class_name: RMSNorm
  norm_eps: 1.0e-6
  mlp_class_name: LLaMAMLP
  bias: false
  parallel_residual: false
  rotary_percentage: 1.0
out_dir: out/pretrain/mork-1.1
resume: auto
seed: 1337
data:
  class_path: recipes.Pretrain
  init_args:
    sources: {data/demo/code: 3, data/demo/prose: 1}
optimizer:
  class_path: torch.optim.AdamW
  init_args: {lr: 8.0e-4, betas: [0.9, 0.95], weight_decay: 0.1, decay_embeddings: true}
train: {max_tokens: 10_000_000, global_batch_size: 32, micro_batch_size: 16, lr_warmup_steps: 100, tie_embeddings: true}
eval: {interval: 100, max_iters: 20}

# A model small enough to train on a laptop in about two minutes, on the shards that `make prepare` writes.
model_name: demo
model_config:
  name: demo
  n_layer: 4
  n_head: 4
  n_embd: 128
  intermediate_size: 384
  block_size: 256
  vocab_size: 4096
  norm_class_name: RMSNorm
  norm_qk: true
  mlp_class_name: LLaMAMLP
  bias: false
  parallel_residual: false
  rotary_percentage: 1.0
tokenizer_dir: data/demo/tokenizer
out_dir: out/demo/run
resume: auto
devices: 1
data:
  class_path: recipes.Pretrain
  init_args:
    sources: {data/demo/code: 3, data/demo/prose: 1}
optimizer: Muon
train: {max_tokens: 1_228_800, global_batch_size: 16, micro_batch_size: 16, save_interval: 100}
eval: {interval: 50, max_iters: 4}

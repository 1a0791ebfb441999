# The FineWeb-Edu model, continued on FineMath-4plus for 9,155 steps, with the settings of the published run.
# Data: litkiln prepare --config config_hub/prepare/finemath-4plus.yaml
model_name: Qwen2.5-0.5B
tokenizer_dir: data/qwen/finemath/tokenizer
initial_checkpoint_dir: out/pretrain/qwen25-0.5b-fineweb-edu-10bt-lit
out_dir: out/pretrain/qwen25-0.5b-finemath-4plus
resume: auto
seed: 42
# The published run logged to W&B. To upload yours too, add: logger_name: wandb
data:
  class_path: recipes.Pretrain
  init_args:
    sources: {data/qwen/finemath: 1}
    schedule: cosine
optimizer:
  class_path: torch.optim.AdamW
  init_args: {lr: 4.0e-4, betas: [0.9, 0.95], weight_decay: 0.1, decay_embeddings: true}
train:
  max_tokens: 9_600_000_000
  max_seq_length: 2048
  global_batch_size: 512
  micro_batch_size: 8
  lr_warmup_steps: 1000
  min_lr: 4.0e-5
  max_norm: 1.0
  tie_embeddings: false
  save_interval: 1000
eval: {interval: 1000, max_iters: 50}  # 800 sequences, as published, but held out

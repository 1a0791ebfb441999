# OLMo-1B: 1,176,764,416 parameters, 739,328 steps.
# Data: litkiln prepare --config config_hub/prepare/dolma.yaml
model_name: OLMo-1B-hf  # LitGPT builds LayerNorm without gain or bias for a name with "OLMo" in it
tokenizer_dir: data/dolma/wiki/tokenizer
out_dir: out/pretrain/olmo-1b
resume: auto
data:
  class_path: recipes.Pretrain
  init_args:
    sources:  # billions of tokens in Dolma v1.6
      data/dolma/common-crawl: 2281
      data/dolma/stack: 411
      data/dolma/c4: 198
      data/dolma/reddit: 89
      data/dolma/pes2o: 70
      data/dolma/gutenberg: 6.0
      data/dolma/wiki: 4.3
    schedule: cosine
    warmup_from: 0.1
    init: mitchell
optimizer:
  class_path: torch.optim.AdamW
  init_args: {lr: 4.0e-4, betas: [0.9, 0.95], eps: 1.0e-5, weight_decay: 0.1}
train:
  max_tokens: 3_100_966_387_712
  global_batch_size: 2048
  micro_batch_size: 8
  lr_warmup_steps: 2000
  min_lr: 4.0e-5
  max_norm: 1.0
  tie_embeddings: true
  save_interval: 10000
eval: {interval: 1000, max_iters: 100}

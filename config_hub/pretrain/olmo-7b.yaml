# OLMo-7B: 6,888,095,744 parameters, 2.5 trillion tokens. On 80 GB devices it is sharded, and needs several.
# Data: litkiln prepare --config config_hub/prepare/dolma.yaml
model_name: OLMo-7B-hf  # LitGPT builds LayerNorm without gain or bias for a name with "OLMo" in it
tokenizer_dir: data/dolma/wiki/tokenizer
out_dir: out/pretrain/olmo-7b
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
    schedule: linear
    warmup_from: 0.1
    init: mitchell
    early_max_norm: [1000, 10]
optimizer:
  class_path: torch.optim.AdamW
  init_args: {lr: 3.0e-4, betas: [0.9, 0.95], eps: 1.0e-5, weight_decay: 0.1}
train:
  max_tokens: 2_500_000_000_000
  global_batch_size: 2048
  micro_batch_size: 2
  lr_warmup_steps: 5000
  min_lr: 3.0e-5
  max_norm: 1.0
  tie_embeddings: false
  save_interval: 10000
eval: {interval: 1000, max_iters: 100}

# Mork-2's SFT: two epochs on filtered code instructions and chat, from the cooled model.
# Data: litkiln prepare --config config_hub/prepare/mork-2-sft.yaml
model_name: mork-2
initial_checkpoint_dir: out/pretrain/mork-2-cooldown
out_dir: out/sft/mork-2
resume: auto
seed: 1337
data:
  class_path: recipes.SFT
  init_args:
    sources: {data/mork-2/sft: 1}
    decay_fraction: 0.25
optimizer:
  class_path: torch.optim.AdamW
  init_args: {lr: 1.0e-4, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, decay_embeddings: true}
train: {epochs: 2, global_batch_size: 64, micro_batch_size: 16, lr_warmup_steps: 50, max_norm: 1.0, save_interval: 400}
eval: {interval: 100, max_iters: 125}

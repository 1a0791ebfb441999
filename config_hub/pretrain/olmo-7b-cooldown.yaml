# OLMo's last 1,000 steps, from a tenth of the peak rate to 0.
model_name: OLMo-7B-hf
initial_checkpoint_dir: out/pretrain/olmo-7b
out_dir: out/pretrain/olmo-7b-cooldown
resume: auto
data:
  class_path: recipes.Cooldown
  init_args: {steps: 1000}
train: {micro_batch_size: 2}
eval: {interval: 100, max_iters: 100}

# OLMo's last 1,000 steps, from a tenth of the peak rate to 0. The paper reports them for the 7B model only.
model_name: OLMo-1B-hf
initial_checkpoint_dir: out/pretrain/olmo-1b
out_dir: out/pretrain/olmo-1b-cooldown
resume: auto
data:
  class_path: recipes.Cooldown
  init_args: {steps: 1000}
train: {micro_batch_size: 8}
eval: {interval: 100, max_iters: 100}

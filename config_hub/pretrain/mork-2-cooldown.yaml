# Mork-2's cooldown: 2,000 steps from step 30,000. Model, optimiser and data are the snapshot's.
# Its earlier one: --initial_checkpoint_dir out/pretrain/mork-2/step-00018000 --data.steps 1000 --out_dir NEW_FOLDER
model_name: mork-2
initial_checkpoint_dir: out/pretrain/mork-2/final
out_dir: out/pretrain/mork-2-cooldown
resume: auto
data:
  class_path: recipes.Cooldown
  init_args: {steps: 2000}
train: {micro_batch_size: 16, save_interval: 1000}
eval: {interval: 100, max_iters: 125}

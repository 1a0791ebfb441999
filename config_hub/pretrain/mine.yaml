# A small model on your own text. `--data.depth 8` makes it larger, and `litkiln plan` prices that first.
# Data: litkiln prepare notes/ --vocab-size 8192 --out data/mine
model_name: mine
model_config: {block_size: 512}
out_dir: out/mine
resume: auto
data:
  class_path: recipes.Pretrain
  init_args:
    depth: 4
    sources: {data/mine: 1}
optimizer: Muon
train: {epochs: 4, save_interval: 500}
eval: {interval: 100, max_iters: 8}

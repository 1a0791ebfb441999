# Your own conversations, on the model from pretrain/mine.yaml.
# Data: litkiln prepare chats.jsonl --sft --tokenizer out/mine/final --out data/mine-chat
model_name: mine
initial_checkpoint_dir: out/mine
out_dir: out/mine-chat
resume: auto
data:
  class_path: recipes.SFT
  init_args:
    sources: {data/mine-chat: 1}
optimizer: Muon
train: {epochs: 2, global_batch_size: 8, save_interval: 500}
eval: {interval: 100, max_iters: 8}

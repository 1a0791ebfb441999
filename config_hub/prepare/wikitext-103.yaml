# WikiText-103, one article a row, with Pythia's tokenizer, as BakaLLM used it.
# Validation is held out of the training split, so the published validation and test splits stay unseen.
out: data/wikitext-103
tokenizer: EleutherAI/pythia-70m
val_fraction: 0.005
sources:
  wikitext:
    path: hf://datasets/iohadrubin/wikitext-103-raw-v1/**/*train*.parquet
    license: cc-by-sa-3.0

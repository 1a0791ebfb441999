# Mork-2's pretraining mix: 8 GB of text, about 2 billion tokens, and a tokenizer trained on it.
# The budgets also give the ratio, 3:3:2, in which the tokenizer's sample is drawn.
out: data/mork-2
tokenizer: {vocab_size: 16384, min_frequency: 2, sample_bytes: 134217728, sample_every: 25}
val_fraction: 0.01
sources:
  cosmopedia:
    path: hf://datasets/HuggingFaceTB/smollm-corpus/cosmopedia-v2/*.parquet
    license: odc-by
    max_bytes: 3e9
    min_chars: 200
    max_chars: 500000
  python-edu:
    path: hf://datasets/HuggingFaceTB/smollm-corpus/python-edu/*.parquet
    license: odc-by; each file keeps the licence of its repository
    max_bytes: 3e9
    min_chars: 200
    blobs:
      url: https://softwareheritage.s3.amazonaws.com/content/{blob_id}
      suffix: .py
      min_bytes: 4096
      max_bytes: 100000
  fineweb-edu:
    path: hf://datasets/HuggingFaceTB/smollm-corpus/fineweb-edu-dedup/*.parquet
    license: odc-by
    max_bytes: 2e9
    min_chars: 200
    max_chars: 500000

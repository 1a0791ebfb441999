# FineMath-4plus, 9.6 billion tokens, for qwen25-0.5b-finemath-4plus. The shards take about 40 GB.
out: data/qwen
tokenizer: Qwen/Qwen2.5-0.5B
val_fraction: 0.001  # as for FineWeb-Edu, so that a page that is in both is held out of both
sources:
  finemath:
    path: hf://datasets/HuggingFaceTB/finemath/finemath-4plus/train-*.parquet
    license: odc-by

# FineWeb-Edu's sample of 10 billion tokens, for qwen25-0.5b-fineweb-edu-10bt. The shards take about 40 GB.
out: data/qwen
tokenizer: Qwen/Qwen2.5-0.5B
val_fraction: 0.001
sources:
  fineweb-edu:
    path: hf://datasets/HuggingFaceFW/fineweb-edu/sample/10BT/*.parquet
    license: odc-by

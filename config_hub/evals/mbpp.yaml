# MBPP's 257 sanitized test problems (Austin et al. 2021), CC BY 4.0.
kind: code
samples: 5
max_new_tokens: 160
data:
  file: sanitized-mbpp.json
  hub: google-research-datasets/mbpp
  hub_files: [sanitized/test-00000-of-00001.parquet]
  between: {task_id: [11, 510]}
decontaminate:  # all 974 problems, since the splits resemble each other
  text: [text]
  code: [code]
  data:
    file: mbpp.jsonl
    hub: google-research-datasets/mbpp
    hub_files:
      - full/prompt-00000-of-00001.parquet
      - full/test-00000-of-00001.parquet
      - full/validation-00000-of-00001.parquet
      - full/train-00000-of-00001.parquet

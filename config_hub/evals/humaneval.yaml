# HumanEval (Chen et al. 2021), MIT.
kind: code
samples: 10
max_new_tokens: 384
data:
  file: HumanEval.jsonl
  hub: openai/openai_humaneval
  hub_files: [openai_humaneval/test-00000-of-00001.parquet]
decontaminate: {text: [prompt], code: [prompt, canonical_solution]}

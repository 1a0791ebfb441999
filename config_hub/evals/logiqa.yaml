# LogiQA (Liu et al. 2020).
kind: choice
data:
  file: logiqa_validation.jsonl
  hub: EleutherAI/logiqa
  revision: refs/convert/parquet
  hub_files: [logiqa/validation/0000.parquet]
context: |-
  Passage: {{ context }}
  Question: {{ question }}
  Choices:
  A. {{ options[0] }}
  B. {{ options[1] }}
  C. {{ options[2] }}
  D. {{ options[3] }}
  Answer:
choices: options
answer: "'abcd'.index(label.strip())"
primary: acc
decontaminate: {text: [context]}

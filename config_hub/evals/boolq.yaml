# BoolQ (Clark et al. 2019), CC BY-SA 3.0. Its two published layouts name the answer differently.
kind: choice
data:
  file: boolq_validation.jsonl
  hub: aps/super_glue
  hub_files: [boolq/validation-00000-of-00001.parquet]
context: "{{ passage }}\nQuestion: {{ question }}?\nAnswer:"
choices: "['no', 'yes']"
answer: (label if label is defined else answer) | int
primary: acc
decontaminate: {text: [question]}

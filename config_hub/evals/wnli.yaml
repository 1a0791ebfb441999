# WNLI (Levesque et al. 2012), from GLUE.
kind: choice
data:
  file: wnli_validation.jsonl
  hub: nyu-mll/glue
  hub_files: [wnli/validation-00000-of-00001.parquet]
context: "{{ sentence1 }}\nQuestion: {{ sentence2 }} True or False?\nAnswer:"
choices: "['False', 'True']"
answer: label
primary: acc
decontaminate: {text: [sentence1]}

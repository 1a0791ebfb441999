# WiC (Pilehvar and Camacho-Collados 2019), CC BY-NC 4.0.
kind: choice
data:
  file: wic_validation.jsonl
  hub: aps/super_glue
  hub_files: [wic/validation-00000-of-00001.parquet]
context: |-
  Sentence 1: {{ sentence1 }}
  Sentence 2: {{ sentence2 }}
  Question: Is the word '{{ sentence1[start1:end1] }}' used in the same way in the two sentences above?
  Answer:
choices: "['no', 'yes']"
answer: label
primary: acc
decontaminate: {text: [sentence1, sentence2]}

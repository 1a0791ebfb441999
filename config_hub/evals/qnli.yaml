# QNLI (Wang et al. 2018; Rajpurkar et al. 2016), from GLUE, CC BY-SA 4.0.
kind: choice
data:
  file: qnli_validation.jsonl
  hub: nyu-mll/glue
  hub_files: [qnli/validation-00000-of-00001.parquet]
context: "{{ question }}\n{{ sentence }}\nQuestion: Does this response answer the question?\nAnswer:"
choices: "['yes', 'no']"
answer: label
primary: acc
decontaminate: {text: [question]}

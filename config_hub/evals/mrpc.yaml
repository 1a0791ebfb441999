# MRPC (Dolan and Brockett 2005), from GLUE.
kind: choice
data:
  file: mrpc_validation.jsonl
  hub: nyu-mll/glue
  hub_files: [mrpc/validation-00000-of-00001.parquet]
context: "Sentence 1: {{ sentence1 }}\nSentence 2: {{ sentence2 }}\nQuestion: Do both sentences mean the same thing?\nAnswer:"
choices: "['no', 'yes']"
answer: label
primary: acc
decontaminate: {text: [sentence1, sentence2]}

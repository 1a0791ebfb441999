# SciQ (Welbl et al. 2017), CC BY-NC 3.0.
kind: choice
data:
  file: sciq_validation.jsonl
  hub: allenai/sciq
  hub_files: [data/validation-00000-of-00001.parquet]
context: "{{ support.lstrip() }}\nQuestion: {{ question }}\nAnswer:"
choices: "[distractor1, distractor2, distractor3, correct_answer]"
answer: "3"
primary: acc
decontaminate: {text: [question]}

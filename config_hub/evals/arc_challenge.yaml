# ARC-Challenge (Clark et al. 2018), CC BY-SA 4.0.
kind: choice
data:
  file: arc_challenge_validation.jsonl
  hub: allenai/ai2_arc
  hub_files: [ARC-Challenge/validation-00000-of-00001.parquet]
context: "Question: {{ question }}\nAnswer:"
choices: choices.text
answer: choices.label.index(answerKey)
primary: acc_uncond
decontaminate: {text: [question]}

# OpenBookQA (Mihaylov et al. 2018).
kind: choice
data:
  file: openbookqa_validation.jsonl
  hub: allenai/openbookqa
  hub_files: [main/validation-00000-of-00001.parquet]
context: "{{ question_stem }}"
choices: choices.text
answer: choices.label.index(answerKey.lstrip())
primary: acc_uncond
decontaminate: {text: [question_stem]}

# HEAD-QA in English (Vilares and Gómez-Rodríguez 2019), MIT.
kind: choice
data:
  file: headqa_en_validation.jsonl
  hub: EleutherAI/headqa
  revision: refs/convert/parquet
  hub_files: [en/validation/0000.parquet]
context: "Question: {{ qtext }}\nAnswer:"
choices: answers | map(attribute='atext') | list
answer: ra - 1
primary: acc_uncond
decontaminate: {text: [qtext]}

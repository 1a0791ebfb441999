# WinoGrande (Sakaguchi et al. 2019), CC BY. The choice fills the gap, and the rest of the sentence is scored.
kind: choice
data:
  file: winogrande_validation.jsonl
  hub: allenai/winogrande
  hub_files: [winogrande_xl/validation-00000-of-00001.parquet]
context: "{{ sentence.partition('_')[0] }}{{ choice }}"
choices: "[option1, option2]"
answer: answer | int - 1
continuation: " {{ sentence.partition('_')[2].strip() }}"
primary: acc_token
decontaminate: {text: [sentence]}

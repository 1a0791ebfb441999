# COPA (Roemmele et al. 2011), BSD 2-Clause. A choice follows two spaces, because it does in lm-eval.
kind: choice
data:
  file: copa_validation.jsonl
  hub: aps/super_glue
  hub_files: [copa/validation-00000-of-00001.parquet]
context: "{{ premise.strip()[:-1] }} {{ 'because' if question == 'cause' else 'therefore' }}"
choices: "[choice1, choice2]"
answer: label
continuation: "  {{ choice[0].lower() + choice[1:] }}"
primary: acc
decontaminate: {text: [premise]}

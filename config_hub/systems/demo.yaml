# litkiln demo
small:
  about: A tiny model on the code and documentation of Python's standard library.
  downloads: Nothing.
  time: About three minutes, measured on two CPU cores.

steps:
  prepare:
    run: litkiln prepare --config config_hub/prepare/demo.yaml
    writes: [data/demo]
  pretrain:
    run: litgpt pretrain --config config_hub/pretrain/demo.yaml --out_dir run
    writes: [run/final]
  score-text:
    run: litkiln eval run --tasks heldout
    writes: [run/scores]
  score-code:
    run: litkiln eval run/final --tasks smoke
    writes: [run/scores]
    needs: sandbox
    optional: true
  export:  # after scoring, so that the model card has the scores
    run: litkiln export run hf
    writes: [hf]
  report:
    run: litkiln report run --out report.html
    writes: [report.html]

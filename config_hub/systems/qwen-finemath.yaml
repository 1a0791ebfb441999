# make qwen-finemath
full:
  about: Qwen2.5-0.5B's architecture, from random weights, on 10B tokens of FineWeb-Edu and then on 9.6B of FineMath-4plus.
  downloads: >-
    FineWeb-Edu's sample-10BT and FineMath-4plus, about 80 GB of text before compression if a token is 4 bytes; Qwen2.5's
    tokenizer; GSM8K and MATH-500. The shards take 80 GB more, and the checkpoints up to 200 GB.
  time: >-
    Not measured. Training is 5.8e19 FLOPs: about 40 GPU-hours if an H100 keeps up 400 TFLOP/s. Downloads and scoring come
    on top. `litkiln plan RECIPE` measures your device.
small:
  about: >-
    The small setting: Qwen2.5's tokenizer and block, with 2 layers of width 16, on a sample of FineWeb-Edu. 200 solutions
    from GSM8K's training split stand in for FineMath, and each task is cut to 10 rows. Expect the loss on web text to rise
    again in the second stage, and right answers only by luck.
  downloads: Nothing.
  time: About 2.5 minutes, measured on one core of an AMD EPYC.

steps:
  prepare-fineweb-edu:
    run: litkiln prepare --config config_hub/prepare/fineweb-edu-10bt.yaml
    writes: [data/qwen/fineweb-edu]
    small:
      changes:
        <<: &local {tokenizer: $DATA/tokenizers/qwen2.5, val_fraction: 0.15}
        sources.fineweb-edu: {path: $DATA/text/fineweb_edu_text_only.jsonl.gz}

  prepare-finemath:
    run: litkiln prepare --config config_hub/prepare/finemath-4plus.yaml
    writes: [data/qwen/finemath]
    small:
      changes:
        <<: *local
        sources.finemath: {path: $DATA/evals/gsm8k_train_head.jsonl, column: answer, license: mit}

  pretrain:
    run: litgpt pretrain --config config_hub/pretrain/qwen25-0.5b-fineweb-edu-10bt.yaml --out_dir pretrain
    writes: [pretrain/final]
    small:
      changes: &small-model
        devices: 1
        data.compile: false
        model_config: {name: qwen-small, n_layer: 2, n_head: 2, n_query_groups: 1, n_embd: 16, intermediate_size: 96}
        optimizer.lr: 2e-2
        train: {max_seq_length: 128, global_batch_size: 4, lr_warmup_steps: 5, min_lr: 2e-3}
        eval: {interval: 18, max_iters: 1}
        train.max_tokens: 55_296
        train.save_interval: 36

  continue:
    run: litgpt pretrain --config config_hub/pretrain/qwen25-0.5b-finemath-4plus.yaml --initial_checkpoint_dir pretrain --out_dir continued
    writes: [continued/final]
    small:
      changes: {<<: *small-model, train.max_tokens: 18_432, train.save_interval: 18}

  score-pretrain:  # both runs on both corpora, so that forgetting shows
    run: litkiln eval pretrain --replace --tasks heldout,gsm8k,math500 --source data/qwen/fineweb-edu --source data/qwen/finemath
    writes: [pretrain/scores]
    needs: sandbox
    small: &few-rows
      options: --limit 10 --data $DATA/evals --tasks heldout,gsm8k,math500_bpb

  score-continued:
    run: litkiln eval continued --replace --tasks heldout,gsm8k,math500 --source data/qwen/fineweb-edu --source data/qwen/finemath
    writes: [continued/scores]
    small: *few-rows

  export:  # after scoring, so that the model card has the scores
    run: litkiln export continued hf
    writes: [hf]

  report:
    run: litkiln report pretrain continued --out report.html --title "Qwen2.5 on FineWeb-Edu, then FineMath" --about $ABOUT
    writes: [report.html]

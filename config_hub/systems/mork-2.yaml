# make mork-2
full:
  about: A model of 98M parameters learns English and Python from 1.05B tokens, cools down, and learns to follow instructions.
  downloads: >-
    Enough of HuggingFaceTB/smollm-corpus for 8 GB of text, 3 GB of it as single files from Software Heritage; three SFT
    sets of 630,000 rows in all; MBPP and HumanEval. The checkpoints take about 55 GB.
  time: >-
    Not measured. Training is 6.5e17 FLOPs: about 1 hour if an H100 keeps up 200 TFLOP/s, and 22 hours at the speed that
    Mork-2's author reports for a laptop GPU. Downloads and scoring come on top. `litkiln plan RECIPE` measures your device.
small:
  about: >-
    The small setting: Mork-2's steps and optimiser, with 2 layers of width 64. A textbook, Python's standard library,
    FineWeb-Edu, Code Alpaca and Alpaca stand in for its data, and each task is cut to 6 problems. Expect falling losses, and
    no code that passes.
  downloads: Nothing.
  time: About 70 seconds, measured on one core of an AMD EPYC.

steps:
  prepare:  # trains the tokenizer too
    run: litkiln prepare --config config_hub/prepare/mork-2.yaml
    writes: [data/mork-2]
    small:
      changes:
        tokenizer: {vocab_size: 2048, sample_bytes: 2e6, sample_every: 1}
        val_fraction: 0.08
        sources:
          textbook: {path: $DATA/text/openstax_algebra_trigonometry.jsonl.gz, license: cc-by-3.0, max_bytes: 1.5e6}
          python: {path: "stdlib://code", max_bytes: 1.5e6}
          fineweb-edu: {path: $DATA/text/fineweb_edu_text_only.jsonl.gz, license: odc-by}

  prepare-sft:
    run: litkiln prepare --config config_hub/prepare/mork-2-sft.yaml
    writes: [data/mork-2/sft]
    small:
      changes:
        val_fraction: 0.05
        sft: {block_size: 256, benchmarks: $DATA/evals}
        sources:
          code-alpaca:
            path: $DATA/sft/code_alpaca_2k.json.gz
            license: cc-by-nc-4.0
            sft: {allowed_imports: [collections, functools, itertools, json, math, random, re, string], max_examples: 400}
          alpaca: {path: $DATA/sft/alpaca_en_sample.json.gz, license: cc-by-nc-4.0, sft: {max_examples: 50}}

  pretrain:
    run: litgpt pretrain --config config_hub/pretrain/mork-2.yaml --out_dir pretrain
    writes: [pretrain/final]
    small:
      changes:
        <<: &one-core {devices: 1, data.compile: false, eval: {interval: 30, max_iters: 2}}
        model_config: {name: mork-2-small, n_layer: 2, n_head: 2, n_embd: 64, intermediate_size: 192, block_size: 256, vocab_size: 2048}
        data.sources: {data/mork-2/textbook: 3, data/mork-2/python: 3, data/mork-2/fineweb-edu: 2}
        optimizer.lr: 4e-3
        train: {max_tokens: 307_200, global_batch_size: 4, lr_warmup_steps: 20, save_interval: 100}

  cooldown:
    run: litgpt pretrain --config config_hub/pretrain/mork-2-cooldown.yaml --initial_checkpoint_dir pretrain --out_dir cooldown
    writes: [cooldown/final]
    small:
      changes: {<<: *one-core, data.steps: 60}

  sft:
    run: litgpt pretrain --config config_hub/sft/mork-2.yaml --initial_checkpoint_dir cooldown --out_dir sft
    writes: [sft/final]
    small:
      changes: {<<: *one-core, optimizer.lr: 1e-3, train: {global_batch_size: 4, lr_warmup_steps: 10}}

  score-pretrain:
    run: litkiln eval pretrain --replace --tasks smoke,mid,mbpp
    writes: [pretrain/scores]
    needs: sandbox
    small: &few-problems {options: --limit 6 --data $DATA/evals}

  score-cooldown:  # asked both ways, to have each before and after SFT
    run: litkiln eval cooldown --replace --tasks smoke,mid,mbpp,smoke_instruct,mid_instruct,mbpp_instruct
    writes: [cooldown/scores]
    small: *few-problems

  score-sft:
    run: litkiln eval sft --replace --tasks smoke,mid,mbpp,smoke_instruct,mid_instruct,mbpp_instruct
    writes: [sft/scores]
    small: *few-problems

  export:  # after scoring, so that the model card has the scores
    run: litkiln export sft hf
    writes: [hf]

  report:
    run: litkiln report pretrain cooldown sft --out report.html --title Mork-2 --about $ABOUT
    writes: [report.html]

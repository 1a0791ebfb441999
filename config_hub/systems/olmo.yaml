# make olmo
full:
  about: OLMo-1B on 3.1T tokens of Dolma v1.5, curated again and checked against the 15 tasks, with a final decay of 1,000 steps.
  downloads: >-
    All of Dolma v1.5, over 5 TB compressed; three fastText models, 2.1 GB; OLMo's tokenizer; the 15 tasks, HumanEval and MBPP.
    Curation holds up to two copies on disk, the shards take 6 TB more, and the checkpoints 1 TB.
  time: >-
    Not measured. Training is 2.2e22 FLOPs: about 15,000 GPU-hours, or 80 days on 8, if an H100 keeps up 400 TFLOP/s.
    Curation needs a cluster: give its file an `executor`. `litkiln plan RECIPE` measures your device.
small:
  about: >-
    The small setting: OLMo's tokenizer, block and optimiser, with 2 layers of width 32, on curated samples of the web, code
    and Wikipedia. Curation skips its language and toxicity filters, whose fastText models are downloads, and each task is
    cut to 40 rows. Expect falling losses, and scores no better than guessing.
  downloads: Nothing.
  time: About 2 minutes, measured on one core of an AMD EPYC.

steps:
  curate:
    run: litkiln curate --config config_hub/prepare/curate-dolma.yaml
    writes: [data/dolma/curated]
    needs: curate
    changes:  # the published files, which still hold some of the tasks. Without this it reads your own raw text.
      sources:
        common-crawl: &dolma {path: hf://datasets/allenai/dolma/urls/v1_5.txt, urls_matching: /cc_en_(head|middle|tail)/, pipeline: web}
        c4: {<<: *dolma, urls_matching: /c4/}
        stack: {<<: *dolma, urls_matching: /stack/, pipeline: code}
        reddit: {<<: *dolma, urls_matching: /reddit/, pipeline: reference}  # the forum pipelines need the raw dumps' columns
        pes2o: {<<: *dolma, urls_matching: /pes2o/, pipeline: reference}
        gutenberg: {<<: *dolma, urls_matching: /books/, pipeline: books}
        wiki: {<<: *dolma, urls_matching: /wiki/, pipeline: reference}
    small:
      options: --skip language,classifier --data $DATA/evals
      changes:
        sources:
          common-crawl:
            path: [$DATA/text/dolma_cc_en_head-0091.jsonl.gz, $DATA/text/dolma_cc_en_head-0174.jsonl.gz, $DATA/text/c4_en_train_sample.jsonl.gz]
            pipeline: web
          stack: {path: $DATA/text/codesearchnet_python_sample.jsonl.gz, column: code, pipeline: code}
          wiki: {path: $DATA/text/wikipedia_en_sample.jsonl.gz, pipeline: reference}

  prepare:
    run: litkiln prepare --config config_hub/prepare/dolma.yaml
    writes: [data/dolma]
    changes:
      sources:
        common-crawl: {path: data/dolma/curated/common-crawl/documents, license: odc-by}
        stack: {path: data/dolma/curated/stack/documents, license: odc-by}
        c4: {path: data/dolma/curated/c4/documents, license: odc-by}
        reddit: {path: data/dolma/curated/reddit/documents, license: odc-by}
        pes2o: {path: data/dolma/curated/pes2o/documents, license: odc-by}
        gutenberg: {path: data/dolma/curated/gutenberg/documents, license: odc-by}
        wiki: {path: data/dolma/curated/wiki/documents, license: odc-by}
    small:
      changes:
        tokenizer: $DATA/tokenizers/olmo
        val_fraction: 0.05
        sources:
          common-crawl: {path: data/dolma/curated/common-crawl/documents, license: odc-by}
          stack: {path: data/dolma/curated/stack/documents}
          wiki: {path: data/dolma/curated/wiki/documents, license: cc-by-sa}

  pretrain:
    run: litgpt pretrain --config config_hub/pretrain/olmo-1b.yaml --out_dir pretrain
    writes: [pretrain/final]
    small:
      changes:
        <<: &one-core {devices: 1, data.compile: false}
        model_config: {name: OLMo-small, n_layer: 2, n_head: 2, n_embd: 32, intermediate_size: 128, block_size: 128}
        data.sources: {data/dolma/common-crawl: 6, data/dolma/stack: 1, data/dolma/wiki: 1}
        optimizer.lr: 1e-2
        train: {max_tokens: 163_840, global_batch_size: 4, lr_warmup_steps: 10, min_lr: 1e-3, save_interval: 80}
        eval: {interval: 40, max_iters: 1}

  decay:
    run: litgpt pretrain --config config_hub/pretrain/olmo-1b-cooldown.yaml --initial_checkpoint_dir pretrain --out_dir decay
    writes: [decay/final]
    small:
      changes:
        <<: *one-core
        model_name: OLMo-small  # no model of LitGPT's, so the checkpoint's
        data.steps: 40
        eval: {interval: 20, max_iters: 1}

  score-pretrain:
    run: litkiln eval pretrain --replace --tasks olmo_core,olmo_extra
    writes: [pretrain/scores]
    small: &few-rows {options: --limit 40 --data $DATA/evals}

  score-decay:
    run: litkiln eval decay --replace --tasks olmo_core,olmo_extra
    writes: [decay/scores]
    small: *few-rows

  export:  # after scoring, so that the model card has the scores
    run: litkiln export decay hf
    writes: [hf]

  report:
    run: litkiln report pretrain decay --out report.html --title OLMo --about $ABOUT
    writes: [report.html]

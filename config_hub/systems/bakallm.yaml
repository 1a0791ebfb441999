# make bakallm
full:
  about: BakaLLM's experiments and its to-do list, each against its mainline of 191M parameters, on WikiText-103.
  downloads: WikiText-103, about 0.5 GB of text, and Pythia's tokenizer. The checkpoints take up to 14 GB a run.
  time: >-
    Not measured. 66 runs of 700M tokens are 4.2e19 FLOPs: about 120 GPU-hours if an H100 keeps up 100 TFLOP/s on these small
    batches. Each GPU takes one run at a time. `--variants A,B` runs fewer.
small:
  about: >-
    The small setting: BakaLLM's mechanisms, added to a model of 148,000 parameters that has none, on the bytes of WikiText-2.
    It shows that the bench works, and says little about which mechanism wins at BakaLLM's size.
  downloads: Nothing.
  time: About 3 minutes, measured on one core of an AMD EPYC.

steps:
  prepare:
    run: litkiln prepare --config config_hub/prepare/wikitext-103.yaml
    writes: [data]
    small:
      run: litkiln prepare --config config_hub/lab/small-data.yaml
      changes:
        sources.wikitext:
          path: [$DATA/text/wikitext2_test.txt.gz, $DATA/text/wikitext2_validation.txt.gz]
          license: cc-by-sa-3.0

  study:
    run: litkiln ablate config_hub/lab/study.yaml --out study --report report.html --title BakaLLM --about $ABOUT
    writes: [study, report.html]
    small:
      run: litkiln ablate config_hub/lab/small.yaml --out study --report report.html --title BakaLLM --about $ABOUT
      options: --variants xl,rmt,mainline --seeds 1,2,3

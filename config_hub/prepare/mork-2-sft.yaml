# Mork-2's SFT mix: two sets of Python exercises and some general chat, free of the problems it is scored on.
# Prepare mork-2.yaml first, for the tokenizer. Mork-2 kept 139,154 training rows, 27.46M tokens.
out: data/mork-2/sft
tokenizer: data/mork-2/tokenizer
val_fraction: 0.02
sft:
  block_size: 512
  decontaminate: [smoke, mid, mbpp, humaneval]  # Mork-2 did not use HumanEval; litkiln scores on it too

sources:
  educational-instruct:
    path: hf://datasets/OpenCoder-LLM/opc-sft-stage2/educational_instruct/*.parquet
    license: mit
    sft:
      columns: {prompt: [instruction], reply: [code, output]}
      allowed_imports: &standard-library
        [__future__, abc, bisect, cmath, collections, copy, dataclasses, datetime, decimal, enum, fractions, functools,
         heapq, itertools, json, math, operator, random, re, statistics, string, textwrap, typing, unicodedata]

  self-oss-instruct:
    path: hf://datasets/bigcode/self-oss-instruct-sc2-exec-filter-50k/data/train-*.parquet
    license: odc-by
    sft:
      columns: {prompt: [instruction], reply: [response]}
      allowed_imports: *standard-library
      code_if_too_long: true

  smoltalk:
    path: hf://datasets/HuggingFaceTB/smol-smoltalk/data/train-*.parquet
    license: apache-2.0
    sft:
      single_turn: true
      exclude: {source: [self-oss, constraint, contraint]}  # the last is the data set's own spelling
      max_examples: 15000
      even_over: source

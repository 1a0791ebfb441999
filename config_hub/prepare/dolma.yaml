# Dolma v1.5, on which OLMo was trained: seven sources, 3 trillion tokens, 6 TB of shards.
# For a part of it, add `--max-tokens 1e9` (for each source) or give a source its own `max_tokens`.
# The hub holds only a list of addresses. Each file is downloaded, tokenized and removed in its turn.
out: data/dolma
tokenizer: allenai/gpt-neox-olmo-dolma-v1_5
val_fraction: 0.001
sources:
  common-crawl: &dolma
    path: hf://datasets/allenai/dolma/urls/v1_5.txt
    license: odc-by
    urls_matching: /cc_en_(head|middle|tail)/
  stack: {<<: *dolma, urls_matching: /stack/}
  c4: {<<: *dolma, urls_matching: /c4/}
  reddit: {<<: *dolma, urls_matching: /reddit/}
  pes2o: {<<: *dolma, urls_matching: /pes2o/}
  gutenberg: {<<: *dolma, urls_matching: /books/}
  wiki: {<<: *dolma, urls_matching: /wiki/}

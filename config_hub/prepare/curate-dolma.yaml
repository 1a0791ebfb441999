# Dolma's curation (Soldaini et al. 2024), for text that you have gathered: litkiln curate --config THIS_FILE
# The published Dolma, which dolma.yaml prepares, has been through it already.
out: data/dolma/curated

sources:
  common-crawl: {path: data/dolma/raw/common-crawl, pipeline: web}
  c4: {path: data/dolma/raw/c4, pipeline: web}
  stack: {path: data/dolma/raw/stack, column: content, pipeline: code}
  reddit-comments: {path: data/dolma/raw/reddit-comments, column: body, pipeline: reddit-comments}
  reddit-posts: {path: data/dolma/raw/reddit-posts, column: selftext, pipeline: reddit-posts}
  pes2o: {path: data/dolma/raw/pes2o, pipeline: reference}
  gutenberg: {path: data/dolma/raw/gutenberg, pipeline: books}
  wiki: {path: data/dolma/raw/wiki, pipeline: reference}

pipelines:
  web:
    - &english
      language: {model: "https://dl.fbaipublicfiles.com/fasttext/supervised-models/lid.176.bin", label: en, min_score: 0.5}
    - deduplicate: {by: url}
    - deduplicate: {by: document}
    - gopher
    - c4
    - repeats
    # Each of these two models is a download of about 1 GB, and takes as much memory in every worker.
    - classifier: &hate
        model: https://dolma-artifacts.org/fasttext_models/jigsaw_fasttext_bigrams_20230515/jigsaw_fasttext_bigrams_hatespeech_final.bin
        label: toxic
        max_score: 0.4
    - classifier: &nsfw
        model: https://dolma-artifacts.org/fasttext_models/jigsaw_fasttext_bigrams_20230515/jigsaw_fasttext_bigrams_nsfw_final.bin
        label: nsfw
        max_score: 0.4
    - pii
    - deduplicate: {by: paragraph}
    # Dolma keeps out Paloma, its authors' perplexity benchmark. Here it is the tasks that OLMo is scored on.
    - &benchmarks
      decontaminate:
        tasks: [arc_easy, arc_challenge, boolq, copa, hellaswag, openbookqa, piqa, sciq, winogrande,
                headqa_en, logiqa, mrpc, qnli, wic, wnli]

  code:
    - licence_header
    - code
    - secrets
    - repeats
    - pii
    - deduplicate: {by: document}
    - decontaminate: {tasks: [humaneval, mbpp], match: ngram}

  reddit-comments:
    - length: {min_chars: 500, max_chars: 40000}
    - column: {name: score, min: 3}
    - &forums
      column: {name: subreddit, exclude: []}  # name the banned and NSFW forums here
    - *english
    - classifier: {<<: *hate, unit: document}
    - classifier: {<<: *nsfw, unit: document}
    - repeats
    - pii
    - deduplicate: {by: document}
    - *benchmarks

  reddit-posts:
    - length: {min_chars: 400, max_chars: 40000}
    - column: {name: over_18, exclude: [true]}
    - *forums
    - *english
    - classifier: {<<: *hate, unit: document}
    - classifier: {<<: *nsfw, unit: document}
    - repeats
    - pii
    - deduplicate: {by: document}
    - *benchmarks

  books:
    - *english
    - length: {min_words: 25}
    - repeats
    - deduplicate: {by: document}
    - *benchmarks

  reference:
    - length: {min_words: 25}
    - repeats
    - *benchmarks

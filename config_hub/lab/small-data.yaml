# The small study's text. `make bakallm SMALL=1 DATA=DIR` puts WikiText-2's validation and test splits (Merity et al.
# 2016, 2.4 MB) in place of `path`. Any text will do.
out: data/lab-small
tokenizer: {vocab_size: 264}  # all but bare bytes: a model this small has no use for its context, except to spell
val_fraction: 0.08
sources:
  wikitext: {path: my-text/}

# The demo's corpus, offline: the standard library of the Python that runs litkiln.
out: data/demo
tokenizer: {vocab_size: 4096, sample_bytes: 4e6, sample_every: 2}
val_fraction: 0.03
sources:
  code: {path: "stdlib://code"}    # its modules, without their docstrings
  prose: {path: "stdlib://prose"}  # those docstrings, and the help topics

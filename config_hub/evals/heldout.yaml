# Loss and bits per byte on the validation documents of the model's own sources, or of those given with --source.
kind: heldout
max_tokens: 1000000  # from each source

"""Model in, scores out; scores and logs in, report out."""

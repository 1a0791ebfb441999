"""Text in, shards out."""

"""Checkpoint in, Hugging Face folder out."""

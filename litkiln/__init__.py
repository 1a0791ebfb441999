"""From raw text to a verified Hugging Face model, on LitGPT."""

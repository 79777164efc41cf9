"""Texts to logits, for Hugging Face models and for any other callable."""

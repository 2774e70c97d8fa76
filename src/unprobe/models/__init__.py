"""Hugging Face models: loading and checking them, their tokens and layers, and the cache of their vectors."""

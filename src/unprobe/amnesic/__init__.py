"""Amnesic probing: erasing a concept inside a language model, and scoring what that does to its predictions."""

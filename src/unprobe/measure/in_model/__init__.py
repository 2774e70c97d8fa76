"""Fitting edits inside a model, and scoring the model's own predictions under them."""

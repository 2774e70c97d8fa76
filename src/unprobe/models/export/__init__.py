"""Building an eraser into a model's own weights, so that stock libraries load it."""

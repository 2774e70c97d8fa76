"""Whether the model uses a concept: erasing it inside the model, and steering by it."""

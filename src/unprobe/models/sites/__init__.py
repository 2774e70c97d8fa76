"""Reading and editing the hidden states inside a model."""

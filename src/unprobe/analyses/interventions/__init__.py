"""Does the model use this concept? Amnesic probing erases it inside the model, and scores the predictions."""

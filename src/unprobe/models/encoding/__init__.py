"""From a corpus to pooled activations in the cache."""

"""Adding a concept's direction to a decoder's states, at several strengths."""

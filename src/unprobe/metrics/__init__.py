"""What was observed, and the figures with intervals that are derived from it."""

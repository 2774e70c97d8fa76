"""Each verb as a Python function. Its keywords are its options."""

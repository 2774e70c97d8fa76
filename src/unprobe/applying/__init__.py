"""The work of `unprobe apply`: scoring a file of new texts with a saved probe."""

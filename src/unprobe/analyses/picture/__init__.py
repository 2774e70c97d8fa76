"""The test rows at the best layer, in two dimensions."""

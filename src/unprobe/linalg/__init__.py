"""Streaming moments, subspaces and whitening."""

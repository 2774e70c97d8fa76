"""Streaming moments, subspaces and the `Projection` that every eraser produces."""

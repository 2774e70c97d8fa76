"""The work of `unprobe erase`, on vectors that users bring."""

"""One file for each method of erasure, over shared base classes, and the audit of a fitted eraser."""

"""`unprobe export`: fitting an eraser where a model will ship it, and probing the folder that is written."""

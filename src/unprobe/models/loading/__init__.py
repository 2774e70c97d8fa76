"""From a name or a folder to a checked model: revisions, adapters and the stack of blocks."""

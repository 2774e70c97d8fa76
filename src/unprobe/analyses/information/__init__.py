"""How much a layer tells of a task: the length of its labels' code, and what it adds beyond layer 0."""

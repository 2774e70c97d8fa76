"""Which rows of a corpus or a table a task has, and whether its labels are classes or numbers."""

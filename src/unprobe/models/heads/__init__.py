"""Models with a language-modelling head or a classifier, run under edits."""

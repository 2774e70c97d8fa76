"""The command line: verbs, progress bars, and errors as messages. Nothing here imports torch until a verb runs."""

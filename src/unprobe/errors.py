"""The error and the warning that unprobe raises."""


class UnprobeError(ValueError):
    """Bad input, with a message that names the cause. The command line exits with status 2."""


class UnprobeWarning(UserWarning):
    """A result was produced, but it needs care."""


class NoteWarning(UnprobeWarning):
    """A warning that is also kept among the notes of its result."""

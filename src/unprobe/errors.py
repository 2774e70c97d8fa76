"""The error and the warning that unprobe raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnprobeError(ValueError):
    """Bad input, with a message that names the cause. The command line exits with status 2."""


class UnprobeWarning(UserWarning):
    """A result was produced, but it needs care."""


class NoteWarning(UnprobeWarning):
    """A warning that is also kept among the notes of its result."""


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    """Open the block's error with what it is about, if that is named."""
    try:
        yield
    except UnprobeError as error:
        if subject:
            error.args = (f"{subject}: {error}",)
        raise


def missing_extra(reason: str, extra: str) -> UnprobeError:
    return UnprobeError(f"{reason}, from the {extra} extra. In unprobe's clone, run: pip install -e '.[{extra}]'")

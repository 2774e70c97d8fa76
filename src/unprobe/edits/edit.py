"""What every map of states offers."""

from pathlib import Path
from typing import Any, Protocol


class Edit(Protocol):
    """A frozen map from vectors of shape (..., dimensions) to others of the same shape."""

    @property
    def rank(self) -> int | None:
        """The number of directions that it removes, or None if it does not work by removing any."""

    @property
    def needs_labels(self) -> bool:
        """Whether it must be told each row's class, shape (...,), to edit that row."""

    def __call__(self, x: Any, labels: Any = None) -> Any: ...

    def save(self, path: str | Path) -> None: ...

"""A piece of work whose result is stored, and the key that names that result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from unprobe.storage import digest

ALGORITHM_VERSION = 15
"""Raise this whenever a change alters what any job computes, so that no stale result is reused."""
Result = TypeVar("Result", covariant=True)
Found = TypeVar("Found")


class Work(Protocol[Result]):
    """A frozen dataclass, whose class's name and fields are its key.

    A field with `compare=False` is left out. Use that for paths and devices, which have no bearing on the result.
    """

    def run(self, folder: Path) -> Result:
        """Compute a dataclass of plain values and `Array`s. `folder` is the run's."""


@dataclass(frozen=True)
class Job(Generic[Result]):
    """Two jobs of one name are the same job.

    Attributes:
        work: Gives the work, once the jobs in `needs` are done. Their results may be among its settings.
    """

    name: str
    work: Callable[["Done"], Work[Result]] = field(compare=False)
    needs: Sequence["Job[Any]"] = field(compare=False, default=())


class Done:
    """The results of the jobs that finished, and why each of the others did not, by its name."""

    def __init__(self) -> None:
        self._results: dict[Job[Any], Any] = {}
        self.failures: dict[str, str] = {}

    def __setitem__(self, job: Job[Found], result: Found) -> None:
        self._results[job] = result

    def __getitem__(self, job: Job[Found]) -> Found:
        return self._results[job]

    def __contains__(self, job: Job[Any]) -> bool:
        return job in self._results

    def __len__(self) -> int:
        return len(self._results) + len(self.failures)

    def has_tried(self, job: Job[Any]) -> bool:
        return job in self or job.name in self.failures

    def get(self, job: Job[Found]) -> Found | None:
        return self._results.get(job)


def key_of(work: Work[Any]) -> str:
    return digest([ALGORITHM_VERSION, type(work).__name__, _described(work)])


def _described(value: Any) -> Any:
    if is_dataclass(value):
        return {part.name: _described(getattr(value, part.name)) for part in fields(value) if part.compare}
    if isinstance(value, dict):
        return {key: _described(item) for key, item in value.items()}
    return [_described(item) for item in value] if isinstance(value, list | tuple) else value

"""The erasers by the names that studies and the command line use, with what each needs and guarantees."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from unprobe.edits.edit import Edit
from unprobe.erasers.base import Eraser
from unprobe.erasers.inlp import INLP, Round
from unprobe.erasers.leace import LEACE
from unprobe.erasers.mean import MeanProjection
from unprobe.erasers.splince import SPLINCE
from unprobe.errors import UnprobeError
from unprobe.linalg.moments import SharedRows
from unprobe.linalg.rows import Matrix


@dataclass(frozen=True)
class Second:
    """A second concept: the argument of `fit` and the flag that take it, and the word that joins it in a title."""

    argument: str
    joiner: str


@dataclass(frozen=True)
class Rounds:
    """The path of an eraser that trains probes."""

    history: list[Round]
    stop_reason: str

    @property
    def finished(self) -> bool:
        return self.stop_reason == "majority"


@dataclass(frozen=True)
class Fitted:
    """`cautions` is what the fit warned of. Python's own record of that is shared between threads."""

    edit: Edit
    cautions: tuple[str, ...]
    rounds: Rounds | None


@dataclass(frozen=True)
class Method:
    """One eraser.

    Attributes:
        second: The second concept that it needs, if any.
        trains_probes: Whether it takes the probes' settings and dev data, and has a `history_` and a `stop_reason_`.
            Such an eraser is for classes alone.
        exact: Whether it guarantees that no linear probe reads the concept on the training rows.
        spares_second: Whether it is meant to leave as much of the concept as the second one explains.
        projects: Whether its edit is a `Projection`. Only those are audited, and go inside a model.
    """

    title: str
    estimator: Callable[..., Eraser]
    second: Second | None = None
    trains_probes: bool = False
    exact: bool = False
    spares_second: bool = False
    projects: bool = True

    def fit(
        self,
        rows: SharedRows,
        y: np.ndarray,
        second: np.ndarray | None = None,
        dev: tuple[Matrix, np.ndarray] | None = None,
        **probe_settings: Any,
    ) -> Fitted:
        """It is handed all that any eraser could need, and takes what it has declared. Floats are quantities."""
        concepts = {"continuous": y} | ({f"{self.second.argument}_continuous": second} if self.second else {})
        continuous = {
            name: True for name, values in concepts.items() if values is not None and values.dtype.kind == "f"
        }
        eraser = self.estimator(**probe_settings) if self.trains_probes else self.estimator(**continuous)
        eraser._shared = rows
        if self.trains_probes:
            eraser.fit(rows.X, y, dev=dev)
            return Fitted(eraser._edit(), eraser._cautions, Rounds(eraser.history_, eraser.stop_reason_))
        eraser.fit(rows.X, y, **({self.second.argument: second} if self.second else {}))
        return Fitted(eraser._edit(), eraser._cautions, None)


METHODS = {
    "inlp": Method("INLP", INLP, trains_probes=True),
    "leace": Method("LEACE", LEACE, exact=True),
    "conditional": Method("Conditional LEACE", LEACE, Second("given", "given"), spares_second=True),
    "mean": Method("Mean projection", MeanProjection, exact=True),
    "splince": Method("SPLINCE", SPLINCE, Second("preserve", "preserving"), exact=True),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise UnprobeError(f"Unknown eraser {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]


def first_exact(names: Collection[str]) -> str | None:
    """The first exact eraser in the table that is among these."""
    return next((name for name, method in METHODS.items() if method.exact and name in names), None)


def projecting_method(name: str, purpose: str) -> Method:
    if not (method := method_named(name)).projects:
        raise UnprobeError(f"{purpose} needs an eraser that gives a projection, and {name} does not.")
    return method

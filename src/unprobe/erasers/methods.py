"""The erasers by the names that studies and the command line use, with what each needs and guarantees."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unprobe.corpus.wording import name_some
from unprobe.edits.class_maps import ClassMaps
from unprobe.edits.edit import Edit
from unprobe.erasers.ablation import MeanAblation
from unprobe.erasers.base import Eraser
from unprobe.erasers.covariance import CovarianceProjection
from unprobe.erasers.inlp import INLP, Round
from unprobe.erasers.leace import LEACE
from unprobe.erasers.mean import MeanProjection
from unprobe.erasers.oracle import OracleLEACE
from unprobe.erasers.quadratic import QuadraticLEACE
from unprobe.erasers.splince import SPLINCE
from unprobe.erasers.transport import ClassTransport
from unprobe.errors import UnprobeError
from unprobe.linalg.classes import require_room_for_covariances
from unprobe.linalg.moments import SharedRows
from unprobe.linalg.rows import Matrix


@dataclass(frozen=True)
class Second:
    """A second concept: the argument of `fit` and the flag that take it, and the word that joins it in a title."""

    argument: str
    joiner: str


@dataclass(frozen=True)
class Setting:
    """The argument of an eraser that its name may give after a colon, as in covariance:50. It is a count or a class."""

    argument: str
    phrase: str
    is_class: bool = False
    value: str | None = None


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
        takes_numbers: Whether it can erase a quantity, and not only classes.
        has_covariances: Whether it works from a covariance for each class.
        exact: Whether it guarantees that no linear probe reads the concept on the training rows.
        spares_second: Whether it is meant to leave as much of the concept as the second one explains.
        projects: Whether its edit is a `Projection`. Any other needs each row's label, and never goes inside a model.
        ablates: How many whole units it sets to their mean, if any. Its controls then do the same to other units.
    """

    title: str
    estimator: Callable[..., Eraser]
    second: Second | None = None
    trains_probes: bool = False
    exact: bool = False
    spares_second: bool = False
    projects: bool = True
    takes_numbers: bool = True
    has_covariances: bool = False
    setting: Setting | None = None
    ablates: int = 0

    @property
    def for_placebos(self) -> "Method":
        """Named units are set beside as many top units of each placebo."""
        return _ablation(TOP_UNITS, [self.ablates]) if self.ablates else self

    def check(self, classes: Sequence[str], width: int, concept: str) -> None:
        """Refuse, before any long work, what `fit` would."""
        if self.has_covariances:
            require_room_for_covariances(len(classes), width)
        if self.setting is None or (value := self.setting.value) is None:
            return
        if self.setting.is_class and value not in classes:
            raise UnprobeError(f"{self.title}: {concept} has no such class. It has {name_some(classes, 30)}.")
        if not self.setting.is_class and not (least := min(len(classes) - 1, width)) <= int(value) <= width:
            raise UnprobeError(f"{self.title}: for {concept}, that must be from {least} to {width}.")

    def most_bytes(self, classes: int, width: int) -> int:
        """Of its saved edit: two float64 factors, or a matrix for each class."""
        if self.ablates:
            return 2 * 8 * width * self.ablates
        if self.has_covariances and not self.projects:
            return 8 * classes * width**2
        return 2 * 8 * width * (width if self.trains_probes or self.has_covariances else min(width, classes))

    def _own_settings(self, classes: Sequence[str] | None) -> dict[str, object]:
        if self.setting is None or (value := self.setting.value) is None:
            return {}
        if not self.setting.is_class:
            return {self.setting.argument: int(value)}
        return {self.setting.argument: value if classes is None else list(classes).index(value)}

    def fit(
        self,
        rows: SharedRows,
        y: np.ndarray,
        second: np.ndarray | None = None,
        dev: tuple[Matrix, np.ndarray] | None = None,
        classes: Sequence[str] | None = None,
        **settings: Any,
    ) -> Fitted:
        """It is handed all that any eraser could need, and takes what it has declared.

        Floats are quantities. With `classes`, y has positions among those, and the rows that the edit later meets may
        have others. `settings` are those of the probes that it trains, or of the units that it ablates.
        """
        concepts = {"continuous": y} | ({f"{self.second.argument}_continuous": second} if self.second else {})
        continuous = {
            name: True for name, values in concepts.items() if values is not None and values.dtype.kind == "f"
        }
        taken = settings if self.trains_probes or self.ablates else continuous
        eraser = self.estimator(**taken, **self._own_settings(classes))
        eraser._shared = rows
        if self.trains_probes:
            eraser.fit(rows.X, y, dev=dev)
            return Fitted(eraser._edit(), eraser._cautions, Rounds(eraser.history_, eraser.stop_reason_))
        eraser.fit(rows.X, y, **({self.second.argument: second} if self.second else {}))
        if isinstance(edit := eraser._edit(), ClassMaps):
            edit.leaves_others = classes is not None
        return Fitted(edit, eraser._cautions, None)


METHODS = {
    "inlp": Method("INLP", INLP, trains_probes=True, takes_numbers=False),
    "leace": Method("LEACE", LEACE, exact=True),
    "conditional": Method("Conditional LEACE", LEACE, Second("given", "given"), spares_second=True),
    "mean": Method("Mean projection", MeanProjection, exact=True),
    "splince": Method("SPLINCE", SPLINCE, Second("preserve", "preserving"), exact=True),
    "covariance": Method(
        "Covariance projection",
        CovarianceProjection,
        exact=True,
        takes_numbers=False,
        has_covariances=True,
        setting=Setting("rank", "at rank"),
    ),
    "oracle": Method("Oracle LEACE", OracleLEACE, projects=False, takes_numbers=False),
    "quadratic": Method("Quadratic LEACE", QuadraticLEACE, projects=False, takes_numbers=False, has_covariances=True),
    "transport": Method(
        "Class transport",
        ClassTransport,
        projects=False,
        takes_numbers=False,
        has_covariances=True,
        setting=Setting("target", "to", is_class=True),
    ),
}
TOP_UNITS, NAMED_UNITS = "top-units", "units"
DEFAULT_ERASER = "leace"
NEEDS_LABELS = " (needs labels)"
"""It follows such an eraser's title, since its results are not comparable with the others'."""


def family_of(name: str) -> str:
    """The name without its setting."""
    return name.partition(":")[0]


def ablation_name(top_k: int | None = None, units: Sequence[int] = ()) -> str:
    """As tables have it, such as top-units:4 or units:12+669."""
    return f"{TOP_UNITS}:{top_k}" if top_k else f"{NAMED_UNITS}:{'+'.join(map(str, units))}"


def _ablation(family: str, numbers: list[int]) -> Method:
    if family == TOP_UNITS:
        count, estimator = numbers[0], partial(MeanAblation, numbers[0])
        what = f"the top {count} units" if count > 1 else "the top unit"
    else:
        count, estimator = len(numbers), partial(MeanAblation, units=numbers)
        what = f"{'units' if count > 1 else 'unit'} {name_some(numbers, 8)}"
    return Method(f"Ablation of {what}", estimator, takes_numbers=False, ablates=count)


def method_named(name: str) -> Method:
    family, colon, value = name.partition(":")
    if family in (TOP_UNITS, NAMED_UNITS) and re.fullmatch(r"[0-9]+(\+[0-9]+)*", value):
        return _ablation(family, list(map(int, value.split("+"))))
    if family not in METHODS:
        raise UnprobeError(f"Unknown eraser {name!r}. Choose from {', '.join(METHODS)}.")
    method = METHODS[family]
    if not colon:
        return method
    if not (setting := method.setting):
        raise UnprobeError(f"The eraser {family} takes no setting, and is given {value!r}.")
    if not (value if setting.is_class else value.isascii() and value.isdigit()):
        raise UnprobeError(f"After {family}: comes its {setting.argument}, and {value!r} is none.")
    return replace(method, title=f"{method.title} {setting.phrase} {value}", setting=replace(setting, value=value))


def needs_labels(name: object) -> bool:
    """For a cell of a table, which may name a control or nothing."""
    return isinstance(name, str) and family_of(name) in METHODS and not METHODS[family_of(name)].projects


def first_exact(names: Collection[str]) -> str | None:
    """The first exact eraser in the table that is among these."""
    return next((name for name, method in METHODS.items() if method.exact and name in names), None)


def projecting_method(name: str, purpose: str) -> Method:
    if not (method := method_named(name)).projects:
        raise UnprobeError(f"{purpose} needs an eraser that gives a projection, and {name} does not.")
    return method

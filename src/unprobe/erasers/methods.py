"""The erasers by the names that study files and the command line use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from unprobe.erasers.base import Eraser
from unprobe.erasers.inlp import INLP
from unprobe.erasers.leace import LEACE
from unprobe.erasers.mean import MeanProjection
from unprobe.erasers.splince import SPLINCE
from unprobe.errors import UnprobeError


@dataclass(frozen=True)
class Method:
    title: str
    estimator: Callable[..., Eraser]
    second: str | None = None
    """The argument of `fit` that takes a second concept, if the method needs one."""
    iterative: bool = False
    """Whether it trains probes, and so takes their settings and dev data."""

    def fit(self, X: Any, y: Any, other: Any = None, dev: Any = None, **probe_settings: Any) -> Eraser:
        if self.iterative:
            return self.estimator(**probe_settings).fit(X, y, dev=dev)
        return self.estimator().fit(X, y, **({self.second: other} if self.second else {}))


METHODS = {
    "inlp": Method("INLP", INLP, iterative=True),
    "leace": Method("LEACE", LEACE),
    "conditional": Method("Conditional LEACE", LEACE, second="given"),
    "mean": Method("Mean projection", MeanProjection),
    "splince": Method("SPLINCE", SPLINCE, second="preserve"),
}


def cautions(fitted: Eraser) -> list[str]:
    """Python's own record of warnings is shared between threads, so a study cannot rely on it."""
    return list(fitted._cautions)


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise UnprobeError(f"Unknown eraser {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]

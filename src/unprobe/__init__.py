"""Probe and erase concepts in transformer models. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unprobe.corpus import Corpus, read_corpus
    from unprobe.encoding.encoder import Encoder
    from unprobe.encoding.intervention import intervene
    from unprobe.erasers.audit import audit
    from unprobe.erasers.inlp import INLP
    from unprobe.erasers.leace import LEACE
    from unprobe.erasers.mean import MeanProjection
    from unprobe.erasers.random import RandomProjection
    from unprobe.erasers.splince import SPLINCE
    from unprobe.errors import UnprobeError, UnprobeWarning
    from unprobe.linalg.projection import Projection
    from unprobe.probes.linear import LinearProbe
    from unprobe.report.publish import run_study

# Imported on first use, so that `unprobe --help` does not wait for torch.
_HOMES = {
    "Corpus": "corpus",
    "Encoder": "encoding.encoder",
    "INLP": "erasers.inlp",
    "LEACE": "erasers.leace",
    "LinearProbe": "probes.linear",
    "MeanProjection": "erasers.mean",
    "Projection": "linalg.projection",
    "RandomProjection": "erasers.random",
    "SPLINCE": "erasers.splince",
    "UnprobeError": "errors",
    "UnprobeWarning": "errors",
    "audit": "erasers.audit",
    "intervene": "encoding.intervention",
    "read_corpus": "corpus",
    "run_study": "report.publish",
}

__all__ = [
    "INLP",
    "LEACE",
    "SPLINCE",
    "Corpus",
    "Encoder",
    "LinearProbe",
    "MeanProjection",
    "Projection",
    "RandomProjection",
    "UnprobeError",
    "UnprobeWarning",
    "audit",
    "intervene",
    "read_corpus",
    "run_study",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unprobe' has no attribute {name!r}")
    return getattr(import_module(f"unprobe.{_HOMES[name]}"), name)

"""The reference of result tables, made from the docstrings and fields of their row classes."""

import importlib
import inspect
import pkgutil
import re
from dataclasses import is_dataclass
from itertools import groupby
from typing import get_origin

import unprobe.analyses
from unprobe.erasers.audit import Audit
from unprobe.measure.tables import ResultRow
from unprobe.metrics.estimate import Interval
from unprobe.report.rows import Row, layout_of

METRICS = "the task's metrics"


def _descendants(kind):
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def row_classes():
    """Those of every table but results.csv, whose values need a longer account."""
    for module in pkgutil.walk_packages(unprobe.analyses.__path__, "unprobe.analyses."):
        importlib.import_module(module.name)
    kinds = [kind for kind in _descendants(Row) if "table" in vars(kind) and kind.__module__.startswith("unprobe.")]
    return sorted((kind for kind in kinds if kind is not ResultRow), key=lambda kind: (kind.table, kind.__name__))


def columns(kind, holder=""):
    """Each one's name, and whether it has an interval."""
    for name, column, part in layout_of(kind, holder):
        if get_origin(part) is dict:
            yield METRICS, True
        elif is_dataclass(part) and part is not Interval:
            yield from columns(part, name)
        else:
            yield column, part is Interval


def described(kind):
    """A docstring's opening as one paragraph, and each entry of its attributes as some names and their meaning."""
    opening, _, attributes = inspect.getdoc(kind).partition("Attributes:\n")
    entries = [" ".join(entry.split()).split(": ", 1) for entry in re.split(r"\n(?=    \S)", attributes) if entry]
    return " ".join(opening.split()), [(names.split(", "), meaning) for names, meaning in entries]


def _as_code(names):
    return ", ".join(f"`{name}`" for name in names)


def _paragraphs(kind):
    opening, entries = described(kind)
    yield opening
    listed = ((name if name == METRICS else f"`{name}`") + "±" * has_interval for name, has_interval in columns(kind))
    yield f"Columns: {', '.join(listed)}."
    if entries:
        yield "\n".join(f"- {_as_code(names)}: {meaning}" for names, meaning in entries)


def result_tables():
    paragraphs = []
    for table, kinds in groupby(row_classes(), key=lambda kind: kind.table):
        paragraphs += [f"### `{table}`", *(paragraph for kind in kinds for paragraph in _paragraphs(kind))]
    return "\n" + "\n\n".join(paragraphs) + "\n\n"


def audit_fields():
    return [{"Field": _as_code(names), "Meaning": meaning} for names, meaning in described(Audit)[1]]

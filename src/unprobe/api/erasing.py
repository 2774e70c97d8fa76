"""The verb that erases a concept from vectors that the user has."""

import os
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from unprobe.api.options import Data, EraseOptions, Names, PathLike
from unprobe.corpus.labels import labels_in
from unprobe.corpus.options import Options
from unprobe.edits.class_maps import ClassMaps
from unprobe.edits.projection import Projection
from unprobe.erasers.methods import DEFAULT_ERASER
from unprobe.errors import UnprobeError
from unprobe.keywords import Group, into_groups, names
from unprobe.loading import load
from unprobe.overwriting import make_way_for
from unprobe.report.curve import curve_as_png
from unprobe.selection.spec import Selection
from unprobe.storage import write_json
from unprobe.vectors.cleaning import Record, eraser_taking, fit_and_audit, labels_of_every_vector
from unprobe.vectors.files import Vectors, checked_vectors, cleaned_path, read_vectors, write_cleaned

SAVED_ERASER = "eraser.safetensors"
FIT_OR_APPLY = "Give either --labels, to fit an eraser, or --apply alone, to use a saved one."
_GROUPS = {"reading": Group(Options, "", only=["encoding"]), "selection": Group(Selection, "")}


@dataclass(frozen=True)
class Erased:
    """What `erase` gives.

    Attributes:
        eraser: The edit, which maps any further vectors.
        audit: What audit.json holds, with its `warnings`. None if a saved eraser was applied.
        files: What was written, by what it is.
    """

    eraser: Projection | ClassMaps
    audit: Record | None
    files: dict[str, Path]
    _input: Vectors
    _labels: np.ndarray | None

    @cached_property
    def vectors(self) -> np.ndarray:
        """The cleaned vectors, in memory."""
        return self.eraser(self._input.rows, self._labels)


def erase(
    vectors: Any,
    labels: Data = None,
    *,
    out: PathLike | None = None,
    concept: Names | None = None,
    eraser: str | None = None,
    given: str | None = None,
    preserve: str | None = None,
    apply: PathLike | None = None,
    key: str | None = None,
    test_share: float = 0.2,
    seed: int = 0,
    curve: bool = False,
    force: bool = False,
    **options: Unpack[EraseOptions],
) -> Erased:
    """Fit and audit an eraser on vectors that you already have, or `apply` a saved one.

    Args:
        vectors: An array or a tensor of shape (rows, dimensions), or a file. `key` chooses in a file of several.
        labels: One row a vector: a file, a data frame, records, or a plain list.
        out: A folder for the cleaned vectors, the eraser and its audit.
        concept: The columns to erase. All by default.
        eraser: LEACE by default. `given` or `preserve` names a second column, and chooses the eraser that takes it.
        test_share, seed: The rows that are held out for the audit.
        curve: Also measure what an MLP decodes at each rank.

    Example:
        >>> erased = unprobe.erase(X, frame, concept="gender")
        >>> erased.vectors, erased.audit.concepts["gender"].refit_accuracy
    """
    chosen = into_groups(_GROUPS, options)
    if (labels is None and not apply) or (apply and (eraser or given or preserve or chosen["selection"] or curve)):
        hint = "" if apply else " To erase from a model's vectors of a corpus, use `unprobe run`."
        raise UnprobeError(FIT_OR_APPLY + hint)
    if given and preserve:
        raise UnprobeError("--given and --preserve go with different erasers. Choose one.")
    second = ("given", given) if given else ("preserve", preserve) if preserve else None
    eraser = eraser or (eraser_taking(second[0]) if second else DEFAULT_ERASER)
    encoding = Options.parse(chosen["reading"], "The options").encoding
    is_file = isinstance(vectors, str | os.PathLike)
    found = read_vectors(Path(vectors), key, encoding) if is_file else checked_vectors(vectors)

    files = _files(found, Path(out).expanduser(), fits=not apply, curve=curve) if out else {}
    inputs = [Path(each) for each in (vectors, labels, apply) if isinstance(each, str | os.PathLike)]
    for path in files.values():
        make_way_for(path, inputs, force)

    table = {} if labels is None else labels_in(labels, encoding)
    concepts = names(concept) if isinstance(concept, str) else list(concept or [])
    if apply:
        edit, record = _saved_eraser(Path(apply), has_labels=bool(table or concepts)), None
    else:
        rows = Selection.parse(chosen["selection"], "The options")
        edit, record = fit_and_audit(found, table, concepts, rows, eraser, second, test_share, seed, curve)
    of_every_vector = labels_of_every_vector(found, table, concepts) if edit.needs_labels else None
    if files:
        write_cleaned(found, edit, files["Cleaned vectors"], of_every_vector)
    if files and record:
        edit.save(files["Eraser"])
        write_json(files["Audit"], asdict(record))
        if curve and record.concepts:
            files["Curve"].write_bytes(curve_as_png(record.concepts, record.eraser))
    return Erased(edit, record, {what: path for what, path in files.items() if path.exists()}, found, of_every_vector)


def _files(vectors: Vectors, out: Path, fits: bool, curve: bool) -> dict[str, Path]:
    files = {"Eraser": out / SAVED_ERASER, "Audit": out / "audit.json"} if fits else {}
    if curve:
        files["Curve"] = out / "curve.png"
    return files | {"Cleaned vectors": cleaned_path(vectors, out)}


def _saved_eraser(path: Path, has_labels: bool) -> Projection | ClassMaps:
    if not isinstance(edit := load(path), Projection | ClassMaps):
        raise UnprobeError(f"{path} is a saved {type(edit).__name__}, and not an eraser.")
    if edit.needs_labels != has_labels:
        raise UnprobeError(FIT_OR_APPLY if has_labels else f"{path} needs each row's label to edit it. Give --labels.")
    return edit

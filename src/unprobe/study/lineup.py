"""The models of a study: parting it into one study for each, naming them, and putting those studies together again."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from unprobe.errors import UnprobeError
from unprobe.models.spec import ModelSpec, name_and_revision
from unprobe.study.spec import Study, parse_study

_COMMIT = re.compile(r"[0-9a-f]{40}")
SHOWN_DIGITS = 8


def for_each_model(study: Study) -> list[Study]:
    """The models share every setting but their names and revisions."""
    names = [(study.model.name, study.model.revision), *map(name_and_revision, study.compare_with or [])]
    studies = [study.model_copy(update={"compare_with": None}, deep=True) for _ in names]
    for each, (name, revision) in zip(studies, names, strict=True):
        each.model.name, each.model.revision = name, revision
    return studies


def together(studies: Sequence[Study]) -> Study:
    """A default that the models filled in differently, such as their layers, is left open again."""
    if len(studies) == 1:
        return studies[0]
    first, *others = (study.model for study in studies)
    shared = _agreed([study.model_dump(exclude_none=True, exclude={"model"}) for study in studies])
    names = [f"{model.name}@{model.revision}" if model.revision else model.name for model in others]
    model = first.model_dump(
        exclude_none=True, exclude={"bos"} if any(each.bos != first.bos for each in others) else {}
    )
    return parse_study(shared | {"model": model, "compare_with": names})


def _agreed(settings: Sequence[Mapping[str, object]]) -> dict[str, object]:
    agreed: dict[str, object] = {}
    for key, value in settings[0].items():
        values = [each.get(key) for each in settings]
        if isinstance(value, dict):
            agreed[key] = _agreed([each for each in values if isinstance(each, dict)])
        elif all(each == value for each in values):
            agreed[key] = value
    return agreed


def model_label(model: ModelSpec) -> str:
    """For tables, which are shared: a hub model's whole name, and only the last part of a path."""
    is_path = Path(model.name).is_absolute() or model.name.startswith(".") or model.revision is None
    return Path(model.name).name if is_path else model.name


def distinct_labels(pinned: Sequence[ModelSpec], typed_revisions: Sequence[str | None]) -> list[str]:
    """Where two would be alike, they get their revisions, or as much of their paths as tells them apart."""
    plain = list(map(model_label, pinned))

    def label(model: ModelSpec, typed: str | None) -> str:
        namesakes = [other for other, name in zip(pinned, plain, strict=True) if name == model_label(model)]
        if len(namesakes) == 1:
            return model_label(model)
        if model.revision:
            return f"{model.name}@{typed if typed and not _COMMIT.fullmatch(typed) else model.revision[:SHOWN_DIGITS]}"
        folders = [Path(other.name).parent for other in namesakes if not other.revision]
        return Path(model.name).relative_to(Path(os.path.commonpath(folders))).as_posix()

    labels = list(map(label, pinned, typed_revisions))
    if twice := [name for name in labels if labels.count(name) > 1]:
        raise UnprobeError(f"The model {twice[0]} is named twice.")
    return labels

"""What a study file may say."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import tomlkit
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from unprobe.corpus import read_lines
from unprobe.erasers.methods import method_named
from unprobe.errors import UnprobeError
from unprobe.storage import check_version

FORMAT_VERSION = 1
HEADING = "# Written by each run. Repeat it with: unprobe run study.toml --out DIR"
PROBING_ONLY = ("pooling", "storage", "bos")
"""Amnesic probing works on every piece, caches nothing, and always gives a decoder its beginning-of-text token."""
DEFAULT_MODEL = "google-bert/bert-base-uncased"


def _distinct(values: list[Any]) -> list[Any]:
    if repeated := [value for at, value in enumerate(values) if value in values[:at]]:
        raise ValueError(f"{repeated[0]!r} is given twice")
    return values


def _known_eraser(name: str) -> str:
    method_named(name)
    return name


Count = Annotated[int, Field(ge=0, lt=2**32)]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(_distinct)]
Counts = Annotated[list[Count], Field(min_length=1), AfterValidator(_distinct)]
Erasers = Annotated[list[Annotated[str, AfterValidator(_known_eraser)]], AfterValidator(_distinct)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class CorpusSpec(_Section):
    path: Annotated[str, Field(min_length=1)] | None = None
    builtin: Literal["demo", "paper"] | None = None
    format: str | None = None
    encoding: str | None = None
    columns: list[str] | None = None
    word_column: str | None = None
    sentence_column: str | None = None
    text_column: str | None = None
    quality: str | None = None
    language: str | None = None
    seed: Count = 0


class ModelSpec(_Section):
    name: str = DEFAULT_MODEL
    revision: str | None = None
    pooling: str = "mean"
    dtype: str = "float32"
    storage: str = "float32"
    bos: bool = False
    verbatim: bool = False


class AmnesicSpec(_Section):
    concepts: Names
    tasks: Names | None = None
    erasers: Annotated[Erasers, Field(min_length=1)] = ["leace"]
    layers: Counts | None = None
    seeds: Counts = [0, 1, 2]
    modes: Annotated[list[Literal["masked", "unmasked", "next"]], Field(min_length=1)] | None = None
    max_sentences: Count = 200
    recovery: bool = True
    recovery_sentences: Count = 1000
    scrub: bool = True


class Study(_Section):
    format_version: int = FORMAT_VERSION
    probing: bool = True
    recipe: Literal["converged", "paper"] = "converged"
    tasks: Names | None = None
    layers: Counts | None = None
    erasers: Erasers | None = None
    seeds: Counts = [0, 1, 2]
    C: Annotated[list[Annotated[float, Field(gt=0, allow_inf_nan=False)]], Field(min_length=1)] | None = None
    corpus: CorpusSpec = CorpusSpec()
    model: ModelSpec = ModelSpec()
    amnesic: AmnesicSpec | None = None


def parse_study(settings: Mapping[str, Any], source: str = "The study") -> Study:
    check_version(settings.get("format_version", FORMAT_VERSION), FORMAT_VERSION, source)
    try:
        return Study.model_validate(dict(settings))
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(str(part) for part in fault["loc"] if isinstance(part, str))
            if fault["type"] == "extra_forbidden":
                faults.append(f"unknown key {key}")
            elif fault["type"] in ("value_error", "missing"):
                faults.append(f"{key}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}")
            else:
                faults.append(f"{key}: {fault['msg']}, not {fault['input']!r}")
        raise UnprobeError(f"{source}: {'; '.join(faults)}.") from error


def load_study(path: Path) -> Study:
    """Paths in a study file are relative to that file."""
    try:
        study = parse_study(tomllib.loads("\n".join(line for _, line in read_lines(path))), path.name)
    except tomllib.TOMLDecodeError as error:
        raise UnprobeError(f"{path.name} is not valid TOML: {error}.") from error
    return seen_from(path.parent, study)


def seen_from(folder: Path, study: Study) -> Study:
    """The study with its paths taken as relative to `folder`."""
    if study.corpus.path is not None:
        study.corpus.path = str(folder / Path(study.corpus.path).expanduser())
    if (model := folder / Path(study.model.name).expanduser()).is_dir():
        study.model.name = str(model)
    return study


def portable(study: Study, folder: Path) -> dict[str, Any]:
    """The study as it is stored in `folder`: nearby files by relative path, so that a project can be moved whole."""

    def seen_from_folder(path: str) -> str:
        target, base = Path(path).resolve(), folder.resolve()
        return os.path.relpath(target, base) if target.parts[:2] == base.parts[:2] else str(target)

    unused = {} if study.probing else {"model": set(PROBING_ONLY)}
    settings = study.model_dump(exclude_none=True, exclude=unused)
    if study.corpus.path is not None:
        settings["corpus"]["path"] = seen_from_folder(study.corpus.path)
    if Path(study.model.name).is_dir():
        settings["model"]["name"] = seen_from_folder(study.model.name)
    return settings


def as_toml(settings: Mapping[str, Any]) -> str:
    return f"{HEADING}\n{tomlkit.dumps(settings)}"

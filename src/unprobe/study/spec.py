"""A study file: the settings of every analysis together."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

import tomlkit
from pydantic import JsonValue

from unprobe.analyses.interventions.spec import InterventionsSpec
from unprobe.analyses.separability.spec import SeparabilitySpec
from unprobe.analyses.spec import FORMAT_VERSION
from unprobe.corpus.source import Source
from unprobe.errors import UnprobeError
from unprobe.models.spec import OF_CACHED_VECTORS
from unprobe.storage import check_version

HEADING = "# Written by each run. Repeat it with: unprobe run study.toml --out DIR"


class Study(InterventionsSpec, SeparabilitySpec):
    """Each analysis reads the part that it declared."""


def parse_study(settings: Mapping[str, object], source: str = "The study") -> Study:
    check_version(settings.get("format_version", FORMAT_VERSION), FORMAT_VERSION, source)
    return Study.parse(settings, source)


def load_study(path: Path) -> Study:
    """Paths in a study file are relative to that file."""
    try:
        study = parse_study(tomllib.loads("\n".join(line for _, line in Source.from_path(path).lines())), path.name)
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


def portable(study: Study, folder: Path, reads_vectors: bool) -> dict[str, JsonValue]:
    """The study as it is stored in `folder`: nearby files by relative path, so that a project can be moved whole."""

    def seen_from_folder(path: str) -> str:
        target, base = Path(path).resolve(), folder.resolve()
        return os.path.relpath(target, base) if target.parts[:2] == base.parts[:2] else str(target)

    settings = study.model_dump(exclude_none=True, exclude={} if reads_vectors else {"model": set(OF_CACHED_VECTORS)})
    if study.corpus.path is not None:
        settings["corpus"]["path"] = seen_from_folder(study.corpus.path)
    if Path(study.model.name).is_dir():
        settings["model"]["name"] = seen_from_folder(study.model.name)
    return settings


def as_toml(settings: Mapping[str, JsonValue]) -> str:
    return f"{HEADING}\n{tomlkit.dumps(settings)}"

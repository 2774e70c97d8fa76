"""A study file: the settings of every analysis together."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path

import tomlkit
from pydantic import JsonValue

from unprobe.analyses.fairness.spec import FairnessSpec
from unprobe.analyses.probing.spec import InformationSpec, TransferSpec
from unprobe.analyses.reliance.spec import AmnesicStudy, SteeringSpec
from unprobe.analyses.separability.spec import SeparabilitySpec
from unprobe.analyses.spec import FORMAT_VERSION
from unprobe.corpus.source import Source
from unprobe.errors import UnprobeError
from unprobe.models.spec import OF_CACHED_VECTORS
from unprobe.options import IN_MEMORY, Names
from unprobe.places import hidden, is_hidden, revealed
from unprobe.storage import check_version
from unprobe.study.migrate import migrated

HEADING = "# Written by each run. Repeat it with: unprobe run study.toml --out DIR"
SHARED_PARTS = 2
"""A nearby file shares this much of its path with the run. Any other's relative path would spell out its own."""


class Study(AmnesicStudy, SeparabilitySpec, InformationSpec, TransferSpec, SteeringSpec, FairnessSpec):
    """Each analysis reads the part that it declared. `compare_with` has further models, as NAME or NAME@REVISION."""

    compare_with: Names | None = None

    @property
    def subject_name(self) -> str:
        """The model's name or folder, or the path of the activations."""
        return "the activations" if self.activations == IN_MEMORY else self.activations or self.model.name


def parse_study(settings: Mapping[str, object], source: str = "The study") -> Study:
    check_version(settings.get("format_version", FORMAT_VERSION), FORMAT_VERSION, source)
    return Study.parse(migrated(settings), source)


def load_study(path: Path) -> Study:
    """Paths in a study file are relative to that file."""
    try:
        study = parse_study(tomllib.loads("\n".join(line for _, line in Source.from_path(path).lines())), path.name)
    except tomllib.TOMLDecodeError as error:
        raise UnprobeError(f"{path.name} is not valid TOML: {error}.") from error
    study = seen_from(path.parent, study)
    if unknown := list(filter(is_hidden, [*data_paths(study), study.model.name, *(study.compare_with or [])])):
        raise UnprobeError(
            f"{path.name} names {unknown[0]}, whose folder is known only to the account that made the run, or is gone. "
            "Write its path there."
        )
    return study


def _with_paths(study: Study, of_file: Callable[[str], str], of_model: Callable[[str], str]) -> Study:
    """A copy, with each path of data and each name of a model mapped."""
    study = study.model_copy(deep=True)
    study.corpus.path = study.corpus.path and of_file(study.corpus.path)
    if study.activations not in (None, IN_MEMORY):
        study.activations = of_file(study.subject_name)
    if study.negatives and study.negatives != IN_MEMORY:
        study.negatives = of_file(study.negatives)
    for paths in filter(None, (study.eval, study.eval_activations, study.baselines)):
        paths.update({name: of_file(path) for name, path in paths.items() if path != IN_MEMORY})
    if study.amnesic and study.amnesic.pairs:
        study.amnesic.pairs = list(map(of_file, study.amnesic.pairs))
    if study.steering and study.steering.probe:
        study.steering.probe = of_file(study.steering.probe)
    study.model.name = of_model(study.model.name)
    study.compare_with = study.compare_with and list(map(of_model, study.compare_with))
    return study


def data_paths(study: Study, with_arrays: bool = True) -> list[str]:
    """Those of its corpus, its other sets, its negatives and its pairs, and of any arrays."""
    paths = [study.corpus.path, *(study.eval or {}).values(), *((study.amnesic and study.amnesic.pairs) or [])]
    paths += [study.negatives] if with_arrays or not study.activations else []
    if with_arrays:
        paths.append(study.steering.probe if study.steering else None)
        paths += [study.activations, *(study.eval_activations or {}).values(), *(study.baselines or {}).values()]
    return [path for path in paths if path and path != IN_MEMORY]


def seen_from(folder: Path, study: Study) -> Study:
    """The study with its paths taken as relative to `folder`."""

    def inside(path: str) -> str:
        return revealed(path) if is_hidden(path) else str(folder / Path(path).expanduser())

    return _with_paths(study, inside, lambda name: inside(name) if Path(inside(name)).is_dir() else name)


def portable(study: Study, folder: Path, reads_vectors: bool) -> dict[str, JsonValue]:
    """The study as it is stored in `folder`: nearby files by relative path, so that a project can be moved whole."""

    def seen_from_folder(path: str) -> str:
        if is_hidden(path):
            return path
        target, base = Path(path).expanduser().resolve(), folder.resolve()
        return (
            os.path.relpath(target, base)
            if target.parts[:SHARED_PARTS] == base.parts[:SHARED_PARTS]
            else hidden(str(target))
        )

    def model_seen_from_folder(name: str) -> str:
        return seen_from_folder(name) if Path(name).is_dir() else hidden(name)

    study = _with_paths(study, seen_from_folder, model_seen_from_folder)
    if study.activations:
        return study.model_dump(exclude_none=True, exclude={"model"})
    return study.model_dump(exclude_none=True, exclude={} if reads_vectors else {"model": set(OF_CACHED_VECTORS)})


def as_toml(settings: Mapping[str, JsonValue]) -> str:
    return f"{HEADING}\n{tomlkit.dumps(settings)}"

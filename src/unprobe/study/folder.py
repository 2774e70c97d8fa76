"""A run folder's own files, and keeping them from looking finished until they are."""

import itertools
import json
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from unprobe.errors import UnprobeError
from unprobe.storage import check_version, write_json, write_text
from unprobe.study.spec import Study, as_toml, parse_study, portable, seen_from

FORMAT_VERSION = 1
PACKAGES = ("unprobe", "torch", "transformers", "numpy", "scikit-learn")
OUTPUTS = ("report.html", "results.csv", "results.json")


def _read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError as error:
        raise UnprobeError(f"{path.parent} has no {path.name}, so it is not a finished run.") from error
    except ValueError as error:
        raise UnprobeError(f"{path} is damaged: {error}.") from error
    check_version(content.get("format_version") if isinstance(content, dict) else None, FORMAT_VERSION, path)
    return content


def read_record(folder: Path) -> dict[str, Any]:
    return _read(folder / "run.json")


def read_tables(folder: Path) -> dict[str, list[dict[str, Any]]]:
    return _read(folder / "results.json")["tables"]


def write_record(folder: Path, record: dict[str, Any]) -> None:
    write_json(folder / "run.json", record, indent=2)


def write_tables(folder: Path, tables: dict[str, list[dict[str, Any]]]) -> None:
    write_json(folder / "results.json", {"format_version": FORMAT_VERSION, "tables": tables})


@dataclass(frozen=True)
class EarlierRun:
    """The run that a folder holds, by its record and not by a study file, which may have been edited since."""

    study: Study
    corpus_name: str
    corpus_hash: str
    model_revision: str
    has_results: bool


def earlier_run(folder: Path) -> EarlierRun | None:
    if not (folder / "run.json").exists():
        return None
    record = read_record(folder)
    study = seen_from(folder, parse_study(record["spec"], str(folder / "run.json")))
    if study.corpus.path is not None:
        study.corpus.path = str(Path(study.corpus.path).resolve())
    if Path(study.model.name).is_dir():
        study.model.name = str(Path(study.model.name).resolve())
    has_results = (folder / "results.json").exists()
    return EarlierRun(study, record["corpus"]["name"], record["corpus_hash"], record["model_revision"], has_results)


def _outputs(folder: Path, record: dict[str, Any]) -> list[Path]:
    """The files that the recorded run wrote. Users may have put others among them."""
    drawn = [path for kind in ("figures", "tables") for path in folder.glob(f"{kind}/*")]
    ours = [path for path in drawn if path.relative_to(folder).as_posix() in record.get("files", [])]
    return [path for path in (*(folder / name for name in OUTPUTS), *ours) if path.exists()]


def set_aside(folder: Path) -> Path:
    """Copy the folder's results to `earlier/N`, where they stay a run that can be opened."""
    record = read_record(folder)
    kept = next(path for number in itertools.count(1) if not (path := folder / "earlier" / str(number)).exists())
    for path in _outputs(folder, record):
        (copy := kept / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
    spec = portable(seen_from(folder, parse_study(record["spec"])), kept)
    write_text(kept / "study.toml", as_toml(spec))
    write_record(kept, record | {"spec": spec, "study_file": "study.toml"})
    return kept


def begin(folder: Path, about: dict[str, Any]) -> dict[str, Any]:
    """Mark the folder as running and withdraw what an earlier run concluded. Job files stay, and are reused."""
    earlier = read_record(folder) if (folder / "run.json").exists() else {}
    if not earlier and (clash := [name for name in (*OUTPUTS, "figures", "tables") if (folder / name).exists()]):
        raise UnprobeError(f"{folder} is not a run folder, and its {clash[0]} would be overwritten. Choose another.")
    study_file = _free_study_file(folder, earlier.get("spec"))
    packages = {name: version(name) for name in PACKAGES}
    record = {"format_version": FORMAT_VERSION, "status": "running", **about, "packages": packages}
    record["study_file"] = study_file.name
    for path in _outputs(folder, earlier):
        path.unlink()
    write_record(folder, record)
    write_text(study_file, as_toml(about["spec"]))
    return record


def abandon(folder: Path) -> None:
    """Undo the first `begin` in a folder."""
    (folder / read_record(folder)["study_file"]).unlink()
    (folder / "run.json").unlink()


def _free_study_file(folder: Path, earlier_spec: dict[str, Any] | None) -> Path:
    """A study file that a user wrote, edited or commented is never overwritten."""
    as_written = earlier_spec and as_toml(earlier_spec).encode()
    names = itertools.chain(["study", "study-as-run"], (f"study-as-run-{number}" for number in itertools.count(2)))
    paths = (folder / f"{name}.toml" for name in names)
    return next(path for path in paths if not path.exists() or path.read_bytes() == as_written)

"""A run folder's own files, and keeping them from looking finished until they are."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from unprobe.errors import UnprobeError
from unprobe.storage import check_version, write_json, write_text
from unprobe.study.spec import as_toml, written_by_us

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


def begin(folder: Path, about: dict[str, Any]) -> dict[str, Any]:
    """Mark the folder as running and withdraw what an earlier run concluded. Job files stay, and are reused."""
    if (folder / "run.json").exists():
        earlier = read_record(folder).get("files", [])
    else:
        needed = [*OUTPUTS, "figures", "tables"]
        if clash := next((name for name in needed if (folder / name).exists()), None):
            raise UnprobeError(f"{folder} is not a run folder, and its {clash} would be overwritten. Choose another.")
        earlier = []
    packages = {name: version(name) for name in PACKAGES}
    record = {"format_version": FORMAT_VERSION, "status": "running", **about, "packages": packages}
    drawn = [path for kind in ("figures", "tables") for path in folder.glob(f"{kind}/*")]
    for path in [*(folder / name for name in OUTPUTS), *drawn]:
        if path.name in OUTPUTS or path.relative_to(folder).as_posix() in earlier:
            path.unlink(missing_ok=True)
    write_record(folder, record)
    # A study file that the user wrote is never overwritten.
    ours = folder / "study.toml"
    taken = ours.exists() and not written_by_us(ours)
    write_text(folder / "study-as-run.toml" if taken else ours, as_toml(about["spec"]))
    return record

"""The one rule on what a command may write over."""

from collections.abc import Iterable
from pathlib import Path

from safetensors import SafetensorError, safe_open

from unprobe.errors import UnprobeError
from unprobe.storage import remove_leftovers_of

_OF_A_RUN = (
    "run.json",
    "results.json",
    "results.csv",
    "report.html",
    "tables",
    "figures",
    "fitted",
    "predictions",
    "jobs",
)


def make_way_for(out: Path, inputs: Iterable[Path] = (), force: bool | None = None) -> None:
    """Refuse to replace an input, a run's file or a saved probe, and any other file without `force`.

    `force` is None for a command that has no such option. What a killed command left of `out` is removed.
    """
    require_no_input(out, inputs)
    if out.exists() or out.is_symlink():
        if protected := "a file of a run" if _is_of_a_run(out.resolve()) else _saved_probe(out):
            raise UnprobeError(f"--out would overwrite {out.name}, which is {protected}. Choose another.")
        if not force or out.is_dir():
            advice = "Give --force to replace it" if force is False and not out.is_dir() else "Choose another --out"
            raise UnprobeError(f"{out} already exists. {advice}.")
    remove_leftovers_of(out)


def make_way_for_folder(out: Path) -> None:
    """For a command whose output is a whole folder. That must be new or empty."""
    if out.is_symlink() or not out.is_dir() or any(not path.name.startswith(".partial-") for path in out.iterdir()):
        make_way_for(out)
    remove_leftovers_of(out.resolve())


def require_no_input(out: Path, inputs: Iterable[Path]) -> None:
    """A new file in a folder of data would be read as part of it."""
    for path in (path for path in inputs if path.exists()):
        is_inside = path.resolve() in (*out.resolve().parents, *out.absolute().parents)
        if out.exists() and (is_inside or out.samefile(path)):
            raise UnprobeError(f"--out would overwrite {out.name}, which is an input. Choose another.")
        if is_inside:
            raise UnprobeError(f"--out is inside {path.name}, which is an input. Choose another.")


def _is_of_a_run(path: Path) -> bool:
    folders = (folder for folder in path.parents[:2] if (folder / "run.json").exists())
    return any(path.relative_to(folder).parts[0] in _OF_A_RUN for folder in folders)


def _saved_probe(path: Path) -> str | None:
    try:
        with safe_open(path, "np") as stored:
            return "a saved probe or eraser" if "unprobe_format" in (stored.metadata() or {}) else None
    except (SafetensorError, OSError):
        return None

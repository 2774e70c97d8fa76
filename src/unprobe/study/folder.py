"""Keeping a run folder from looking finished until it is, and from losing what it held."""

import itertools
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from unprobe.jobs.files import FITTED_FOLDER, JOBS_FOLDER
from unprobe.measure.predictions import PREDICTIONS_FOLDER
from unprobe.measure.tables import FittedRow, PredictionsRow
from unprobe.overwriting import make_way_for, require_no_input
from unprobe.report.rows import Tables
from unprobe.storage import remove_leftovers, write_text
from unprobe.study.preparation import reads_vectors
from unprobe.study.record import Record, earlier_record, read_record, read_tables, write_tables
from unprobe.study.spec import Study, as_toml, data_paths, portable

OUTPUTS = ("report.html", "results.csv", "results.json")


def _outputs(folder: Path, record: Record) -> list[Path]:
    """The files that the recorded run wrote. Users may have put others among them."""
    drawn = [path for kind in ("figures", "tables") for path in folder.glob(f"{kind}/*")]
    ours = [path for path in drawn if path.relative_to(folder).as_posix() in record.files]
    return [path for path in (*(folder / name for name in OUTPUTS), *ours) if path.exists()]


def make_way(folder: Path, study: Study) -> None:
    """A run replaces only what an earlier run wrote, and never one of its own inputs."""
    if earlier := earlier_record(folder):
        for path in _outputs(folder, earlier):
            require_no_input(path, (Path(each) for each in data_paths(study) if Path(each).is_file()))
    else:
        for name in (*OUTPUTS, "figures", "tables"):
            make_way_for(folder / name)


def begin(folder: Path, record: Record) -> None:
    """Mark a folder that has no results as running. Job files stay, and are reused."""
    earlier = earlier_record(folder)
    record.study_file = _free_study_file(folder, earlier)
    for path in _outputs(folder, earlier) if earlier else []:
        path.unlink()
    record.write(folder)
    write_text(folder / record.study_file, as_toml(record.spec))


def finish(folder: Path, record: Record, tables: Tables) -> None:
    """The earlier report's files stay listed, so that the new one replaces or removes them."""
    earlier = read_record(folder)
    record.study_file, record.files = _free_study_file(folder, earlier), earlier.files
    write_tables(folder, tables)
    record.write(folder)
    current = {row.file for row in tables.rows(PredictionsRow)}
    for path in folder.glob(f"{PREDICTIONS_FOLDER}/rows-*.parquet"):
        if path.relative_to(folder).as_posix() not in current:
            path.unlink()
    write_text(folder / record.study_file, as_toml(record.spec))


def remove_outdated(folder: Path, record: Record, kept: Collection[str]) -> None:
    """The recorded figures and tables that the report no longer has."""
    for path in _outputs(folder, record):
        if path.relative_to(folder).as_posix() not in (*OUTPUTS, *kept):
            path.unlink()


def abandon(folder: Path) -> None:
    """Undo the first `begin` in a folder."""
    (folder / read_record(folder).study_file).unlink()
    (folder / "run.json").unlink()


def clear_leftovers(folder: Path) -> None:
    """Delete what killed runs and workers left. Other subfolders may be those of runs that are still alive."""
    for name in (".", JOBS_FOLDER, FITTED_FOLDER, PREDICTIONS_FOLDER, "figures", "tables"):
        remove_leftovers(folder / name)


def set_aside(folder: Path) -> Path:
    """Copy the folder's results to `earlier/N`, where they stay a run that can be opened."""
    record = read_record(folder)
    kept = next(path for number in itertools.count(1) if not (path := folder / "earlier" / str(number)).exists())
    tables = read_tables(folder, model="")
    named = {row.file for row in tables.rows(FittedRow)} | {row.file for row in tables.rows(PredictionsRow)}
    stored = [*folder.glob(f"{FITTED_FOLDER}/*"), *folder.glob(f"{PREDICTIONS_FOLDER}/*")]
    fitted = [path for path in stored if path.relative_to(folder).as_posix() in named]
    for path in [*_outputs(folder, record), *fitted]:
        (copy := kept / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        # The fitted files stay where they are as well, and a link to one takes no room.
        with suppress(OSError):
            copy.hardlink_to(path)
        if not copy.exists():
            shutil.copy2(path, copy)
    for each in (record, *record.models.values()):
        study = each.study(folder)
        each.spec, each.study_file = portable(study, kept, reads_vectors(study)), "study.toml"
    write_text(kept / record.study_file, as_toml(record.spec))
    record.write(kept)
    return kept


def _free_study_file(folder: Path, earlier: Record | None) -> str:
    """A study file that a user wrote, edited or commented is never overwritten."""
    as_written = as_toml(earlier.spec).encode() if earlier else None
    stems = itertools.chain(["study", "study-as-run"], (f"study-as-run-{number}" for number in itertools.count(2)))
    paths = (folder / f"{stem}.toml" for stem in stems)
    return next(path.name for path in paths if not path.exists() or path.read_bytes() == as_written)

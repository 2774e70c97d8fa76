"""Choosing a run's folder, and keeping every other run out of it."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from unprobe.errors import UnprobeError
from unprobe.study.preparation import Prepared
from unprobe.study.record import earlier_record

LOCK_FILE = ".lock"
WAIT_SECONDS = 2
"""Long enough for a run that has just taken a folder to say which model it is of."""


class InUse(UnprobeError):
    """Another run has the folder."""


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """The system lets go of the lock when its process ends, so a killed run never blocks the next."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK_FILE, timeout=WAIT_SECONDS).acquire()
    except Timeout:
        raise InUse(f"{folder} is in use by another run. Wait for it to end, or choose another --out.") from None
    try:
        with held:
            yield folder
    finally:
        if is_new and all(path.name == LOCK_FILE for path in folder.iterdir()):
            with suppress(OSError):
                (folder / LOCK_FILE).unlink(missing_ok=True)
                folder.rmdir()


def default_folder(prepared: Prepared, name: str) -> Path:
    """`runs/NAME`, unless another model or another corpus of that name has it."""
    models = dict.fromkeys(
        Path(each.subject.label if each.study.activations else each.study.model.name).name
        for each in prepared.by_model.values()
    )
    model = re.sub(r"[^\w.-]", "_", "-".join(models))[:100]
    names = itertools.chain([name, f"{name}-{model}"], (f"{name}-{model}-{number}" for number in itertools.count(2)))
    return next(folder for folder in (Path("runs", name) for name in names) if _is_free_for(prepared, folder))


@contextmanager
def claimed_default(prepared: Prepared, name: str) -> Iterator[Path]:
    """Two runs that start together both find the folder free, and the second must then look again."""
    while True:
        folder, is_ours = default_folder(prepared, name), False
        try:
            with claimed(folder):
                if is_ours := _is_free_for(prepared, folder):
                    yield folder
                    return
        except InUse:
            if is_ours or _is_free_for(prepared, folder):
                raise


def _is_free_for(prepared: Prepared, folder: Path) -> bool:
    """A file or a local model that has been edited since is still the same corpus or model."""
    if (earlier := earlier_record(folder)) is None:
        return True
    old, new, subject = earlier.study(folder), prepared.study, prepared.subject
    same_model = all(
        any(
            record.model_revision == model.subject.model.revision
            or _same_place(record.study(folder).subject_name, model.study.subject_name)
            for model in prepared.by_model.values()
        )
        for record in earlier.by_model.values()
    )
    same_corpus = earlier.corpus_hash == subject.corpus.fingerprint or _same_place(old.corpus.path, new.corpus.path)
    return same_model and same_corpus


def _same_place(old: str | None, new: str | None) -> bool:
    return old is not None and new is not None and Path(new).exists() and Path(old).resolve() == Path(new).resolve()

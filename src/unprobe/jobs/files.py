"""The files of a job: its result, and the erasers and probes that it fitted."""

import json
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Generic, get_type_hints

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from unprobe.jobs.job import Found, Work
from unprobe.storage import check_version, file_checksum, matches_checksum, with_checksum, write_json

FORMAT_VERSION = 2
JOBS_FOLDER, FITTED_FOLDER = "jobs", "fitted"
CHECKSUM_DIGITS = 16


def _intact(name: str, validation: ValidationInfo) -> str:
    if validation.context and not is_intact(validation.context["folder"] / name):
        raise ValueError(f"{name} is missing or damaged")
    return name


FittedFile = Annotated[str, AfterValidator(_intact)]
"""A path inside the run folder. A result that names one counts as stored only while that file is intact."""


def is_intact(path: Path) -> bool:
    return path.is_file() and path.stem.endswith(file_checksum(path)[:CHECKSUM_DIGITS])


def keep_fitted(
    folder: Path, stem: str, save: Callable[[Path], None], subfolder: str = FITTED_FOLDER, suffix: str = ".safetensors"
) -> FittedFile:
    """Named by its checksum, so that what was computed from it is reused if, and only if, it is the same."""
    (folder / subfolder).mkdir(exist_ok=True)
    scratch = folder / subfolder / f".partial-{uuid.uuid4().hex}"
    try:
        save(scratch)
        name = f"{subfolder}/{stem}-{file_checksum(scratch)[:CHECKSUM_DIGITS]}{suffix}"
        if not is_intact(folder / name):
            scratch.replace(folder / name)
    finally:
        scratch.unlink(missing_ok=True)
    return name


class _Stored(BaseModel, Generic[Found]):
    model_config = ConfigDict(ser_json_inf_nan="constants")
    format_version: int
    result: Found


def _envelope(work: Work[Any]) -> Any:
    return _Stored[get_type_hints(work.run)["return"]]  # type: ignore[misc]


def run_and_store(work: Work[Any], folder: Path, path: Path) -> None:
    stored = _envelope(work).model_construct(format_version=FORMAT_VERSION, result=work.run(folder))
    write_json(path, with_checksum(json.loads(stored.model_dump_json())))


def stored_result(work: Work[Found], folder: Path, path: Path) -> Found | None:
    """None if the file, or one that it names, is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(content, dict):
        return None
    check_version(content.get("format_version"), FORMAT_VERSION, path)
    if not matches_checksum(content):
        return None
    try:
        return _envelope(work).model_validate(content, context={"folder": folder}).result
    except ValueError:
        return None

"""The options that the study verbs share, and how they become a study's settings."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from unprobe.errors import UnprobeError

MOST_IN_RANGE = 10_000


def _option(panel: str, flag: str, text: str, **more: Any) -> Any:
    return typer.Option(flag, help=text, rich_help_panel=panel, show_default=False, **more)


OutOption = Annotated[Path | None, _option("Study", "--out", "The run folder. Default: under runs/. A rerun resumes.")]
LayersOption = Annotated[str | None, _option("Study", "--layers", "Such as 12, 0,4,8 or 0-12. Default: all.")]
TasksOption = Annotated[str | None, _option("Study", "--tasks", "Tag columns, such as upos,deprel.")]
ErasersOption = Annotated[str | None, _option("Study", "--erasers", "Of inlp, leace, conditional, mean, splince.")]
SeedsOption = Annotated[str | None, _option("Study", "--seeds", "Seeds of the random controls. Default: 0,1,2.")]
DryRunOption = Annotated[bool, _option("Study", "--dry-run", "List the jobs and the disk needed, and stop.")]

ModelOption = Annotated[str | None, _option("Model", "--model", "A hub name or a folder. Default: bert-base-uncased.")]
RevisionOption = Annotated[str | None, _option("Model", "--revision", "A branch, tag or commit on the hub.")]
PoolingOption = Annotated[str | None, _option("Model", "--pooling", "mean (default), first, last, or model.")]
DtypeOption = Annotated[str | None, _option("Model", "--dtype", "float32 (default), float16 or bfloat16.")]
StorageOption = Annotated[str | None, _option("Model", "--storage", "Cache as float32 (default) or float16.")]
BosOption = Annotated[bool, _option("Model", "--bos", "Add a beginning-of-text token where the tokenizer has none.")]
VerbatimOption = Annotated[bool, _option("Model", "--verbatim", "Keep texts as written, control tokens included.")]
TrustOption = Annotated[bool, _option("Model", "--trust-remote-code", "Let the model's own Python code run.")]

DeviceOption = Annotated[str | None, _option("Machine", "--device", "cpu, cuda, cuda:1 or mps. Default: the best.")]
CacheOption = Annotated[Path | None, _option("Machine", "--cache", "The cache folder. Default: ~/.cache/unprobe.")]
WorkersOption = Annotated[int | None, _option("Machine", "--workers", "Start a local Dask cluster.", min=1)]
SchedulerOption = Annotated[str | None, _option("Machine", "--scheduler", "Join the Dask cluster at this address.")]

ConceptOption = Annotated[list[str], _option("Amnesic", "--concept", "The tag column to erase. May be repeated.")]
ModesOption = Annotated[
    str | None, _option("Amnesic", "--modes", "Of masked, unmasked, next. Default: all that apply.")
]
MaxSentencesOption = Annotated[
    int | None, _option("Amnesic", "--max-sentences", "Test sentences scored, 0 for all. Default: 200.")
]
RecoverySentencesOption = Annotated[
    int | None, _option("Amnesic", "--recovery-sentences", "Sentences a split for recovery, 0 for all. Default: 1000.")
]
NoRecoveryOption = Annotated[bool, _option("Amnesic", "--no-recovery", "Do not probe the layers above an erasure.")]
NoScrubOption = Annotated[bool, _option("Amnesic", "--no-scrub", "Do not erase at every layer at once.")]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def numbers(text: str | None, flag: str) -> list[int] | None:
    if text is None:
        return None
    found: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,10})(?:-([0-9]{1,10}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(span) <= MOST_IN_RANGE:
            raise UnprobeError(f"{flag} takes numbers from 0 and ranges, such as 0,4,8-12, and not {part!r}.")
        found += span
    return list(dict.fromkeys(found))


def given(options: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Those of the options that the user set."""
    return {key: options[key] for key in keys if options.get(key) is not None and options[key] is not False}

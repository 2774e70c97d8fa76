"""The types of the keywords that several verbs share. Each means what its flag does."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, TypedDict

from unprobe.activations.given import ArraySource
from unprobe.execution import Progress

PathLike = str | os.PathLike[str]
Data = Any
"""A path, a data frame, records, a Hugging Face data set, a dict of those by split, or a `Corpus`."""
Names = str | Iterable[str]
Numbers = int | str | Iterable[int]
"""Such as 12, [0, 4, 8], range(13) or "0-12"."""


class MachineOptions(TypedDict, total=False):
    device: str
    device_map: str
    trust_remote_code: bool


class FileOptions(TypedDict, total=False):
    format: str
    encoding: str
    columns: Names
    word_column: str
    sentence_column: str
    text_column: Names
    span: str | Iterable[Names]
    arcs: bool
    multi_label: str
    quality: str
    language: str


class RunningOptions(MachineOptions, total=False):
    cache: PathLike
    workers: int
    scheduler: str
    executor: Executor
    progress: Progress


class RowOptions(TypedDict, total=False):
    where: Names
    ignore_label: Names


class StudyOptions(RunningOptions, FileOptions, RowOptions, total=False):
    split_column: str
    test_column: str
    split_by: str
    revision: Names
    site: str
    pooling: str
    dtype: str
    storage: str
    bos: bool
    verbatim: bool
    chat: bool
    roles: Names


class FoldOptions(TypedDict, total=False):
    folds: int
    repeats: int
    split_seed: int


class ProbingOptions(StudyOptions, FoldOptions, total=False):
    numeric: Names
    probes: Names
    top_k: Numbers
    seeds: Numbers
    references: bool
    mdl: bool
    examples: int
    positive: Names
    fpr: float
    negatives: Data
    baseline: Mapping[str, ArraySource]
    eval: Mapping[str, Data]
    eval_activations: Mapping[str, ArraySource]


class InModelOptions(StudyOptions, total=False):
    placebos: int
    max_sentences: int
    train_sentences: int
    positions: Names


class AmnesicOptions(InModelOptions, total=False):
    tasks: Names
    numeric: Names
    references: bool
    seeds: Numbers
    modes: Names
    recovery: bool
    recovery_sentences: int
    scrub: bool
    scrub_at: Names
    pairs: PathLike | Iterable[PathLike]
    pair_columns: Names
    pair_layout: str
    pair_scoring: str
    gold: str
    top_k: Numbers
    units: Numbers
    ablate_to: str
    counterfactual: bool
    toward: str


class SteeringOptions(InModelOptions, total=False):
    strengths: float | Iterable[float]
    prompt: Names
    new_tokens: int


class FairnessOptions(StudyOptions, FoldOptions, total=False):
    positive: Names
    least_rows: int
    seed: int


class PaperOptions(RunningOptions, total=False):
    references: bool


class ApplyOptions(MachineOptions, FileOptions, total=False):
    pass


class EraseOptions(RowOptions, total=False):
    numeric: Names
    encoding: str

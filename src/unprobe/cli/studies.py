"""The verbs that run a study or redraw its report."""

from pathlib import Path
from typing import Annotated, Any

import typer

from unprobe.cli import corpora as reading
from unprobe.cli import options as o

SourceArgument = Annotated[
    Path | None,
    typer.Argument(metavar="[CORPUS or STUDY.toml]", help="Default: the built-in demo corpus.", show_default=False),
]


def run(
    source: SourceArgument = None,
    out: o.OutOption = None,
    layers: o.LayersOption = None,
    tasks: o.TasksOption = None,
    erasers: o.ErasersOption = None,
    seeds: o.SeedsOption = None,
    dry_run: o.DryRunOption = False,
    model: o.ModelOption = None,
    revision: o.RevisionOption = None,
    pooling: o.PoolingOption = None,
    dtype: o.DtypeOption = None,
    storage: o.StorageOption = None,
    bos: o.BosOption = False,
    verbatim: o.VerbatimOption = False,
    trust_remote_code: o.TrustOption = False,
    device: o.DeviceOption = None,
    cache: o.CacheOption = None,
    workers: o.WorkersOption = None,
    scheduler: o.SchedulerOption = None,
    format: reading.FormatOption = None,
    encoding: reading.EncodingOption = None,
    columns: reading.ColumnsOption = None,
    word_column: reading.WordColumnOption = None,
    sentence_column: reading.SentenceColumnOption = None,
    text_column: reading.TextColumnOption = None,
    quality: reading.QualityOption = None,
    language: reading.LanguageOption = None,
) -> None:
    """Probe each task, erase each in turn with controls, and write a report."""
    _launch("run", locals())


def paper(
    data: Annotated[Path | None, typer.Option(help="The paper's splits. Default: download them.")] = None,
    out: o.OutOption = None,
    layers: o.LayersOption = None,
    dry_run: o.DryRunOption = False,
    model: o.ModelOption = None,
    device: o.DeviceOption = None,
    cache: o.CacheOption = None,
    workers: o.WorkersOption = None,
    scheduler: o.SchedulerOption = None,
) -> None:
    """Rerun the paper by its own recipe, and print its Table 2 beside the result."""
    _launch("paper", locals())


def amnesic(
    concept: o.ConceptOption,
    source: SourceArgument = None,
    modes: o.ModesOption = None,
    max_sentences: o.MaxSentencesOption = None,
    recovery_sentences: o.RecoverySentencesOption = None,
    no_recovery: o.NoRecoveryOption = False,
    no_scrub: o.NoScrubOption = False,
    out: o.OutOption = None,
    layers: o.LayersOption = None,
    tasks: o.TasksOption = None,
    erasers: o.ErasersOption = None,
    seeds: o.SeedsOption = None,
    dry_run: o.DryRunOption = False,
    model: o.ModelOption = None,
    revision: o.RevisionOption = None,
    pooling: o.PoolingOption = None,
    dtype: o.DtypeOption = None,
    storage: o.StorageOption = None,
    bos: o.BosOption = False,
    verbatim: o.VerbatimOption = False,
    trust_remote_code: o.TrustOption = False,
    device: o.DeviceOption = None,
    cache: o.CacheOption = None,
    workers: o.WorkersOption = None,
    scheduler: o.SchedulerOption = None,
    format: reading.FormatOption = None,
    encoding: reading.EncodingOption = None,
    columns: reading.ColumnsOption = None,
    word_column: reading.WordColumnOption = None,
    sentence_column: reading.SentenceColumnOption = None,
    text_column: reading.TextColumnOption = None,
    quality: reading.QualityOption = None,
    language: reading.LanguageOption = None,
) -> None:
    """Erase a concept inside the model at each layer, and score the model's predictions."""
    _launch("amnesic", locals())


def report(folder: Annotated[Path, typer.Argument(help="A run folder.", show_default=False)]) -> None:
    """Redraw a run's report, figures and tables from its results."""
    from unprobe.cli.launch import redraw

    redraw(folder)


def _launch(verb: str, options: dict[str, Any]) -> None:
    from unprobe.cli.launch import launch

    launch(verb, options)

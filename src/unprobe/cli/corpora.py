"""The verbs that deal with corpora alone, and the options that say how to read one."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from unprobe.analyses.spec import CommonSpec
from unprobe.cli.display import say
from unprobe.cli.options import Force
from unprobe.corpus import Corpus, read_corpus
from unprobe.corpus.corpus import Size
from unprobe.corpus.downloads import DOWNLOADS, fetch_corpus
from unprobe.corpus.options import Options
from unprobe.corpus.relations import SIDE, rows_of
from unprobe.corpus.supertag import FAILURES_FILE, supertag_corpus
from unprobe.corpus.wording import count
from unprobe.keywords import Chosen, Group
from unprobe.models.spec import ModelSpec
from unprobe.selection.checks import corpus_warnings
from unprobe.selection.rows import chosen_tasks, selected_in

CorpusArgument = Annotated[Path, typer.Argument(help="A file, a folder of splits, or a zip.", show_default=False)]
ReadingFlags = Annotated[Chosen, Group(Options, "Reading the corpus")]


def inspect(
    corpus: CorpusArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    *,
    texts: Annotated[Chosen, Group(ModelSpec, "Reading the corpus", only=["verbatim"])],
    study: Annotated[Chosen, Group(CommonSpec, "Tasks and rows")],
    reading: ReadingFlags,
) -> None:
    """Show what is read from a corpus: sizes, tasks, a first sentence, and anything that needs care."""
    spec = CommonSpec.parse(study, "The options")
    found = _read(corpus, reading | texts | {"skip_empty_texts": spec.skips_gaps})
    selected = selected_in(found, spec)
    chosen = chosen_tasks(found, selected, spec.tasks)
    rows = {task: int(selected.kept(task).sum()) for task in chosen}
    for task in filter(selected.is_numeric, chosen):
        selected.numbers(task)  # refuses what is no number
    summary, warnings = found.summary(), corpus_warnings(found, chosen, spec)
    if as_json:
        say(json.dumps({**summary, "rows": rows, "warnings": warnings}, indent=2))
        return
    say(f"{found.name}: {_size(found, summary)}")
    for split, size in summary["splits"].items():
        say(f"  {split:<5}  {_size(found, size)}")
    tasks = ", ".join(f"{task} ({classes:,})" for task, classes in summary["tags"].items())
    say(f"Tasks (classes): {tasks or 'none'}")
    say(f"Default tasks: {', '.join(found.default_tasks) or 'none'}")
    if study:
        say(f"Rows with a label: {', '.join(f'{task} {number:,}' for task, number in rows.items())}")
    say("First sentence:")
    words = found.sentences("train")[0][:12]
    for row in zip(words, *(found.column(task, "train") for task in chosen), strict=False):
        say("  " + "  ".join(f"{cell.replace(SIDE, ' | ')[:100]:<16}" for cell in row).rstrip())
    for note in found.notes:
        say(f"Note: {note}")
    for warning in warnings:
        say(f"Warning: {warning}")


def fetch(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(DOWNLOADS)}.", show_default=False)],
    out: Annotated[Path | None, typer.Option(help="Where to put it. Default: a folder of that name here.")] = None,
    force: Force = False,
) -> None:
    """Download a public corpus, check its SHA-256, and show its licence."""
    folder = out or Path(name)
    fetch_corpus(name, folder, force)
    say(DOWNLOADS[name].notice)
    say(f"Saved in {folder}")


def supertag(
    corpus: CorpusArgument,
    out: Annotated[Path, typer.Option(help="A new or empty folder for the tagged splits.", show_default=False)],
    model: Annotated[
        str | None, typer.Option(help="A depccg model's folder or name. Default: its English one.")
    ] = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Add CCG tags to an English corpus with depccg, word for word."""
    found = _read(corpus, reading)
    for note in found.notes:
        say(f"Note: {note}")
    total = sum(len(found.sentences(split)) for split in found.splits)
    with typer.progressbar(length=total, label="Parsing", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        result = supertag_corpus(found, out, model, bar.update)
    say(f"Tagged {result.tagged:,} of {count(total, 'sentence')}, saved in {out}")
    listed = f", left out and listed in {out / FAILURES_FILE}" if result.failed else "."
    say(count(len(result.failed), "failed parse") + listed)


def _read(path: Path, chosen: Mapping[str, Any]) -> Corpus:
    return read_corpus(path, **chosen)


def _size(corpus: Corpus, counts: Size) -> str:
    if corpus.level != "word":
        return f"{counts['sentences']:,} {rows_of(corpus.row_kind, counts['sentences'])}"
    return f"{count(counts['sentences'], 'sentence')}, {count(counts['words'], 'word')}"

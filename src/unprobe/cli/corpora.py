"""The verbs that deal with corpora alone, and the options that say how to read one."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from unprobe.cli.options import VerbatimOption
from unprobe.corpus import Corpus, as_written, corpus_warnings, read_corpus
from unprobe.corpus.downloads import DOWNLOADS, fetch_corpus
from unprobe.corpus.formats import FILE_FORMATS
from unprobe.corpus.supertag import FAILURES_FILE, supertag_corpus
from unprobe.corpus.wording import count


def _option(flag: str, text: str) -> Any:
    return typer.Option(flag, help=text, rich_help_panel="Reading the corpus", show_default=False)


CorpusArgument = Annotated[Path, typer.Argument(help="A file, a folder of splits, or a zip.", show_default=False)]
FormatOption = Annotated[str | None, _option("--format", f"One of {', '.join(FILE_FORMATS)}. Default: by content.")]
EncodingOption = Annotated[str | None, _option("--encoding", "For files that are not UTF-8, such as latin-1.")]
ColumnsOption = Annotated[str | None, _option("--columns", "A name for each column, as in _,word,pos (_ skips one).")]
WordColumnOption = Annotated[str | None, _option("--word-column", "The column of words.")]
SentenceColumnOption = Annotated[str | None, _option("--sentence-column", "The column of sentence ids.")]
TextColumnOption = Annotated[str | None, _option("--text-column", "The column of whole texts, for labels on texts.")]
QualityOption = Annotated[str | None, _option("--quality", "gold (default) or silver, in a PMB or sem-0.1.0 release.")]
LanguageOption = Annotated[str | None, _option("--language", "Which language of a PMB release, such as en.")]


def inspect(
    corpus: CorpusArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    verbatim: VerbatimOption = False,
    format: FormatOption = None,
    encoding: EncodingOption = None,
    columns: ColumnsOption = None,
    word_column: WordColumnOption = None,
    sentence_column: SentenceColumnOption = None,
    text_column: TextColumnOption = None,
    quality: QualityOption = None,
    language: LanguageOption = None,
) -> None:
    """Show what is read from a corpus: sizes, tasks, a first sentence, and anything that needs care."""
    found = _read(corpus, format, encoding, columns, word_column, sentence_column, text_column, quality, language)
    found = as_written(found) if verbatim else found
    summary = found.summary()
    summary["warnings"] = corpus_warnings(found, found.default_tasks)
    if as_json:
        typer.echo(json.dumps(summary, indent=2))
        return
    typer.echo(f"{found.name}: {_size(found, summary)}")
    for split, size in summary["splits"].items():
        typer.echo(f"  {split:<5}  {_size(found, size)}")
    tasks = ", ".join(f"{task} ({classes:,})" for task, classes in summary["tags"].items())
    typer.echo(f"Tasks (classes): {tasks or 'none'}")
    typer.echo(f"Default tasks: {', '.join(found.default_tasks) or 'none'}")
    typer.echo("First sentence:")
    words = found.sentences("train")[0][:12]
    for row in zip(words, *(found.labels(task, "train") for task in found.default_tasks), strict=False):
        typer.echo("  " + "  ".join(f"{cell[:100]:<16}" for cell in row).rstrip())
    for note in found.notes:
        typer.echo(f"Note: {note}")
    for warning in summary["warnings"]:
        typer.echo(f"Warning: {warning}")


def fetch(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(DOWNLOADS)}.", show_default=False)],
    out: Annotated[Path | None, typer.Option(help="Where to put it. Default: a folder of that name here.")] = None,
) -> None:
    """Download a public corpus, check its SHA-256, and show its licence."""
    folder = out or Path(name)
    fetch_corpus(name, folder)
    typer.echo(DOWNLOADS[name].notice)
    typer.echo(f"Saved in {folder}")


def supertag(
    corpus: CorpusArgument,
    out: Annotated[Path, typer.Option(help="A new or empty folder for the tagged splits.", show_default=False)],
    model: Annotated[
        str | None, typer.Option(help="A depccg model's folder or name. Default: its English one.")
    ] = None,
    format: FormatOption = None,
    encoding: EncodingOption = None,
    columns: ColumnsOption = None,
    word_column: WordColumnOption = None,
    sentence_column: SentenceColumnOption = None,
    text_column: TextColumnOption = None,
    quality: QualityOption = None,
    language: LanguageOption = None,
) -> None:
    """Add CCG tags to an English corpus with depccg, word for word."""
    found = _read(corpus, format, encoding, columns, word_column, sentence_column, text_column, quality, language)
    for note in found.notes:
        typer.echo(f"Note: {note}")
    total = sum(len(found.sentences(split)) for split in found.splits)
    with typer.progressbar(length=total, label="Parsing", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        result = supertag_corpus(found, out, model, bar.update)
    typer.echo(f"Tagged {result.tagged:,} of {count(total, 'sentence')}, saved in {out}")
    listed = f", left out and listed in {out / FAILURES_FILE}" if result.failed else "."
    typer.echo(count(len(result.failed), "failed parse") + listed)


def _read(path: Path, format: str | None, encoding: str | None, columns: str | None, *rest: str | None) -> Corpus:
    keywords: dict[str, Any] = dict(
        zip(("word_column", "sentence_column", "text_column", "quality", "language"), rest, strict=True)
    )
    names = None if columns is None else [name.strip() for name in columns.split(",")]
    return read_corpus(path, format, encoding, columns=names, **keywords)


def _size(corpus: Corpus, counts: dict[str, Any]) -> str:
    if corpus.level == "sentence":
        return count(counts["sentences"], "text")
    return f"{count(counts['sentences'], 'sentence')}, {count(counts['words'], 'word')}"

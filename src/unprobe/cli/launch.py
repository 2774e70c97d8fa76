"""From a study verb's options to a finished run on the screen."""

import textwrap
from pathlib import Path
from typing import Any

import typer

from unprobe.cli.display import gigabytes, progress_bars, show_table
from unprobe.cli.options import given, names, numbers
from unprobe.report import paper
from unprobe.report.findings import findings, warnings
from unprobe.report.page import write_report
from unprobe.study.claims import claimed, claimed_default, default_folder
from unprobe.study.cluster import open_executor
from unprobe.study.earlier_work import replaced_results, with_earlier_work
from unprobe.study.folder import earlier_run, read_record
from unprobe.study.preparation import Machine, Prepared, prepare
from unprobe.study.runner import disk_needed, execute, plan
from unprobe.study.spec import Study, load_study, parse_study

JOBS_FAILED = 1
_READING = ("format", "encoding", "columns", "word_column", "sentence_column", "text_column", "quality", "language")


def _study_file(options: dict[str, Any]) -> Path | None:
    source = options.get("source")
    return source if source is not None and source.suffix.lower() == ".toml" else None


def _study(verb: str, options: dict[str, Any]) -> Study:
    """The study file's settings, if there is one, with the options laid over them."""
    options = options | {key: names(options.get(key)) for key in ("tasks", "erasers", "columns", "modes")}
    options |= {key: numbers(options.get(key), f"--{key}") for key in ("layers", "seeds")}
    settings: dict[str, Any]
    if study_file := _study_file(options):
        settings = load_study(study_file).model_dump(exclude_none=True)
    else:
        source = options.get("source") or options.get("data")
        corpus = {"path": str(source)} if source else {"builtin": "paper" if verb == "paper" else "demo"}
        settings = {"corpus": corpus, "model": {}, "probing": verb != "amnesic"}
        if not source:
            # The demo is meant to be quick, and the paper has one random control.
            settings["seeds"] = [0]
    settings["corpus"] |= given(options, *_READING)
    if options["model"] is not None:
        settings["model"] |= {"name": options["model"], "revision": None}
    settings["model"] |= given(options, "revision", "pooling", "dtype", "storage", "bos", "verbatim")
    settings |= given(options, "tasks")
    chosen = given(options, "layers", "erasers", "seeds")
    if verb == "paper":
        settings |= {"recipe": "paper", "tasks": ["ccg", "sem"], "seeds": [0]}
    if verb == "amnesic":
        chosen["concepts"] = [name for text in options["concept"] for name in names(text) or []]
        chosen |= given(options, "modes", "max_sentences", "recovery_sentences")
        chosen |= {key: False for key in ("recovery", "scrub") if options[f"no_{key}"]}
        settings["amnesic"] = settings.get("amnesic", {}) | chosen
    else:
        settings |= chosen
    return parse_study(settings, "The options")


def launch(verb: str, options: dict[str, Any]) -> None:
    machine = Machine(options["device"], options["cache"], options.get("trust_remote_code", False))
    prepared = prepare(_study(verb, options), machine)
    out, name = options["out"], "paper" if verb == "paper" else prepared.corpus.name
    for note in prepared.corpus.notes:
        typer.echo(f"Note: {note}", err=True)

    def for_folder(folder: Path) -> Prepared:
        """A study file says all that is to be in the folder. Options add to what is there."""
        return prepared if _study_file(options) else with_earlier_work(prepared, earlier_run(folder))

    if options["dry_run"]:
        out = out or default_folder(prepared, name)
        _show_plan(for_folder(out), out)
        return
    with (
        open_executor(options["workers"], options["scheduler"]) as executor,
        claimed(out) if out else claimed_default(prepared, name) as folder,
    ):
        with progress_bars() as progress:
            execute(for_folder(folder), folder, executor, progress)
        show_report(folder)


def redraw(folder: Path) -> None:
    read_record(folder)
    with claimed(folder):
        show_report(folder)


def _show_plan(prepared: Prepared, out: Path) -> None:
    jobs = plan(prepared, out)
    for job in jobs:
        typer.echo(job.name)
    if replaced := replaced_results(prepared, earlier_run(out)):
        typer.echo(f"Warning: This run would replace {'; '.join(replaced)}.", err=True)
    cache, scratch = disk_needed(prepared)
    typer.echo(f"{len(jobs)} jobs. Disk needed: {gigabytes(cache)} in the cache, {gigabytes(scratch)} in {out}.")


def _say(text: str) -> None:
    typer.echo(textwrap.fill(text, 100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False))


def show_report(folder: Path) -> None:
    run = write_report(folder)
    if run.record["corpus"]["synthetic"]:
        typer.echo("The corpus is synthetic, so these results are no evidence about English.")
    if paper.is_paper_run(run):
        table = paper.table_two(run)
        typer.echo(table.caption)
        show_table(table.header, table.rows)
        lines = list(paper.remarks(run))
    else:
        lines = [f"{finding.claim} {finding.evidence}" for finding in findings(run)]
    for line in lines:
        _say(line)
    for warning in [*warnings(run), *run.record["notes"]]:
        if warning not in run.record["corpus"]["notes"]:
            typer.echo(f"Warning: {warning}", err=True)
    typer.echo(f"Report: {folder / 'report.html'}")
    for name, cause in run.record["failures"].items():
        typer.echo(f"Failed: {name}: {cause}", err=True)
    if run.record["failures"]:
        raise typer.Exit(JOBS_FAILED)

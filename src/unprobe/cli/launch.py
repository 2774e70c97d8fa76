"""From a study to a finished run on the screen."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import typer

from unprobe.cli.display import progress_bars, say, show_table
from unprobe.corpus.wording import size_in_words
from unprobe.jobs.cluster import open_executor
from unprobe.models.spec import Machine
from unprobe.report.phrases import about
from unprobe.study.claims import claimed, claimed_default, default_folder
from unprobe.study.earlier_work import replaced_results, with_earlier_work
from unprobe.study.forecast import forecast
from unprobe.study.preparation import Prepared, prepare
from unprobe.study.publish import write_report
from unprobe.study.record import read_record
from unprobe.study.run import page_for
from unprobe.study.runner import execute, first_plan, folder_needed, workspaces_for
from unprobe.study.spec import Study
from unprobe.study.vectors import cache_needed, disk_notes

JOBS_FAILED = 1


def start(
    study: Study,
    machine: Machine,
    *,
    adds: bool,
    name: str | None,
    out: Path | None,
    dry_run: bool,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """With `adds`, what the folder holds is carried on. `name` is that of the default folder, if not the corpus's."""
    prepared = prepare(study, machine)
    name = name or prepared.subject.corpus.name + (
        "-fair" if study.fairness and not study.probing else ("-probe" if not study.erasing else "")
    )
    for note in (*prepared.corpus_notes, *disk_notes(prepared)):
        say(f"Note: {note}", err=True)
    # These may be a reason to stop, so they do not wait for the end.
    for warning in (said := prepared.corpus_warnings):
        say(f"Warning: {warning}", err=True)

    def for_folder(folder: Path) -> Prepared:
        return with_earlier_work(prepared, folder) if adds else prepared

    if dry_run:
        out = out or default_folder(prepared, name)
        _show_plan(for_folder(out), out)
        return
    with (
        open_executor(workers, scheduler) as executor,
        claimed(out) if out else claimed_default(prepared, name) as folder,
    ):
        whole = for_folder(folder)
        if not scheduler:
            _say_how_long(whole, folder)
        with progress_bars() as progress:
            execute(whole, folder, executor, progress)
        _show_report(folder, said)


def redraw(folder: Path) -> None:
    # Claiming would make a folder that is not there.
    read_record(folder)
    with claimed(folder):
        _show_report(folder)


def _show_plan(prepared: Prepared, out: Path) -> None:
    workspaces = workspaces_for(prepared, out)
    models = prepared.by_model.items()
    jobs = [about(label, job.name) for label, model in models for job in first_plan(model, workspaces[label]).jobs]
    say("\n".join(jobs))
    if replaced := replaced_results(prepared, out):
        say(f"Warning: This run would replace {'; '.join(replaced)}, and keep them in earlier/.", err=True)
    in_cache = size_in_words(sum(cache_needed(model) for model in prepared.by_model.values()))
    in_folder = size_in_words(folder_needed(prepared, next(iter(workspaces.values())).labels))
    say(f"{len(jobs)} jobs. Disk needed: {in_cache} in the cache, {in_folder} in {out}.")
    _say_how_long(prepared, out)


def _say_how_long(prepared: Prepared, folder: Path) -> None:
    if text := forecast(prepared, workspaces_for(prepared, folder)):
        say(f"Note: {text}", err=True)


def _say_as_item(text: str) -> None:
    say(textwrap.fill(text, 100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False))


def _show_report(folder: Path, said: Sequence[str] = ()) -> None:
    page = page_for(write_report(folder))
    for alert in page.alerts:
        say(alert)
    answers = [f"{each.claim} {each.summary or ''}" for each in page.answers]
    printed = [section for section in page.sections if section.is_printed]
    for table in (table for section in printed for table in section.tables):
        say(table.caption)
        show_table(table.header, table.rows)
    for line in [remark for section in printed for remark in section.remarks] or answers:
        _say_as_item(line)
    noted_at_the_start = [*read_record(folder).corpus["notes"], *said]
    for warning in (warning for warning in page.warnings if warning not in noted_at_the_start):
        say(f"Warning: {warning}", err=True)
    say(f"Report: {folder / 'report.html'}")
    for name, cause in page.failures.items():
        say(f"Failed: {name}: {cause}", err=True)
    if page.failures:
        say(page.advice, err=True)
        raise typer.Exit(JOBS_FAILED)

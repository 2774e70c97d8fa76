"""Progress bars and tables in a terminal."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer
from rich import progress as bars
from rich.console import Console

from unprobe.errors import UnprobeError
from unprobe.execution import Progress

LOG_SECONDS = 30


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars with the time left, or a line now and then where there is no terminal."""
    console = Console(stderr=True)
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn())
    clocks = (bars.TimeElapsedColumn(), bars.TimeRemainingColumn())
    tasks: dict[str, bars.TaskID] = {}
    logged = time.monotonic()
    with bars.Progress(*columns, *clocks, console=console, speed_estimate_period=3600) as display:

        def update(stage: str, done: int, total: int) -> None:
            nonlocal logged
            if stage not in tasks:
                tasks[stage] = display.add_task(stage, total=total, completed=done)
            display.update(tasks[stage], completed=done)
            if not console.is_terminal and time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                typer.echo(f"{stage}: {done} of {total}", err=True)

        yield update


@contextmanager
def arguments_as_flags() -> Iterator[None]:
    """A run's errors name Python's arguments, for which the command line has flags of the same names."""
    try:
        yield
    except UnprobeError as error:
        error.args = (re.sub(r"Give `(\w+)`", r"Give --\1", str(error)),)
        raise


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for first, *rest in (header, *rows):
        cells = [first.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))]
        typer.echo("  ".join(cells))


def size_in_words(size: int) -> str:
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"

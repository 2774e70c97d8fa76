"""The `unprobe` command."""

import sys
import warnings
from importlib.metadata import version
from typing import Annotated, Any

import typer

from unprobe.cli import apply, cache, corpora, erase, export, studies
from unprobe.cli.options import with_groups
from unprobe.errors import UnprobeError

BAD_INPUT = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for verb in (
    *(studies.probe, apply.apply, studies.run, studies.paper, studies.amnesic, studies.steer, studies.fair),
    *(studies.report, erase.erase, export.export, corpora.inspect, corpora.fetch, corpora.supertag, cache.cache),
):
    app.command()(with_groups(verb))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(version("unprobe"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Probe and erase concepts in transformer models."""


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    typer.echo(f"Warning: {message}", err=True)


def main(arguments: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="unprobe")
    except (UnprobeError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT)

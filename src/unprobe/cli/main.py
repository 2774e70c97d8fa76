"""The `unprobe` command."""

import atexit
import gc
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from unprobe.cli import apply, cache, corpora, erase, export, studies
from unprobe.cli.display import say, without_advice
from unprobe.cli.options import with_groups
from unprobe.errors import UnprobeError

BAD_INPUT = 2
RARELY = 100_000

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for verb in (
    *(studies.probe, apply.apply, studies.run, studies.paper, studies.amnesic, studies.steer, studies.fair),
    *(studies.report, erase.erase, export.export, corpora.inspect, corpora.fetch, corpora.supertag, cache.cache),
):
    app.command()(with_groups(verb))


def _show_version(asked: bool) -> None:
    if asked:
        say(version("unprobe"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Probe and erase concepts in transformer models."""


def main(arguments: list[str] | None = None) -> None:
    verb = next(iter(sys.argv[1:] if arguments is None else arguments), None)
    if arguments is None:
        # The libraries make a million lasting objects, and looking among them for garbage would take seconds.
        gc.set_threshold(RARELY)
        atexit.register(gc.freeze)

    def tell(kind: str, message: object) -> None:
        say(f"{kind}: {without_advice(message, apply.FLAGS) if verb == 'apply' else message}", err=True)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell("Warning", message)
            app(arguments, prog_name="unprobe")
    except (UnprobeError, OSError) as error:
        tell("Error", error)
        sys.exit(BAD_INPUT)

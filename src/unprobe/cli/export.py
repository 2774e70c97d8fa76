"""The verb that builds an eraser into a model."""

from pathlib import Path
from typing import Annotated

import typer

from unprobe.cli.display import arguments_as_flags, say

_OF_A_RUN = "Of a run folder"


def export(
    saved: Annotated[
        Path, typer.Argument(metavar="ERASER", help="A saved eraser, or a run folder.", show_default=False)
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the model.", show_default=False)],
    model: Annotated[
        str | None, typer.Option(help="A hub name, NAME@REVISION or a folder. Default: the eraser's own.")
    ] = None,
    corpus: Annotated[
        Path | None, typer.Option(help="Labelled rows to fit it again on, and to probe the export. Default: the run's.")
    ] = None,
    eraser: Annotated[str | None, typer.Option(help="Which eraser. Default: leace.", rich_help_panel=_OF_A_RUN)] = None,
    concept: Annotated[str | None, typer.Option(help="Which erased concept.", rich_help_panel=_OF_A_RUN)] = None,
    given: Annotated[str | None, typer.Option(help="Which second concept.", rich_help_panel=_OF_A_RUN)] = None,
    layer: Annotated[
        int | None,
        typer.Option(help="A decoder's layer. Any but 0, the default, edits them all.", rich_help_panel=_OF_A_RUN),
    ] = None,
) -> None:
    """Write a model with an eraser built in, which loads without unprobe."""
    from unprobe.api import exporting

    with arguments_as_flags():
        done = exporting.export(
            saved, out, model=model, corpus=corpus, eraser=eraser, concept=concept, given=given, layer=layer
        )
    say("\n".join([f"This is {done.export.title}.", *done.findings]))
    say(f"Loaded again, it is within {done.difference:.1e} of the base model with the eraser applied by hooks.")
    for caution in done.export.cautions:
        say(f"Note: {caution}", err=True)
    say(f"Model: {out}\nIts card, with the limits of linear erasure: {out / 'README.md'}")

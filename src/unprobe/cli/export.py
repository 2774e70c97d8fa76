"""The verb that builds an eraser into a model."""

from pathlib import Path
from typing import Annotated

import typer

from unprobe.cli.display import arguments_as_flags, say
from unprobe.cli.erase import SAVED_ERASER
from unprobe.errors import UnprobeError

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
    eraser: Annotated[str | None, typer.Option(help="Default: leace.", rich_help_panel=_OF_A_RUN)] = None,
    concept: Annotated[str | None, typer.Option(help="If it has several.", rich_help_panel=_OF_A_RUN)] = None,
    given: Annotated[str | None, typer.Option(help="If it has several.", rich_help_panel=_OF_A_RUN)] = None,
    layer: Annotated[
        int | None, typer.Option(help="For a decoder. Default: 0, its embeddings.", rich_help_panel=_OF_A_RUN)
    ] = None,
) -> None:
    """Write a model with an eraser built in, which loads without unprobe."""
    from unprobe.exporting.choice import Request, from_file, from_run
    from unprobe.exporting.folder import export_into
    from unprobe.models.loading.provenance import source_for
    from unprobe.overwriting import make_way_for_folder
    from unprobe.study.run import open_run

    make_way_for_folder(out)
    request = Request(eraser=eraser, concept=concept, given=given, layer=layer, corpus=corpus)
    saved = saved / SAVED_ERASER if (saved / SAVED_ERASER).is_file() else saved
    if saved.is_dir():
        run = open_run(saved)
        # Among several, --model chooses one, which is then looked for where the run found it.
        chosen, model = (model, None) if len(run.models) > 1 else (None, model)
        with arguments_as_flags():
            choice = from_run(run, request, chosen)
    else:
        choice = from_file(saved, request)
    if not ((origin := choice.projection.origin) or model):
        raise UnprobeError(f"{saved} does not say which model it was fitted on. Give --model.")
    done = export_into(out, source_for(origin, model, "eraser"), choice)
    say("\n".join([f"This is {done.export.title}.", *done.findings]))
    say(f"Loaded again, it is within {done.difference:.1e} of the base model with the eraser applied by hooks.")
    for caution in done.export.cautions:
        say(f"Note: {caution}", err=True)
    say(f"Model: {out}\nIts card, with the limits of linear erasure: {out / 'README.md'}")

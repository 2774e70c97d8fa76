"""The verb that builds an eraser into a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unprobe.cli.display import arguments_as_flags
from unprobe.cli.erase import SAVED_ERASER
from unprobe.errors import UnprobeError

if TYPE_CHECKING:
    from unprobe.edits.projection import Projection

_OF_A_RUN = "Of a run folder"


def export(
    saved: Annotated[
        Path, typer.Argument(metavar="ERASER", help="A saved eraser, or a run folder.", show_default=False)
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the model.", show_default=False)],
    model: Annotated[
        str | None, typer.Option(help="A hub name, NAME@REVISION or a folder. Default: the eraser's own.")
    ] = None,
    eraser: Annotated[str | None, typer.Option(help="If it has several.", rich_help_panel=_OF_A_RUN)] = None,
    concept: Annotated[str | None, typer.Option(help="If it has several.", rich_help_panel=_OF_A_RUN)] = None,
    given: Annotated[str | None, typer.Option(help="If it has several.", rich_help_panel=_OF_A_RUN)] = None,
    layer: Annotated[int | None, typer.Option(help="If it has several.", rich_help_panel=_OF_A_RUN)] = None,
) -> None:
    """Write a model with an eraser built in, which loads without unprobe."""
    from unprobe.loading import load
    from unprobe.models.export.folder import export_into, require_free
    from unprobe.models.provenance import source_for
    from unprobe.study.run import open_run

    require_free(out)
    saved = saved / SAVED_ERASER if (saved / SAVED_ERASER).is_file() else saved
    if saved.is_dir():
        run = open_run(saved)
        # Among several, --model chooses one, which is then looked for where the run found it.
        chosen, model = (model, None) if len(run.models) > 1 else (None, model)
        with arguments_as_flags():
            edit: object = run.eraser(eraser, concept, layer, given=given, model=chosen)
    elif (eraser, concept, given, layer) != (None, None, None, None):
        raise UnprobeError(f"--eraser, --concept, --given and --layer choose among a run's, and {saved} is no folder.")
    else:
        edit = load(saved)
    projection = _as_projection(edit, saved)
    if not (projection.origin or model):
        raise UnprobeError(f"{saved} does not say which model it was fitted on. Give --model.")
    done = export_into(out, source_for(projection.origin, model, "eraser"), projection)
    typer.echo(f"This is {done.title}.")
    typer.echo(
        f"Loaded again, it is within {done.difference:.1e} of the base model with the eraser applied from outside, "
        f"on outputs of up to {done.largest:.3g}."
    )
    for caution in done.cautions:
        typer.echo(f"Note: {caution}", err=True)
    typer.echo(f"Model: {out}\nIts card, with the limits of linear erasure: {out / 'README.md'}")


def _as_projection(edit: object, path: Path) -> "Projection":
    from unprobe.edits.projection import Projection

    if getattr(edit, "needs_labels", False):
        raise UnprobeError("This eraser needs each row's label, which a model is not told, so it cannot be built in.")
    if not isinstance(edit, Projection):
        raise UnprobeError(f"{path} is a saved {type(edit).__name__}, and not an eraser.")
    return edit

"""The verb that builds an eraser into a model."""

from pathlib import Path

from unprobe.api.erasing import SAVED_ERASER
from unprobe.api.options import Data, PathLike
from unprobe.errors import UnprobeError
from unprobe.exporting.card import Exported
from unprobe.exporting.choice import Request, from_file, from_run
from unprobe.exporting.folder import export_into
from unprobe.models.loading.provenance import source_for
from unprobe.overwriting import make_way_for_folder
from unprobe.study.run import Run, open_run


def export(
    saved: PathLike | Run,
    out: PathLike,
    *,
    model: str | None = None,
    corpus: Data = None,
    eraser: str | None = None,
    concept: str | None = None,
    given: str | None = None,
    layer: int | None = None,
) -> Exported:
    """Write a model with an eraser built in, which loads without unprobe. The result has the card's `findings`.

    Args:
        saved: A saved eraser, or a run or its folder.
        out: A new folder for the model.
        model: A hub name or a folder. By default, the eraser's own.
        corpus: Labelled rows to fit it again on, and to probe the export. By default the run's, if that was a file.
        eraser, concept, given: Which of a run's erasers, if it has several.
        layer: A decoder's layer to fit on. At 0, the default, only the embeddings are edited, and else every layer.
    """
    make_way_for_folder(out := Path(out).expanduser())
    request = Request(eraser=eraser, concept=concept, given=given, layer=layer, corpus=corpus)
    path = saved.folder if isinstance(saved, Run) else Path(saved).expanduser()
    path = path / SAVED_ERASER if (path / SAVED_ERASER).is_file() else path
    if path.is_dir():
        run = open_run(path)
        # Among several, `model` chooses one, which is then looked for where the run found it.
        chosen, model = (model, None) if len(run.models) > 1 else (None, model)
        choice = from_run(run, request, chosen)
    else:
        choice = from_file(path, request)
    if not ((origin := choice.projection.origin) or model):
        raise UnprobeError(f"{path} does not say which model it was fitted on. Give --model.")
    return export_into(out, source_for(origin, model, "eraser"), choice)

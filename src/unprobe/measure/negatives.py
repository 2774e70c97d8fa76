"""The negatives' token states, on which a threshold for stopping generation is set."""

import warnings
from collections.abc import Iterable
from concurrent.futures import Executor

from unprobe.errors import NoteWarning
from unprobe.execution import Progress, in_stage
from unprobe.measure.cells import NEGATIVES, TEST, AlarmReadout, Cell
from unprobe.measure.sources import MODEL
from unprobe.measure.workspace import Subject, Workspace
from unprobe.models.encoding.encoder import Encoder, release_model, source_of
from unprobe.models.loading.stacks import is_decoder
from unprobe.models.tokens.inputs import POOLED
from unprobe.probes.kinds import PROBES
from unprobe.probes.running import why_not_running


def follows_generation(subject: Subject, kind: str) -> bool:
    """Whether such a probe of this model can score a text as it is written."""
    if not (isinstance(subject.model, Encoder) and is_decoder(source_of(subject.model).config())):
        return False
    return not why_not_running(PROBES[kind], subject.origin(0, "", PROBES[kind].reads_tokens), is_decoder=True)


def encode_negatives(
    workspace: Workspace, cells: Iterable[Cell], executor: Executor | None, progress: Progress
) -> None:
    """A probe of pooled vectors needs the negatives' tokens only for its stop threshold, and so only at its layer."""
    subject, layers = workspace.subject, set()
    for cell in (cell for cell in cells if (cell.source, cell.eval_set) == (MODEL, TEST)):
        if isinstance(cell.readout, AlarmReadout) and not cell.readout.probe.reads_tokens:
            layers |= {cell.layer} if follows_generation(subject, cell.readout.probe.kind) else set()
    if missing := sorted(layers - workspace.negatives_tokens.keys()):
        with warnings.catch_warnings(action="ignore", category=NoteWarning):
            found = subject.encoder.encode(
                workspace.corpus_of(NEGATIVES), missing, tokens=POOLED, executor=executor,
                progress=in_stage(progress, NEGATIVES),
            )  # fmt: skip
        workspace.negatives_tokens.update(found.files)
        release_model(subject.encoder)

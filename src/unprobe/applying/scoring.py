"""Giving a saved probe the vectors that it was fitted on, and writing what it makes of them."""

from pathlib import Path

import numpy as np

from unprobe.applying.texts import rows_as_read
from unprobe.applying.writing import write_rows
from unprobe.corpus import Corpus
from unprobe.corpus.names import canonical
from unprobe.errors import UnprobeError
from unprobe.execution import Progress
from unprobe.linalg.devices import full_precision
from unprobe.models.encoding.encoder import Encoder, encoder_for, streamed
from unprobe.models.loading.provenance import source_for
from unprobe.models.spec import Machine, ModelSpec
from unprobe.probes.base import Probe
from unprobe.saved import Origin

PREDICTION = "prediction"


def origin_of(probe: object, path: Path) -> Origin:
    if not isinstance(probe, Probe):
        raise UnprobeError(f"{path} is an eraser, and not a probe.")
    if probe.origin_ is None:
        raise UnprobeError(
            f"{path} was not fitted by a study, so it does not say which model, layer and pooling it reads. "
            "In Python, give it the vectors of Encoder.embed."
        )
    return probe.origin_


def encoder_of(origin: Origin, model: str | None, machine: Machine) -> Encoder:
    files = source_for(origin, model, "probe").files
    settings = {key: getattr(origin, key) for key in ("pooling", "bos", "verbatim", "dtype", "chat")}
    return encoder_for(
        ModelSpec.parse({"name": files.name, "revision": files.commit, **settings}, "The probe"), machine
    )


@full_precision()
def score_into(out: Path, probe: Probe, encoder: Encoder, corpus: Corpus, progress: Progress) -> int:
    """Write the corpus's rows with the probe's answers, and return how many. Only one block of vectors is ever held."""
    assert probe.origin_ is not None
    columns, classes = rows_as_read(corpus), [] if probe.reads_numbers else list(probe.classes_)
    added = [PREDICTION, *(f"probability_{label}" for label in classes)]
    if taken := [name for name in columns if name in added or canonical(name) == PREDICTION]:
        raise UnprobeError(f"{corpus.name} already has a column {taken[0]}. Rename it, so that it is not lost.")
    answers = np.empty((len(corpus.sentence_ids("test")), len(classes) or 1))
    for block in streamed(encoder, corpus, [probe.origin_.layer], progress):
        X = block.vectors[0]
        answers[block.positions] = probe.predict_proba(X) if classes else probe.predict(X)[:, None]
    found = ([classes[row.argmax()], *row.tolist()] if classes else row.tolist() for row in answers)
    rows = ((*cells, *answer) for cells, answer in zip(zip(*columns.values(), strict=True), found, strict=True))
    write_rows(out, [*columns, *added], rows)
    return len(answers)

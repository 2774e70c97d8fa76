"""Giving a saved probe the vectors that it was fitted on, and writing what it makes of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from unprobe.activations.given import REVISION_PREFIX, GivenArrays
from unprobe.applying.texts import Columns
from unprobe.corpus import Corpus
from unprobe.corpus.names import canonical
from unprobe.errors import UnprobeError
from unprobe.execution import Progress
from unprobe.linalg.devices import full_precision
from unprobe.linalg.rows import spans
from unprobe.metrics.trees import spanning_tree, squared_distances
from unprobe.models.encoding.encoder import Encoder, encoder_for, inputs_of, streamed
from unprobe.models.loading.provenance import source_for
from unprobe.models.spec import TOKENS, Machine, ModelSpec
from unprobe.probes.base import Probe
from unprobe.probes.running import RunningScore
from unprobe.probes.structural import StructuralProbe
from unprobe.saved import Origin

PREDICTION, LOG_ODDS, FLAGGED, OUTSIDE = "prediction", "log_odds", "flagged", "outside_lengths"
Block = tuple[np.ndarray | slice, np.ndarray]
"""Some rows' positions, and their vectors."""


def origin_of(probe: Probe, advice: str) -> Origin:
    """For a probe that is to be given texts."""
    if probe.origin_ is None:
        raise UnprobeError(
            f"The probe was not fitted by a study, so it does not say which model, layer and pooling it reads. {advice}"
        )
    if probe.origin_.revision.startswith(REVISION_PREFIX):
        raise UnprobeError("The probe was fitted on arrays, so it cannot read texts. Give --activations.")
    return probe.origin_


def encoder_of(origin: Origin, model: str | None, machine: Machine) -> Encoder:
    files = source_for(origin, model, "probe").files
    settings = {key: getattr(origin, key) for key in ("site", "pooling", "bos", "verbatim", "dtype", "chat")}
    settings |= {"roles": origin.roles and list(origin.roles)} | (
        {"pooling": "mean"} if origin.pooling == TOKENS else {}
    )
    return encoder_for(
        ModelSpec.parse({"name": files.name, "revision": files.commit, **settings}, "The probe"), machine
    )


def vectors_of(encoder: Encoder, corpus: Corpus, layers: list[int], progress: Progress) -> Iterator[tuple[int, Block]]:
    """Each with its layer, of those in rising order."""
    for block in streamed(encoder, inputs_of(encoder, corpus), layers, progress):
        for layer, X in zip(layers, block.vectors, strict=True):
            yield layer, (block.positions, X)


def rows_of(arrays: GivenArrays, probe: Probe) -> Iterator[Block]:
    """A probe that no study fitted names no layer, so there must be just one."""
    if probe.reads_trees:
        raise UnprobeError("A structural probe reads sentences. In Python, give its `predict` each one's vectors.")
    if probe.reads_tokens:
        raise UnprobeError(f"The {probe.title} reads each token's state, and {arrays.name} has one vector a row.")
    if probe.origin_ is None and len(arrays.by_layer) > 1:
        raise UnprobeError(f"The probe does not say which layer it reads, and {arrays.name} has several.")
    layer = probe.origin_.layer if probe.origin_ else arrays.depth
    if layer and not arrays.is_numbered:
        raise UnprobeError(
            f"The probe reads layer {layer}, and nothing says which layer is in {arrays.name}. "
            f"Name the file {layer}.npy or, in Python, give {{{layer}: array}}."
        )
    arrays.checked_layers([layer])
    if (width := arrays.by_layer[layer].shape[1]) != probe.n_features_in_:
        raise UnprobeError(f"The probe reads {probe.n_features_in_} dimensions, and {arrays.name} has {width}.")
    return ((rows, arrays.vectors(layer, rows)) for rows in spans(arrays.rows))


@dataclass(frozen=True)
class Answers:
    """`values` has a row for each text, with its probabilities or its number. `log_odds` are for a threshold."""

    values: np.ndarray
    log_odds: np.ndarray | None


@full_precision()
def answers_on(probe: Probe, rows: int, blocks: Iterable[Block]) -> Answers:
    """Only one block of vectors is ever held."""
    values, log_odds = np.empty((rows, 1 if probe.reads_numbers else len(probe.classes_))), np.empty(rows)
    for positions, X in blocks:
        values[positions] = probe.predict(X)[:, None] if probe.reads_numbers else probe.predict_proba(X)
        if probe.alarm_:
            log_odds[positions] = probe.log_odds(X)
    return Answers(values, log_odds if probe.alarm_ else None)


@full_precision()
def links_of(probe: StructuralProbe, corpus: Corpus, blocks: Iterable[Block]) -> np.ndarray:
    """For each word, the position of the one that it is linked to in its predicted tree."""
    sentences = corpus.sentence_ids("test")
    points = np.empty((len(sentences), len(probe.components_)), np.float32)
    for positions, X in blocks:
        points[positions] = probe.transform(X)
    tags = corpus.column("upos", "test") if "upos" in corpus.tasks else np.full(len(sentences), "")
    starts = np.flatnonzero(np.diff(sentences)) + 1
    own = zip(np.split(points, starts), np.split(tags == "PUNCT", starts), strict=True)
    return np.concatenate([spanning_tree(squared_distances(each), is_punctuation) for each, is_punctuation in own])


def answers_from(running: RunningScore, outputs: Iterable[np.ndarray]) -> Answers:
    """From the outputs of each text's tokens."""
    wholes = np.stack([running.so_far(own)[-1] for own in outputs])
    return Answers(softmax(wholes[:, :-1], axis=1), running.score(wholes))


def alarm_columns(probe: Probe, answers: Answers, lengths: np.ndarray | None) -> Columns:
    """None unless it has a threshold."""
    if not (alarm := probe.alarm_) or answers.log_odds is None:
        return {}
    columns = {FLAGGED: (answers.log_odds > alarm.threshold).tolist()}
    return columns | ({} if lengths is None else {OUTSIDE: alarm.is_outside(lengths).tolist()})


def added_columns(probe: Probe) -> list[str]:
    classes = getattr(probe, "classes_", [])
    return [
        PREDICTION,
        *(f"probability_{label}" for label in classes),
        *([LOG_ODDS, FLAGGED, OUTSIDE] if probe.alarm_ else []),
    ]


def require_room(probe: Probe, columns: Columns, name: str) -> None:
    if taken := [column for column in columns if column in added_columns(probe) or canonical(column) == PREDICTION]:
        raise UnprobeError(f"{name} already has a column {taken[0]}. Rename it, so that it is not lost.")


def answer_columns(probe: Probe, answers: Answers, lengths: np.ndarray | None) -> Columns:
    found = answers.values.T.tolist()
    if not probe.reads_numbers:
        found.insert(0, probe.classes_[answers.values.argmax(axis=1)].tolist())
    if probe.alarm_ and answers.log_odds is not None:
        found.append(answers.log_odds.tolist())
    return dict(zip(added_columns(probe), found, strict=False)) | alarm_columns(probe, answers, lengths)

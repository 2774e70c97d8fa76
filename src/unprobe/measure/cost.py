"""Roughly how much arithmetic a plan takes, in floating-point operations, and which options would spare some.

It leaves out MDL, recovery, overlap and whatever the run folder already holds.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from unprobe.corpus import Corpus
from unprobe.jobs.job import Done
from unprobe.measure.cells import TEST, Cell, EraserReadout, ProbeReadout
from unprobe.measure.conditions import RANDOM
from unprobe.measure.engine import Plan
from unprobe.measure.in_model.behaviours import OfLanguage, OfPairs
from unprobe.measure.in_model.fitting import FitInModel, ScrubNorms
from unprobe.measure.in_model.plan import ModelReadout, readout_of
from unprobe.measure.in_model.steering import FindDirections
from unprobe.measure.in_model.where import ENOUGH_MASKS, MASK_STRIDE
from unprobe.measure.names import LINEAR
from unprobe.measure.sources import MODEL, SURFACE, UNTRAINED, source_named
from unprobe.measure.workspace import Workspace
from unprobe.models.encoding.encoder import Encoder, source_of, untrained_twin
from unprobe.models.loading.stacks import text_config

ONE_LAYER, NO_BASELINES, NO_INLP = "just one of the --layers", "--no-references", "--erasers leace"
ONE_SEED, NO_SCRUB, NO_MASKS = "--seeds 0", "--no-scrub", "--modes unmasked"
FEWER_FITTED, FEWER_SCORED = 500, 50
BYTES_PER_TOKEN = 4.5
SEARCH_PASSES, FIT_PASSES, FEWEST_COLUMNS = 130, 40, 16
"""Over a layer's rows, for a probe whose penalty is searched for and for one whose penalty is known."""
OTHER_PROBE_COLUMNS, MOST_ROUNDS = 64, 30


@dataclass(frozen=True)
class Cost:
    """`spared` gives the share of it that each option would spare."""

    operations: float
    spared: Mapping[str, float] = field(default_factory=dict)


def costs(workspace: Workspace, plan: Plan, layers: list[int], seed: int) -> Iterator[Cost]:
    """`layers` are those that are to be encoded, and `seed` is that of the untrained model."""
    subject = workspace.subject
    count = len({cell.site.layer for cell in plan.cells} - {None})
    of_each_layer = {ONE_LAYER: 1 - 1 / max(count, 1)}
    if isinstance(subject.model, Encoder):
        model = _Model(subject.model, subject.corpus)
        yield from _encoding(workspace, model, layers, seed)
        modes = {readout_of(cell).task for cell in plan.in_model if readout_of(cell).is_of_language}
        # With one mode, leaving it out would ask another question.
        of_masks = {NO_MASKS: 1.0} if len(modes) > 1 else {}
        yield from (_scoring(model, cell, of_each_layer, of_masks) for cell in plan.in_model)
        yield from _fitting_in_model(model, plan, of_masks)
    for cell in plan.cells:
        if (
            cell.eval_set == TEST
            and cell.source not in SURFACE
            and isinstance(cell.readout, ProbeReadout | EraserReadout)
        ):
            share = 1 if source_named(cell.source).has_layers else 1 / count
            yield Cost(share * _on_arrays(workspace, cell), _spared_of(cell) | (of_each_layer if share == 1 else {}))


def _spared_of(cell: Cell) -> dict[str, float]:
    condition = cell.condition
    applies = {
        NO_BASELINES: cell.source != MODEL,
        NO_INLP: condition.edit is not None and condition.erasure.method.trains_probes,
        ONE_SEED: condition.control == RANDOM and condition.draw > 0,
    }
    return {option: 1 for option in applies if applies[option]}


def _on_arrays(workspace: Workspace, cell: Cell) -> float:
    labels, condition = workspace.labels, cell.condition
    folds, width = labels.folds, workspace.subject.width_at(cell.layer)
    one_column = 4 * width * (len(labels) if folds.is_cross_validation else int(labels.sizes[0]))
    if not isinstance(cell.readout, ProbeReadout):
        classes = max(len(labels.classes.get(condition.erasure.erased, ())), 2)
        rounds = min(width / classes, MOST_ROUNDS) / 2 if condition.erasure.method.trains_probes else 0
        return len(folds.numbers) * one_column * (width + rounds * FIT_PASSES * max(classes, FEWEST_COLUMNS))
    classes = len(labels.classes.get(cell.probe.task, ()))
    columns = (1 if classes <= 2 else classes) if cell.probe.kind == LINEAR else OTHER_PROBE_COLUMNS
    if condition.edit or condition.control:
        return len(folds.numbers) * one_column * (width / 2 + FIT_PASSES * max(columns, FEWEST_COLUMNS))
    if folds.is_cross_validation:
        return one_column * SEARCH_PASSES * columns * folds.repeats * folds.count * (folds.count + 1) / 2
    return one_column * SEARCH_PASSES * (columns if cell.probe.together else max(columns, FEWEST_COLUMNS))


class _Model:
    """What one token costs in a block and in the output layer, and the tokens of the corpus's mean sentence."""

    def __init__(self, encoder: Encoder, corpus: Corpus) -> None:
        config = text_config(source_of(encoder).config())
        width, neurons = config.hidden_size, getattr(config, "intermediate_size", None)
        self.block = 2 * width * (4 * width + 2.5 * (neurons if isinstance(neurons, int) else 4 * width))
        self.head, self.depth = 2 * width * getattr(config, "vocab_size", 0), encoder.depth
        self.train = max(len(corpus.sentences("train")), 1)
        self.sentence = _tokens_in(corpus) / sum(len(corpus.sentences(split)) for split in corpus.splits)


def _tokens_in(corpus: Corpus) -> float:
    sentences = (words for split in corpus.splits for words in corpus.model_words(split))
    return sum(2 + max(len(" ".join(words).encode()) / BYTES_PER_TOKEN, len(words)) for words in sentences)


def _encoding(workspace: Workspace, model: _Model, layers: list[int], seed: int) -> Iterator[Cost]:
    subject = workspace.subject
    encoders = {MODEL: subject.encoder} if layers else {}
    if layers and UNTRAINED in subject.baselines:
        encoders[UNTRAINED] = untrained_twin(subject.encoder, seed)
    for source, encoder in encoders.items():
        for corpus in (subject.corpus, *(other.corpus for other in subject.scored_sets.values())):
            if encoder.disk_needed(corpus, layers):
                yield Cost(_tokens_in(corpus) * max(layers) * model.block, {NO_BASELINES: source == UNTRAINED})


def _scoring(model: _Model, cell: Cell, of_each_layer: Mapping[str, float], of_masks: Mapping[str, float]) -> Cost:
    assert isinstance(cell.readout, ModelReadout)
    parts = list(cell.readout.parts.values())
    sentences = sum(2 * len(part.pairs) if isinstance(part, OfPairs) else len(part.sentences) for part in parts)
    is_masked = isinstance(parts[0], OfLanguage) and parts[0].mode.hides
    copies = MASK_STRIDE if is_masked else 1
    token = copies * (model.depth - (cell.site.layer or 0)) * model.block + model.head * cell.readout.is_of_language
    spared = {f"--max-sentences {FEWER_SCORED}": max(1 - FEWER_SCORED / sentences, 0)}
    spared |= of_masks if is_masked else {}
    spared |= {NO_SCRUB: 1, ONE_LAYER: 1} if cell.site.layer is None else of_each_layer
    return Cost(sentences * model.sentence * token, spared)


def _fitting_in_model(model: _Model, plan: Plan, of_masks: Mapping[str, float]) -> Iterator[Cost]:
    jobs = {job for cell in plan.in_model for job in readout_of(cell).edits.needs(cell)}
    for work in (job.work(Done()) for job in jobs):
        if isinstance(work, FitInModel | ScrubNorms | FindDirections):
            sentences = min(work.sample or model.train, model.train)
            tokens, fewer = sentences * model.sentence, f"--train-sentences {FEWER_FITTED}"
            spared = {fewer: 1 - FEWER_FITTED / sentences}
            if getattr(work, "tokens", None) == "masking":
                tokens = min(max(tokens, MASK_STRIDE * ENOUGH_MASKS), MASK_STRIDE * tokens)
                # Fewer sentences are shown in more copies, for as many masks.
                spared[fewer] = max(1 - MASK_STRIDE * FEWER_FITTED * model.sentence / tokens, 0)
                spared |= of_masks
            layers = work.blocks if isinstance(work, ScrubNorms) else work.layers
            blocks = max(layers)
            if isinstance(work, ScrubNorms) or getattr(work, "scrubs", False):
                spared |= {NO_SCRUB: 1, ONE_LAYER: 1}
                blocks -= min(layers)
            yield Cost(tokens * blocks * model.block, spared)

"""The jobs that fit erasers inside the model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unprobe.edits.projection import Projection, leaves_nothing
from unprobe.erasers.ablation import like_units, units_of
from unprobe.erasers.methods import Fitted, family_of
from unprobe.erasers.splince import NoSolution
from unprobe.jobs.files import FittedFile, keep_fitted
from unprobe.linalg.moments import Design, SharedRows
from unprobe.linalg.rows import Matrix, float64_device, is_constant, read, resident, spans
from unprobe.measure.conditions import Condition, Erasure
from unprobe.measure.in_model.decoding import TEST_SENTENCES, Decoding, TokenStates, decoding
from unprobe.measure.in_model.inputs import ModelAndCorpus, ModelInputs, NothingToFitOn
from unprobe.measure.in_model.placebos import placebo_for
from unprobe.measure.in_model.sparing import Spared
from unprobe.measure.in_model.where import Tokens
from unprobe.measure.rows import Rows
from unprobe.models.heads.walk import ByToken, Erasers
from unprobe.models.sites.hooks import one_thread_at_a_time
from unprobe.saved import Saved, opened


@dataclass(frozen=True)
class LayerEraser:
    """`variance` is that of the states that it was fitted on, summed over their dimensions.

    `components` holds what the eraser takes from each tag's mean, which the restoring control adds back. A placebo
    has them only for a counterfactual. For an eraser after a norm, `layer` is that norm's site. With `at_head`, it is
    only for the tokens that the model's head reads. Only the concept's own erasers that are used alone have a
    `decoding`. An ablation has its `units` and, for each, the others that are `alike` in variance.
    """

    layer: int
    eraser: FittedFile
    components: FittedFile | None
    variance: float
    collapsed: bool
    at_head: bool = False
    decoding: Decoding | None = None
    units: tuple[int, ...] = ()
    alike: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True)
class Caution:
    layer: int
    kind: str
    text: str


@dataclass(frozen=True)
class InModel:
    """One condition's erasers. A layer where it has no solution is left out."""

    erasers: list[LayerEraser] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)


@dataclass(frozen=True)
class FitInModel:
    """Fit at each layer, on `sample` sentences of train. With `scrubs`, each layer is erased before the next."""

    inputs: ModelInputs
    conditions: list[Condition]
    layers: list[int]
    sample: int
    seed: int
    scrubs: bool = False
    tokens: Tokens = "pieces"
    moves_placebos: bool = False
    ablate_to: str | None = None

    @one_thread_at_a_time()
    def run(self, folder: Path) -> list[InModel]:
        loaded = ModelAndCorpus(self.inputs, self.layers)
        fitter = _Fitter(
            folder, loaded, self.conditions, self.sample, self.seed, self.tokens, self.moves_placebos, self.ablate_to
        )
        if not self.scrubs:
            fitter.hold_out()
        below: Erasers = {}
        for layer in self.layers:
            for walk in fitter.walks.values():
                walk.advance(layer, below)
            edit = fitter.fit(layer, {split: walk.subwords() for split, walk in fitter.walks.items()})
            if self.scrubs:
                if edit is None:
                    return fitter.abandoned()
                below = {layer: edit}
        return fitter.results


@dataclass(frozen=True)
class ScrubNorms:
    """Scrubbing as Belrose et al. (2023) do it: after each norm in these blocks, and never in the residual stream."""

    inputs: ModelInputs
    condition: Condition
    blocks: list[int]
    sample: int
    seed: int
    tokens: Tokens

    @one_thread_at_a_time()
    def run(self, folder: Path) -> list[InModel]:
        loaded = ModelAndCorpus(self.inputs, [block - 1 for block in self.blocks])
        fitter, erasers = (
            _Fitter(folder, loaded, [self.condition], self.sample, self.seed, self.tokens),
            dict[int, ByToken](),
        )
        for block in self.blocks:
            for walk in fitter.walks.values():
                walk.advance(block - 1, erasers)
            erasers = {}
            for site in loaded.model.norms_of(block):
                subwords = {
                    split: next(walk.subwords_after(erasers, [site]))[1] for split, walk in fitter.walks.items()
                }
                if (edit := fitter.fit(site, subwords)) is None:
                    return fitter.abandoned()
                erasers[site] = edit
        return fitter.results


class _Fitter:
    """Fits every condition at one site after another. `walks` has train's, and dev's if an eraser needs that."""

    def __init__(
        self, folder: Path, loaded: ModelAndCorpus, conditions: list[Condition], sample: int, seed: int, tokens: Tokens,
        moves_placebos: bool = False, ablate_to: str | None = None,
    ) -> None:  # fmt: skip
        self._folder, self._loaded, self._conditions, self._moves_placebos = folder, loaded, conditions, moves_placebos
        self._tokens, self._ablate_to = tokens, ablate_to
        self._concepts = concepts = list(dict.fromkeys(each.erasure.erased for each in conditions))
        splits = ["train", "dev"] if any(each.erasure.method.trains_probes for each in conditions) else ["train"]
        self.walks = {
            split: loaded.walk(split, loaded.sample(split, sample, concepts), tokens, concepts) for split in splits
        }
        fitted_on = self.walks["train"].words
        self._label_ids = [
            placebo_for(loaded.labels, loaded.texts, each.erasure.erased, seed, each.draw, fitted_on)
            if each.control
            else loaded.labels.column(each.erasure.erased)
            for each in conditions
        ]
        self.results = [InModel() for _ in conditions]

    def hold_out(self) -> None:
        """From now on, try each concept's eraser on test sentences that have no copy in train."""
        loaded = self._loaded
        if chosen := loaded.sample("test", TEST_SENTENCES, self._concepts, with_copies=False):
            with suppress(NothingToFitOn):
                self.walks["test"] = loaded.walk("test", chosen, self._tokens, self._concepts)

    def abandoned(self) -> list[InModel]:
        """Scrubbing that has a gap is no scrubbing."""
        return [InModel(cautions=result.cautions) for result in self.results]

    def fit(self, site: int, states: dict[str, np.ndarray]) -> ByToken | None:
        """The last condition's erasers, or None if one has no solution."""
        found = {at_head: self._fit_each(site, own, at_head) for at_head, own in self._by_token(site, states).items()}
        return None if None in found.values() else ByToken(head=found.get(True), others=found.get(False))

    def _by_token(self, site: int, states: dict[str, np.ndarray]) -> dict[bool, dict[str, TokenStates]]:
        """Each split's subwords, by whether they are those that the head reads."""
        labels, is_head = self._loaded.labels, self.walks["train"].is_head
        whole = {
            split: TokenStates(X, self.walks[split].words + labels.rows(split).start) for split, X in states.items()
        }
        if not is_head.any():
            return {False: whole}
        kinds = [False, True]
        if is_head.all() or site == self._loaded.model.sites.depth:
            kinds = [True]
        elif (site == 0 and self._tokens == "masking") or is_constant(states["train"][is_head]):
            # At layer 0, a mask holds only its position, and [CLS] is the same in every text.
            kinds = [False]
        return {
            kind: {split: own.only(self.walks[split].is_head == kind) for split, own in whole.items()} for kind in kinds
        }

    def _fit_each(self, site: int, subwords: dict[str, TokenStates], at_head: bool) -> Projection | None:
        labels, model = self._loaded.labels, self._loaded.model
        layer = model.sites.norms.get(site, site)
        labelled = lru_cache(maxsize=1)(partial(_Labelled.of, labels, subwords, model.device))
        spared_for = lru_cache(maxsize=1)(partial(_Labelled.spared, labels=labels))
        for condition, tags, result in zip(self._conditions, self._label_ids, self.results, strict=True):
            erasure, projection = condition.erasure, None
            rows = labelled(None if labels.kept(erasure.erased).all() else erasure.erased)
            train = rows.subwords["train"]
            y, second = tags[train.words], labels.column(erasure.given)[train.words] if erasure.given else None
            is_placebo_of_texts = condition.control is not None and self._loaded.texts is not None
            # Sparing turns the axes, and units are the axes.
            spared = spared_for(rows, erasure.erased) if is_placebo_of_texts and not erasure.method.ablates else None
            shown = spared or rows
            dev = None if shown.dev is None else (shown.dev, tags[rows.subwords["dev"].words])
            try:
                if len(np.unique(y)) < 2:
                    raise NoSolution(
                        "An eraser needs two kinds of word among those that it is fitted on, and there is one."
                    )
                method = erasure.method.for_placebos if condition.control else erasure.method
                fitted = method.fit(shown.train, y, second, dev, **self._settings_of(erasure, y))
            except NoSolution as refusal:
                result.cautions.append(Caution(layer, "refused", str(refusal)))
                continue
            assert isinstance(fitted.edit, Projection)
            projection = spared.lifted(fitted.edit) if spared else fitted.edit
            classes, with_components = labels.classes[erasure.erased], self._moves_placebos or not condition.control
            kept = _kept(self._folder, site, condition, projection, rows.train, y, classes, with_components)
            if (test := rows.subwords.get("test")) and not condition.control:
                kept = replace(
                    kept,
                    decoding=decoding(projection, train=train, test=test, label_ids=tags, clusters=labels.clusters),
                )
            if erasure.method.ablates:
                units, variances = units_of(projection, model.unit_width), rows.train.moments.covariance.diagonal()
                kept = replace(kept, units=units, alike=like_units(units, variances, model.unit_width))
            result.erasers.append(replace(kept, at_head=at_head))
            result.cautions.extend(_cautions(erasure, fitted, kept, layer))
        return projection

    def _settings_of(self, erasure: Erasure, y: np.ndarray) -> Mapping[str, Any]:
        if not erasure.method.ablates:
            return {}
        to = None if self._ablate_to is None else self._loaded.labels.classes[erasure.erased].index(self._ablate_to)
        if to is not None and to not in y:
            raise NoSolution(f"No row that it is fitted on is of the class {self._ablate_to}, whose mean is wanted.")
        return {"unit_width": self._loaded.model.unit_width, "to": to}


@dataclass(frozen=True, eq=False)
class _Labelled:
    """Each split's subwords whose words have a label for a concept, with those that are fitted on at hand."""

    subwords: dict[str, TokenStates]
    train: SharedRows
    dev: Matrix | None

    @classmethod
    def of(
        cls, labels: Rows, subwords: dict[str, TokenStates], device: torch.device, concept: str | None
    ) -> "_Labelled":
        """With no `concept`, all of them."""
        if concept is not None:
            subwords = {split: own.only(labels.kept(concept)[own.words]) for split, own in subwords.items()}
        dev = resident(subwords["dev"].states, device) if "dev" in subwords else None
        return cls(subwords, SharedRows(resident(subwords["train"].states, device)), dev)

    def spared(self, concept: str, labels: Rows) -> Spared | None:
        return Spared.of(self.train, self.dev, labels.column(concept)[self.subwords["train"].words])


def _kept(
    folder: Path,
    layer: int,
    condition: Condition,
    projection: Projection,
    train: SharedRows,
    y: np.ndarray,
    classes: list[str],
    with_components: bool,
) -> LayerEraser:
    stem, components = "placebo", None
    if condition.control is None:
        stem, projection.labels = (
            family_of(condition.erasure.eraser),
            tuple(classes[label_id] for label_id in np.unique(y)),
        )
    if with_components:
        components = keep_fitted(folder, "tags", _gold_components(projection, train.X, y, len(classes)).write)
    file = keep_fitted(folder, stem, projection.save)
    return LayerEraser(layer, file, components, train.moments.variance, leaves_nothing(projection, train.X))


def _cautions(erasure: Erasure, fitted: Fitted, kept: LayerEraser, layer: int) -> list[Caution]:
    cautions = [Caution(layer, "ill-conditioned", text) for text in fitted.cautions]
    if kept.collapsed:
        cautions.append(Caution(layer, "collapse", f"Erasing {erasure.erased} removes every direction."))
    if fitted.rounds and not fitted.rounds.finished:
        text = f"{erasure.method.title} stopped before {erasure.erased} was at majority."
        cautions.append(Caution(layer, "incomplete erasure", text))
    return cautions


def _gold_components(projection: Projection, X: Matrix, y: np.ndarray, classes: int) -> Saved:
    """A tag that train lacks gets nothing back."""
    design = Design(torch.from_numpy(y)[:, None], classes)
    device = float64_device(X)
    sums = sum(design.transposed_times(rows, read(X, rows, torch.float64, device)).cpu() for rows in spans(len(X)))
    counts = torch.from_numpy(np.bincount(y, minlength=classes))[:, None]
    components = projection.removed(sums / counts.clamp(min=1)) * (counts > 0)
    return Saved("table of tag components", {"components": components.float().numpy()}, {})


def load_components(path: Path) -> torch.Tensor:
    """Shape (tags, width)."""
    with opened(path) as saved:
        return torch.from_numpy(saved.arrays["components"])

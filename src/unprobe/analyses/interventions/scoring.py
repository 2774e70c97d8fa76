"""Scoring a language model under many interventions, sharing the untouched pass between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np
import torch

from unprobe.analyses.interventions.spec import Mode
from unprobe.arrays import Array
from unprobe.edits.projection import Projection
from unprobe.errors import UnprobeError
from unprobe.linalg.rows import spans
from unprobe.metrics.predictions import Predictions
from unprobe.models.batches import batch_tokens, by_length, stacked, state_bytes
from unprobe.models.language_model import NOT_FINITE, LanguageModel, Passage
from unprobe.models.walk import erase_pieces

MASK_STRIDE = 7
"""Each copy of a sentence masks every seventh piece, near the 15% that BERT was trained with."""
CPU_LOGITS, FEWEST_CPU_ROWS = 2**25, 512
"""A CPU's batch has 128 MiB of logits, unless that is too few rows for a matrix product to run at full rate."""
LOGIT_COPIES = 6
"""The untouched logits, their logs and their chances, and as many under an edit."""
CACHED_ROWS = 16
"""On a CPU, the logits of this many pieces stay in its cache while they are scored."""


@dataclass(frozen=True)
class Intervention:
    """Erasures by layer.

    Attributes:
        restored: For a layer, the vector to add back for each tag, shape (tags, width).
        variances: For a layer, that of its states, which is the unit of the squared change to one.
    """

    projections: dict[int, Projection]
    restored: dict[int, torch.Tensor] = field(default_factory=dict)
    variances: dict[int, float] = field(default_factory=dict)

    @property
    def rank(self) -> int:
        """The most directions that it removes at any layer."""
        return max(projection.rank for projection in self.projections.values())

    def edit(self, layer: int, word: torch.Tensor, tags: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        states = erase_pieces(states, word, self.projections[layer])
        if layer in self.restored:
            # A word with no label has one code more, and gets nothing back.
            components = torch.nn.functional.pad(self.restored[layer].to(states), (0, 0, 0, 1))
            states = states + components[tags[word]] * (word >= 0)[..., None]
        return states


@dataclass(frozen=True, eq=False)
class Scored:
    """The same rows, scored untouched and under each intervention. The arrays have shape (rows,).

    Attributes:
        units, tags: Each row's sentence, and its word's tag.
        words: The place of its word in the split.
    """

    units: Array
    tags: Array
    untouched: Predictions
    edited: list[Predictions]
    words: Array | None = None


class Scorer(Protocol):
    """Turns a model under edits into predictions."""

    def score(self, interventions: Sequence[Intervention]) -> Scored: ...


@dataclass(frozen=True)
class LanguageScorer:
    """A row is a word piece, and its unit the sentence. `tags` has one code a word of the passages' split."""

    model: LanguageModel
    passages: Sequence[Passage]
    tags: np.ndarray
    mode: Mode
    shares_lower_layers: bool = True

    def score(self, interventions: Sequence[Intervention]) -> Scored:
        questions = list(self._questions())
        rows = sum(int(passage.counted.sum()) for passage, _ in questions)
        units, words = np.empty((2, rows), np.int32)
        scores = np.empty((1 + len(interventions), 4, rows), np.float32)
        lengths, filled = [len(shown) for _, shown in questions], 0
        for group in by_length(lengths, self._batch_tokens(), self.model.batching):
            batch = [questions[at][0] for at in group]
            asked = slice(filled, filled := filled + sum(int(passage.counted.sum()) for passage in batch))
            units[asked] = np.concatenate([np.full(passage.counted.sum(), passage.sentence) for passage in batch])
            words[asked] = np.concatenate([passage.word[passage.counted] for passage in batch])
            for position, found in enumerate(self._passes(batch, [questions[at][1] for at in group], interventions)):
                scores[position, :, asked] = found.T
        untouched, *edited = (
            Predictions(credit=hits, losses=losses, divergences=kl, changes=changes)
            for hits, losses, kl, changes in scores
        )
        return Scored(units, self.tags[words], untouched, edited, words)

    def _batch_tokens(self) -> int:
        model, tokens_per_row = self.model, MASK_STRIDE if self.mode.hides else 1
        logits = LOGIT_COPIES * model.vocabulary * torch.float32.itemsize // tokens_per_row
        tokens = batch_tokens(model.device, state_bytes(model.sites.width, model.sites.depth) + logits)
        if model.device.type != "cpu":
            return tokens
        return min(tokens, tokens_per_row * max(CPU_LOGITS // model.vocabulary, FEWEST_CPU_ROWS))

    def _questions(self) -> Iterator[tuple[Passage, np.ndarray]]:
        """Passages that count only the tokens to be predicted, each with the ids that the model is shown."""
        if not self.mode.hides:
            yield from ((passage, passage.ids) for passage in self.passages)
            return
        if (mask := self.model.splitter.mask) is None:
            raise UnprobeError("This model's tokenizer has no mask token. Use --modes unmasked.")
        for passage in self.passages:
            turn = (np.cumsum(passage.counted) - 1) % MASK_STRIDE
            for copy in range(min(MASK_STRIDE, passage.counted.sum())):
                hidden = passage.counted & (turn == copy)
                yield replace(passage, counted=hidden), np.where(hidden, mask, passage.ids)

    def _passes(
        self, batch: list[Passage], shown: list[np.ndarray], interventions: Sequence[Intervention]
    ) -> Iterator[np.ndarray]:
        """One batch's `token_scores`, and the change to each token's state: untouched, and then under each edit."""
        model, inputs = self.model, self.model.inputs(shown)
        word = stacked([passage.word for passage in batch], -1, model.device)
        counted = stacked([passage.counted for passage in batch], 0, model.device).bool()
        targets = stacked([passage.ids for passage in batch], 0, model.device)[counted]
        asked = counted.roll(-1, dims=1) if self.mode.predicts_next else counted
        tags = torch.as_tensor(self.tags, device=model.device)

        with model.sites.reading(sorted({min(each.projections) for each in interventions}), stop=False) as clean:
            logits = model.logits(inputs, asked, {})
        logs = logits.float().log_softmax(dim=1)
        chances = logs.exp()
        yield np.column_stack([token_scores(logits, targets, logs, chances), np.zeros(len(targets))])

        def edit(intervention: Intervention, layer: int, changes: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
            edited = intervention.edit(layer, word, tags, states)
            squared = (edited[counted].float() - states[counted].float()).square().sum(dim=1)
            changes += squared / (intervention.variances.get(layer) or 1.0) / len(intervention.projections)
            return edited

        for intervention in interventions:
            changes = torch.zeros(len(targets), device=model.device)
            edits = {layer: partial(edit, intervention, layer, changes) for layer in intervention.projections}
            lowest = min(edits)
            start = (lowest, edits.pop(lowest)(clean[lowest])) if self.shares_lower_layers else None
            found = token_scores(model.logits(inputs, asked, edits, start), targets, logs, chances)
            yield np.column_stack([found, changes.cpu().numpy()])


def token_scores(
    logits: torch.Tensor, targets: torch.Tensor, untouched_logs: torch.Tensor, untouched_chances: torch.Tensor
) -> np.ndarray:
    """Shape (tokens, 3): how right each is, its loss, and the KL divergence from the untouched model."""
    blocks = []
    for rows in spans(len(logits), CACHED_ROWS if logits.device.type == "cpu" else len(logits)):
        logs = logits[rows].float().log_softmax(dim=1)
        loss = -logs.gather(1, targets[rows, None])[:, 0]
        # Of several equal best guesses, each gets its share.
        best = logs == logs.amax(dim=1, keepdim=True)
        right = best.gather(1, targets[rows, None])[:, 0] / best.sum(dim=1)
        divergence = -logs.sub_(untouched_logs[rows]).mul_(untouched_chances[rows]).sum(dim=1)
        # Rounding can take a divergence of zero just below it.
        blocks.append(torch.stack([right, loss, divergence.clamp(min=0)], dim=1))
    scores = torch.cat(blocks).cpu().numpy()
    if not np.isfinite(scores).all():
        raise UnprobeError(NOT_FINITE)
    return scores

"""Scoring a language model under many interventions, sharing the untouched pass between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch

from unprobe.amnesic.language_model import NOT_FINITE, LanguageModel, Passage
from unprobe.amnesic.states import erase_pieces
from unprobe.encoding.batches import batch_tokens, by_length, stacked
from unprobe.errors import UnprobeError
from unprobe.linalg.projection import Projection
from unprobe.linalg.rows import spans

MASK_STRIDE = 7
"""Each copy of a sentence masks every seventh piece, near the 15% that BERT was trained with."""
MOST_LOGITS = 2**25


@dataclass(frozen=True)
class Condition:
    projections: dict[int, Projection]
    restored: dict[int, torch.Tensor] = field(default_factory=dict)
    """For a layer, the vector to add back for each tag, with shape (tags, width)."""

    def edit(self, layer: int, word: torch.Tensor, tags: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        states = erase_pieces(states, word, self.projections[layer])
        if layer in self.restored:
            states = states + self.restored[layer].to(states)[tags[word]] * (word >= 0)[..., None]
        return states


def _questions(passages: Sequence[Passage], mode: str, mask: int | None) -> Iterator[tuple[Passage, np.ndarray]]:
    """Passages that count only the tokens to be predicted, each with the ids that the model is shown."""
    if mode != "masked":
        yield from ((passage, passage.ids) for passage in passages)
        return
    if mask is None:
        raise UnprobeError("This model's tokenizer has no mask token. Use --modes unmasked.")
    for passage in passages:
        turn = (np.cumsum(passage.counted) - 1) % MASK_STRIDE
        for copy in range(min(MASK_STRIDE, passage.counted.sum())):
            hidden = passage.counted & (turn == copy)
            yield replace(passage, counted=hidden), np.where(hidden, mask, passage.ids)


def _token_scores(
    logits: torch.Tensor, untouched: tuple[torch.Tensor, torch.Tensor], targets: torch.Tensor
) -> np.ndarray:
    """For each token: 1, whether it is right, its loss, and the KL divergence from the untouched model."""
    blocks = []
    # On a CPU, a few rows at a time stay in its cache.
    for rows in spans(len(logits), 16 if logits.device.type == "cpu" else len(logits)):
        logs = logits[rows].float().log_softmax(dim=1)
        loss = -logs.gather(1, targets[rows, None])[:, 0]
        # Of several equal best guesses, each gets its share.
        best = logs == logs.amax(dim=1, keepdim=True)
        right = best.gather(1, targets[rows, None])[:, 0] / best.sum(dim=1)
        # Rounding can take a divergence of zero just below it.
        divergence = logs.sub_(untouched[0][rows]).mul_(untouched[1][rows]).sum(dim=1).neg().clamp(min=0)
        blocks.append(torch.stack([torch.ones_like(loss), right, loss, divergence], dim=1))
    scores = torch.cat(blocks).cpu().double().numpy()
    if not np.isfinite(scores).all():
        raise UnprobeError(NOT_FINITE)
    return scores


def sweep(
    model: LanguageModel,
    passages: Sequence[Passage],
    tags: np.ndarray,
    mode: str,
    conditions: Sequence[Condition],
    share_lower_layers: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Sums of (tokens, right, loss, KL) by sentence and by the tag of the predicted piece.

    The first axis is the untouched model and then each condition. `tags` has one code a word of the split.
    """
    questions = list(_questions(passages, mode, model.splitter.mask))
    by_sentence = np.zeros((len(conditions) + 1, passages[-1].sentence + 1, 4))
    by_tag = np.zeros((len(conditions) + 1, tags.max() + 1, 4))
    word_tags = torch.as_tensor(tags, device=model.device)
    layers = sorted({min(condition.projections) for condition in conditions})
    room = MOST_LOGITS // model.vocabulary * (MASK_STRIDE if mode == "masked" else 1)
    lengths = [len(shown) for _, shown in questions]
    for group in by_length(lengths, min(room, batch_tokens(model.device)), model.batching):
        batch = [questions[at][0] for at in group]
        inputs = model.inputs([questions[at][1] for at in group])
        word = stacked([passage.word for passage in batch], -1, model.device)
        counted = stacked([passage.counted for passage in batch], 0, model.device).bool()
        targets = stacked([passage.ids for passage in batch], 0, model.device)[counted]
        asked = counted.roll(-1, dims=1) if mode == "next" else counted
        sentences = np.concatenate([np.full(passage.counted.sum(), passage.sentence) for passage in batch])
        target_tags = tags[word[counted].cpu().numpy()]

        with model.sites.reading(layers, stop=False) as clean:
            logits = model.logits(inputs, asked, {})
        logs = logits.float().log_softmax(dim=1)
        untouched = (logs, logs.exp())
        for position, condition in enumerate([None, *conditions]):
            if condition is not None:
                edits = {layer: partial(condition.edit, layer, word, word_tags) for layer in condition.projections}
                lowest = min(edits)
                start = (lowest, edits.pop(lowest)(clean[lowest])) if share_lower_layers else None
                logits = model.logits(inputs, asked, edits, start)
            scores = _token_scores(logits, untouched, targets)
            np.add.at(by_sentence[position], sentences, scores)
            np.add.at(by_tag[position], target_tags, scores)
    return by_sentence, by_tag

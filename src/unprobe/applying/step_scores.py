"""The scores that `watch` keeps, token by token, and the criterion that stops on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch

from unprobe.applying.tokens import token_columns
from unprobe.errors import UnprobeError
from unprobe.models.sites.following import cannot_follow, stopping_criteria
from unprobe.probes.base import Probe
from unprobe.probes.running import RunningScore, reads_reply

MOST_WAITING = 64
"""Tokens of each text. States are scored in bulk, or when a score is asked for, so that a device seldom waits."""
Counted = Callable[[list[list[int]]], list[np.ndarray]]
"""Which tokens of each of some prompts a probe reads."""


class Scores:
    """What `watch` has seen of the latest call of `generate`. A score is the log odds of the positive class.

    It is NaN until the probe has seen a token. A token is scored one step after it is chosen. So a text's last token
    has no score, and a stopped text has one more token after the one that stopped it.
    """

    def __init__(self, probe: Probe, running: RunningScore, counted: Counted, tokenizer: Any) -> None:
        self._probe, self._running, self._tokenizer = probe, running, tokenizer
        self._counted, self._reads_reply = counted, reads_reply(probe.origin_)
        self._clear(0)

    def _clear(self, texts: int) -> None:
        self._waiting: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._ids: list[np.ndarray] = []
        self._outputs: list[np.ndarray] = []
        self._so_far: np.ndarray | None = None
        self._in_prompt, self._seen, self._kept = np.zeros((texts, 0), bool), 0, slice(None)
        self._lengths, self._stopped, self._endings = np.zeros(texts, int), np.zeros(texts, bool), list[int]()

    def begin(self, prompt: np.ndarray, real: np.ndarray, endings: list[int]) -> None:
        self._clear(len(prompt))
        self._in_prompt, self._endings = np.zeros_like(real), endings
        prompts = [ids[own].tolist() for ids, own in zip(prompt, real, strict=True)]
        self._in_prompt[real] = np.concatenate(self._counted(prompts))

    def see(self, ids: torch.Tensor, states: torch.Tensor) -> None:
        self._waiting.append((ids, states))
        if ids.shape[1] > 1 or len(self._waiting) >= MOST_WAITING:
            self._catch_up()

    def end(self, sequences: np.ndarray) -> None:
        self._catch_up()
        # An accelerator may run one step more than it needed to.
        self._kept = slice(sequences.shape[1] - 1)
        if not (self._ids and np.array_equal(np.hstack(self._ids)[:, self._kept], sequences[:, :-1])):
            self._clear(0)
            raise cannot_follow("the tokens that went through the model are not those that it gave")

    def _catch_up(self) -> None:
        if not self._waiting:
            return
        tokens, states = (torch.cat(each, dim=1).cpu() for each in zip(*self._waiting, strict=True))
        self._waiting.clear()
        counted = ~np.isin(ids := tokens.numpy(), self._endings) & self._reads_reply & ~self._stopped[:, None]
        in_prompt = self._in_prompt[:, self._seen : self._seen + ids.shape[1]]
        counted[:, : in_prompt.shape[1]] = in_prompt
        # Padding can have any state at all.
        rows = np.where(counted[..., None], states.float().numpy(), 0).reshape(ids.size, -1)
        outputs = self._running.outputs(rows).reshape(*ids.shape, -1)
        outputs[~counted, -1] = -np.inf
        whole = outputs if self._so_far is None else np.hstack([self._so_far, outputs])
        self._so_far = self._running.so_far(whole)[:, -1:]
        self._ids.append(ids)
        self._outputs.append(outputs)
        self._seen, self._lengths = self._seen + ids.shape[1], self._lengths + counted.sum(axis=1)

    def _every_output(self) -> np.ndarray:
        self._catch_up()
        if not self._outputs:
            raise UnprobeError("There are no scores yet. Call the model's `generate` inside the block of `watch`.")
        return np.hstack(self._outputs)[:, self._kept]

    @property
    def steps(self) -> np.ndarray:
        """Shape (texts, new tokens): the score of each text as far as it had got when that token was chosen."""
        scores = self._running.score(self._running.so_far(self._every_output()))
        return scores[:, self._in_prompt.shape[1] - 1 :]

    @property
    def latest(self) -> np.ndarray:
        """Each text's score at the latest step, shape (texts,)."""
        return self.steps[:, -1]

    @property
    def stopped(self) -> np.ndarray:
        """Whether the stopping criterion ended each text."""
        return self._stopped.copy()

    @property
    def tokens(self) -> pd.DataFrame:
        """The tokens that were scored, of the prompt too, as in `apply(..., tokens=True)`."""
        outputs, ids = self._every_output(), np.hstack(self._ids)[:, self._kept]
        counted = np.isfinite(outputs[..., -1])
        spelt = [self._tokenizer.decode([each]) if self._tokenizer else each for each in ids[counted].tolist()]
        texts = [own[chosen] for own, chosen in zip(outputs, counted, strict=True)]
        return pd.DataFrame(token_columns(self._probe, self._running, texts, spelt))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.steps, dtype)

    def stopping_criterion(self, threshold: float | None = None) -> Any:
        """For the `stopping_criteria` of `generate`. It ends a text whose score is above the threshold.

        By default that is the one in the probe's `alarm_` which allows for a check after every token.
        """
        after = 1
        if threshold is None:
            if (alarm := self._probe.alarm_) is None or alarm.stop_threshold is None:
                raise UnprobeError(
                    "The probe has no threshold that is certified for every step. Give its study --positive and --fpr, "
                    "or give stopping_criterion a threshold in log odds."
                )
            if np.any(self._running.is_positive != RunningScore(self._probe).is_positive):
                raise UnprobeError("The probe's threshold is for another class than `positive`. Give a threshold.")
            threshold, after = alarm.stop_threshold, alarm.stop_after

        def stops() -> np.ndarray:
            self._catch_up()
            if self._so_far is None:
                raise UnprobeError("The stopping criterion works only inside the block of its `watch`.")
            self._stopped |= (self._running.score(self._so_far[:, 0]) > threshold) & (self._lengths >= after)
            return self._stopped.copy()

        return stopping_criteria(stops)

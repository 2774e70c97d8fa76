"""A model with a head, which can be started from any layer's states."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

from unprobe.errors import UnprobeError
from unprobe.models.encoding.batches import Batching, model_inputs
from unprobe.models.loading.adapter_check import require_as_peft_gives
from unprobe.models.loading.stacks import Inputs, as_inputs, trial_run
from unprobe.models.sites.checks import agree, layers_gone_round, model_tolerance, require_repeatable, safe_batching
from unprobe.models.sites.hooks import Hook, Sites
from unprobe.models.sites.products import fast_products
from unprobe.models.spec import RESIDUAL, Component
from unprobe.models.tokens.reader import Passage, PassageTokenizer, Reader

NOT_FINITE = "The model's logits are not finite. If --dtype is float16, use float32 or bfloat16."
Start = tuple[int, torch.Tensor]
"""A layer, and the states to resume from there."""


class HeadedModel:
    """It has been checked to give, by every shortcut taken here, what a plain pass gives. Edits go at its `site`."""

    def __init__(self, reader: Reader, device: torch.device) -> None:
        self.passage_tokenizer = PassageTokenizer(reader)
        self.splitter = self.passage_tokenizer.splitter
        if reader.sample:
            require_as_peft_gives(reader.source, reader.sample, device, reader.classifies)
        self.model = reader.source.model(device, with_head=True, classifies=reader.classifies)
        self.sites = Sites(self.model)
        self.device, self.site = self.sites.device, reader.site
        self.unit_width = self.sites.unit_width(self.site)
        self.first_states: dict[str, np.ndarray] = {}
        self._checked_layers: set[int] = set()
        require_repeatable(self.sites)
        self._check_head()
        ways = [safe_batching(self.sites, self.splitter.padding, run) for run in (None, self._plain_logits)]
        self.batching = max(ways, key=list(Batching).index)

    def _check_head(self) -> None:
        """Before any batch is tried."""

    def passages(self, sentences: Sequence[Sequence[str]], chosen: Sequence[int]) -> list[Passage]:
        return self.passage_tokenizer.passages(sentences, chosen)

    def inputs(self, ids: Sequence[np.ndarray]) -> Inputs:
        return model_inputs(self.model, ids, self.splitter.padding, self.device)

    @contextmanager
    def _altered(self, edits: Mapping[int, Hook], start: Start | None) -> Iterator[None]:
        with ExitStack() as hooks:
            hooks.enter_context(fast_products(self.device))
            hooks.enter_context(self.sites.editing(edits, component=self.site))
            if start:
                hooks.enter_context(self.sites.resuming(*start))
            yield

    @torch.no_grad()
    def states(
        self,
        inputs: Inputs,
        layers: list[int],
        start: Start | None = None,
        edits: Mapping[int, Hook] | None = None,
        component: Component = RESIDUAL,
    ) -> dict[int, torch.Tensor]:
        with self._altered(edits or {}, start):
            return self.sites.states(inputs, layers, component)

    @torch.no_grad()
    def logits(
        self, inputs: Inputs, wanted: torch.Tensor, edits: Mapping[int, Hook], start: Start | None = None
    ) -> torch.Tensor:
        """Shape (wanted positions, outputs). `wanted` is a mask of the input's shape."""
        with self._altered(edits, start):
            return self._for_each_token(self.model(**inputs).logits, inputs["input_ids"])[wanted]

    def _for_each_token(self, logits: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        return logits

    def entry_for(self, layer: int) -> int:
        """The last layer whose residual stream is not changed by an edit at that layer's site, or at that norm."""
        if layer in self.sites.norms:
            return self.sites.norms[layer] - 1
        return layer if self.site == RESIDUAL else layer - 1

    def start_for(self, entry: int, states: torch.Tensor, edits: dict[int, Hook]) -> Start:
        """An edit of these very states is made now, and taken out of `edits`."""
        return entry, edits.pop(entry)(states) if self.site == RESIDUAL and entry in edits else states

    def check_layers(self, layers: Sequence[int]) -> None:
        """Erasing at a layer, and resuming from it, are sound only if nothing but its states goes on from there."""
        if not (layers := [layer for layer in layers if layer not in self._checked_layers]):
            return
        if self.site != RESIDUAL:
            layers_gone_round(self.sites, layers, self._plain_logits, self.site)
        entries = list(map(self.entry_for, layers))
        if gone_round := layers_gone_round(self.sites, entries, self._plain_logits):
            raise self.unsupported(f"some of the input goes round layer {gone_round[0]}, so it would escape erasure")
        for start in self.states(as_inputs(self.model, self.sites.trial_ids[:1]), entries).items():
            if not self._gives_plain_logits(start):
                raise self.unsupported(f"it cannot be resumed from the states of layer {start[0]}")
        self._checked_layers.update(layers)

    def norms_of(self, block: int) -> list[int]:
        """The sites of the norms in the block that gives that layer, in the order that they run."""
        if not (found := [site for site, home in self.sites.norms.items() if home == block]):
            raise self.unsupported(f"block {block} has no norm of its own to scrub after. Use --scrub-at residual")
        return found

    def _plain_logits(self, ids: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        try:
            logits = self._for_each_token(self.model(**as_inputs(self.model, ids, mask)).logits, ids)
        except Exception as error:
            raise self.unsupported(f"it gives no logits for token ids alone ({error})") from error
        if logits.shape[:-1] != ids.shape:
            raise self.unsupported("it does not give one row of logits for each token")
        return logits

    def _gives_plain_logits(self, start: Start | None = None) -> bool:
        ids = self.sites.trial_ids[:1]
        wanted = torch.arange(ids.shape[1], device=ids.device)[None] % 2 == 1
        with trial_run(self.model):
            expected = self._plain_logits(ids, None)[wanted]
            if not expected.isfinite().all():
                raise UnprobeError(NOT_FINITE)
            try:
                found = self.logits(as_inputs(self.model, ids), wanted, {}, start)
            except Exception:
                # A shortcut may break a model in any way at all, and that is what is being asked.
                return False
        return found.shape == expected.shape and agree(found, expected, model_tolerance(self.sites))

    def unsupported(self, reason: str) -> UnprobeError:
        return UnprobeError(f"Amnesic probing does not support the architecture {self.sites.name}: {reason}.")

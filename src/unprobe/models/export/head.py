"""A classifier, with an eraser of its last layer folded into the head that reads that."""

from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import nn

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import is_chat
from unprobe.edits.projection import Projection
from unprobe.linalg.devices import pick_device
from unprobe.models.encoding.batches import batch_tokens, by_length, state_bytes
from unprobe.models.export.affine import CannotFold, erase_inputs, is_linear, matrix_of
from unprobe.models.export.headed import HeadedExport
from unprobe.models.export.kind import Place, require_whole_texts
from unprobe.models.heads.classifier import Classifier
from unprobe.models.loading.source import CLASSIFIERS, ModelSource
from unprobe.models.loading.stacks import as_inputs, is_decoder
from unprobe.models.sites.checks import sample_of
from unprobe.models.tokens.reader import Reader
from unprobe.saved import Origin

BIAS_SETTING = "classifier_bias"
"""With this, ModernBERT's head has a bias."""


class HeadExport(HeadedExport):
    title = "a classifier, with the eraser folded into its head"
    effect = (
        "The head reads the last layer's states as if they had been erased. Those states themselves are unchanged, "
        "and still hold the concept. The rest of the head is not linear, so see the figures for its decisions below."
    )

    def __init__(self, source: ModelSource, origin: Origin | None, layer: int | None) -> None:
        super().__init__(source, origin, layer)
        self.load(CLASSIFIERS[source.classifier_kind() or ""], classifies=True)
        self.layer = self.sites.depth
        if layer not in (None, self.layer):
            raise CannotFold(
                f"only an eraser of the last layer, {self.layer}, goes into the head. "
                "The same command without --layer would work"
            )
        if not self.sites.is_hooked(self.layer):
            raise CannotFold("its last layer's states cannot be edited")
        self._reader, self.pooling = self._find_reader()
        self._reader_name = next(name for name, module in self.model.named_modules() if module is self._reader)

    def _find_reader(self) -> tuple[nn.Module, str]:
        """The first linear layer to run after the last states, and how those are pooled for it."""
        calls: list[tuple[nn.Module, torch.Tensor]] = []
        with ExitStack() as hooks, self.sites.reading([self.layer], stop=False) as last:
            for layer in filter(is_linear, self.model.modules()):
                hook = layer.register_forward_pre_hook(lambda own, args: calls.append((own, args[0])) if last else None)
                hooks.enter_context(hook)
            self.model(**as_inputs(self.model, self.sites.trial_ids[:1]))
        states = last[self.layer]
        poolings = {"pieces": states, "first": states[:, 0], "mean": states.mean(dim=1)}
        for reader, taken in calls[:1]:
            for pooling, pooled in poolings.items():
                if taken.shape == pooled.shape and torch.allclose(taken, pooled, rtol=1e-4, atol=1e-5):
                    is_of_texts = pooling == "pieces" and self.source.classifier_kind() == "sequence"
                    return reader, "last" if is_of_texts else pooling
        raise CannotFold("its head does not begin with a linear layer on the last states")

    @property
    def is_fitted_in_place(self) -> bool:
        """Only an encoder's first token is sure to be the same in a study as in the classifier's own call."""
        is_first_token = self.pooling == "first" and not is_decoder(self.model.config)
        return super().is_fitted_in_place and is_first_token and self.origin is not None and self.origin.level != "word"

    def places(self, corpus: Corpus) -> list[Place]:
        return self._places_in(self.source, corpus, side="input")

    def shipped_places(self, folder: Path, corpus: Corpus) -> list[Place]:
        return self._places_in(ModelSource.of(str(folder)), corpus, side="output")

    def _places_in(self, source: ModelSource, corpus: Corpus, side: Literal["input", "output"]) -> list[Place]:
        """What the head's first layer takes or gives for each text or word, and the label that it is then given."""
        if source.classifier_kind() == "sequence" or is_chat(corpus):
            require_whole_texts(corpus, "This classifier")
        sentences = [words for split in corpus.splits for words in corpus.model_words(split)]
        reader = Reader(source, bool(self.origin and self.origin.verbatim), corpus.level, True, sample_of(sentences))
        classifier, seen = Classifier(reader, pick_device(None)), list[torch.Tensor]()
        passages, vectors, logits, rows = classifier.passages(sentences, range(len(sentences))), [], [], []
        tokens = batch_tokens(classifier.device, state_bytes(self.width))

        def keep(_: nn.Module, args: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
            seen.append(args[0] if side == "input" else output)

        with classifier.model.get_submodule(self._reader_name).register_forward_hook(keep):
            for group in by_length([len(passage.ids) for passage in passages], tokens, classifier.batching):
                batch = [passages[at] for at in group]
                outputs = classifier.model(**classifier.inputs([passage.ids for passage in batch])).logits
                for passage, states, own in zip(batch, seen.pop(), outputs, strict=True):
                    decided = classifier.decided_at(passage)
                    vectors.append(_where_decided(states, decided))
                    logits.append(_where_decided(own, decided))
                    rows.append(passage.word[decided])
        decisions = np.eye(logits[0].shape[1], dtype=np.float32)[np.concatenate(logits).argmax(axis=1)]
        return [
            Place(f"the head's first linear layer, {self._reader_name}", np.concatenate(vectors), np.concatenate(rows)),
            Place("the classifier's own decisions", decisions, np.concatenate(rows), is_promised=False),
        ]

    def hooked_outputs(self, projection: Projection) -> torch.Tensor:
        with self.sites.editing({self.layer: projection}):
            return self.logits()

    def fold(self, projection: Projection) -> None:
        reader, config = self._reader, self.model.config
        shift = erase_inputs(reader, projection)
        if reader.bias is None and getattr(config, BIAS_SETTING, True) is False:
            setattr(config, BIAS_SETTING, True)
            reader.bias = nn.Parameter(torch.zeros(len(shift)), requires_grad=False)
        if isinstance(bias := reader.bias, torch.Tensor):
            bias.add_(shift)
            return
        norm = self.sites.module_of(self.sites.depth)
        if len(shift) >= projection.dim or not isinstance(added := getattr(norm, "bias", None), torch.Tensor):
            raise CannotFold("neither its head nor its last norm has a bias that could take the eraser's offset")
        # A head of few outputs can be given any shift by moving its input, which the last norm's bias does.
        added.add_(torch.linalg.pinv(matrix_of(reader).double()) @ shift)


def _where_decided(outputs: torch.Tensor, decided: np.ndarray) -> np.ndarray:
    """From one vector for the text or one for each token, to one for each decision."""
    found = outputs.float().cpu().numpy()
    return found[None] if found.ndim == 1 else found[: len(decided)][decided]

"""A model with its own classifier, of whole texts or of tokens."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from unprobe.corpus.relations import SIDE
from unprobe.errors import UnprobeError
from unprobe.models.encoding.batches import stacked
from unprobe.models.heads.head_token import head_input
from unprobe.models.heads.headed_model import NOT_FINITE, HeadedModel
from unprobe.models.loading.source import ModelSource
from unprobe.models.loading.stacks import Inputs, takes, text_config, trial_run
from unprobe.models.sites.checks import agree, model_tolerance
from unprobe.models.tokens.reader import Passage, Reader
from unprobe.models.tokens.token_types import TokenTypes
from unprobe.models.tokens.windows import PAIR_SEPARATOR

NO_TOKEN = -1


def output_names(source: ModelSource) -> tuple[str, ...]:
    """The classifier's labels, in the order of its logits. A head that does not choose one of them is refused."""
    config = source.config()
    if config.num_labels < 2 or getattr(config, "problem_type", None) in ("regression", "multi_label_classification"):
        raise UnprobeError(
            f"{source.name} gives scores, and not one class of several, so its decisions cannot be scored."
        )
    return tuple(str(config.id2label[output]) for output in range(config.num_labels))


class Classifier(HeadedModel):
    """It has been checked to give what transformers' own call gives, on the reader's sample of the corpus."""

    def __init__(self, reader: Reader, device: torch.device) -> None:
        self._reader = reader
        self._types = TokenTypes(reader.source.tokenizer(reader.verbatim))
        super().__init__(reader, device)

    def _check_head(self) -> None:
        sample = [words for words in self._reader.sample if self.passage_tokenizer.is_as_tokenized(words)]
        rows = [self.passage_tokenizer.passages([words], [0])[0].ids for words in sample]
        with trial_run(self.model):
            expected = [self.model(**self._stock_inputs(*row)).logits for row in zip(sample, rows, strict=True)]
            padding = self._settle_padding()
            found = [self._logits_of(ids) for ids in rows]
        if not all(logits.isfinite().all() for logits in expected):
            raise UnprobeError(NOT_FINITE)
        for words, ours, theirs in zip(sample, found, expected, strict=True):
            if ours.shape != theirs.shape or not agree(ours, theirs, model_tolerance(self.sites)):
                text = " ".join(words)
                raise self.unsupported(
                    f"for the text {text!r:.80}, transformers' own call gives other logits than ours"
                )
        if self.passage_tokenizer.head == "sequence":
            trial = self.sites.trial_ids[0].cpu().numpy()
            self.passage_tokenizer.head_input = head_input(self.sites, self._logits_of, [*rows, trial], padding)

    def _settle_padding(self) -> int | None:
        """A decoder decides at the last token that is not its config's padding, and refuses a batch if it has none."""
        config = text_config(self.model.config)
        if (padding := getattr(config, "pad_token_id", None)) is None:
            config.pad_token_id = NO_TOKEN
        elif padding >= 0:
            self.splitter.padding = padding
        return padding

    def _stock_inputs(self, words: Sequence[str], ids: np.ndarray) -> Mapping[str, torch.Tensor]:
        """Labelled words are tokenized one at a time, which no call of the tokenizer does."""
        if self.passage_tokenizer.level == "word":
            return {"input_ids": torch.as_tensor(ids, dtype=torch.long, device=self.device)[None]}
        texts = (
            words[0].split(SIDE) if self.passage_tokenizer.frames_pairs else [words[0].replace(SIDE, PAIR_SEPARATOR)]
        )
        if len(texts) == 1 and self._reader.verbatim and self._types.separator:
            first, _, second = texts[0].partition(self._types.separator)
            texts = [first.strip(), second.strip()] if first.strip() and second.strip() else texts
        encoded = self.passage_tokenizer.tokenizer(
            *texts, truncation=True, max_length=self.passage_tokenizer.window, return_tensors="pt"
        )
        return {name: values.to(self.device) for name, values in encoded.items() if takes(self.model, name)}

    def _logits_of(self, ids: np.ndarray) -> torch.Tensor:
        return self.model(**self.inputs([ids])).logits

    def inputs(self, ids: Sequence[np.ndarray]) -> Inputs:
        inputs = super().inputs(ids)
        if self._types.are_used and takes(self.model, "token_type_ids"):
            inputs["token_type_ids"] = stacked(list(map(self._types.of, ids)), 0, self.device)
        return inputs

    def decided_at(self, passage: Passage) -> np.ndarray:
        """A mask of the tokens that have a decision: one for a text, and for a labelled word its first subword."""
        if self.passage_tokenizer.head == "sequence":
            return (
                passage.is_head if passage.head is not None else np.arange(len(passage.ids)) == passage.counted.argmax()
            )
        is_first_subword = passage.word != np.r_[-1, passage.word[:-1]]
        return passage.counted & is_first_subword if self.passage_tokenizer.level == "word" else passage.counted

    def _for_each_token(self, logits: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        """Every token of a text has the text's."""
        return logits[:, None].expand(-1, ids.shape[1], -1) if logits.ndim == 2 else logits

"""A model with its own classifier, of whole texts or of tokens."""

import torch

from unprobe.errors import UnprobeError
from unprobe.models.headed_model import HeadedModel
from unprobe.models.source import ModelSource
from unprobe.models.stacks import text_config


def output_names(source: ModelSource) -> tuple[str, ...]:
    """The classifier's labels, in the order of its logits. A head that does not choose one of them is refused."""
    config = source.config()
    if config.num_labels < 2 or getattr(config, "problem_type", None) in ("regression", "multi_label_classification"):
        raise UnprobeError(
            f"{source.name} gives scores, and not one class of several, so its decisions cannot be scored."
        )
    return tuple(str(config.id2label[output]) for output in range(config.num_labels))


class Classifier(HeadedModel):
    def _check_head(self) -> None:
        # A decoder finds each text's end by its padding token, and refuses a batch if it has none.
        config, tokenizer = text_config(self.model.config), self.cutter.tokenizer
        known = (getattr(config, "pad_token_id", None), tokenizer.pad_token_id, tokenizer.eos_token_id, 0)
        config.pad_token_id = self.splitter.padding = next(token for token in known if token is not None)

    def _for_each_token(self, logits: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        """Every token of a text has the text's."""
        return logits[:, None].expand(-1, ids.shape[1], -1) if logits.ndim == 2 else logits

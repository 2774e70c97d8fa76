"""Comparing an adapted model, as it is loaded here, with peft's own `PeftModel`."""

from collections.abc import Sequence
from typing import Any

import torch

from unprobe.errors import UnprobeError
from unprobe.keeping import let_go
from unprobe.models.loading.adapters import adapter_config, peft_for, saved_shapes
from unprobe.models.loading.quietly import loading
from unprobe.models.loading.source import CLASSIFIERS, DTYPES, ModelSource
from unprobe.models.loading.stacks import borrowed, home_device, unwrapped
from unprobe.models.sites.checks import agree, tolerance_of

TASK_LOADERS = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
}
_compared: set[tuple[ModelSource, bool]] = set()


def require_as_peft_gives(
    source: ModelSource, sample: Sequence[Sequence[str]], device: torch.device, classifies: bool = False
) -> None:
    """On a few of the user's sentences, once in a process. The two models are loaded one after the other."""
    if source.base is None or source.random_seed is not None or (source, classifies) in _compared:
        return
    let_go()
    tokenizer = source.tokenizer(verbatim=True)
    texts, window = list(map(" ".join, sample)), source.window_size(tokenizer)
    rows = list(filter(None, tokenizer(texts, truncation=True, max_length=window)["input_ids"]))
    found = _outputs(source.model(device, with_head=classifies, classifies=classifies), rows, classifies)
    expected = _outputs(_peft_model(source, device), rows, classifies)
    tolerance = tolerance_of(DTYPES[source.dtype])
    if not all(agree(ours, theirs, tolerance) for ours, theirs in zip(found, expected, strict=True)):
        raise UnprobeError(
            f"The adapter {source.name} is not supported: on rows of this corpus, peft's PeftModel gives other outputs "
            "than transformers does with it. Merge it with peft's merge_and_unload, and save that."
        )
    _compared.add((source, classifies))


def _peft_model(source: ModelSource, device: torch.device) -> Any:
    """peft finds an adapter's place by name, so the base must have a head if, and only if, it had one in training."""
    task = adapter_config(source.files).task_type
    loader = CLASSIFIERS[source.classifier_kind() or ""] if task in ("SEQ_CLS", "TOKEN_CLS") else TASK_LOADERS.get(task)
    with loading(source.name) as transformers:
        saved_as = [name for name in source.config().architectures or [] if hasattr(transformers, name)]
        model, _ = source.stored_weights(loader or next(iter(saved_as), "AutoModel"), device)
        had_head = loader or any(name.startswith(f"{model.base_model_prefix}.") for name in saved_shapes(source.files))
        return peft_for(source.name).PeftModel.from_pretrained(
            model if had_head else model.base_model, source.name, revision=source.files.commit
        )


def _outputs(model: Any, rows: Sequence[list[int]], classifies: bool) -> list[torch.Tensor]:
    """For each row, a classifier's logits or the last layer's states."""
    outputs, inner = [], unwrapped(model)
    with borrowed(model):
        for row in rows:
            ids = torch.tensor([row], device=home_device(inner))
            if classifies:
                outputs.append(model(input_ids=ids).logits)
            elif inner.config.is_encoder_decoder:
                outputs.append(inner.get_encoder()(input_ids=ids)[0])
            else:
                outputs.append(model(input_ids=ids, output_hidden_states=True).hidden_states[-1])
    return [each.cpu() for each in outputs]

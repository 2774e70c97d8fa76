"""PEFT adapters, alone or in a folder with their base model."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from unprobe.errors import UnprobeError
from unprobe.models.loading.quietly import from_extra, loading
from unprobe.models.loading.revisions import ADAPTER_CONFIG, Snapshot

WITHOUT_ADAPTER = {"subfolder": "no adapter here"}
"""transformers would apply an adapter unasked, and then not report missing base weights. So it must find none."""
SAVED_PREFIX = "base_model.model."
HEAD_NAMES = {"classifier", "score", "classification_head"}


def peft_for(name: str) -> Any:
    return from_extra("peft", "adapters", f"{name} holds a PEFT adapter. Applying it needs peft")


@lru_cache(maxsize=8)
def adapter_config(adapter: Snapshot) -> Any:
    peft = peft_for(adapter.name)
    with loading(adapter.name):
        return peft.PeftConfig.from_pretrained(adapter.name, revision=adapter.commit)


@lru_cache(maxsize=8)
def saved_shapes(adapter: Snapshot) -> Mapping[str, tuple[int, ...]]:
    """Of the adapter's weights, by their names in the model that it was trained in."""
    with loading(adapter.name):
        weights = peft_for(adapter.name).load_peft_weights(adapter.name, device="cpu", revision=adapter.commit)
    return {name.removeprefix(SAVED_PREFIX): tuple(tensor.shape) for name, tensor in weights.items()}


def head_outputs(adapter: Snapshot) -> int | None:
    """The labels of a classifier that was saved in the adapter. Its last layer is its narrowest."""
    head = [
        shape[0]
        for name, shape in saved_shapes(adapter).items()
        if name.partition(".")[0] in HEAD_NAMES and len(shape) == 2 and "lora_" not in name
    ]
    return min(head, default=None)


def require_supported(config: Any, name: str) -> None:
    """These act only through peft's own wrapper, round which the model's layers are read."""
    if config.is_prompt_learning:
        reason = f"{config.peft_type.value} adds tokens to every input"
    elif getattr(config, "alora_invocation_tokens", None):
        reason = "an activated LoRA applies only after its invocation tokens"
    elif getattr(config, "layer_replication", None):
        reason = "it replicates layers. Merge it with peft's merge_and_unload, and save that"
    else:
        return
    raise UnprobeError(f"The adapter {name} is not supported: {reason}.")


def base_of(snapshot: Snapshot) -> Snapshot | None:
    """The model that an adapter applies to, or None if `snapshot` holds no adapter."""
    if snapshot.file(ADAPTER_CONFIG) is None:
        return None
    peft_for(snapshot.name)
    require_supported(config := adapter_config(snapshot), snapshot.name)
    if snapshot.commit is None and any(
        next(Path(snapshot.name).glob(weights), None) for weights in ("model*.safetensors", "pytorch_model*.bin")
    ):
        return snapshot
    if not config.base_model_name_or_path:
        raise UnprobeError(f"The adapter {snapshot.name} does not name its base model in {ADAPTER_CONFIG}.")
    return Snapshot.of(config.base_model_name_or_path, config.revision)


def apply_adapter(model: Any, adapter: Snapshot) -> None:
    with loading(adapter.name):
        report = model.load_adapter(adapter.name, adapter_kwargs={"revision": adapter.commit})
    # Weights for a head that was not loaded may go unused. Any others would leave the model other than it was trained.
    parts = {name for name, _ in model.named_children()}
    unused = [key for key in report.unexpected_keys if parts.intersection(key.split(".")[:2])]
    if misfits := sorted([*report.missing_keys, *unused]):
        raise UnprobeError(
            f"The adapter {adapter.name} does not fit {type(model).__name__}: "
            f"{len(misfits)} of its weights are missing or unused, such as {misfits[0]}."
        )

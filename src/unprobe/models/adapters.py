"""PEFT adapters, alone or in a folder with their base model."""

import json
from pathlib import Path
from typing import Any

from unprobe.errors import UnprobeError
from unprobe.models.loading import from_extra, loading
from unprobe.models.revisions import ADAPTER_CONFIG, Snapshot

WITHOUT_ADAPTER = {"subfolder": "no adapter here"}
"""transformers would apply an adapter unasked, and then not report missing base weights. So it must find none."""


def base_of(snapshot: Snapshot) -> Snapshot | None:
    """The model that an adapter applies to, or None if `snapshot` holds no adapter."""
    if (path := snapshot.file(ADAPTER_CONFIG)) is None:
        return None
    peft = from_extra("peft", "adapters", f"{snapshot.name} holds a PEFT adapter. Applying it needs peft")
    with loading(snapshot.name):
        settings = json.loads(path.read_bytes())
        if peft.PeftConfig.from_peft_type(**settings).is_prompt_learning:
            raise UnprobeError(
                f"The adapter {snapshot.name} is not supported: {settings['peft_type']} adds tokens to every input."
            )
    if snapshot.commit is None and any(
        next(Path(snapshot.name).glob(weights), None) for weights in ("model*.safetensors", "pytorch_model*.bin")
    ):
        return snapshot
    if not (name := settings.get("base_model_name_or_path")):
        raise UnprobeError(f"The adapter {snapshot.name} does not name its base model in {ADAPTER_CONFIG}.")
    return Snapshot.of(name, settings.get("revision"))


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

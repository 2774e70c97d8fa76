"""Finding the model that a saved probe or eraser was fitted on."""

import json
import re
import warnings
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from unprobe.errors import UnprobeError, UnprobeWarning
from unprobe.models.loading.revisions import ADAPTER_CONFIG, Snapshot, as_first_hashed
from unprobe.models.loading.source import DTYPES, ModelSource
from unprobe.models.loading.stacks import unwrapped
from unprobe.models.spec import name_and_revision
from unprobe.saved import Origin


def source_for(origin: Origin | None, model: str | None, what: str) -> ModelSource:
    """`model` says where that is now. Any other is refused: its vectors would give nonsense."""
    if origin is None:
        return ModelSource.of(*name_and_revision(model or ""))
    name, revision = name_and_revision(model) if model else (origin.model, None)
    is_local = origin.revision.startswith("sha256:")
    if is_local and not model and not Path(name).is_dir():
        raise UnprobeError(
            f"The {what} was fitted on a local model, {Path(name).name}, which is gone or on another machine. "
            "Give its folder with --model."
        )
    if name == origin.model and not (is_local or revision):
        # An adapter's revision is followed by that of its base.
        revision = origin.revision.partition("+")[0]
    source = ModelSource.of(name, revision)
    if origin.revision != (source.revision if origin.hashes_all_files else as_first_hashed(source.revision)):
        if as_first_hashed(origin.revision) == as_first_hashed(source.revision):
            raise UnprobeError(
                f"The {what} is another model's: the chat template, the tokenizer or a module of {name} has changed "
                "since it was fitted."
            )
        theirs, ours = (each.removeprefix("sha256:")[:8] for each in (origin.revision, source.revision))
        raise UnprobeError(
            f"The {what} is another model's. It was fitted on {origin.model} (revision {theirs}), and this is {name} "
            f"(revision {ours})."
        )
    return source


_source_on_the_hub = lru_cache(maxsize=4)(source_for)
"""A commit never changes, and to ask the hub takes as long as several steps of generation."""


def source_of_loaded(model: Any, origin: Origin) -> ModelSource:
    """The files of a probe's model, if this loaded one is that: by where it is from, and by a part of each weight."""
    inner, (_, has_adapter, base_revision) = unwrapped(model), origin.revision.partition("+")
    if not (name := inner.name_or_path):
        raise UnprobeError(f"The probe was fitted on {origin.model}, and this model was not loaded from any files.")
    if bool(has_adapter) != any(getattr(each, "peft_config", None) for each in (model, inner)):
        which = "was fitted with an adapter, and this one has none" if has_adapter else "was fitted with no adapter"
        raise UnprobeError(f"The probe is another model's: it {which}.")
    source = (source_for if Path(name).is_dir() else _source_on_the_hub)(origin, None if has_adapter else name, "probe")
    if source.base and name != source.name:
        source_for(replace(origin, model=source.base.name, revision=base_revision), name, "probe")
    parameters = [(_in_block(name), weight) for name, weight in inner.named_parameters()]
    weights, clashes = dict(parameters), Counter(name for name, _ in parameters)
    for files in filter(None, (source.files, source.base)):
        for key, (shape, first) in _first_rows(files).items():
            if clashes[short := _in_block(key)] == 1 and not _is_as_stored(weights[short], shape, first):
                raise UnprobeError(f"The probe is another model's: {key} is not as in the files of {files.name}.")
    if inner.dtype != DTYPES[origin.dtype]:
        warnings.warn(
            f"The probe was fitted in {origin.dtype}, and the model computes in {inner.dtype}, so the scores will "
            f"differ a little from those of `apply` and of any threshold. Load it with dtype={origin.dtype!r}.",
            UnprobeWarning,
            stacklevel=4,
        )
    return source


def _in_block(name: str) -> str:
    """A weight's name from its block's number on, which is the same in a file and under any head or adapter."""
    return re.sub(r"^.*?\.(?=\d+\.)|\.base_layer|\.default(?=\.)", "", name)


@lru_cache(maxsize=4)
def _first_rows(files: Snapshot) -> dict[str, tuple[list[int], torch.Tensor]]:
    """The shape and the first row of each stored weight."""
    names = ["adapter_model.safetensors" if files.file(ADAPTER_CONFIG) else "model.safetensors"]
    if not files.file(names[0]) and (index := files.file("model.safetensors.index.json")):
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    found: dict[str, tuple[list[int], torch.Tensor]] = {}
    for path in filter(None, map(files.file, names)):
        with safe_open(path, "pt") as stored:
            slices = {key: stored.get_slice(key) for key in stored.keys()}  # noqa: SIM118 (it is no dict)
            found |= {key: (shape, own[:1].clone()) for key, own in slices.items() if (shape := own.get_shape())}
    return found


def _is_as_stored(weight: torch.Tensor, shape: list[int], first: torch.Tensor) -> bool:
    """At any precision. One that is quantized, offloaded or laid out anew cannot be compared."""
    if weight.is_meta or weight.dtype not in DTYPES.values() or list(weight.shape) != shape:
        return True
    own = weight.detach()[:1].cpu()
    return any(torch.equal(own, first.to(dtype).to(own.dtype)) for dtype in DTYPES.values())

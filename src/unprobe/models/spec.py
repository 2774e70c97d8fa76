"""Which model is studied and how, and where it runs. This module imports no torch, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Literal

from unprobe.options import Flag, Settings

DEFAULT_MODEL = "google-bert/bert-base-uncased"
Pooling = Literal["mean", "first", "last", "model"]
Dtype = Literal["float32", "float16", "bfloat16"]
Storage = Literal["float32", "float16"]
DeviceMap = Literal["auto", "balanced", "balanced_low_0", "sequential"]

OF_CACHED_VECTORS = ("pooling", "storage", "bos")
"""The settings that mean nothing to an analysis that runs the model itself, piece by piece."""


class ModelSpec(Settings):
    """Each field but `name` is also a keyword of `Encoder`."""

    name: Annotated[str, Flag("A hub name or a folder. Default: bert-base-uncased.", "--model")] = DEFAULT_MODEL
    revision: Annotated[str | None, Flag("A branch, tag or commit on the hub.")] = None
    pooling: Annotated[Pooling, Flag("mean (default), first, last, or model.")] = "mean"
    dtype: Annotated[Dtype, Flag("float32 (default), float16 or bfloat16.")] = "float32"
    storage: Annotated[Storage, Flag("Cache as float32 (default) or float16.")] = "float32"
    bos: Annotated[bool, Flag("Add a beginning-of-text token where the tokenizer has none.")] = False
    verbatim: Annotated[bool, Flag("Keep texts as written, control tokens included.")] = False


class Machine(Settings):
    """Where a model runs. No result depends on these, so no study file holds them."""

    device: Annotated[str | None, Flag("cpu, cuda, cuda:1 or mps. Default: the best.")] = None
    device_map: Annotated[DeviceMap | None, Flag("Spread a large model over devices: auto or sequential.")] = None
    cache: Annotated[Path | None, Flag("The cache folder. Default: $UNPROBE_CACHE or ~/.cache/unprobe.")] = None
    trust_remote_code: Annotated[bool, Flag("Let the model's own Python code run.")] = False

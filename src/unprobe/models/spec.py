"""Which model is studied and how, and where it runs. This module imports no torch, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Literal

from unprobe.options import Flag, Names, Settings

DEFAULT_MODEL = "google-bert/bert-base-uncased"
Pooling = Literal["mean", "first", "last", "model"]
Component = Literal["residual", "attention", "mlp", "heads", "neurons"]
RESIDUAL: Component = "residual"
ATTENTION: Component = "attention"
MLP: Component = "mlp"
HEADS: Component = "heads"
NEURONS: Component = "neurons"
TOKENS = "tokens"
"""In the place of a pooling, where each token keeps its own hidden state."""
Dtype = Literal["float32", "float16", "bfloat16"]
Storage = Literal["float32", "float16"]
DeviceMap = Literal["auto", "balanced", "balanced_low_0", "sequential"]

OF_CACHED_VECTORS = ("pooling", "storage", "bos", "chat", "roles")
"""The settings that mean nothing to an analysis that runs the model itself, subword by subword."""
_MODEL = Flag(
    "A hub name, NAME@REVISION or a folder. Repeat it to compare models. Default: bert-base-uncased.",
    "--model", repeats=True, splits=False,
)  # fmt: skip
_REVISION = Flag("A branch, tag or commit on the hub. Repeat it to compare revisions.", repeats=True, splits=False)


def name_and_revision(written: str) -> tuple[str, str | None]:
    """From NAME or NAME@REVISION. A model's folder may have an @ in its name."""
    name, at, revision = written.partition("@")
    return (name, revision) if name and at and not Path(written).is_dir() else (written, None)


class ModelSpec(Settings):
    """Each field but `name` is also a keyword of `Encoder`."""

    name: Annotated[str, _MODEL] = DEFAULT_MODEL
    revision: Annotated[str | None, _REVISION] = None
    site: Annotated[Component, Flag("Where in a block: residual (default), attention, mlp, heads or neurons.")] = (
        RESIDUAL
    )
    pooling: Annotated[Pooling, Flag("mean (default), first, last, or model.")] = "mean"
    dtype: Annotated[Dtype, Flag("float32 (default), float16 or bfloat16.")] = "float32"
    storage: Annotated[Storage, Flag("Cache as float32 (default) or float16.")] = "float32"
    bos: Annotated[
        bool | None, Flag("Add a BOS token where the tokenizer adds none. Default: for decoders.", "--bos/--no-bos")
    ] = None
    verbatim: Annotated[bool, Flag("Keep texts as written, special tokens included.")] = False
    chat: Annotated[bool, Flag("Put each plain text in the chat template, as a user's turn.")] = False
    roles: Annotated[Names | None, Flag("The turns of a chat that are pooled or scored, such as user.")] = None


class Machine(Settings):
    """Where a model runs. No result depends on these, so no study file holds them."""

    device: Annotated[str | None, Flag("cpu, cuda, cuda:1 or mps. Default: the best.")] = None
    device_map: Annotated[DeviceMap | None, Flag("Spread a large model over devices: auto or sequential.")] = None
    cache: Annotated[Path | None, Flag("The cache folder. Default: $UNPROBE_CACHE or ~/.cache/unprobe.")] = None
    trust_remote_code: Annotated[bool, Flag("Let the model's own Python code run.")] = False

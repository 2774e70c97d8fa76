"""Finding and loading a Hugging Face model."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from unprobe.errors import UnprobeError

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
MODEL_FILE_SUFFIXES = {".json", ".safetensors", ".bin", ".txt", ".model", ".py"}
DEFAULT_WINDOW = 512


@dataclass(frozen=True)
class ModelSource:
    """Everything that a worker needs to load the same model."""

    name: str
    revision: str | None = None
    dtype: str = "float32"
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise UnprobeError(f"Unknown dtype {self.dtype!r}. Choose from {', '.join(DTYPES)}.")

    def exact_revision(self) -> str:
        """The commit of a hub model, or a hash of the files of a local one."""
        if Path(self.name).is_dir():
            if self.revision:
                raise UnprobeError(f"{self.name} is a local folder, so it has no revision {self.revision!r}.")
            state = hashlib.sha256()
            for path in sorted(Path(self.name).iterdir()):
                if path.suffix in MODEL_FILE_SUFFIXES and path.is_file():
                    with path.open("rb") as content:
                        state.update(path.name.encode() + hashlib.file_digest(content, "sha256").digest())
            return f"sha256:{state.hexdigest()}"
        with self._loading() as transformers:
            return Path(transformers.utils.cached_file(self.name, "config.json", revision=self.revision)).parent.name

    def require_revision(self, revision: str) -> None:
        if (found := self.exact_revision()) != revision:
            raise UnprobeError(f"This machine has revision {found} of {self.name}, and the run is of {revision}.")

    def config(self) -> Any:
        return self._load("AutoConfig")

    def tokenizer(self) -> Any:
        tokenizer = self._load("AutoTokenizer", split_special_tokens=True)
        # Given a folder with no vocabulary, transformers makes an empty tokenizer without complaint.
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
            raise UnprobeError(f"The model {self.name!r} has no tokenizer files.")
        return tokenizer

    def language_model_kind(self) -> str:
        """Whether the model predicts "masked" or "next" tokens."""
        config = self.config()
        with self._loading() as transformers:
            if not config.is_encoder_decoder:
                if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", 0):
                    return "masked"
                remote = "AutoModelForCausalLM" in getattr(config, "auto_map", {})
                if remote or type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
                    return "next"
        raise UnprobeError(
            f"Amnesic probing does not support the {config.model_type} architecture: "
            "it needs a masked or a next-token language model."
        )

    def model(self, device: torch.device, with_head: bool = False) -> Any:
        loader = "AutoModel"
        if with_head:
            loader = "AutoModelForMaskedLM" if self.language_model_kind() == "masked" else "AutoModelForCausalLM"
        model, report = self._load(loader, dtype=DTYPES[self.dtype], output_loading_info=True)
        unused = ("pooler.", "decoder.") if model.config.is_encoder_decoder else ("pooler.",)
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
            raise UnprobeError(
                f"The model {self.name!r} has no stored weights for {missing[0]} ({len(missing)} missing in all), "
                "so they would be random."
            )
        return model.eval().requires_grad_(False).to(device)

    def _load(self, loader: str, **options: Any) -> Any:
        with self._loading() as transformers:
            return getattr(transformers, loader).from_pretrained(
                self.name, revision=self.revision, trust_remote_code=self.trust_remote_code, **options
            )

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        """Silence transformers' own reports, and turn its errors into ours."""
        import transformers

        logs = transformers.utils.logging
        verbosity, had_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
        logs.set_verbosity_error()
        logs.disable_progress_bar()
        try:
            yield transformers
        except UnprobeError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            if "trust_remote_code" in str(error):
                cause = "it needs its own Python code to be run. If you trust that code, pass --trust-remote-code."
            elif "couldn't connect" in cause:
                cause = "it is not a local folder, and the hub did not supply it. Check its name and the connection."
            raise UnprobeError(f"Cannot load the model {self.name!r}: {cause}") from error
        finally:
            logs.set_verbosity(verbosity)
            if had_bars:
                logs.enable_progress_bar()


def window_size(config: Any, tokenizer: Any) -> int:
    """The most tokens that the model takes at once."""
    positions = getattr(config, "max_position_embeddings", None) or 0
    if 0 < tokenizer.model_max_length <= (positions if positions > 0 else 1_000_000):
        return int(tokenizer.model_max_length)
    # RoBERTa and its kin keep two positions for padding, and their configs do not say so.
    return positions - 2 if positions > 2 else DEFAULT_WINDOW

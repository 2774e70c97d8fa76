"""Calling the Hugging Face loaders quietly, with their errors turned into ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from unprobe.errors import UnprobeError, missing_extra


@contextmanager
def loading(name: str) -> Iterator[Any]:
    """Yield the transformers module, for loading a part of the model `name`."""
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
        raise UnprobeError(f"Cannot load the model {name!r}: {cause}") from error
    finally:
        logs.set_verbosity(verbosity)
        if had_bars:
            logs.enable_progress_bar()


@contextmanager
def saving(name: str) -> Iterator[None]:
    """As `loading`, for writing the model. safetensors and tokenizers give a full disk errors of their own."""
    with loading(name):
        try:
            yield
        except Exception as error:
            raise UnprobeError(f"Cannot write the model: {error}") from error


def from_extra(module: str, extra: str, reason: str) -> Any:
    """An optional library, or an error that names the extra which brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(reason, extra) from error

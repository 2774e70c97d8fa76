"""Choosing where tensors live."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from unprobe.errors import UnprobeError


def pick_device(name: str | None) -> torch.device:
    """The named device, or CUDA or MPS when present, or the CPU."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UnprobeError(f"The device {name!r} is not available here. Try cpu, cuda, cuda:1 or mps.") from error
    return device


@contextmanager
def full_precision() -> Iterator[None]:
    """Undo a caller's autocast, whose half-precision products would blunt an erasure or a probe."""
    with ExitStack() as scopes:
        for kind in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(kind):
                scopes.enter_context(torch.autocast(kind, enabled=False))
        yield

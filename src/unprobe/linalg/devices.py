"""Choosing where tensors live."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from unprobe.errors import UnprobeError

RESIDENT_BYTES = 512 * 2**20
"""In main memory, a larger matrix is streamed rather than copied. The system's file cache makes that cheap."""
RESIDENT_SHARE = 1 / 4
"""Of an accelerator's memory. A layer, a probe's copy of it and a sample of that copy must fit together."""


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


def fits_in_memory(size: int, device: torch.device) -> bool:
    """Whether to hold that many bytes on the device.

    It goes by all of the device's memory, not what is free, as the answer decides a result's last digits.
    """
    if device.type == "cuda":
        return size <= RESIDENT_SHARE * torch.cuda.get_device_properties(device).total_memory
    if device.type == "mps":
        return size <= RESIDENT_SHARE * torch.mps.recommended_max_memory()
    return size <= RESIDENT_BYTES


def free_memory(device: torch.device) -> int:
    """The bytes that an accelerator can still give, with those that torch holds in reserve."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    memory = torch.get_device_module(device)
    return memory.mem_get_info(device)[0] + memory.memory_reserved(device) - memory.memory_allocated(device)


def sums_by_class(rows: torch.Tensor, classes: torch.Tensor, count: int) -> torch.Tensor:
    """Shape (count, width), and the same every time: on an accelerator, `index_add_` adds in no fixed order."""
    if rows.device.type == "cpu":
        return rows.new_zeros(count, rows.shape[1]).index_add_(0, classes, rows)
    return torch.nn.functional.one_hot(classes, count).to(rows.dtype).T @ rows


@contextmanager
def full_precision() -> Iterator[None]:
    """Undo a caller's autocast, whose half-precision products would blunt an erasure or a probe."""
    with ExitStack() as scopes:
        for kind in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(kind):
                scopes.enter_context(torch.autocast(kind, enabled=False))
        yield

"""Dask executors: a cluster on this machine, or one that is already running."""

import logging
import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from unprobe.errors import UnprobeError, missing_extra

CONNECT_SECONDS = 20
# Dask's own setting makes glibc return every block of rows to the system, and fault it in again for the next pass.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25}


@contextmanager
def open_executor(workers: int | None, scheduler: str | None) -> Iterator[Executor | None]:
    """None means that everything runs in this process. Dask retries the job of a worker that dies."""
    if workers is None and scheduler is None:
        yield None
        return
    if workers is not None and scheduler is not None:
        raise UnprobeError("Give --workers to start a cluster or --scheduler to join one, not both.")
    try:
        import dask
        import distributed
    except ImportError as error:
        raise missing_extra("--workers and --scheduler need Dask", "cluster") from error
    with ExitStack() as closing:
        before_spawning = "distributed.nanny.pre-spawn-environ"
        closing.enter_context(dask.config.set({before_spawning: dask.config.get(before_spawning) | ALLOCATOR}))
        with _deaf_to_interrupts():
            target = scheduler or closing.enter_context(_local_cluster(distributed, workers or 1))
        try:
            client = closing.enter_context(distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise UnprobeError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from error
        # Jobs write files, so Dask must not answer from its memory of an equal call.
        yield client.get_executor(pure=False)


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Workers inherit this. Ctrl-C then reaches only this process, which shuts them down."""
    earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


def worker_environments(workers: int, threads: int, gpus: list[str]) -> list[dict[str, str]]:
    """Threads are divided among the workers, and GPUs dealt out in turn."""
    share = dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(max(1, threads // workers))
    )
    return [share | ({"CUDA_VISIBLE_DEVICES": gpus[at % len(gpus)]} if len(gpus) > 1 else {}) for at in range(workers)]


def _local_cluster(distributed: Any, workers: int) -> Any:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(index) for index in range(torch.cuda.device_count())]
    loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # Dask counts memmapped activations as a worker's own memory, so its limit is turned off.
    options = loopback | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
    environments = worker_environments(workers, torch.get_num_threads(), gpus)
    return distributed.SpecCluster(
        scheduler={"cls": distributed.Scheduler, "options": loopback | {"port": 0}},
        workers={
            at: {"cls": distributed.Nanny, "options": options | {"env": env}} for at, env in enumerate(environments)
        },
        silence_logs=logging.ERROR,
    )

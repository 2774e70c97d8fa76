"""Running independent calls, in this process or on any `concurrent.futures.Executor`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed

NEEDS_A_FAILED_JOB = "It needs a job that failed"
LASTING_FAULTS = (
    *("LinAlgError", "_LinAlgError", "Arpack", "FloatingPointError", "OverflowError", "ZeroDivisionError"),
    *("UnprobeError", "NoSolution"),
)
"""How the cause of a job's failure begins, where the same job would only fail again."""
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the work done and the work in all."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The default progress callback."""


def run_calls(
    calls: Sequence[Callable[[], object]], executor: Executor | None
) -> Iterator[tuple[int, BaseException | None]]:
    """Yield each call's position and its error, if any, as it ends. One failure does not stop the rest."""
    if executor is None:
        for position, call in enumerate(calls):
            try:
                call()
            except Exception as error:
                yield position, error
            else:
                yield position, None
        return
    futures = {executor.submit(call): position for position, call in enumerate(calls)}
    try:
        for future in as_completed(futures):
            yield futures[future], future.exception()
    finally:
        for future in futures:
            future.cancel()


def in_stage(progress: Progress, name: str) -> Progress:
    """Adds a name, if there is one, to that of each stage, so that it gets its own bar."""
    return lambda stage, done, total: progress(f"{stage}, {name}" if name else stage, done, total)

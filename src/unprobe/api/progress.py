"""Progress bars for a call from Python."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tqdm import tqdm

from unprobe.execution import Progress


@contextmanager
def progress_bars(chosen: Progress | None = None) -> Iterator[Progress]:
    """A bar for each stage, in a terminal or a notebook, unless the caller has `chosen` a callback."""
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    bars = {}
    with ExitStack() as closing:

        def update(stage: str, done: int, total: int) -> None:
            if stage not in bars:
                bars[stage] = closing.enter_context(tqdm(desc=stage, total=total, leave=False, disable=not is_watched))
            bars[stage].total = total
            bars[stage].update(done - bars[stage].n)

        yield chosen or update

"""Peak anonymous memory, from Linux's /proc. It leaves out mapped files, which the system can drop at will."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

SECONDS_BETWEEN_READINGS = 0.02


def _anonymous_gigabytes(pid):
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024 / 1e9
    return 0


class PeakMemory:
    """Of this process, and of the largest of those that it has started."""

    def __init__(self):
        self._own = self._child = 0
        self._children = []
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        while True:
            self._own = max(self._own, _anonymous_gigabytes(os.getpid()))
            self._child = max([self._child, *map(_anonymous_gigabytes, self._children)])
            time.sleep(SECONDS_BETWEEN_READINGS)

    def taken(self):
        """Both peaks in GB since the last call, which also looks for new children."""
        peaks, self._own, self._child = (self._own, self._child), 0, 0
        self._children = [child.pid for child in psutil.Process().children(recursive=True)]
        return peaks


def watched(work, *arguments):
    """What `work` returns, and this process's peak in GB."""
    memory = PeakMemory()
    return work(*arguments), memory.taken()[0]

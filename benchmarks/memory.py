"""A process's peak anonymous memory, from Linux's /proc."""

import threading
import time
from pathlib import Path


def watched(work, *arguments):
    """What `work` returns, and the peak in GB."""
    readings = []

    def watch():
        while True:
            readings.append(int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]))
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    return work(*arguments), max(readings) * 1024 / 1e9

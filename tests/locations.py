"""Where tests find the real corpora, which are not part of the repository."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("UNPROBE_DATA") or ROOT / "data").resolve()
CASES = ROOT / "tests" / "cases"
DEFAULTS, FILES = CASES / "defaults", CASES / "files"


def real(name):
    """The path of a corpus in the data folder. Without it, the test is skipped."""
    if not (path := DATA / name).exists():
        pytest.skip(f"{name} is not in the data folder, which UNPROBE_DATA sets")
    return path

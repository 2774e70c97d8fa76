"""Where tests find the real corpora, which are not part of the repository."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
CASES = ROOT / "tests" / "cases"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real corpora are not in ../shared/data")

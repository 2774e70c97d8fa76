"""Timing two sides in turn, and recording what was measured."""

import json
import os
import platform
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

RECORD = Path(__file__).resolve().parents[1] / "results" / "benchmarks.json"


@dataclass(frozen=True)
class Side:
    seconds: float
    answer: Any
    runs: int = 1


def timed(work: Any) -> Side:
    # Idle BLAS threads of the other side's library spin for a moment, and would be charged to this one.
    time.sleep(0.3)
    start = time.perf_counter()
    answer = work()
    return Side(time.perf_counter() - start, answer)


def median_of(runs: Sequence[Side]) -> Side:
    return Side(statistics.median(run.seconds for run in runs), runs[-1].answer, len(runs))


def in_turn(sides: list[Any], repeats: int) -> list[Side]:
    """The median time and last answer of each of several calls that time themselves."""
    runs = [[side() for side in sides] for _ in range(repeats)]
    return list(map(median_of, zip(*runs, strict=True)))


def side_by_side(ours: Any, peer: Any, repeats: int) -> list[Side]:
    return in_turn([lambda: timed(ours), lambda: timed(peer)], repeats)


def comparison(
    work: str, against: str, ours: Side, peer: Side, target: float | None, check: str, agrees: bool
) -> dict[str, Any]:
    ratio = peer.seconds / ours.seconds
    return {
        "Work": work,
        "Against": against,
        "Ours (s)": f"{ours.seconds:.2f}",
        "Theirs (s)": f"{peer.seconds:.2f}",
        "Ratio": f"{ratio:.3g}x",
        "Target": "" if target is None else f"{target:g}x, {'met' if ratio >= target else 'missed'}",
        "Agreement": check if agrees else f"DISAGREE: {check}",
        "Runs": str(peer.runs),
    }


def hardware() -> str:
    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        names = [line.partition(":")[2].strip() for line in info.read_text().splitlines() if "model name" in line]
        processor = names[0] if names else processor
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "scikit-learn"))
    instructions = torch.backends.cpu.get_cpu_capability()
    return f"{os.cpu_count()} cores ({processor}, {instructions}), {torch.get_num_threads()} threads, {packages}"


def record(name: str, rows: list[dict[str, Any]]) -> None:
    """Keep one current result for each benchmark, for the performance page."""
    stored = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    stored[name] = {"hardware": hardware(), "rows": rows}
    RECORD.write_text(json.dumps(stored, indent=1) + "\n")

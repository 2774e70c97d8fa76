"""This code against release 1, which is taken from the git history. Both use the same libraries."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import Side, comparison
from wide import wide_rows

ROOT, RELEASE = Path(__file__).resolve().parents[1], "8b36e64"
PROMPT_SENTENCES, TEXTS = 40, 100


def _run(source, name, folder):
    command = [sys.executable, ROOT / "benchmarks" / "workloads.py", name, folder]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source / "src")}, check=True)
    return dict(np.load(folder / "found.npz"))


def _both(name, folder, repeats):
    """Each side's median time, with what its last run found."""
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    runs = [(_run(ROOT, name, folder), _run(folder, name, folder)) for _ in range(repeats)]
    return [Side(statistics.median(run["seconds"] for run in side), side[-1]) for side in zip(*runs, strict=True)]


def wide_leace(corpus, activations, repeats):
    with tempfile.TemporaryDirectory() as scratch:
        for name, array in zip("Xy", wide_rows(corpus, activations, 2000, 8192, 2), strict=True):
            np.save(Path(scratch, f"{name}.npy"), array)
        ours, theirs = _both("leace", Path(scratch), repeats)
    # The two regularise the metric differently, so the vectors differ. The erased class means must not.
    difference = np.abs(ours.answer["answer"] - theirs.answer["answer"]).max()
    check = f"class means differ by {difference:.0e}"
    row = comparison("LEACE, 2,000 x 8,192", "release 1", ours, theirs, 5, check, difference < 1e-3)
    row["Ratio"] += f"; {ours.answer['memory']:.2f} GB against {theirs.answer['memory']:.2f}"
    row["Target"] += f"; 1 GB, {'met' if ours.answer['memory'] < 1 else 'missed'}"
    yield row


def shared_prefix(corpus, _, repeats):
    sentences = [" ".join(words) for words in dict.fromkeys(corpus.sentences("train"))]
    prompt, endings = " ".join(sentences[:PROMPT_SENTENCES]), sentences[PROMPT_SENTENCES:][:TEXTS]
    records = [{"text": f"{prompt} {ending}", "label": "ab"[at % 2]} for at, ending in enumerate(endings)]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "texts.jsonl").write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
        ours, theirs = _both("prompted", Path(scratch), repeats)
    difference = np.abs(ours.answer["answer"] - theirs.answer["answer"]).max()
    name = f"distilgpt2 on {TEXTS} texts that share {len(prompt.split())} words"
    row = comparison(name, "release 1", ours, theirs, 1, f"largest difference {difference:.0e}", difference < 1e-3)
    yield row | {"Target": ""}

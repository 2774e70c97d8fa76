"""This code against release 1, which is taken from the git history. Both use the same libraries."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx_loop
import pandas as pd
from timing import Side, comparison, in_turn, timed
from wide import wide_rows

ROOT, RELEASE = Path(__file__).resolve().parents[1], "8b36e64"
PROMPT_SENTENCES, TEXTS = 40, 100
CONDITION = ["layer", "eraser", "erased", "given", "keep", "task"]


@contextmanager
def _folder_with_release():
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True).stdout
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        yield Path(scratch)


def _python(source, *arguments):
    environment = os.environ | {"PYTHONPATH": str(source / "src")}
    finished = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr)


def _workload(source, name, folder):
    _python(source, ROOT / "benchmarks" / "workloads.py", name, folder)
    found = dict(np.load(folder / "found.npz"))
    return Side(float(found["seconds"]), found)


def _both(name, folder):
    return [partial(_workload, source, name, folder) for source in (ROOT, folder)]


def _same_vectors(work, against, ours, peer, target):
    difference = np.abs(ours.answer["answer"] - peer.answer["answer"]).max()
    return comparison(work, against, ours, peer, target, f"largest difference {difference:.0e}", difference < 1e-3)


def wide_leace(corpus, activations, repeats):
    with _folder_with_release() as folder:
        for name, array in zip("Xy", wide_rows(corpus, activations, 2000, 8192, 2), strict=True):
            np.save(folder / f"{name}.npy", array)
        ours, theirs = in_turn(_both("leace", folder), repeats)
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
    with _folder_with_release() as folder:
        (folder / "texts.jsonl").write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
        ours, theirs = in_turn(_both("prompted", folder), repeats)
    name = f"distilgpt2 on {TEXTS} texts that share {len(prompt.split())} words"
    yield _same_vectors(name, "release 1", ours, theirs, target=None)


def encoding(corpus, data, repeats):
    with _folder_with_release() as folder:
        (folder / "corpus").symlink_to(data.resolve())
        exported = onnx_loop.export(folder / "model.onnx")

        def onnx():
            loop = timed(lambda: onnx_loop.encode(exported, corpus))
            return Side(loop.seconds, {"answer": loop.answer[12, -len(corpus.labels("sem", "test")) :].copy()})

        ours, released, loop = in_turn([*_both("encoding", folder), onnx], repeats)
    yield _same_vectors("Encoding 13 layers", "release 1", ours, released, 1.2)
    yield _same_vectors("Encoding 13 layers", "ONNX Runtime", ours, loop, 1)


def _run(source, *flags, fresh_cache=False):
    """The whole `unprobe run` command, and the accuracies that do not depend on a seed or on INLP's path."""
    with tempfile.TemporaryDirectory() as scratch:
        flags += ("--device", "cpu", "--out", Path(scratch, "run"))
        flags += ("--cache", Path(scratch, "cache")) if fresh_cache else ()
        seconds = timed(lambda: _python(source, "-m", "unprobe", "run", *flags)).seconds
        results = pd.read_csv(Path(scratch, "run", "results.csv"), keep_default_na=False)
    return Side(seconds, results.query("eraser in ['none', 'leace', 'conditional']").set_index(CONDITION))


def _same_results(work, ours, theirs, target):
    """The two releases search for C differently, and probes with another C are another answer."""
    both = ours.answer.join(theirs.answer, rsuffix="_released", how="inner")
    alike = both[both["C"].astype(float) == both["C_released"].astype(float)]
    gap = 100 * (alike["accuracy"] - alike["accuracy_released"]).abs()
    check = f"{len(alike)} of {len(both)} probes have the same C; accuracy differs by {gap.max():.2f} at most"
    return comparison(work, "release 1", ours, theirs, target, check, gap.max() <= 1)


def study(corpus, data, repeats):
    """From vectors that are already in the cache."""
    flags = (data, "--layers", "1,12")
    with _folder_with_release() as folder:
        ours, theirs = in_turn([partial(_run, ROOT, *flags, "--no-references"), partial(_run, folder, *flags)], repeats)
    yield _same_results("Default study, layers 1 and 12, no references", ours, theirs, 3)


def demo(corpus, data, repeats):
    with _folder_with_release() as folder:
        ours, theirs = in_turn([partial(_run, source, fresh_cache=True) for source in (ROOT, folder)], repeats)
    yield _same_results("`make run`, with references", ours, theirs, 2)

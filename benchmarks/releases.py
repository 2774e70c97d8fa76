"""This code against earlier releases, which are taken from the git history. Both use the same libraries."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx_loop
import pandas as pd
from commands import python
from timing import Side, comparison, in_turn, median_of, timed
from wide import wide_rows
from workloads import MODEL

ROOT = Path(__file__).resolve().parents[1]
RELEASE_1, RELEASE_2 = "8b36e64", "4ab99df"
LONG_SECONDS = 600
FILL_CACHE = f"""
import sys, unprobe
for untrained in (False, True):
    unprobe.Encoder("{MODEL}", untrained=untrained, device="cpu").encode(unprobe.read_corpus(sys.argv[1]), [1, 12])
"""
PROMPT_SENTENCES, TEXTS = 40, 100
CONDITION = ["layer", "eraser", "erased", "given", "keep", "task"]


@contextmanager
def _folder_with_release(commit=RELEASE_1):
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, check=True, capture_output=True).stdout
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        yield Path(scratch)


def _python(source, *arguments):
    python(*arguments, PYTHONPATH=str(source / "src"))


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
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "corpus").symlink_to(data.resolve())
        exported = onnx_loop.export(folder / "model.onnx")

        def onnx():
            loop = timed(lambda: onnx_loop.encode(exported, corpus))
            return Side(loop.seconds, {"answer": loop.answer[12, -len(corpus.labels("sem", "test")) :].copy()})

        ours, loop = in_turn([partial(_workload, ROOT, "encoding", folder), onnx], repeats)
    yield _same_vectors("Encoding 13 layers", "ONNX Runtime", ours, loop, 1)


def _command(source, verb, *flags):
    """The whole command, and its results.csv."""
    with tempfile.TemporaryDirectory() as scratch:
        flags += ("--device", "cpu", "--out", Path(scratch, "run"))
        seconds = timed(lambda: _python(source, "-m", "unprobe", verb, *flags)).seconds
        return Side(seconds, pd.read_csv(Path(scratch, "run", "results.csv"), keep_default_na=False))


def _gaps(ours, theirs, erasers):
    """In points of accuracy, for the results that depend neither on a seed nor on INLP's path."""
    first, second = (side.answer[side.answer["eraser"].isin(erasers)] for side in (ours, theirs))
    both = first.merge(second, on=CONDITION, suffixes=("", "_released"))
    both = both[both["C"] == both["C_released"]]
    # The release fits the masked mode's erasers on text with no masks, so they are other erasers.
    both = both[(both["task"] != "lm-masked") | (both["eraser"] == "none")]
    return 100 * (both["accuracy"] - both["accuracy_released"]).abs()


def _against_release(work, erasers, target, sides, repeats):
    """A release that takes over ten minutes runs once."""
    runs = [in_turn(sides, 1)]
    runs += [in_turn(sides, 1) for _ in range(repeats - 1 if runs[0][1].seconds < LONG_SECONDS else 0)]
    ours, theirs = map(median_of, zip(*runs, strict=True))
    gaps = _gaps(ours, theirs, erasers)
    check = f"{len(gaps)} accuracies differ by {gaps.max():.2f} at most"
    return comparison(work, "release 2", ours, theirs, target, check, gaps.max() <= 1)


def study(corpus, data, repeats):
    """From vectors that are already in the cache, the untrained model's too."""
    with _folder_with_release(RELEASE_2) as folder:
        flags = (data, "--layers", "1,12")
        for source in (ROOT, folder):
            _python(source, "-c", FILL_CACHE, data)
        sides = [partial(_command, source, "run", *flags) for source in (ROOT, folder)]
        yield _against_release("Default study, layers 1 and 12", ["none", "leace", "conditional"], 2.5, sides, repeats)


def reliance(data, repeats):
    flags = (data / "ud-english-ewt", "--concept", "upos", "--erasers", "leace", "--layers", "4,8,12")
    with _folder_with_release(RELEASE_2) as folder:
        # With the release's cut of the corpus, both fit on the same sentences.
        sides = [
            partial(_command, ROOT, "amnesic", *flags, "--split-by", "_"),
            partial(_command, folder, "amnesic", *flags),
        ]
        yield _against_release("Default `amnesic` of upos, EWT, three layers", ["none", "leace"], 3, sides, repeats)

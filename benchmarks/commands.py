"""The default `probe` of every layer, as a whole command with an empty cache, against peers that have no controls."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from timing import Side, comparison, in_turn, timed

DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
PEERS = {"a plain loop": ("plain_loop.py", 1), "lmprobe": ("lmprobe_sweep.py", 1.5)}


def python(*arguments, **environment):
    """What it prints."""
    finished = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if finished.returncode:
        raise RuntimeError(finished.stderr)
    return finished.stdout


def _ours(path, model, device):
    with tempfile.TemporaryDirectory() as scratch:
        flags = ("--model", model, "--device", device, "--cache", Path(scratch, "cache"), "--out", Path(scratch, "run"))
        seconds = timed(lambda: python("-m", "unprobe", "probe", path, *flags)).seconds
        return Side(seconds, pd.read_csv(Path(scratch, "run", "results.csv"))["accuracy"].max())


def _peer(script, path, model, device):
    with tempfile.TemporaryDirectory() as cache:
        run = timed(
            lambda: python(Path(__file__).with_name("peers") / script, path, model, device, LMPROBE_CACHE_DIR=cache)
        )
    return Side(run.seconds, float(run.answer.split()[-1]))


def default_probe(frame, model, name, peers, repeats, device="cpu"):
    """`frame` has a text and a label. `peers` gives each one's script and the ratio that is aimed at."""
    with tempfile.TemporaryDirectory() as scratch:
        frame.to_csv(path := Path(scratch, "texts.csv"), index=False)
        sides = [partial(_peer, script, path, model, device) for script, _ in peers.values()]
        ours, *theirs = in_turn([partial(_ours, path, model, device), *sides], repeats)
    for (against, (_, target)), peer in zip(peers.items(), theirs, strict=True):
        # Theirs is the best layer's on a fifth of the rows, and so is rough.
        check, agrees = f"best accuracy {ours.answer:.1%} and {peer.answer:.1%}", ours.answer > peer.answer - 0.1
        yield comparison(f"Default `probe`, {name}, {len(frame):,} texts", against, ours, peer, target, check, agrees)


def statements(data):
    return pd.read_csv(data / "truth" / "cities.csv").rename(columns={"statement": "text"})


def on_statements(data, repeats):
    frame = statements(data)[["text", "label"]]
    for rows in (600, len(frame)):
        yield from default_probe(frame[:rows], DECODER, "SmolLM2", PEERS, repeats)

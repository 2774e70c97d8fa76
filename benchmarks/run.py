"""Run the benchmarks on the paper's data, print their tables, and record them in results/benchmarks.json."""

import argparse
from functools import partial
from pathlib import Path

import amnesic
import commands
import folds
import monitors
import probing
import releases
import scale
import silver
import stronger
import torch
import wide
from threadpoolctl import threadpool_limits
from timing import hardware, record
from workloads import MODEL

from unprobe import Encoder, read_corpus
from unprobe.cli.display import show_table

ON_VECTORS = {
    "probe": probing.probe,
    "inlp": probing.inlp,
    "leace": probing.leace,
    "wide": wide.probes,
    "wide-leace": releases.wide_leace,
    "prefix": releases.shared_prefix,
    "amnesic": amnesic.sweeps,
    "scale": scale.scale,
    "float16": scale.half_storage,
}
ON_FILES = {
    "encoding": releases.encoding,
    "study": releases.study,
    "amnesic-memory": scale.amnesic_memory,
}
USUAL = ["command", "folds", "encoding", "study", "reliance"]
ON_REQUEST = [*ON_VECTORS, "amnesic-memory", "stronger", "silver", "gendered", "monitors"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default {', '.join(USUAL)}; also {', '.join(ON_REQUEST)}")
    parser.add_argument("--data", type=Path, required=True, help="a folder with paper-gold, truth and ud-english-ewt")
    parser.add_argument("--repeats", type=int, default=3, help="timings of each side")
    options = parser.parse_args()
    if unknown := set(options.names) - {*USUAL, *ON_REQUEST}:
        parser.error(f"unknown benchmark {min(unknown)}")
    benchmarks = {
        "command": partial(commands.on_statements, options.data, options.repeats),
        "reliance": partial(releases.reliance, options.data, options.repeats),
        "silver": partial(silver.silver, options.data / "sem-0.1.0.zip"),
        "stronger": partial(stronger.speed, options.repeats),
        "gendered": partial(stronger.what_is_left, options.data / "gendered-words"),
        "monitors": partial(monitors.short_and_buried, options.data),
    }
    if set(options.names or USUAL) - set(benchmarks):
        corpus = read_corpus(gold := options.data / "paper-gold")
        activations = Encoder(MODEL).encode(corpus)
        benchmarks |= {name: partial(work, corpus, activations, options.repeats) for name, work in ON_VECTORS.items()}
        benchmarks |= {name: partial(work, corpus, gold, options.repeats) for name, work in ON_FILES.items()}
        benchmarks["folds"] = partial(folds.on_real_vectors, corpus, activations, options.data, options.repeats)
    print(hardware())
    disagreed = False
    for name in options.names or USUAL:
        with threadpool_limits(torch.get_num_threads()):
            rows = list(benchmarks[name]())
        show_table(list(rows[0]), [list(row.values()) for row in rows])
        record(name, rows)
        disagreed |= any("DISAGREE" in row.get("Agreement", "") for row in rows)
    raise SystemExit("Some answers disagree with the peer's." if disagreed else 0)


if __name__ == "__main__":
    main()

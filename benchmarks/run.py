"""Run the benchmarks on the paper's data, print their tables, and record them in results/benchmarks.json."""

import argparse
from pathlib import Path

import models
import probing
import release_one
import scale
import torch
import wide
from threadpoolctl import threadpool_limits
from timing import hardware, record

from unprobe import Encoder, read_corpus
from unprobe.cli.display import show_table

SIDE_BY_SIDE = {
    "probe": probing.probe,
    "inlp": probing.inlp,
    "leace": probing.leace,
    "wide": wide.probes,
    "wide-leace": release_one.wide_leace,
    "prefix": release_one.shared_prefix,
    "encoding": models.encoding,
    "amnesic": models.amnesic,
}
ALONE = {"scale": scale.scale, "float16": scale.half_storage}
NAMES = [*SIDE_BY_SIDE, "study", *ALONE, "amnesic-memory"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(NAMES)}; default: all")
    parser.add_argument("--data", type=Path, required=True, help="the paper's splits, from `unprobe fetch`")
    parser.add_argument("--repeats", type=int, default=3, help="timings of each side")
    parser.add_argument("--keep-study", type=Path, help="a new folder in which to keep the timed study")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"unknown benchmark {min(unknown)}")
    if options.keep_study and options.keep_study.exists():
        parser.error("--keep-study must be a new folder, or its finished jobs would not be timed")
    corpus = read_corpus(options.data)
    activations = Encoder(models.MODEL).encode(corpus)
    print(hardware())
    disagreed = False
    for name in options.names or NAMES:
        with threadpool_limits(torch.get_num_threads()):
            if name == "study":
                rows = [row | {"Runs": "1"} for row in models.study(corpus, options.data, options.keep_study)]
            elif name == "amnesic-memory":
                rows = list(scale.amnesic_memory(options.data))
            else:
                runs = {"Runs": str(options.repeats)} if name in SIDE_BY_SIDE else {}
                rows = [row | runs for row in (SIDE_BY_SIDE | ALONE)[name](corpus, activations, options.repeats)]
        show_table(list(rows[0]), [list(row.values()) for row in rows])
        record(name, rows)
        disagreed |= any("DISAGREE" in row.get("Agreement", "") for row in rows)
    raise SystemExit("Some answers disagree with the peer's." if disagreed else 0)


if __name__ == "__main__":
    main()

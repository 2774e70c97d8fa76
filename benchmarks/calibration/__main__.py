"""Count how often each verdict is wrong, and record that in results/calibration.json."""

import argparse
import json
from pathlib import Path

from calibration import error_rates
from calibration.cases import SIZES
from calibration.reliance import amnesic_table, relied_on
from calibration.separability import SHARED, overlaps, separability_table
from unprobe import read_corpus
from unprobe.cli.display import show_table
from unprobe.probes.penalty import USUAL_C

RECORD = Path(__file__).resolve().parents[2] / "results" / "calibration.json"
TASKS, WIDTH = ["ccg", "sem"], 768
SEEDS, FEWER_SEEDS = 10, 3
MEANINGLESS, SENTENCES = 20, 60
ERROR_RATES, SHOWN = "error-rates", ("question", "case", "rows", "wrong", "verdicts")


def counted(verdicts):
    return ", ".join(f"{verdict} {count}" for verdict, count in verdicts.value_counts().items())


def span(values, digits, scale=1):
    return f"{scale * values.min():.{digits}f} to {scale * values.max():.{digits}f}"


def reliance(data, out):
    corpus = read_corpus(data / "ud-english-ewt")
    table = amnesic_table(
        "distilbert/distilgpt2", corpus, "upos", MEANINGLESS, out / "reliance", max_sentences=SENTENCES
    )
    for title, rows in (("upos", table.query("erased == 'upos'")), ("Meaningless", table.query("erased != 'upos'"))):
        yield {
            "Concepts": f"{title} ({rows['erased'].nunique()})",
            "Added loss": span(rows["added_loss"], 2),
            "Beyond random directions at some layer": rows.query("loss_beyond_random_low > 0")["erased"].nunique(),
            "Relied on at some layer": len(relied_on(rows)),
            "Layers relied on": f"{(rows['verdict'] == 'relies').sum()} of {len(rows)}",
        }


def separability(data, out):
    corpus = read_corpus(data / "paper-gold")
    cases = {
        "Independent": (SEEDS, {}),
        "One subspace of 16": (SEEDS, {"dimensions": 16, "degrees": 0}),
        "One subspace of 32": (FEWER_SEEDS, {"dimensions": 32, "degrees": 0}),
    }
    for number, (title, (seeds, geometry)) in enumerate(cases.items()):
        table = separability_table(corpus, TASKS, WIDTH, seeds, out / f"separability-{number}", C=[USUAL_C], **geometry)
        wrong = table["verdict"] != "inseparable" if "degrees" in geometry else table["verdict"].isin(SHARED)
        yield {
            "Subspaces": title,
            "Share lost %": span(table["share_lost"], 0, 100),
            "Overlap": span(table["overlap"], 3),
            "Chance": f"{table['chance'].mean():.3f}",
            "Verdicts": counted(table["verdict"]),
            "Wrong": f"{wrong.sum()} of {len(table)}",
        }


def angles(data, out):
    corpus = read_corpus(data / "paper-gold")
    for degrees in (90, 60, 45, 30, 0):
        table = overlaps(corpus, TASKS, WIDTH, SEEDS, out / f"angle-{degrees}", dimensions=16, degrees=degrees)
        yield {
            "Planted angle": degrees,
            "Overlap": span(table["overlap"], 3),
            "Relative overlap": span(table["relative_overlap"], 2),
        }


def recorded():
    return json.loads(RECORD.read_text()) if RECORD.exists() else {}


def record(name, rows):
    RECORD.write_text(json.dumps(recorded() | {name: rows}, indent=1) + "\n")


def main():
    real_labels = {part.__name__: part for part in (reliance, separability, angles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of error-rates (the default), {', '.join(real_labels)}")
    parser.add_argument("--data", type=Path, required=True, help="the folder with paper-gold and ud-english-ewt")
    parser.add_argument("--out", type=Path, required=True, help="where the studies on those are kept")
    parser.add_argument("--questions", nargs="+", default=[], help="count only these error rates, such as Transfer")
    parser.add_argument("--case", default="", help="only those with this in their title")
    parser.add_argument("--rows", nargs="+", type=int, default=SIZES, help="only at these sizes")
    parser.add_argument("--seed", type=int, default=0, help="another gives fresh draws")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    if unknown := set(options.names) - {ERROR_RATES, *real_labels}:
        parser.error(f"unknown part {min(unknown)}")

    def is_wanted(question, case, rows):
        return question in (options.questions or [question]) and options.case in case and rows in options.rows

    for name in options.names or [ERROR_RATES]:
        if name == ERROR_RATES:
            rows = []
            # Case by case, so that a long run that is stopped keeps what it has counted.
            for count in error_rates.counted(is_wanted, options.seed, options.workers):
                record(name, error_rates.with_earlier([count], recorded().get(name, [])))
                rows.append({column: str(count[column]) for column in SHOWN})
        else:
            found = real_labels[name](options.data, options.out)
            record(name, rows := [{column: str(value) for column, value in row.items()} for row in found])
        show_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()

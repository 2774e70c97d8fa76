"""Reading the tables of the committed studies."""

from pathlib import Path

import pandas as pd

from unprobe.metrics.estimate import Interval
from unprobe.report import phrases

RESULTS = Path(__file__).resolve().parents[1] / "results"


def interval(row, name, *style):
    figures = [row.get(name + ending) for ending in ("", "_low", "_high")]
    return phrases.interval(None if figures[0] is None else Interval(*figures), *style)


def rows(study, table, /, **where):
    found = pd.read_csv(RESULTS / study / f"{table}.csv").convert_dtypes().to_dict("records")
    return [row for row in found if all(row[column] == value for column, value in where.items())]


def one(study, table, /, **where):
    (row,) = rows(study, table, **where)
    return row


def table_two():
    return pd.read_csv(RESULTS / "paper" / "table_2.csv", dtype=str, keep_default_na=False).to_dict("records")

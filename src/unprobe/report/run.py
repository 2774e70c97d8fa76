"""A finished run, as the report sees it."""

from pathlib import Path
from typing import Any

import pandas as pd

from unprobe.erasers.methods import METHODS
from unprobe.errors import UnprobeError
from unprobe.study.folder import read_record, read_tables

RESULT_COLUMNS = (
    *("layer", "eraser", "erased", "given", "matched", "keep", "task", "seed"),
    *("directions_removed", "nominal_directions", "accuracy", "accuracy_low", "accuracy_high", "majority"),
)
EXACT_ERASERS = ("leace", "mean", "splince")


class Run:
    def __init__(self, folder: Path) -> None:
        self.record = read_record(folder)
        if self.record.get("status") == "running":
            raise UnprobeError(f"The run in {folder} has not finished. Repeat its command to resume it.")
        self.spec: dict[str, Any] = self.record["spec"]
        self.tasks: list[str] = self.spec["tasks"]
        self.amnesic_tasks: list[str] = self.spec.get("amnesic", {}).get("tasks", self.tasks)
        self.tables = {name: pd.DataFrame(rows).convert_dtypes() for name, rows in read_tables(folder).items() if rows}
        results = self.tables.get("results", pd.DataFrame())
        extra = [name for name in results.columns if name not in RESULT_COLUMNS]
        self.tables["results"] = results.reindex(columns=[*RESULT_COLUMNS, *extra])
        probed = self.rows("results", task=self.tasks)["layer"]
        self.layers: list[int] = sorted({int(layer) for layer in probed})
        self.focus = self.layers[-1] if self.layers else None
        """The layer that is shown in detail: the deepest, so that it is not chosen by its results."""
        self.exact = next((name for name in EXACT_ERASERS if name in self.spec["erasers"]), None)

    def rows(self, table: str, /, **where: Any) -> pd.DataFrame:
        """Rows whose columns equal a value, lie in a list, or are empty for None."""
        found = self.tables.get(table)
        if found is None:
            return pd.DataFrame(columns=list(where))
        for column, value in where.items():
            cells = found[column]
            found = found[cells.isna() if value is None else cells.isin(value if isinstance(value, list) else [value])]
        return found

    def records(self, table: str, /, **where: Any) -> list[dict[str, Any]]:
        found = self.rows(table, **where).to_dict("records")
        return [{str(key): None if pd.isna(value) else value for key, value in row.items()} for row in found]

    def erasures(self, table: str = "audits") -> list[dict[str, Any]]:
        """The distinct (eraser, erased, given) in a table."""
        keys = ("eraser", "erased", "given")
        distinct = dict.fromkeys(tuple(row[key] for key in keys) for row in self.records(table))
        return [dict(zip(keys, values, strict=True)) for values in distinct]


def control_of(erasure: dict[str, Any], kind: str) -> dict[str, Any]:
    """The filter for an erasure's "random" or "shuffled" rows."""
    return {"eraser": kind, "matched": erasure["eraser"], "erased": erasure["erased"], "given": erasure["given"]}


def method_title(eraser: str) -> str:
    return METHODS[eraser].title

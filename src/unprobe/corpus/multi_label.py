"""A column with several labels a row, as one task of two classes for each label."""

import ast
import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

from unprobe.corpus import names
from unprobe.corpus.part import Part
from unprobe.corpus.table import Gap, Table, is_missing
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError

HAS, LACKS = "true", "false"
FEWEST_ROWS = 5
"""A label that fewer have, or lack, could be missing from a fold."""
MOST_LABELS = 1000
_SEPARATORS = ";|,"
"""The first that a column has is its own, so that a label may hold a comma."""


def is_label_of(column: str | None, task: str) -> bool:
    return column is not None and task.startswith(f"{names.canonical(column)}=")


def pack_labels(table: Table, asked: str | None) -> None:
    """Each row's labels become one cell of JSON, until all the corpus's files are read."""
    if (column := table.choose(asked, (), "--multi-label")) is None:
        return
    cells = list(map(_as_list, table.columns[column]))
    texts = [cell for cell in cells if isinstance(cell, str)]
    separator = next((each for each in _SEPARATORS if any(each in text for text in texts)), ",")
    rows = []
    for row, cell in enumerate(cells):
        items = cell.split(separator) if isinstance(cell, str) else cell if isinstance(cell, list) else [cell]
        labels = [table.label(row, column, item) for item in items]
        if gap := next((item for item in items if isinstance(item, Gap)), None):
            raise UnprobeError(gap.cause)
        rows.append([names.whole_number(label) for label in labels if label])
    if len(set(map(len, rows))) == 1 and len(rows[0]) > 2 and {each for own in rows for each in own} <= {"0", "1"}:
        raise table.fault(0, f"{column} has a 0 or a 1 for every label. List the labels that each row has instead.")
    table.columns[column] = [json.dumps(own, ensure_ascii=False) for own in rows]


def _as_list(cell: Any) -> Any:
    """pandas writes a list to CSV as Python prints it."""
    if isinstance(cell, str) and cell.strip().startswith("[") and cell.strip().endswith("]"):
        # NumPy prints its items with no commas.
        spaced = cell.replace("' '", "', '") if "'" in cell or '"' in cell else ",".join(cell.replace(",", " ").split())
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return list(ast.literal_eval(spaced.strip().replace("[,", "[")))
    return [] if is_missing(cell) else cell


def unpack_labels(whole: Part, asked: str | None) -> None:
    """The column gives way to a task COLUMN=LABEL for each label."""
    if asked is None:
        return
    column, rows = names.canonical(asked), Counter[str]()
    for at, sentence in enumerate(whole.sentences):
        own = {f"{column}={label}": [HAS] for label in json.loads(sentence.tags[column][0] or "[]")}
        rows.update(own.keys())
        others = {name: tags for name, tags in sentence.tags.items() if name != column}
        whole.sentences[at] = replace(sentence, tags=others | own)
    if len(rows) > MOST_LABELS:
        raise UnprobeError(f"{column} has {len(rows):,} different labels, over the limit of {MOST_LABELS:,}.")
    tasks = sorted(rows, key=lambda task: (len(task) if task.partition("=")[2].isdigit() else 1 << 30, task))
    is_usual = {task: FEWEST_ROWS <= rows[task] <= len(whole.sentences) - FEWEST_ROWS for task in tasks}
    whole.tasks = (*tasks, *(task for task in whole.tasks if task != column))
    whole.extras = tuple(name for name in whole.extras if name != column)
    whole.multi_label, whole.unset, whole.preferred_tasks = column, LACKS, tuple(filter(is_usual.get, tasks))
    if rare := [task for task in tasks if not is_usual[task]]:
        whole.notes.append(
            f"Labels that under {FEWEST_ROWS} rows have, or that under {FEWEST_ROWS} lack, are left out unless --tasks "
            f"names them: {name_some(rare, 10)}."
        )

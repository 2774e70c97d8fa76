"""JSON Lines, or one JSON document: an array of records or of texts, or a frame as pandas writes it."""

import json
import re
from collections import Counter
from typing import Any

from unprobe.corpus import limits
from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.records import keep_fields, table_of_records
from unprobe.corpus.source import Source, fault
from unprobe.corpus.table import Number, Table
from unprobe.corpus.wording import clip


def _opening(source: Source) -> str:
    with source.unpacked() as stream, source.text(stream) as text:
        return text.read(4096).lstrip()


def recognise(source: Source, options: Options) -> bool:
    named = source.suffix in (".jsonl", ".ndjson", ".json")
    return named or re.match(r'(\[\s*)?\{\s*"[^"]*"\s*:', _opening(source)) is not None


def read(source: Source, options: Options) -> Part:
    return interpret(keep_fields(read_table(source), options.columns), options)


def read_table(source: Source) -> Table:
    lines = source.lines(longest=limits.UNPACKED_BYTES)
    if re.match(r"\[|\{\s*[\r\n]", _opening(source)):
        values = {1: _parse(source, 1, "\n".join(text for _, text in lines))}
    else:
        values = {number: _parse(source, number, text.lstrip("\ufeff")) for number, text in lines if text.strip()}
    if len(values) == 1 and (records := _records_in(*values.values())) is not None:
        return table_of_records(source.name, enumerate(records, 1))
    table = table_of_records(source.name, values.items(), unit="line")
    above = zip([0, *values], values, strict=False)
    table.breaks = {row: last + 1 for row, (last, line) in enumerate(above) if line > last + 1}
    return table


def _records_in(value: Any) -> list[Any] | None:
    """Those of a whole document, in any of pandas' orientations. None for a lone record."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if isinstance(rows := value.get("data"), list) and value.keys() <= {"data", "schema", "columns", "index"}:
        header = value.get("columns")
        fits = isinstance(header, list) and all(isinstance(row, list) and len(row) == len(header) for row in rows)
        return [dict(zip(map(str, header), row, strict=True)) for row in rows] if header and fits else rows
    if not value or not all(isinstance(cells, dict) for cells in value.values()):
        return None
    if all(map(str.isdigit, value)):
        return list(value.values())
    index = dict.fromkeys(key for cells in value.values() for key in cells)
    return [{column: cells.get(key) for column, cells in value.items()} for key in index]


def _parse(source: Source, line: int, text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise fault(source.name, line, f"a record has the field {clip(key)!r} twice.")
        return record

    try:
        # Numbers are labels here, so they stay as written.
        return json.loads(text, parse_int=Number, parse_float=Number, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON ({error.msg}, column {error.colno}). JSON Lines has one whole record a line."
        raise fault(source.name, line + error.lineno - 1, cause) from None
    except RecursionError:
        raise fault(source.name, line, "the JSON is nested too deeply.") from None

"""JSON Lines, or one JSON array of records."""

import json
import re
from collections.abc import Iterator
from typing import Any

from unprobe.corpus.layouts import interpret
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source, fault, plain_suffix
from unprobe.corpus.table import Table, keep_fields, table_of_records
from unprobe.corpus.wording import clip


def recognise(source: Source, options: Options) -> bool:
    opening = "".join(line[:200] for line in source.head[:3])
    named = plain_suffix(source.name) in (".jsonl", ".ndjson", ".json")
    return named or re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', opening) is not None


def read(source: Source, options: Options) -> Part:
    return interpret(keep_fields(read_table(source), options.columns), options)


def read_table(source: Source) -> Table:
    if re.match(r"\s*\[\s*[{\]]", "".join(line[:200] for line in source.head[:2])):
        records = _parse(source, 1, "\n".join(text for _, text in source.lines()))
        return table_of_records(source.name, enumerate(records, 1), unit="record")
    breaks: dict[int, int] = {}

    def records_by_line() -> Iterator[tuple[int, Any]]:
        rows = 0
        for number, text in source.lines():
            if text.strip():
                rows += 1
                yield number, _parse(source, number, text.lstrip("\ufeff"))
            else:
                breaks.setdefault(rows, number)
        breaks.pop(rows, None)

    table = table_of_records(source.name, records_by_line())
    table.breaks = breaks
    return table


def _parse(source: Source, line: int, text: str) -> Any:
    try:
        # Numbers are labels here, so they stay as written.
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON ({error.msg}, column {error.colno}). JSON Lines has one whole record a line."
        raise fault(source.name, line + error.lineno - 1, cause) from None
    except RecursionError:
        raise fault(source.name, line, "the JSON is nested too deeply.") from None
    except KeyError as error:
        raise fault(source.name, line, f"a record has the field {clip(str(error))} twice.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise KeyError(key)
        record[key] = value
    return record

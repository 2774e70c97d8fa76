"""CoNLL-U and CoNLL-U Plus. Rows are split and counted here; the `conllu` library reads the fields."""

import re

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_dict_value, parse_id_value, parse_int_value

from unprobe.corpus.delimited import split_tabs
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part, check_length
from unprobe.corpus.source import Source, fault, plain_suffix
from unprobe.corpus.wording import clip, count, name_some

_UNSET = "_"
_NOT_TASKS = ("id", "form", "feats", "head", "deps", "misc")


def recognise(source: Source, options: Options) -> bool:
    if plain_suffix(source.name) in (".conllu", ".conllup") or source.head[0].startswith("# global.columns"):
        return True
    rows = [split_tabs(line) for line in source.head if not line.startswith("#")]
    fitting = sum(len(cells) == len(DEFAULT_FIELDS) and re.fullmatch(r"\d+|_", cells[6]) is not None for cells in rows)
    return not options.columns and fitting > len(rows) / 2 and re.fullmatch(r"1|1-\d+|0\.1", rows[0][0]) is not None


def read(source: Source, options: Options) -> Part:
    part = Part(source.name, preferred_tasks=("upos", "deprel"), unset=_UNSET)
    fields: tuple[str, ...] = DEFAULT_FIELDS
    rows: list[tuple[int, dict[str, str]]] = []
    for number, text in source.lines():
        if not text.strip():
            _add_sentence(part, rows)
        elif text.startswith("#"):
            part.documents += text.startswith("# newdoc")
            if declared := re.match(r"# global\.columns *=(.*)", text):
                fields = tuple(declared[1].lower().split())
                if not {"id", "form"} <= set(fields):
                    raise fault(source.name, number, "global.columns must name ID and FORM.")
        else:
            cells = split_tabs(text)
            if len(cells) != len(fields):
                cause = f"{count(len(cells), 'column')} where CoNLL-U has {len(fields)}, separated by tabs."
                raise fault(source.name, number, cause)
            if not all(cells):
                raise fault(source.name, number, f"{fields[cells.index('')]} is empty. CoNLL-U writes _ for no value.")
            try:
                if (row := _word(dict(zip(fields, cells, strict=True)), len(rows) + 1)) is not None:
                    rows.append((number, row))
            except (ParseException, ValueError) as error:
                raise fault(source.name, number, clip(str(error), 200)) from None
            check_length(f"{source.name}, line {number}", len(rows))
    _add_sentence(part, rows)
    found = {task for sentence in part.sentences for task in sentence.tags}
    part.tasks = (*(field for field in fields if field in found), *sorted(found - set(fields)))
    _note_gaps(part)
    return part


def _word(row: dict[str, str], expected: int) -> dict[str, str] | None:
    """The row's fields and features, or None for a range or an empty node, which are not words."""
    identifier = parse_id_value(row["id"])
    if isinstance(identifier, tuple):
        return None
    if identifier != expected:
        raise ValueError(f"word {row['id']} where word {expected} is due. Is a row or a blank line missing?")
    parse_int_value(row.get("head", _UNSET))
    if (feats := row.get("feats", _UNSET)) == _UNSET:
        return row
    if "=" not in feats:  # CoNLL-X lists bare values
        return row | {"morphology": feats}
    features = parse_dict_value(feats) or {}
    if len(features) != feats.count("|") + 1 or len(features) != feats.count("=") or not all(features.values()):
        raise ValueError(f"FEATS is not a list of different Key=Value pairs: {feats}")
    if clashes := features.keys() & row.keys():
        raise ValueError(f"the feature {name_some(clashes)} has the name of a column.")
    return row | {key: str(value) for key, value in features.items()}


def _add_sentence(part: Part, rows: list[tuple[int, dict[str, str]]]) -> None:
    if not rows:
        return
    for number, row in rows:
        if (parse_int_value(row.get("head", _UNSET)) or 0) > len(rows):
            cause = f"the head is word {row['head']}, in a sentence of {count(len(rows), 'word')}. Is it cut short?"
            raise fault(part.name, number, cause)
    tasks = {key for _, row in rows for key, value in row.items() if value != _UNSET and key not in _NOT_TASKS}
    tags = {task: [row.get(task, _UNSET) for _, row in rows] for task in tasks}
    part.add(f"{part.name}, line {rows[0][0]}", [row["form"] for _, row in rows], tags)
    rows.clear()


def _note_gaps(part: Part) -> None:
    words = [word for sentence in part.sentences for word in sentence.words]
    if words.count(_UNSET) > len(words) / 2:
        part.notes.append(f"{part.name}: most words are _. Some treebanks ship without their text.")
    for task in part.preferred_tasks:
        filled = sum(tag != _UNSET for sentence in part.sentences for tag in sentence.tags.get(task, ()))
        if 0 < filled < len(words):
            part.notes.append(
                f"{part.name}: {task} is _ for {count(len(words) - filled, 'word')}, a class like any other."
            )

"""CoNLL-U, with any further columns, and CoNLL-U Plus. The `conllu` library reads the fields."""

import re
from dataclasses import replace
from itertools import pairwise

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_dict_value, parse_id_value, parse_int_value

from unprobe.corpus.delimited import filled
from unprobe.corpus.limits import check_length
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.relations import why_no_tree
from unprobe.corpus.source import Source, fault
from unprobe.corpus.wording import clip, count, name_some
from unprobe.errors import UnprobeError

NO_WORD = re.compile(r"\d+[-.]\d+")  # the id of a range or of an empty node
_UNSET, _HEAD = "_", DEFAULT_FIELDS.index("head")
_MOST_FURTHER_COLUMNS = 200
_NOT_TASKS = ("id", "form", "feats", "head", "deps", "misc")


def is_numbered(rows: list[list[str]]) -> bool:
    """Whether the first column counts each sentence's words from 1."""
    ids = [cells[0] for cells in rows if cells and not NO_WORD.fullmatch(cells[0])]
    are_counts = ids[:1] == ["1"] and all(re.fullmatch("[0-9]{1,6}", each) for each in ids)
    return are_counts and "2" in ids and all(int(each) in (1, int(above) + 1) for above, each in pairwise(ids))


def recognise(source: Source, options: Options) -> bool:
    if options.columns:
        return False
    if source.suffix in (".conllu", ".conllup") or source.head[0].startswith("# global.columns"):
        return True
    rows = [filled(line.split("\t")) for line in source.head if not line.startswith("#")]
    # CoNLL-2009 is wider too, and has features where CoNLL-U has the head.
    fitting = sum(len(cells) == len(DEFAULT_FIELDS) and cells[_HEAD] == _UNSET for cells in rows)
    fitting += sum(len(cells) >= len(DEFAULT_FIELDS) and cells[_HEAD].isdigit() for cells in rows)
    is_asked_as_table = options.word_column and max(map(len, rows), default=0) > len(DEFAULT_FIELDS)
    return fitting > len(rows) / 2 and bool(re.fullmatch(r"1|1-\d+|0\.1", rows[0][0])) and not is_asked_as_table


def read(source: Source, options: Options) -> Part:
    part = Part(source.name, preferred_tasks=("deprel",) if options.arcs else ("upos", "deprel"), unset=_UNSET)
    part.relation = "arc" if options.arcs else None
    fields: tuple[str, ...] = DEFAULT_FIELDS
    width, is_declared = 0, False
    rows: list[tuple[int, dict[str, str]]] = []
    for number, text in source.lines():
        cells = filled(text.split("\t"))
        if cells and not (width or is_declared or text.startswith("#")):
            # PropBank gives each sentence a further column for each of its predicates.
            fields = _with_further_columns(width := len(cells))
        if not cells or not text.strip():
            _add_sentence(part, rows)
            width = 0
        # Where the words come first, # and #rivers are words.
        elif text.startswith("#") and (fields[0] == "id" or " " in cells[0] or len(cells) == 1 < len(fields)):
            part.documents += text.startswith("# newdoc")
            declared = re.match(r"# global\.columns *=(.*)", text)
            if declared and "form" not in (fields := tuple(declared[1].lower().split())):
                raise fault(source.name, number, "global.columns must name FORM.")
            is_declared |= bool(declared)
        elif len(cells) != len(fields):
            raise fault(source.name, number, f"{count(len(cells), 'column')} where CoNLL-U has {len(fields)}.")
        elif not all(cells):
            raise fault(source.name, number, f"{fields[cells.index('')]} is empty. CoNLL-U writes _ for no value.")
        else:
            try:
                row = _word(dict(zip(fields, cells, strict=True)), len(rows) + 1)
            except (ParseException, ValueError) as error:
                raise fault(source.name, number, clip(str(error), 200)) from None
            if row:
                rows.append((number, row))
            check_length(f"{source.name}, line {number}", len(rows))
    _add_sentence(part, rows)
    found = {task for sentence in part.sentences for task in sentence.tags} - set(part.extras)
    if not is_declared:
        fields = _with_further_columns(len(DEFAULT_FIELDS) + _MOST_FURTHER_COLUMNS)
    part.tasks = (*(field for field in fields if field in found), *sorted(found - set(fields)))
    words = [word for sentence in part.sentences for word in sentence.words]
    if words.count(_UNSET) > len(words) / 2:
        part.notes.append(f"{part.name}: most words are _. Some treebanks ship without their text.")
    return part


def _with_further_columns(width: int) -> tuple[str, ...]:
    return (*DEFAULT_FIELDS, *(f"column{number}" for number in range(len(DEFAULT_FIELDS) + 1, width + 1)))


def _word(row: dict[str, str], expected: int) -> dict[str, str] | None:
    """The row's fields and features, or None for a range or an empty node, which are not words."""
    if isinstance(identifier := parse_id_value(row.get("id", str(expected))), tuple):
        return None
    if identifier != expected:
        raise ValueError(f"word {row['id']} where word {expected} is due. Is a row or a blank line missing?")
    parse_int_value(row.get("head", _UNSET))
    if "=" not in (feats := row.get("feats", _UNSET)):
        return row | {"morphology": feats}  # CoNLL-X lists bare values
    features = parse_dict_value(feats) or {}
    if len(features) != feats.count("|") + 1 or len(features) != feats.count("=") or not all(features.values()):
        raise ValueError(f"FEATS is not a list of different Key=Value pairs: {feats}")
    if clashes := features.keys() & row.keys():
        raise ValueError(f"the feature {name_some(clashes)} has the name of a column.")
    return row | {key: str(value) for key, value in features.items()}


def _add_sentence(part: Part, rows: list[tuple[int, dict[str, str]]]) -> None:
    for number, row in rows:
        if (parse_int_value(row.get("head", _UNSET)) or 0) > len(rows):
            cause = f"the head is word {row['head']}, in a sentence of {count(len(rows), 'word')}. Is it cut short?"
            raise fault(part.name, number, cause)
    if rows:
        tasks = {key for _, row in rows for key, value in row.items() if value != _UNSET and key not in _NOT_TASKS}
        tags = {task: [row.get(task, _UNSET) for _, row in rows] for task in tasks}
        where, heads = f"{part.name}, line {rows[0][0]}", [parse_int_value(row.get("head", _UNSET)) for _, row in rows]
        part.add_in_document(where, [row["form"] for _, row in rows], tags)
        if why := why_no_tree(heads):
            # That matters only to a study of arcs or trees.
            part.no_tree = part.no_tree or f"{where}: this sentence's heads are no tree, as {why}."
        else:
            part.sentences[-1] = replace(part.sentences[-1], heads=tuple(head or 0 for head in heads))
        if part.relation and part.no_tree:
            raise UnprobeError(part.no_tree)
    rows.clear()

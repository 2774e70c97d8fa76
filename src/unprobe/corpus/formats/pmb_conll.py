"""The layers of the Parallel Meaning Bank in CoNLL form, releases 3.0 and 4.0."""

import re

from unprobe.corpus.delimited import filled
from unprobe.corpus.limits import check_length
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source, fault
from unprobe.corpus.wording import count, name_some

_LAYERS = {6: ("tok", "sym", "sem", "ccg", "sns", "rol"), 7: ("tok", "tok", "sym", "sem", "ccg", "sns", "rol")}
_STATUS = re.compile(r"(\w+):(?:gold|silver|bronze)")


def recognise(source: Source, options: Options) -> bool:
    rows = [filled(line.split("\t")) for line in source.head if not _is_comment(line)]
    fitting = sum(len(cells) in _LAYERS and cells[-1].startswith("[") and cells[-1].endswith("]") for cells in rows)
    marked = any(re.match(r"# (layer:statuses|newdoc id = p\d\d/d\d{4})", line) for line in source.head)
    return marked or (fitting > len(rows) / 2 and rows[0][-1].endswith("]"))


def read(source: Source, options: Options) -> Part:
    part = Part(source.name, tilde_is_space=True)
    layers: tuple[str, ...] = ()
    rows: list[list[str]] = []
    where = source.name

    def finish() -> None:
        if rows:
            columns = dict(zip(layers, zip(*rows, strict=True), strict=True))
            part.add_in_document(where, [cells[0] for cells in rows], {task: columns[task] for task in part.tasks})
            rows.clear()

    for number, text in source.lines():
        if not text.strip():
            finish()
        elif _is_comment(text):
            if text.startswith(("# newdoc", "# raw sent")):
                finish()
            part.documents += text.startswith("# newdoc")
            statuses = [_STATUS.fullmatch(cell) for cell in text[1:].split()]
            if len(statuses) > 1 and all(statuses):
                named = tuple("ccg" if match[1] == "cat" else match[1] for match in statuses if match)
                if layers and named != layers:
                    raise fault(source.name, number, f"the layers change here, to ({name_some(named, 9)}).")
                layers = named
        else:
            cells = filled(text.split("\t"))
            if not (layers := layers or _LAYERS.get(len(cells), ())):
                raise fault(source.name, number, f"{count(len(cells), 'column')} where PMB layers have 6 or 7.")
            if len(cells) != len(layers):
                cause = f"{count(len(cells), 'column')} where the file has {len(layers)} ({name_some(layers, 9)})."
                raise fault(source.name, number, cause)
            if not all(cells):
                raise fault(source.name, number, f"no value for {layers[cells.index('')]}.")
            if not rows:
                where, part.tasks = f"{source.name}, line {number}", tuple(name for name in layers if name != "tok")
            rows.append(cells)
            check_length(where, len(rows))
    finish()
    return part


def _is_comment(text: str) -> bool:
    """A word that begins with # is followed by a tab before any space. In a comment the space comes first."""
    return text.startswith("#") and (" " in (cells := filled(text.split("\t")))[0] or len(cells) == 1)

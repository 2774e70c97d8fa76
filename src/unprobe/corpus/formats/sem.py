"""The Universal Semantic Tags release, sem-0.1.0: a document a file, and on each line a tag and then its word."""

import re

from unprobe.corpus.delimited import filled
from unprobe.corpus.folders import Folder
from unprobe.corpus.limits import check_length
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source, fault, unpacked_name
from unprobe.corpus.wording import count
from unprobe.errors import UnprobeError

_DOCUMENT = re.compile(r"(?:.*/)?p\d\d_d\d{4}\.\w+\.([gs])(?:\.(?:gz|bz2|xz|zst))?", re.IGNORECASE)
_QUALITIES = {"g": "gold", "s": "silver"}


def recognise(source: Source, options: Options) -> bool:
    return _DOCUMENT.fullmatch(source.name) is not None


def recognise_release(folder: Folder) -> bool:
    return any(_DOCUMENT.fullmatch(file.name) for file in folder.files)


def read(source: Source, options: Options) -> Part:
    return _read_documents(source.name, [source])


def read_release(folder: Folder, options: Options) -> Part:
    quality = options.quality or "gold"
    found = [(_QUALITIES[match[1].lower()], file) for file in folder.files if (match := _DOCUMENT.fullmatch(file.name))]
    chosen = [file for kind, file in found if kind == quality]
    if not chosen:
        advice = f" Pass --quality {found[0][0]}." if found else ""
        raise UnprobeError(f"{folder.name} holds no {quality} documents named like p00_d0004.ttb.{quality[0]}.{advice}")
    if len({unpacked_name(file.name.rpartition("/")[2]) for file in chosen}) < len(chosen):
        raise UnprobeError(f"{folder.name} holds the same documents more than once. Give the path of one release.")
    folder.check_size(chosen)
    part = _read_documents(folder.name, chosen)
    if others := len(found) - len(chosen):
        part.notes.append(f"Only {quality} was read, leaving out {count(others, 'document')}. --quality chooses.")
    part.notes += folder.note_strays(file for file in folder.files if not _DOCUMENT.fullmatch(file.name))
    return part


def _read_documents(name: str, documents: list[Source]) -> Part:
    hint = "This release has semantic tags only. `unprobe supertag` adds CCG tags."
    part = Part(name, ("sem",), documents=len(documents), tilde_is_space=True, task_hint=hint)
    part.notes.append("sem-0.1.0 marks no sentences, so each document counts as one.")
    for source in documents:
        words, tags = [], []
        for number, text in source.lines():
            if text.strip():
                if len(cells := filled(text.split("\t"))) != 2 or not cells[0]:
                    raise fault(source.name, number, "not a tag and a word with a tab between them.")
                tags.append(cells[0])
                words.append(cells[1])
                check_length(source.name, len(words))
        part.add(source.name, words, {"sem": tags})
    return part

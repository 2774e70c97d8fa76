"""A release of the Parallel Meaning Bank. Each document's `parse.tags` holds its words and both tag sets."""

import re

from unprobe.corpus.folders import Folder
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source, fault
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError

_LAYER = r"(?P<layer>parse\.tags|tok\.off|raw|drs\.xml)(\.(gz|bz2|xz|zst))?"
_FILE = re.compile(rf"(?P<folder>.*/)?(?P<language>[a-z]{{2,3}})\.{_LAYER}")
_ATOM = r"'(?:[^'\\]|\\.|'')*+'"
_LEAF = re.compile(rf"t\((?P<ccg>\S+?), ?(?P<word>{_ATOM}), ?\[(?P<fields>.*)\]\)+[,.]")
_FIELD = re.compile(rf"(\w++):({_ATOM}|-?\d++)")
_RULE = re.compile(r"[a-z]\w*+\([^']*,")
_TASKS = {"sem": "sem", "pos": "pos", "lemma": "sym", "wordnet": "sns"}


def recognise(source: Source, options: Options) -> bool:
    return any(re.match(r"\s*ccg\(\d+,", line) for line in source.head[:10])


def recognise_release(folder: Folder) -> bool:
    return any((match := _FILE.fullmatch(file.name)) and match["layer"] != "raw" for file in folder.files)


def read(source: Source, options: Options) -> Part:
    part = _empty_part(source.name)
    _add_document(part, source)
    return part


def read_release(folder: Folder, options: Options) -> Part:
    documents: dict[tuple[str, str], dict[str, Source]] = {}
    for file in folder.files:
        if match := _FILE.fullmatch(file.name):
            documents.setdefault((match["language"], match["folder"] or ""), {})[match["layer"]] = file
    languages = sorted({language for language, _ in documents})
    if not languages:
        raise UnprobeError(f"{folder.name} holds no files named like en.parse.tags.")
    if (language := options.language or (languages[0] if len(languages) == 1 else None)) not in languages:
        raise UnprobeError(f"{folder.name} has documents in {name_some(languages, 20)}. Choose one with --language.")
    qualities = {path: _quality(folder, path) for found, path in documents if found == language}
    quality = options.quality or ("gold" if any(qualities.values()) else None)
    chosen = {path: documents[str(language), path] for path, found in qualities.items() if found == quality}
    if not chosen:
        present = name_some(sorted({found or "unmarked" for found in qualities.values()}))
        raise UnprobeError(f"{folder.name} has no {quality} documents in {language}, only {present}. See --quality.")
    if len({tuple(path.split("/")[-3:]) for path in chosen}) < len(chosen):
        raise UnprobeError(f"{folder.name} holds the same documents more than once. Give the path of one release.")
    folder.check_size(files[layer] for files in chosen.values() for layer in {"parse.tags", "tok.off"} & files.keys())
    part = _empty_part(folder.name)
    if others := len(documents) - len(chosen):
        left_out = f"leaving out {count(others, 'document')}. --language and --quality choose."
        part.notes.append(f"Only {language} {quality or 'text'} was read, {left_out}")
    if unparsed := [path for path, files in chosen.items() if "parse.tags" not in files]:
        part.notes.append(f"Left out {count(len(unparsed), 'document')} with no parse.tags ({name_some(unparsed)}).")
    partial = []
    for path, files in chosen.items():
        if "parse.tags" in files:
            words = _add_document(part, files["parse.tags"])
            if not words or ("tok.off" in files and words != sum(bool(t.strip()) for _, t in files["tok.off"].lines())):
                partial.append(path)
    if partial:
        where = f"{count(len(partial), 'document')} ({name_some(partial)})"
        part.notes.append(f"The derivations do not cover the text in {where}. Only the words in them were read.")
    in_documents = {path for _, path in documents}
    part.notes += folder.note_strays(f for f in folder.files if "".join(f.name.rpartition("/")[:2]) not in in_documents)
    return part


def _quality(folder: Folder, path: str) -> str | None:
    above = (folder.location / path).parts[-4:]  # gold/p00/d0004, or gold/en/p00/d0004
    return next((name for name in reversed(above) if name in ("gold", "silver", "bronze")), None)


def _empty_part(name: str) -> Part:
    return Part(name, ("sem", "ccg"), tilde_is_space=True, unset="_")


def _add_document(part: Part, source: Source) -> int:
    """Add each derivation as a sentence, and return the number of words."""
    leaves: list[dict[str, str]] = []
    start = total = 0
    for number, line in source.lines():
        if not (text := line.strip()) or text.startswith((":-", "%", "id(")):
            continue
        if not start and re.fullmatch(r"ccg\(\d+,", text):
            start = number
        elif start and (leaf := _LEAF.fullmatch(text)):
            fields = {key: _unquote(value) for key, value in _FIELD.findall(leaf["fields"])}
            if "sem" not in fields:
                raise fault(source.name, number, "a word with no semantic tag.")
            if fields.get("from") != "-1":  # an empty element, such as ø, is nowhere in the text
                leaves.append(fields | {"word": _unquote(leaf["word"]), "ccg": leaf["ccg"]})
            if text.endswith("."):
                whole = [key for key in _TASKS if all(leaf.get(key) for leaf in leaves)]
                tags = {_TASKS[key]: [leaf[key] for leaf in leaves] for key in whole}
                tags |= {key: [f[key] for f in leaves] for key in ("sem", "ccg")}
                part.add(f"{source.name}, line {start}", [f["word"] for f in leaves], tags)
                part.tasks = tuple(dict.fromkeys([*part.tasks, *tags]))
                start, total, leaves = 0, total + len(leaves), []
        elif not start or text.startswith(("t(", "ccg(")) or not _RULE.fullmatch(text):
            raise fault(source.name, number, "not a line of a PMB derivation, or the one before it is cut short.")
    if start:
        raise fault(source.name, start, "the derivation is cut short.")
    part.documents += 1
    return total


def _unquote(atom: str) -> str:
    return re.sub(r"\\(.)|'(')", lambda match: match[1] or match[2], atom[1:-1]) if atom.startswith("'") else atom

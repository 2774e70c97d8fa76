"""CCG derivations in the AUTO format of CCGbank and depccg. The leaves give the words and their categories."""

import re
from typing import NamedTuple

from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source, fault
from unprobe.corpus.wording import clip, count, name_some

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
_ESCAPES = {"-LAB-": "<", "-RAB-": ">", "\\/": "/", "\\*": "*"}
_PIECE = re.compile(
    r"[ \t]*+(?:\(<T [^ ]++(?: [^ ]+)? \d (?P<children>\d)>"
    r"|\(<L (?P<category>[^ ]++) (?P<pos>[^ ]++) [^ ]++ (?P<word>[^ ]++) [^ >]++>\)"
    r"|\(<L (?P<long_category>[^ ]++) (?P<long_word>[^ ]++) [^ ]++ (?P<long_pos>[^ ]++) [^ ]++ [^ ]++ [^ >]++>\)"
    r"|(?P<close>\)))"
)


class _Leaf(NamedTuple):
    word: str
    category: str
    pos: str


def recognise(source: Source, options: Options) -> bool:
    return source.suffix == ".auto" or any(re.match(r"\s*\(<[TL] ", line) for line in source.head[:5])


def read(source: Source, options: Options) -> Part:
    part = Part(source.name, ("ccg",), preferred_tasks=("ccg",), unset="_")
    failed: list[str] = []
    alternatives = 0
    header = ""  # until its tree arrives
    previous: tuple[str, list[str]] = ("", [])
    for number, line in source.lines():
        if not (text := line.strip()) or text.startswith("#"):
            continue
        if text.startswith("ID="):
            if header:
                failed.append(_identifier(header))
            header = text
            continue
        leaves = _leaves(source, number, text)
        identifier, words = _identifier(header), [leaf.word for leaf in leaves]
        if header.endswith("-inf") or (leaves == [("FAILED", "NP", "POS")] and "probability" not in header):
            failed.append(identifier or f"line {number}")
        elif identifier and (identifier, words) == previous:
            alternatives += 1
        else:
            tags = {"ccg": [leaf.category for leaf in leaves]}
            if {leaf.pos for leaf in leaves} - {"XX", "POS"}:  # the parser's stand-ins
                tags["pos"], part.tasks = [leaf.pos for leaf in leaves], ("ccg", "pos")
            part.add(f"{source.name}, line {number}", words, tags)
        header, previous = "", (identifier, words)
    if header:
        failed.append(_identifier(header))
    if failed:
        part.notes.append(f"{source.name}: left out {count(len(failed), 'failed parse')} ({name_some(failed)}).")
    if alternatives:
        others = count(alternatives, "other")
        part.notes.append(f"{source.name} is n-best output: kept the first tree of each ID, and left out {others}.")
    return part


def _identifier(header: str) -> str:
    return re.split(r"[,\s]", header, maxsplit=1)[0]


def _leaves(source: Source, line: int, text: str) -> list[_Leaf]:
    """Check the whole tree, so that a damaged one cannot lose a word unnoticed."""
    leaves = []
    awaited = [1]  # children still due, for each open node
    position = 0
    while position < len(text):
        piece = _PIECE.match(text, position)
        if piece is None or not _may_come_next(piece, awaited):
            cause = f"not an AUTO derivation from column {position + 1} on ({clip(text[position:].strip(), 40)!r})."
            raise fault(source.name, line, cause)
        position = piece.end()
        if piece["close"]:
            awaited.pop()
            continue
        awaited[-1] -= 1
        if piece["children"]:
            awaited.append(int(piece["children"]))
        else:
            word, category, pos = (piece[name] or piece[f"long_{name}"] for name in _Leaf._fields)
            leaves.append(_Leaf(_unescape(word), category, pos))
    if awaited != [0]:
        raise fault(source.name, line, "the derivation is cut short.")
    return leaves


def _may_come_next(piece: re.Match[str], awaited: list[int]) -> bool:
    has_all_its_children, is_inside_a_node = awaited[-1] == 0, len(awaited) > 1
    if piece["close"]:
        return is_inside_a_node and has_all_its_children
    return not has_all_its_children


def _unescape(word: str) -> str:
    for escape, character in _ESCAPES.items():
        word = word.replace(escape, character)
    return _BRACKETS.get(word, word)

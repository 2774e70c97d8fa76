"""Files with a sentence a line: a label and then a text, as in SST and fastText, or words with /tags."""

import re
import unicodedata

from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source, fault
from unprobe.corpus.wording import clip, count
from unprobe.errors import UnprobeError

_FASTTEXT = "__label__"
_TAGGED = re.compile(r"(.+)/([^/]+)")


def recognise_fasttext(source: Source, options: Options) -> bool:
    return not options.columns and source.head[0].lstrip().startswith(_FASTTEXT)


def refuse_unasked(source: Source, options: Options) -> bool:
    """Read as columns, either would pass for one long sentence. But neither has a mark that puts it beyond doubt."""
    lines = [line.split() for line in source.head]
    items, openings = [item for line in lines for item in line], {line[0] for line in lines}
    if options.columns or options.word_column or options.text_column:
        return False
    if sum(_TAGGED.fullmatch(item) is not None for item in items) > 0.9 * len(items):
        raise UnprobeError(f"{source.name} seems to hold words with tags, as in The/at. If so, pass --format slash.")
    are_texts = len(items) > 2.5 * len(lines) and all(line.strip().count("\t") < 2 for line in source.head)
    if are_texts and 1 < len(openings) <= len(lines) / 2 and len(openings) < len(set(items)) / 3:
        raise UnprobeError(f"{source.name} seems to hold a label and a text a line. If so, pass --format label-text.")
    return False


def read_label_text(source: Source, options: Options) -> Part:
    part = Part(source.name, ("label",), level="sentence")
    for number, line in (each for each in source.lines() if each[1].strip()):
        label, *text = re.split(r"[ \t]+", line.strip(" \t"), maxsplit=1)
        if not (label := label.removeprefix(_FASTTEXT)) or not text or _FASTTEXT in text[0] or _FASTTEXT in label:
            raise fault(source.name, number, "not one label and then a text.")
        part.add(f"{source.name}, line {number}", text, {"label": [unicodedata.normalize("NFC", label)]})
    return part


def read_slash(source: Source, options: Options) -> Part:
    part = Part(source.name, ("tag",))
    for number, line in (each for each in source.lines() if each[1].strip()):
        pairs = [item.rpartition("/") for item in re.findall(r"[^ \t]+", line)]
        for pair in pairs:
            if not all(pair):
                raise fault(source.name, number, f"{clip(''.join(pair))!r} is not a word, a slash and a tag.")
        part.add(f"{source.name}, line {number}", [word for word, _, _ in pairs], {"tag": [tag for *_, tag in pairs]})
    words = [word for sentence in part.sentences for word in sentence.words]
    # Dates and fractions are rare. Tags that hold slashes, as CCG's do, are not.
    if len(divided := [word for word in words if "/" in word]) > len(words) / 20:
        part.notes.append(
            f"{source.name}: the last slash divides a word from its tag, and {count(len(divided), 'word')} kept one. "
            "If the tags hold slashes, use another format."
        )
    return part

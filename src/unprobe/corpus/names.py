"""What the names of columns and of splits mean."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

WORD = ("word", "words", "token", "tokens", "form", "forms", "tok", "wordform", "word_form")
TEXT = ("text", "sentence", "hard_text", "texts", "sentences", "bio", "review", "tweet", "utterance", "content")
SENTENCE_ID = (
    *(stem + end for stem in ("sentence", "sent") for end in ("_id", "id", "_#", "#", "_idx", "_index", "_no", "_num")),
    *("sentence_number", "sid", "sent", "sentence"),
)
DOCUMENT_ID = ("doc", "doc_id", "docid", "document", "document_id")
LABEL = ("tag", "tags", "label", "labels", "class", "pos", "upos", "xpos", "ner", "chunk", "sem", "ccg", "lemma")
SECOND_TEXT = (
    *("premise", "hypothesis", "question", "passage", "context", "claim", "evidence", "text_pair"),
    *(stem + end for stem in ("text", "sentence", "question") for end in ("1", "2", "_1", "_2", "_a", "_b")),
)
SKIP = "_"
SPLIT_OF_FILE = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation", "testa"), "dev"),
    **dict.fromkeys(("test", "testing", "testb"), "test"),
}
SPLIT = SPLIT_OF_FILE | {"tr": "train", "va": "dev", "te": "test"}  # in a file's name, tr and te are languages

_ALIASES = {
    **dict.fromkeys(("semantics_tags", "semantic_tags", "semantic_tag", "semtag", "semtags"), "sem"),
    **dict.fromkeys(("sem_tag", "sem_tags"), "sem"),
    **dict.fromkeys(("ccg_tag", "ccg_tags", "supertag", "supertags"), "ccg"),
}
_LEXICAL = re.compile(r"lemmas?|stems?|sym|sns|senses?|wordnet|heads?|deps|misc|feats")
_IDENTIFIER = re.compile(
    r"(?!(label|class|tag|category)_)(.*_)?(id|ids|idx|index|uid|uuid|guid)|__index_level_\d+__|level_0|unnamed:_\d+"
)
_SCORE = re.compile(r"(.*[_.])?(score|confidence|prob|probability|logit|weight)s?")
_NO_NUMBER = {"na", "n/a", "nan", "null", "none", "-", "?"}
_WORDS_IN_A_LABEL = 4
_FEW_GRADES = 10


def canonical(name: str) -> str:
    """`Sentence ID` is `sentence_id`, and the paper's two tag sets have one name each."""
    plain = re.sub(r"[\s-]+", "_", name.strip().lower())
    return _ALIASES.get(plain, plain)


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name)) or name in DOCUMENT_ID


def labels_among(columns: Collection[str]) -> list[str]:
    """Those that are named as labels, or else all that are no ids."""
    return [name for name in columns if name in (*LABEL, "target")] or [n for n in columns if not is_identifier(n)]


def is_test_flag(name: str) -> bool:
    return name in ("is_test", "istest", "test", "in_test", "test_set")


def is_number(text: str) -> bool:
    """With a decimal point or a decimal comma."""
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?%?", text) is not None


def whole_number(text: str) -> str:
    """`3.0` is `3`, and any other text is itself."""
    return text.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text


def are_lists_of_labels(values: Collection[str]) -> bool:
    """Whether values such as `12,7` are made of others."""
    parts = (re.split(r"\s*[,;|]\s*", value) for value in values)
    return any(len(own) > 1 and all(own) and any(part in values for part in own) for own in parts)


def are_splits(name: str, cells: Iterable[object]) -> bool:
    """Unless it is called `split`, a column must hold little else, and more than one."""
    found = Counter(SPLIT.get(cell.strip().lower()) if isinstance(cell, str) else None for cell in cells)
    kinds = len(found.keys() - {None})
    return kinds > 0 if name == "split" else kinds > 1 and found[None] < found.total() / 2


def is_concept(name: str, values: Collection[str]) -> bool:
    """Whether a column with these different values is neither an id, a lemma, a score, free text nor a split."""
    numbers = [value for value in values if value.lower() not in _NO_NUMBER]
    has_fractions = any(re.search(r"[.,]0*[1-9]|e-", value) for value in numbers)
    is_score = all(map(is_number, numbers)) and (has_fractions or (len(numbers) > 2 and bool(_SCORE.fullmatch(name))))
    if name not in LABEL and sum(len(value.split()) > _WORDS_IN_A_LABEL for value in values) > len(values) / 2:
        return False
    is_graded_label = name in LABEL and len(values) <= _FEW_GRADES
    is_bookkeeping = _LEXICAL.fullmatch(name) or is_identifier(name) or is_test_flag(name) or are_splits(name, values)
    return not is_bookkeeping and (is_graded_label or not is_score)

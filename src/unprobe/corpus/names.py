"""What column names mean."""

import re

WORD = ("word", "words", "token", "tokens", "form", "forms", "tok", "wordform", "word_form")
TEXT = ("text", "sentence", "hard_text", "texts", "sentences", "bio", "review", "tweet", "utterance", "content")
SENTENCE_ID = (
    *(stem + end for stem in ("sentence", "sent") for end in ("_id", "id", "_#", "#", "_idx", "_index", "_no", "_num")),
    *("sentence_number", "sid", "sent", "sentence"),
)
DOCUMENT_ID = ("doc", "doc_id", "docid", "document", "document_id")
LABEL = ("tag", "tags", "label", "labels", "class", "pos", "upos", "xpos", "ner", "chunk", "sem", "ccg", "lemma")
SKIP = "_"

_ALIASES = {
    **dict.fromkeys(("semantics_tags", "semantic_tags", "semantic_tag", "semtag", "semtags"), "sem"),
    **dict.fromkeys(("sem_tag", "sem_tags"), "sem"),
    **dict.fromkeys(("ccg_tag", "ccg_tags", "supertag", "supertags"), "ccg"),
}
_LEXICAL = re.compile(r"lemmas?|stems?|sym|sns|senses?|wordnet|heads?|deps|misc|feats")
_IDENTIFIER = re.compile(r"(?!(label|class|tag|category)_)(.*_)?(id|ids|idx|index|uid|uuid|guid)")


def canonical(name: str) -> str:
    """`Sentence ID` is `sentence_id`, and the paper's two tag sets have one name each."""
    plain = re.sub(r"[\s-]+", "_", name.strip().lower())
    return _ALIASES.get(plain, plain)


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name)) or name in DOCUMENT_ID


def is_bookkeeping(name: str) -> bool:
    """Whether a column of this name identifies its word or row, and so is no concept."""
    return bool(_LEXICAL.fullmatch(name)) or is_identifier(name)

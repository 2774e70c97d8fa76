"""The paper's data step: CCG categories for each word of a corpus, from depccg's English parser."""

import io
import json
import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

from unprobe.corpus.corpus import Corpus
from unprobe.corpus.wording import clip
from unprobe.errors import UnprobeError, missing_extra
from unprobe.overwriting import make_way_for_folder
from unprobe.storage import write_text

FAILURES_FILE = "failed.log"
_ROOTS = ("S[dcl]", "S[wq]", "S[q]", "S[qem]", "NP")  # as in depccg's own command
_LONGEST = 250
_BATCH = 32


@dataclass(frozen=True)
class Supertagged:
    tagged: int
    failed: list[str]  # "split, sentence n: words"


def supertag_corpus(
    corpus: Corpus, folder: Path, model: str | None = None, progress: Callable[[int], None] | None = None
) -> Supertagged:
    """Write the corpus to `folder` as JSON Lines, a file a split, with a `ccg` field.

    Sentences that fail to parse are left out and listed in `failed.log`. A `ccg` that the corpus already has is
    kept as `ccg_original`. `progress` is called with the number of sentences done since its last call.
    """
    if corpus.level != "word":
        raise UnprobeError(f"{corpus.name} holds whole texts. Supertagging needs sentences that are split into words.")
    for name in {"tokens", "ccg_original" if "ccg" in corpus.tasks else "ccg"} & set(corpus.tasks):
        raise UnprobeError(f"{corpus.name} has a column {name}, a name that the output needs. Skip it with --columns.")
    make_way_for_folder(folder)
    records = {split: _records(corpus, split) for split in corpus.splits}
    parser = _Parser(model)
    folder.mkdir(parents=True, exist_ok=True)
    lines: dict[str, list[str]] = defaultdict(list)
    failed = []
    for split, rows in records.items():
        parses = parser.tag([row["tokens"] for row in rows], progress or (lambda _: None))
        for number, (row, categories) in enumerate(zip(rows, parses, strict=True), 1):
            if categories is None:
                failed.append(f"{split}, sentence {number}: {' '.join(row['tokens'])}")
                continue
            kept = {"ccg_original" if name == "ccg" else name: values for name, values in row.items()}
            lines[split].append(json.dumps(kept | {"ccg": categories}, ensure_ascii=False) + "\n")
    if not lines:
        raise UnprobeError(f"depccg parsed none of the {len(failed):,} sentences, such as {clip(failed[0])!r}.")
    for split, written in lines.items():
        write_text(folder / f"{split}.jsonl", "".join(written))
    if failed:
        write_text(folder / FAILURES_FILE, "\n".join(failed) + "\n")
    return Supertagged(sum(map(len, lines.values())), failed)


def _records(corpus: Corpus, split: str) -> list[dict[str, list[str]]]:
    """Words are written as a model sees them, since only the PMB's own formats take `~` for a space."""
    tags = {task: iter(corpus.column(task, split)) for task in corpus.tasks}
    sentences = corpus.model_words(split)
    return [
        {"tokens": list(words)} | {task: list(islice(tags[task], len(words))) for task in tags} for words in sentences
    ]


class _Parser:
    """depccg through its library. Its command splits words at spaces, drops blank lines and escapes brackets."""

    def __init__(self, model: str | None) -> None:
        try:
            from depccg.cat import Category
            from depccg.config import read_params
            from depccg.instance_models import load_model
            from depccg.lang import set_global_language_to
        except ImportError:
            raise missing_extra("Supertagging needs depccg 3", "supertag") from None
        set_global_language_to("en")
        try:
            self.tagger, config = load_model(model)
        except (RuntimeError, OSError, KeyError, ValueError, EOFError, pickle.UnpicklingError) as error:
            raise UnprobeError(
                f"depccg could not load {model or 'its English model'} ({clip(' '.join(str(error).split()), 200)}). "
                "`python -m depccg en download` fetches the pretrained one; --model takes a model's folder."
            ) from None
        settings = SimpleNamespace(disable_category_dictionary=False, disable_seen_rules=False)
        self.binary, self.unary, self.dictionary, _ = read_params(config.config, settings)
        self.roots = [Category.parse(root) for root in _ROOTS]
        self.categories: list[object] = []

    def tag(self, sentences: Sequence[list[str]], progress: Callable[[int], None]) -> list[list[str] | None]:
        """Categories for each sentence, or None where the parse failed."""
        results: list[list[str] | None] = [None] * len(sentences)
        # depccg's LSTM reads its padding, so only batches of one length make a parse independent of its neighbours.
        by_length = defaultdict(list)
        for index, words in enumerate(sentences):
            by_length[len(words)].append(index)
        for length, indices in by_length.items():
            waiting = iter(indices)
            while batch := list(islice(waiting, _BATCH)):
                if length <= _LONGEST:
                    for index, categories in zip(batch, self._parse([sentences[i] for i in batch]), strict=True):
                        results[index] = categories
                progress(len(batch))
        return results

    def _parse(self, sentences: list[list[str]]) -> list[list[str] | None]:
        from depccg import parsing
        from depccg.cat import Category
        from depccg.types import Token

        sentences = [[word or " " for word in words] for words in sentences]  # its features need a first character
        tokens = [[Token.of_word(word) for word in words] for words in sentences]
        scores, names = self.tagger.predict_doc(sentences)
        self.categories = self.categories or [Category.parse(name) for name in names]
        known = set(self.categories)
        listed = {word for words in sentences for word in words} & self.dictionary.keys()
        allowed = {word: [category for category in self.dictionary[word] if category in known] for word in listed}
        tokens, scores = parsing.apply_category_filters(
            tokens, scores, self.categories, {word: found for word, found in allowed.items() if found}
        )
        with redirect_stderr(io.StringIO()):  # it draws a progress bar for every call
            parses = parsing.run(
                tokens, scores, self.categories, self.roots, self.binary, self.unary, max_chunk_size=len(tokens)
            )
        results: list[list[str] | None] = []
        for words, (best, *_) in zip(sentences, parses, strict=True):
            whole = math.isfinite(best.score) and [leaf.word for leaf in best.tree.leaves] == words
            results.append([str(leaf.cat) for leaf in best.tree.leaves] if whole else None)
        return results

"""Which corpus a study is of."""

from typing import Annotated, Literal

from pydantic import Field

from unprobe.corpus.corpus import Corpus
from unprobe.corpus.demo import demo_corpus
from unprobe.corpus.downloads import paper_corpus
from unprobe.corpus.names import SKIP
from unprobe.corpus.options import Options
from unprobe.corpus.reading import read_corpus
from unprobe.errors import UnprobeError
from unprobe.options import Count

BUILT_IN = {"demo": demo_corpus, "paper": paper_corpus}


class CorpusSpec(Options):
    path: Annotated[str, Field(min_length=1)] | None = None
    builtin: Literal["demo", "paper"] | None = None
    seed: Count = 0
    group_copies: bool = True

    def read(self, skip_empty_texts: bool = False, data: object = None) -> Corpus:
        """`data` is in Python, and takes the place of the path."""
        options = self.model_dump(exclude={"path", "builtin"}, exclude_defaults=True)
        if data is not None or (self.path is not None and self.builtin is None):
            return read_corpus(self.path if data is None else data, **options, skip_empty_texts=skip_empty_texts)
        if self.builtin is None or self.path is not None:
            raise UnprobeError('The study must give either corpus.path or corpus.builtin ("demo" or "paper").')
        if idle := [name for name, value in options.items() if name != "group_copies" and value != SKIP]:
            raise UnprobeError(f"The option {idle[0]} does not apply to the {self.builtin} corpus.")
        return BUILT_IN[self.builtin](self.group_copies and self.split_by != SKIP)

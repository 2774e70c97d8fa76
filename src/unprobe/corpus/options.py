"""What a user can say about how a corpus is to be read."""

from collections.abc import Collection
from typing import Annotated

from pydantic import BeforeValidator

from unprobe.errors import UnprobeError
from unprobe.options import Flag, Settings

TABLE_OPTIONS = (
    "columns",
    "word_column",
    "sentence_column",
    "text_column",
    "split_column",
    "test_column",
    "span",
    "multi_label",
)


def with_commas(names: object) -> object:
    """In Python, the columns of a pair of texts may be a list."""
    return ",".join(names) if isinstance(names, list | tuple) and all(isinstance(x, str) for x in names) else names


class Options(Settings):
    """Each field is also a keyword of `read_corpus`."""

    format: Annotated[str | None, Flag("Such as conllu, csv, label-text, slash or parallel. Default: by content.")] = (
        None
    )
    encoding: Annotated[str | None, Flag("For files that are not UTF-8, such as latin-1.")] = None
    columns: Annotated[list[str] | None, Flag("A name for each column, as in _,word,pos (_ skips one).")] = None
    word_column: Annotated[str | None, Flag("The column of words.")] = None
    sentence_column: Annotated[str | None, Flag("The column of sentence ids.")] = None
    text_column: Annotated[
        str | None, BeforeValidator(with_commas), Flag("The column of whole texts, or A,B for pairs of texts.")
    ] = None
    span: Annotated[
        list[str] | None, Flag("The columns of a span's offsets, as START,END. Repeat it for two spans.", repeats=True)
    ] = None
    arcs: Annotated[bool, Flag("In CoNLL-U, take each word together with its head.")] = False
    multi_label: Annotated[str | None, Flag("A column of several labels a row. Each becomes a task.")] = None
    split_column: Annotated[str | None, Flag("The column of split names. Default: by content; _ for none.")] = None
    test_column: Annotated[str | None, Flag("A true/false column that marks the test rows.")] = None
    split_by: Annotated[
        str | None, Flag("Keep each value of this column in one split, as copies of a text are. _ groups nothing.")
    ] = None
    quality: Annotated[str | None, Flag("gold (default) or silver, in a PMB or sem-0.1.0 release.")] = None
    language: Annotated[str | None, Flag("Which language of a PMB release, such as en.")] = None

    def check(self) -> None:
        """In the words of the command line, where most of these come from."""
        for name, value in (
            (name, value) for name, value in vars(self).items() if value is not None and name != "arcs"
        ):
            kind, items = ("a list of names", value) if name in ("columns", "span") else ("a name", [value])
            if not (isinstance(items, list | tuple) and items and all(isinstance(x, str) and x.strip() for x in items)):
                raise UnprobeError(f"--{name.replace('_', '-')} must be {kind}, not {value!r}.")
        if self.quality not in (None, "gold", "silver", "bronze"):
            raise UnprobeError(f"--quality must be gold, silver or bronze, not {self.quality!r}.")
        if self.text_column and (self.word_column or self.sentence_column):
            raise UnprobeError("Give one kind only: --text-column for texts, or the columns of words and sentences.")
        if self.span and len(self.span) not in (2, 4):
            raise UnprobeError("--span takes the columns of a start and an end, as START,END, once or twice.")
        if self.split_column and self.test_column:
            raise UnprobeError("Give either --split-column or --test-column.")

    def allow_only(self, accepted: Collection[str], what: str) -> None:
        for name, value in vars(self).items():
            if value not in (None, False) and name not in (*accepted, "split_by"):
                raise UnprobeError(f"--{name.replace('_', '-')} does not apply to {what}.")

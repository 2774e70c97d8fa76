"""What a user can say about how a corpus is to be read."""

from collections.abc import Collection
from typing import Annotated

from unprobe.errors import UnprobeError
from unprobe.options import Flag, Settings

TABLE_OPTIONS = ("columns", "word_column", "sentence_column", "text_column", "split_column", "test_column")


class Options(Settings):
    """Each field is also a keyword of `read_corpus`."""

    format: Annotated[str | None, Flag("Such as conllu, csv, label-text, slash or parallel. Default: by content.")] = (
        None
    )
    encoding: Annotated[str | None, Flag("For files that are not UTF-8, such as latin-1.")] = None
    columns: Annotated[list[str] | None, Flag("A name for each column, as in _,word,pos (_ skips one).")] = None
    word_column: Annotated[str | None, Flag("The column of words.")] = None
    sentence_column: Annotated[str | None, Flag("The column of sentence ids.")] = None
    text_column: Annotated[str | None, Flag("The column of whole texts, for labels on texts.")] = None
    split_column: Annotated[str | None, Flag("The column of split names. Default: by content; _ for none.")] = None
    test_column: Annotated[str | None, Flag("A true/false column that marks the test rows.")] = None
    split_by: Annotated[
        str | None, Flag("Keep each value of this column in one split, as copies of a text are. _ groups nothing.")
    ] = None
    quality: Annotated[str | None, Flag("gold (default) or silver, in a PMB or sem-0.1.0 release.")] = None
    language: Annotated[str | None, Flag("Which language of a PMB release, such as en.")] = None

    def check(self) -> None:
        """In the words of the command line, where most of these come from."""
        for name, value in ((name, value) for name, value in vars(self).items() if value is not None):
            kind, items = ("a list of names", value) if name == "columns" else ("a name", [value])
            if not (isinstance(items, list | tuple) and items and all(isinstance(x, str) and x.strip() for x in items)):
                raise UnprobeError(f"--{name.replace('_', '-')} must be {kind}, not {value!r}.")
        if self.quality not in (None, "gold", "silver", "bronze"):
            raise UnprobeError(f"--quality must be gold, silver or bronze, not {self.quality!r}.")
        if self.text_column and (self.word_column or self.sentence_column):
            raise UnprobeError("Give one kind only: --text-column for texts, or the columns of words and sentences.")
        if self.split_column and self.test_column:
            raise UnprobeError("Give either --split-column or --test-column.")

    def allow_only(self, accepted: Collection[str], what: str) -> None:
        for name, value in vars(self).items():
            if value is not None and name not in (*accepted, "split_by"):
                raise UnprobeError(f"--{name.replace('_', '-')} does not apply to {what}.")

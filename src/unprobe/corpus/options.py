"""What a user can say about how a corpus is to be read."""

from collections.abc import Collection
from typing import Annotated

from unprobe.errors import UnprobeError
from unprobe.options import Flag, Settings

TABLE_OPTIONS = ("columns", "word_column", "sentence_column", "text_column")


class Options(Settings):
    """Each field is also a keyword of `read_corpus`."""

    format: Annotated[str | None, Flag("Such as conllu, csv, tsv, jsonl or columns. Default: by content.")] = None
    encoding: Annotated[str | None, Flag("For files that are not UTF-8, such as latin-1.")] = None
    columns: Annotated[list[str] | None, Flag("A name for each column, as in _,word,pos (_ skips one).")] = None
    word_column: Annotated[str | None, Flag("The column of words.")] = None
    sentence_column: Annotated[str | None, Flag("The column of sentence ids.")] = None
    text_column: Annotated[str | None, Flag("The column of whole texts, for labels on texts.")] = None
    quality: Annotated[str | None, Flag("gold (default) or silver, in a PMB or sem-0.1.0 release.")] = None
    language: Annotated[str | None, Flag("Which language of a PMB release, such as en.")] = None

    def check(self) -> None:
        """In the words of the command line, where most of these come from."""
        for name, value in vars(self).items():
            if name != "columns" and value is not None and not (isinstance(value, str) and value.strip()):
                raise UnprobeError(f"{_flag(name)} must be a name, not {value!r}.")
        names = self.columns
        if names is not None and not (
            isinstance(names, list | tuple) and names and all(isinstance(name, str) and name for name in names)
        ):
            raise UnprobeError(f"--columns must be a list of names, not {names!r}.")
        if self.quality not in (None, "gold", "silver", "bronze"):
            raise UnprobeError(f"--quality must be gold, silver or bronze, not {self.quality!r}.")
        if self.text_column and (self.word_column or self.sentence_column):
            raise UnprobeError(
                "--text-column is for one text a row; --word-column and --sentence-column are for tagged words. "
                "Give one kind only."
            )

    def allow_only(self, accepted: Collection[str], what: str) -> None:
        for name, value in vars(self).items():
            if value is not None and name not in accepted:
                raise UnprobeError(f"{_flag(name)} does not apply to {what}.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")

"""What a user can say about how a corpus is to be read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from unprobe.errors import UnprobeError

TABLE_OPTIONS = ("columns", "word_column", "sentence_column", "text_column")


@dataclass(frozen=True)
class Options:
    format: str | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None
    word_column: str | None = None
    sentence_column: str | None = None
    text_column: str | None = None
    quality: str | None = None
    language: str | None = None

    def __post_init__(self) -> None:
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

"""Settings that are declared once, as a typed field, and serve as both a key of a study file and a flag."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from unprobe.errors import UnprobeError


@dataclass(frozen=True)
class Flag:
    """Marks a field as an option of the command line, too.

    Attributes:
        help: What `--help` says of it.
        name: Its flag, where that is not the field's name. A field that is true by default gets `--no-NAME`.
        repeats: Whether the flag may be used several times.
        splits: Whether commas divide what a repeated flag is given.
    """

    help: str
    name: str | None = None
    repeats: bool = False
    splits: bool = True


class Settings(BaseModel):
    """A group of settings. An unknown key is an error, and no value is converted."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @classmethod
    def parse(cls, values: Mapping[str, object], source: str) -> Self:
        """`source` says where the values came from, for the error."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise UnprobeError(f"{source}: {'; '.join(map(_worded, error.errors()))}.") from error


def _worded(fault: Any) -> str:
    key = ".".join(part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        return f"unknown key {key}"
    if fault["type"] == "literal_error":
        return f"Unknown {key.rpartition('.')[2]} {fault['input']!r}. Choose from {fault['ctx']['expected']}"
    if fault["type"] in ("value_error", "missing"):
        return (f"{key}: " if key else "") + fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}: {fault['msg']}, not {fault['input']!r}"


def distinct(values: list[Any]) -> list[Any]:
    if repeated := [value for at, value in enumerate(values) if value in values[:at]]:
        raise ValueError(f"{repeated[0]!r} is named twice")
    return values


def _by_name(paths: object) -> object:
    """The flag gives a list of NAME=PATH."""
    if not (isinstance(paths, list) and all(isinstance(each, str) for each in paths)):
        return paths
    if faulty := [each for each in paths if "=" not in each]:
        raise ValueError(f"give NAME=PATH, as in negated=neg_cities.csv, and not {faulty[0]!r}")
    pairs = [(name.strip(), path) for name, path in (each.split("=", 1) for each in paths)]
    distinct([name for name, _ in pairs])
    return dict(pairs)


def _well_named(paths: dict[str, str]) -> dict[str, str]:
    if not all(name.strip() and path for name, path in paths.items()):
        raise ValueError("each set needs both a name and a path")
    return paths


IN_MEMORY = "<in memory>"
"""Stands in a study file for the path of data that was given from Python."""
NamedPaths = Annotated[dict[str, str], Field(min_length=1), BeforeValidator(_by_name), AfterValidator(_well_named)]
Count = Annotated[int, Field(ge=0, lt=2**32)]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(distinct)]
Counts = Annotated[list[Count], Field(min_length=1), AfterValidator(distinct)]

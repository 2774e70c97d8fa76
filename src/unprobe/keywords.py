"""Groups of settings as a verb's options, and their values from the command line or from Python."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo

from unprobe.errors import UnprobeError
from unprobe.options import Flag, Settings

MOST_IN_RANGE = 10_000
Chosen = dict[str, object]
"""The values of those options of a group that the user set, by the names of their fields."""


@dataclass(frozen=True)
class Group:
    """In `Annotated[Chosen, Group(...)]`, it stands for the flags of `settings`, or `only` some of them."""

    settings: type[Settings]
    panel: str
    only: Collection[str] | None = None

    def options(self) -> Iterator[tuple[str, FieldInfo, Flag]]:
        for name, field in self.settings.model_fields.items():
            flag = next((mark for mark in field.metadata if isinstance(mark, Flag)), None)
            if flag and (self.only is None or name in self.only):
                yield name, field, flag


def keyword_of(name: str, flag: Flag) -> str:
    """An option's name in Python is its flag's."""
    return flag.name.partition("/")[0].removeprefix("--").replace("-", "_") if flag.name else name


def into_groups(groups: Mapping[str, Group], keywords: Mapping[str, object]) -> dict[str, Chosen]:
    """A Python call's keywords, as the command line would have given them. None leaves an option unset."""
    chosen: dict[str, Chosen] = {title: {} for title in groups}
    known = {
        keyword_of(name, flag): (title, name, field, flag)
        for title, group in groups.items()
        for name, field, flag in group.options()
    }
    for keyword, value in keywords.items():
        if keyword not in known:
            hint = "".join(f" Is it {near}?" for near in get_close_matches(keyword, known, 1))
            raise TypeError(f"There is no option {keyword!r}.{hint}")
        title, name, field, flag = known[keyword]
        if value is not None:
            chosen[title][name] = _from_python(value, leaves_of(field.annotation), flag, keyword)
    return chosen


def _from_python(value: Any, leaves: set[Any], flag: Flag, keyword: str) -> object:
    """One item may stand for a list of one, and a string for what it would on the command line."""
    if Path in leaves:
        return Path(value)
    if keyword == "span":
        return flat_names(value)
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if not (flag.repeats or leaves & {list, dict}):
        return _plain(value)
    if isinstance(value, str) and leaves & {int, float}:
        return decimals(value, keyword) if float in leaves else numbers(value, keyword)
    if isinstance(value, str):
        return names(value) if flag.splits else [value]
    items = [_plain(item) for item in value] if isinstance(value, Iterable) else [_plain(value)]
    # Labels are text, whatever a data frame holds them as.
    return [str(item) for item in items] if str in leaves else items


def flat_names(value: Any) -> list[str]:
    """From "a,b", or from lists of such, at any depth."""
    if isinstance(value, list | tuple):
        return [name for item in value for name in flat_names(item)]
    return names(value) if isinstance(value, str) else [value]


def _plain(value: Any) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value.item() if hasattr(value, "item") else value


def leaves_of(annotation: Any) -> set[Any]:
    """Such as {list, int, NoneType} for an optional list of counts."""
    arguments = get_args(annotation)[:1] if get_origin(annotation) is Annotated else get_args(annotation)
    return {get_origin(annotation) or annotation}.union(*map(leaves_of, arguments))


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def decimals(text: str, flag: str) -> list[float]:
    try:
        return list(map(float, names(text)))
    except ValueError:
        raise UnprobeError(f"{flag} takes numbers, such as -2,0.5,4, and not {text!r}.") from None


def numbers(text: str, flag: str) -> list[int]:
    found: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,10})(?:-([0-9]{1,10}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(span) <= MOST_IN_RANGE:
            raise UnprobeError(f"{flag} takes numbers from 0 and ranges, such as 0,4,8-12, and not {part!r}.")
        found += span
    return list(dict.fromkeys(found))

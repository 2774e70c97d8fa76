"""Giving a verb the flags of a group of settings, each of which is declared once, where it is defined."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import typer

from unprobe.keywords import Group, decimals, leaves_of, names, numbers
from unprobe.options import Flag

Force = Annotated[bool, typer.Option("--force", help="Replace a file, but never an input, a run's or a saved probe.")]


@dataclass(frozen=True)
class _Option:
    field: str
    parameter: inspect.Parameter
    value_of: Callable[[Any], object]


def with_groups(verb: Callable[..., None]) -> Callable[..., None]:
    """The verb as Typer must see it, with each group's flags in the place of the group."""
    hints, own = get_type_hints(verb, include_extras=True), inspect.signature(verb).parameters
    groups = {
        name: list(_options(name, group))
        for name, hint in hints.items()
        for group in get_args(hint)
        if isinstance(group, Group)
    }

    @functools.wraps(verb)
    def flattened(**values: Any) -> None:
        for name, options in groups.items():
            typed = [(option, values.pop(option.parameter.name)) for option in options]
            values[name] = {
                each.field: each.value_of(text)
                for each, text in typed
                if text is not None and text is not each.parameter.default
            }
        verb(**values)

    parameters = [parameter for name, parameter in own.items() if name not in groups]
    parameters += [option.parameter for options in groups.values() for option in options]
    flattened.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flattened.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flattened


def _options(prefix: str, group: Group) -> Iterator[_Option]:
    for name, field, flag in group.options():
        spelling = flag.name or ("--no-" if field.default is True else "--") + name.replace("_", "-")
        kind, value_of = _reading(leaves_of(field.annotation), flag, spelling, field.default)
        option = typer.Option(spelling, help=flag.help, rich_help_panel=group.panel, show_default=False)
        default = inspect.Parameter.empty if field.is_required() else False if kind is bool else None
        parameter = inspect.Parameter(
            f"{prefix}_{name}", inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
        )
        yield _Option(name, parameter, value_of)


def _reading(leaves: set[Any], flag: Flag, spelling: str, default: object) -> tuple[Any, Callable[[Any], object]]:
    """The type that Typer parses, and what makes the field's value of that."""
    if flag.repeats:
        return list[str], lambda texts: [name for text in texts for name in (names(text) if flag.splits else [text])]
    if {list, float} <= leaves:
        return str | None, functools.partial(decimals, flag=spelling)
    if list in leaves:
        return str | None, functools.partial(numbers, flag=spelling) if int in leaves else names
    if {bool, type(None)} <= leaves:
        return bool | None, lambda value: value
    if bool in leaves:
        return bool, lambda _: not default
    return next((kind for kind in (int, float, Path) if kind in leaves), str) | None, lambda value: value

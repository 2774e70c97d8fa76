"""What was written against release 1 still works. `release-1/` was taken from that release, and is never edited."""

import inspect
import json
import shlex
from operator import attrgetter
from pathlib import Path

import pytest
import typer
from fill_docs import PAGES

import unprobe
from examples import run_program
from unprobe.cli.main import app

RELEASE = Path(__file__).with_name("release-1")
VERBS = typer.main.get_command(app).commands


def is_still_in_the_manual(path):
    """Then the manual's own test runs it, and it need not run twice in the quick target."""
    blocks = [line for page in PAGES for line in page.read_text("utf-8").splitlines()]
    return set(path.read_text("utf-8").splitlines()) <= set(blocks)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, marks=[pytest.mark.slow] * is_still_in_the_manual(path))
        for path in sorted(RELEASE.glob("*.txt"))
    ],
    ids=lambda path: path.stem,
)
def test_its_manuals_programs_run(path, tmp_path, monkeypatch):
    run_program(path.read_text("utf-8"), path.name, tmp_path, monkeypatch)


def test_its_manuals_commands_are_understood():
    lines = (RELEASE / "commands.sh").read_text().splitlines()
    for _, verb, *arguments in (shlex.split(line, comments=True) for line in lines):
        assert VERBS[verb].make_context(verb, arguments).params
    assert len(lines) > 20


def test_every_flag_and_argument_is_as_it_was():
    found = {
        f"{name} {option.opts[0] if option.opts[0][0] == '-' else f'argument {position}'}": {
            "takes_a_value": not getattr(option, "is_flag", False),
            "repeats": bool(option.multiple),
            "required": option.required,
        }
        for name, verb in VERBS.items()
        for position, option in enumerate(verb.params)
    }
    # Release 1 declared this verb's one argument after a flag.
    found["amnesic argument 1"] = found.pop("amnesic argument 0")
    expected = json.loads((RELEASE / "flags.json").read_text())
    # These may now be repeated, to compare models. Given once, they do what they did.
    for name in (name for name in expected if name.endswith((" --model", " --revision")) and "supertag" not in name):
        expected[name]["repeats"] = True
    assert {name: found.get(name) for name in expected} == expected


def test_every_call_still_fits():
    for name, parameters in json.loads((RELEASE / "signatures.json").read_text()).items():
        signature = inspect.signature(attrgetter(name)(unprobe))
        positional = [parameter for parameter, kind in parameters if kind == "POSITIONAL_OR_KEYWORD"]
        keywords = {parameter: parameter for parameter, kind in parameters if kind == "KEYWORD_ONLY"}
        bound = signature.bind(*positional, **keywords).arguments
        assert all(parameter == value for parameter, value in bound.items()), name

"""The public names are listed and documented, and what passes between packages is typed."""

import inspect
import re

import pytest
from locations import ROOT

import unprobe
from unprobe.study.run import Run

SOURCES = {
    path.relative_to(ROOT / "src/unprobe").as_posix(): path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py")
}


def test_dir_lists_the_public_names():
    assert {"LEACE", "load", "open_run", "run_study"} <= set(unprobe.__all__) <= set(dir(unprobe))


@pytest.mark.parametrize(
    "value", [*(getattr(unprobe, name) for name in unprobe.__all__), Run], ids=lambda x: x.__name__
)
def test_every_public_name_and_method_has_a_docstring(value):
    ours = [kind for kind in getattr(value, "__mro__", []) if kind.__module__.startswith("unprobe")]
    members = {name: member for kind in reversed(ours) for name, member in vars(kind).items() if name[0] != "_"}
    # scikit-learn adds the set_*_request methods itself.
    callables = {name: m for name, m in members.items() if inspect.isroutine(m) or isinstance(m, property)}
    assert (
        value.__doc__ and [name for name, m in callables.items() if not (m.__doc__ or name.endswith("_request"))] == []
    )


def test_untyped_dicts_only_read_files():
    reading_files = {"corpus/formats/jsonl.py", "corpus/chats.py", "corpus/pickles.py"}
    reading_files |= {"study/record.py", "study/migrate.py"}
    assert {name for name, text in SOURCES.items() if "dict[str, Any]" in text} == reading_files
    assert [name for name, text in SOURCES.items() if "locals()" in text] == []


def test_nothing_branches_on_an_erasers_name():
    comparison = re.compile(r"""(==|!=| in \(?) ?["'](inlp|leace|conditional|splince)["']""")
    assert comparison.search('if eraser != "conditional":')
    assert [name for name, text in SOURCES.items() if comparison.search(text)] == []

"""`unprobe inspect`."""

import json
import subprocess
import sys

import typer
from locations import CASES
from typer.testing import CliRunner

from unprobe.cli import corpora
from unprobe.cli.options import with_groups


def run(*arguments):
    app = typer.Typer()
    for verb in (corpora.inspect, corpora.fetch, corpora.supertag):
        app.command()(with_groups(verb))
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_json_counts_all_splits():
    summary = json.loads(run(CASES / "15_unseen", "--json"))
    assert (summary["sentences"], summary["words"], summary["tags"]) == (4, 10, {"tags": 4})
    assert len(summary["warnings"]) == 3


def test_options_reach_the_reader():
    printed = run(CASES / "14_latin1.conll", "--encoding", "latin-1", "--columns", "word, pos,_,_", "--json")
    assert json.loads(printed)["tags"] == {"pos": 3}
    assert json.loads(run(CASES / "05_sem", "--quality", "silver", "--json"))["words"] == 3
    assert json.loads(run(CASES / "09_excel.csv", "--text-column", "word", "--json"))["level"] == "sentence"


def test_text_shows_words_as_written_and_notes(write):
    printed = run(write("a.tsv", "word\ttag\n[/bold]\tS[dcl]\nb\tN\n"))
    assert "a.tsv: 1 sentence, 2 words" in printed
    assert ["[/bold]", "S[dcl]"] in [line.split() for line in printed.splitlines()]
    assert "Note: The corpus has no splits of its own" in printed


def test_importing_stays_light():
    code = "import sys, unprobe.cli.corpora; print({'torch', 'pandas', 'pooch', 'depccg'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"

"""Each verb's twin in Python takes its options, and gives what it gives."""

import inspect
from typing import get_args, get_type_hints

import numpy as np
import pandas as pd
import pytest
import typer
from locations import DEFAULTS

import unprobe
from unprobe.cli.main import app

REVIEWS = DEFAULTS / "reviews.csv"


@pytest.mark.parametrize("verb", ["probe", "run", "fair", "amnesic", "steer", "paper", "apply", "erase", "export"])
def test_every_option_is_a_typed_keyword(verb):
    twin, command = getattr(unprobe, verb), typer.main.get_command(app).commands[verb]
    keywords = set(inspect.signature(twin).parameters)
    for shared in get_args(get_type_hints(twin).get("options")):
        keywords |= set(shared.__annotations__)
    flags = [option.opts[0] for option in command.params if option.opts[0].startswith("--")]
    assert {flag[2:].removeprefix("no-").replace("-", "_") for flag in flags} - keywords <= {"dry_run"}


@pytest.mark.parametrize(
    ("verb", "flags", "keywords"),
    [
        ("probe", "--layers 1-2 --no-references", {"layers": range(1, 3), "references": False}),
        (
            "amnesic",
            "--concept label --layers 1 --placebos 3 --no-recovery --where topic=food",
            {"concept": "label", "layers": np.int64(1), "placebos": 3, "recovery": False, "where": "topic=food"},
        ),
    ],
)
def test_a_frame_in_python_gives_what_its_file_does(command, tiny, tmp_path, verb, flags, keywords):
    assert command(verb, REVIEWS, "--model", tiny("gpt2"), *flags.split(), "--out", tmp_path).status == 0
    run = getattr(unprobe, verb)(pd.read_csv(REVIEWS), model=tiny("gpt2"), **keywords)
    pd.testing.assert_frame_equal(run.results, unprobe.open_run(tmp_path).results)


def test_a_run_is_applied_and_exported(tiny, tmp_path):
    frame = pd.read_csv(REVIEWS)
    run = unprobe.run(frame, model=tiny("gpt2"), tasks="label", layers=0, erasers="leace", seeds=0, references=False)
    expected = run.predictions()
    scores = unprobe.apply(run, frame["text"][expected["row"]].tolist())
    assert np.allclose(scores["probability_good"], expected["probability_good"], atol=1e-4)
    assert "linear probe" in " ".join(unprobe.export(run, tmp_path / "model", corpus=frame).findings)


def test_erase_takes_an_array_and_a_list():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 8)) + 3 * y[:, None]
    erased = unprobe.erase(X, y)
    audit, fitted_on = erased.audit.concepts["label"], np.setdiff1d(np.arange(200), erased.audit.held_out)
    means = pd.DataFrame(erased.vectors[fitted_on]).groupby(y[fitted_on]).mean()
    assert np.allclose(*means.to_numpy()) and audit.original_accuracy > 0.95 and erased.files == {}


def test_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match="Is it pooling"):
        unprobe.probe(REVIEWS, poling="last")

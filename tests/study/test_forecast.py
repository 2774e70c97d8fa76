"""What a long command says of its time, at its start."""

import pytest

from unprobe.study import forecast


@pytest.fixture
def said(command, tiny, corpus_file, tmp_path, monkeypatch):
    def on_a_machine(rate, verb, *flags):
        monkeypatch.setattr(forecast, "LEAST_OPERATIONS", 0)
        monkeypatch.setattr(forecast, "full_rate", lambda device: rate)
        places = ("--out", tmp_path / "run", "--cache", tmp_path / "cache")
        printed = command(verb, corpus_file, "--model", tiny("bert"), *places, *flags).err
        return next((line for line in printed.splitlines() if "takes roughly" in line), None)

    return on_a_machine


def minutes(line):
    return [int(before.split()[-1]) for before in line.split(" minutes")[:-1]]


def test_only_a_long_command_says_it(said):
    assert said(1e11, "probe", "--layers", "1") is None
    assert "takes roughly" in said(1e5, "probe", "--layers", "1")


@pytest.mark.parametrize(
    ("flags", "option", "shorter"),
    [
        (("probe",), "just one of the --layers", None),
        (("probe", "--layers", "3"), "--no-references", ("--no-references",)),
        (("run", "--layers", "3", "--no-references", "--erasers", "inlp,leace"), "--erasers leace", None),
    ],
)
def test_it_names_the_option_that_spares_most(said, flags, option, shorter):
    assert f"With {option}," in said(1e5, *flags, "--dry-run")
    if shorter:
        whole, promised = minutes(said(2e6, *flags, "--dry-run"))
        assert minutes(said(2e6, *flags, *shorter, "--dry-run"))[0] == promised < whole


def test_leaving_out_the_masked_mode_is_offered_only_beside_the_other(said):
    flags = ("amnesic", "--concept", "kind", "--layers", "1", "--no-recovery", "--dry-run")
    line = said(2e6, *flags)
    assert "With --modes unmasked," in line
    whole, promised = minutes(line)
    assert minutes(said(2e6, *flags, "--modes", "unmasked"))[0] == promised < whole
    assert "--modes" not in said(2e6, *flags, "--modes", "masked")

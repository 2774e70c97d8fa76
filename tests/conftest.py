import gc
from functools import cache
from types import SimpleNamespace

import pytest
import torch

from unprobe.report.drawing import drawn


def pytest_ignore_collect(collection_path, config):
    # Listing its cases imports every model of transformers.
    is_unwanted = collection_path.name == "test_architectures.py" and config.getoption("markexpr") == "not slow"
    return is_unwanted or None


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


def pytest_collection_finish():
    # The libraries are all imported by now, and every collection of garbage would walk their million objects.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a loss of power would show the difference."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda _: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNPROBE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="module", autouse=True)
def unrendered_figures(request):
    """Figures are much of a small study's time. A module draws each kind once, and only a marked one renders them."""
    by_name = {}

    def drawn_once(chart, *others, **layout):
        if chart.name not in by_name:
            by_name[chart.name] = drawn(chart, *others, **layout)
        return by_name[chart.name]

    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("renders"):
            patch.setattr("unprobe.report.page.drawn", drawn_once)
            patch.setattr("unprobe.report.page.laid_out", lambda figure: figure)
            patch.setattr("unprobe.report.page.rendered", lambda *_: b"")
        yield


@pytest.fixture(scope="module", autouse=True)
def single_split(request):
    """Nearly every corpus here is small enough for fifteen folds, so only marked modules get them by default."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("cross_validates"):
            patch.setattr("unprobe.study.folding.STEADY_ROWS", 0)
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny("bert")` is the folder of a tiny random model."""
    from tiny_models import save_tiny_model

    return cache(lambda name: save_tiny_model(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def corpus_file(tmp_path_factory):
    from samples import tagged_sentences, write_jsonl

    return write_jsonl(tmp_path_factory.mktemp("corpus") / "small.jsonl", tagged_sentences())


@pytest.fixture
def small_study(tiny, corpus_file):
    study = {"corpus": {"path": str(corpus_file)}, "model": {"name": tiny("bert")}, "layers": [0, 3], "seeds": [0, 1]}
    return study | {"references": False}


@pytest.fixture
def command(capsys):
    """Run the command line in this process, and return its status and what it printed."""
    from unprobe.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=printed.out, err=printed.err)

    return run

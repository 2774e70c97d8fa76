"""The real depccg code, on a tiny model with random weights."""

import subprocess
import sys

import pytest
from corpus.contents import tagged

from unprobe.cli.corpora import supertag
from unprobe.corpus import read_corpus
from unprobe.corpus.supertag import supertag_corpus
from unprobe.errors import UnprobeError

CATEGORIES = ["NP[nb]/N", "N/N", "N", r"S[dcl]\NP", r"(S[dcl]\NP)/NP"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    tagger = pytest.importorskip("depccg.torch_supertagger", reason="depccg is not installed (the supertag extra)")
    import torch

    folder = tmp_path_factory.mktemp("depccg")
    for name in ("words", "prefixes", "suffixes"):
        (folder / f"{name}.txt").write_text("".join(f"{entry} 1\n" for entry in ("*UNKNOWN*", "*START*", "*END*", "z")))
    config = dict.fromkeys(("word_dim", "afix_dim", "hidden_dim", "dep_dim", "n_words", "n_prefixes", "n_suffixes"), 4)
    config |= {"nlayers": 1, "targets": {category: index for index, category in enumerate(CATEGORIES)}}
    generator = torch.Generator().manual_seed(0)
    shapes = {name: weight.shape for name, weight in tagger.EnglishModel(config).state_dict().items()}
    weights = {name: 0.4 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    torch.save({"language": "en", "config": config, "state_dict": weights}, folder / tagger.MODEL_FILENAME)
    return str(folder)


def test_tags_line_up_and_failures_are_reported(model, write, tmp_path, capsys, monkeypatch):
    good = [["zorp", "ice blick", "<", "a|b"], ["FAILED", "zib"], ["zib", "zorp", "\xad"]]
    # With sentences as the only roots, one word alone has no parse. depccg also gives up on more than 250 words.
    monkeypatch.setattr("unprobe.corpus.supertag._ROOTS", ("S[dcl]",))
    splits = {"train": [good[0], ["blick"], good[1]], "test": [["zib"] * 251, good[2]]}
    for split, sentences in splits.items():
        blocks = ("".join(f"{word}\ts{i}\told\n" for i, word in enumerate(words)) for words in sentences)
        write(f"in/{split}.tsv", "word\tsem\tccg\n" + "\n".join(blocks))
    supertag(tmp_path / "in", tmp_path / "out", model, reading={})
    printed = capsys.readouterr()
    assert "Tagged 3 of 5 sentences" in printed.out
    assert "2 failed parses" in printed.out
    assert printed.err == ""
    assert (
        (tmp_path / "out" / "failed.log").read_text().startswith("train, sentence 2: blick\ntest, sentence 1: zib zib")
    )
    corpus = read_corpus(tmp_path / "out")
    assert corpus.sentences("test") == [tuple(good[2])]
    expected = sorted([(word, f"s{i}", "old") for i, word in enumerate(words)] for words in good)
    assert tagged(corpus, "sem", "ccg_original") == expected
    assert set(corpus.labels("ccg", "train")) <= set(CATEGORIES)


def test_tags_equal_those_of_depccg_s_own_command(model, write, tmp_path):
    sentences = [["zorp", "zib", "z", "blick"], ["z", "z", "zib", "zorp"], ["blick", "z", "z", "z"]]
    text = write("in.txt", "".join(" ".join(words) + "\n" for words in sentences))
    command = [sys.executable, "-m", "depccg", "en", "--model", model, "--input", text, "--disable-category-dictionary"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    supertag_corpus(read_corpus([{"tokens": words} for words in sentences]), tmp_path / "out", model)
    theirs = tagged(read_corpus(write("out.auto", printed)), "ccg")
    assert len(theirs) == 3
    assert tagged(read_corpus(tmp_path / "out"), "ccg") == theirs


def test_a_missing_model(model, tmp_path):
    with pytest.raises(UnprobeError, match=r"could not load.*depccg en download"):
        supertag_corpus(read_corpus([{"tokens": ["a"]}]), tmp_path / "out", str(tmp_path / "absent"))


def test_refusals_before_any_parsing(monkeypatch, write, tmp_path):
    monkeypatch.setitem(sys.modules, "depccg.cat", None)
    corpus = read_corpus([{"tokens": ["a"]}])
    with pytest.raises(UnprobeError, match="the supertag extra"):
        supertag_corpus(corpus, tmp_path / "out")
    with pytest.raises(UnprobeError, match="already exists"):
        supertag_corpus(corpus, write("full/train.tsv", "").parent)
    with pytest.raises(UnprobeError, match="holds whole texts"):
        supertag_corpus(read_corpus([{"text": "a b"}]), tmp_path / "out")

import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from samples import tagged_sentences
from tiny_models import save_tiny_model

from unprobe import Encoder, UnprobeError, read_corpus
from unprobe.models.encoding import shards

CORPUS = read_corpus(tagged_sentences())


@pytest.fixture
def encoded(monkeypatch):
    """The shards that were really encoded."""
    monkeypatch.setattr(shards, "SHARD_TOKENS", 200)
    done, encode = [], shards.Shard.encode

    def counted(shard, source, passes):
        encode(shard, source, passes)
        done.append(shard)

    monkeypatch.setattr(shards.Shard, "encode", counted)
    return done


def vectors(model, cache, corpus=CORPUS, progress=lambda *_: None, **settings):
    return np.array(Encoder(model, cache=cache, **settings).encode(corpus, [2], progress=progress)[2, "test"])


def test_only_missing_layers_are_encoded(tiny, tmp_path, encoded):
    vectors(tiny("bert"), tmp_path)
    encoded.clear()
    Encoder(tiny("bert"), cache=tmp_path).encode(CORPUS, [1, 2])
    assert {tuple(shard.layers) for shard in encoded} == {(1,)}


def test_other_words_weights_or_settings_never_share_an_entry(tmp_path):
    model = save_tiny_model("bert", tmp_path / "model")
    found = [
        vectors(model, tmp_path, **s) for s in ({}, {"pooling": "last"}, {"storage": "float16"}, {"dtype": "bfloat16"})
    ]
    np.testing.assert_allclose(found[2], found[0], atol=0.005)
    changed = [record | {"tokens": record["tokens"][::-1]} for record in tagged_sentences()]
    found.append(vectors(model, tmp_path, read_corpus(changed)))
    found.append(vectors(save_tiny_model("bert", tmp_path / "model", seed=1), tmp_path))
    assert not any(np.array_equal(found[0], other) for other in found[1:])


def test_an_interrupted_encoding_resumes_from_its_last_shard(tiny, tmp_path, encoded):
    expected = vectors(tiny("bert"), tmp_path / "whole")
    total = len(encoded)

    def interrupt(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vectors(tiny("bert"), tmp_path / "broken", progress=interrupt)
    assert not list(tmp_path.glob("broken/*/*/layer-*"))
    encoded[-1].path.write_bytes(encoded[-1].path.read_bytes()[:300])
    encoded.clear()
    assert (vectors(tiny("bert"), tmp_path / "broken") == expected).all()
    assert len(encoded) == total - 2


@pytest.mark.parametrize("kept", [0, 50, -4])
def test_a_truncated_file_is_encoded_again(tiny, tmp_path, kept):
    expected = vectors(tiny("bert"), tmp_path)
    (path,) = tmp_path.rglob("layer-2.npy")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.warns(UserWarning, match="encoded again"):
        assert (vectors(tiny("bert"), tmp_path) == expected).all()


def test_a_run_survives_another_finishing_first(tiny, tmp_path, encoded):
    expected, overtaken = vectors(tiny("bert"), tmp_path / "alone"), []

    def overtake(stage, done, total):
        if done == 2 and not overtaken:
            overtaken.append(vectors(tiny("bert"), tmp_path / "shared"))

    assert (vectors(tiny("bert"), tmp_path / "shared", progress=overtake) == expected).all()
    assert (overtaken[0] == expected).all()
    assert not list(tmp_path.glob("shared/*/*/shards-*"))


def test_threads_may_be_the_executor(tiny, tmp_path, encoded):
    with ThreadPoolExecutor(3) as threads:
        found = Encoder(tiny("bert"), cache=tmp_path / "threads").encode(CORPUS, [2], executor=threads)
    np.testing.assert_allclose(found[2, "test"], vectors(tiny("bert"), tmp_path / "alone"), atol=1e-5)


def test_too_little_disk_is_reported_before_encoding(tiny, tmp_path, encoded, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(UnprobeError, match="GB is free"):
        vectors(tiny("bert"), tmp_path)
    assert not encoded


def test_the_command_lists_and_clears(tiny, tmp_path, command):
    vectors(tiny("bert"), tmp_path)
    vectors(tiny("bert"), tmp_path, pooling="last")
    (tmp_path / "activations" / "mine").mkdir()
    key = next(line for line in command("cache", "--cache", tmp_path).out.splitlines() if " last " in line)[:8]
    assert command("cache", key, "--clear", "--cache", tmp_path).status == 0
    listed = command("cache", "--cache", tmp_path).out
    assert " mean " in listed and key not in listed
    command("cache", "--clear", "--cache", tmp_path)
    assert [path.name for path in (tmp_path / "activations").iterdir()] == ["mine"]

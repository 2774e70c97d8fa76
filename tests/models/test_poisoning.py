"""Nothing but the untouched model's true vectors is ever found under its key."""

import copy
import gc

import numpy as np
import pytest
import torch
import transformers
from samples import tagged_sentences
from tiny_models import save_tiny_model

from unprobe import Encoder, RandomProjection, UnprobeError, UnprobeWarning, intervene, read_corpus, run_study
from unprobe.activations.cache import write_with_checksum

CORPUS = read_corpus(tagged_sentences(40))
REMOVAL = RandomProjection(rank=12).fit(np.ones((2, 48))).projection_


def vectors(encoder, **options):
    return np.array(encoder.encode(CORPUS, [2], **options)[2, "train"])


def from_the_cache(encoder):
    return vectors(encoder, progress=lambda *_: pytest.fail("It was encoded again."))


@pytest.fixture(scope="module")
def true(tiny, tmp_path_factory):
    return vectors(Encoder(tiny("bert"), cache=tmp_path_factory.mktemp("true")))


def block(encoder):
    return encoder.model.encoder.layer[0]


EDITS = {
    "weights": lambda encoder: block(encoder).output.dense.weight.data.mul_(2),
    "hook": lambda encoder: block(encoder).output.register_forward_hook(lambda _, args, output: output + 1),
    "forward": lambda encoder: setattr(block(encoder).output, "forward", lambda states, residual: residual),
    "module": lambda encoder: setattr(block(encoder).intermediate, "intermediate_act_fn", torch.nn.Tanh()),
    "setting": lambda encoder: setattr(block(encoder).output.LayerNorm, "eps", 1.0),
    "training": lambda encoder: encoder.model.train(),
    "another model": lambda encoder: setattr(encoder, "model", type(encoder.model)(encoder.model.config).eval()),
}


@pytest.mark.parametrize("cached_first", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_model_gives_its_own_vectors_and_shares_none(tiny, true, tmp_path, edit, cached_first):
    encoder = Encoder(tiny("bert"), cache=tmp_path)
    if cached_first:
        vectors(encoder)
    EDITS[edit](encoder)
    assert np.abs(vectors(encoder) - true).max() > 0.01
    np.testing.assert_array_equal(vectors(Encoder(tiny("bert"), cache=tmp_path)), true)
    gc.collect()
    assert len(list(tmp_path.glob("activations/*"))) == 1


def test_looking_at_the_model_or_undoing_a_hook_keeps_the_cache(tiny, true, tmp_path):
    encoder = Encoder(tiny("bert"), cache=tmp_path)
    with intervene(encoder.model, {1: REMOVAL}):
        hooked = vectors(encoder)
    encoder.model(torch.tensor([[5, 6]], device=encoder.model.device), output_hidden_states=True)
    np.testing.assert_array_equal(vectors(encoder), true)
    np.testing.assert_array_equal(from_the_cache(Encoder(tiny("bert"), cache=tmp_path)), true)
    for read in (vectors, from_the_cache):
        with encoder.intervene({1: REMOVAL}):
            np.testing.assert_array_equal(read(encoder), hooked)


def test_an_intervention_reaches_a_copy_that_was_put_in_the_models_place(tiny, true, tmp_path):
    encoder = Encoder(tiny("bert"), cache=tmp_path)
    encoder.model = copy.deepcopy(encoder.model)
    with encoder.intervene({1: REMOVAL}):
        assert np.abs(vectors(encoder) - true).max() > 0.01


def test_autocast_does_not_reach_the_cache(tiny, true, tmp_path):
    with torch.autocast("cuda" if torch.cuda.is_available() else "cpu", torch.bfloat16):
        np.testing.assert_array_equal(vectors(Encoder(tiny("bert"), cache=tmp_path)), true)


def test_a_folder_that_changes_after_it_was_named_is_refused(tmp_path):
    encoder = Encoder(save_tiny_model("bert", tmp_path / "model"), cache=tmp_path)
    save_tiny_model("bert", tmp_path / "model", seed=1)
    with pytest.raises(UnprobeError, match="not those that this run began with"):
        vectors(encoder)
    assert not list(tmp_path.rglob("layer-*"))


def test_a_hub_model_is_loaded_at_the_commit_that_was_named(monkeypatch):
    encoder, asked = Encoder("distilbert/distilgpt2", revision="main"), []
    for loader in (transformers.AutoModel, transformers.AutoTokenizer, transformers.AutoConfig):

        def spy(name, load=loader.from_pretrained, **options):
            asked.append(options["revision"])
            return load(name, **options)

        monkeypatch.setattr(loader, "from_pretrained", spy)
    encoder.encode(CORPUS, [0])
    assert len(encoder.revision) == 40 and len(asked) >= 3 and set(asked) == {encoder.revision}


def spoil(cache, rows, sealed, factor=-1):
    (path,) = cache.rglob("layer-2.npy")
    stored = np.load(path, mmap_mode="r+")
    stored[rows] *= factor
    stored.flush()
    if not sealed:
        path.with_suffix(".xxh128").unlink()


@pytest.mark.parametrize(("rows", "sealed", "factor"), [(7, True, -1), (slice(None), False, 1.01), (7, False, 0)])
def test_damaged_or_poisoned_vectors_are_encoded_again(tiny, true, tmp_path, rows, sealed, factor):
    vectors(Encoder(tiny("bert"), cache=tmp_path))
    spoil(tmp_path, rows, sealed, factor)
    with pytest.warns(UnprobeWarning, match="layer 2 .* encoded again"):
        np.testing.assert_array_equal(vectors(Encoder(tiny("bert"), cache=tmp_path)), true)


def test_a_file_with_no_checksum_is_encoded_again_though_few_of_its_rows_are_swapped(tiny, true, tmp_path):
    vectors(Encoder(tiny("bert"), cache=tmp_path))
    (path,) = tmp_path.rglob("layer-2.npy")
    stored = np.load(path)
    stored[[7, 8]] = stored[[8, 7]]
    np.save(path, stored)
    path.with_suffix(".xxh128").unlink()
    assert not np.allclose(stored[: len(true)], true)
    np.testing.assert_allclose(vectors(Encoder(tiny("bert"), cache=tmp_path)), true, atol=1e-5)
    np.testing.assert_allclose(from_the_cache(Encoder(tiny("bert"), cache=tmp_path)), true, atol=1e-5)


def test_results_do_not_outlive_the_vectors_that_they_came_from(tiny, tmp_path, command):
    study = {"model": {"name": tiny("bert")}, "layers": [2], "erasers": [], "references": False}
    right = run_study(study, tmp_path / "right", corpus=CORPUS, cache=tmp_path)
    spoil(tmp_path, slice(100), sealed=False)
    (path,) = tmp_path.rglob("layer-2.npy")
    spoilt = np.load(path)
    write_with_checksum(path, spoilt.shape, spoilt.dtype, [spoilt])
    assert not run_study(study, tmp_path / "run", corpus=CORPUS, cache=tmp_path).equals(right)
    command("cache", "--clear", "--cache", tmp_path)
    assert not path.exists() and run_study(study, tmp_path / "run", corpus=CORPUS, cache=tmp_path).equals(right)

"""`unprobe export`. Each folder is loaded in a process that cannot import unprobe, and set against plain hooks."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as t
from architectures import build
from samples import write_jsonl
from sentence_transformers import SentenceTransformer
from tiny_models import SHAPE, save_with_tokenizer

from unprobe import LEACE, Encoder, OracleLEACE, load, open_run
from unprobe.models.export import affine, stream
from unprobe.saved import Origin

TEXTS = ["the dog saw a big bird .", "a cat ran , the bird sing"]
STOCK = """
import json, sys
sys.modules["unprobe"] = None
import torch, transformers
from sentence_transformers import SentenceTransformer

texts, found = json.loads(sys.argv[1]), {}
for folder, loader in json.loads(sys.argv[2]).items():
    for dtype in (torch.float32, torch.float16):
        if loader == "SentenceTransformer":
            found[folder, dtype] = SentenceTransformer(folder).to(dtype).encode(texts, convert_to_tensor=True)
            continue
        model, report = getattr(transformers, loader).from_pretrained(folder, dtype=dtype, output_loading_info=True)
        assert not any(report.values()), report
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        ids = [tokenizer(text, return_tensors="pt").input_ids for text in texts]
        found[folder, dtype] = torch.cat([model(each).logits.flatten() for each in ids]).detach()
torch.save(found, sys.argv[3])
"""
SEQUENCE, TOKEN, CAUSAL = (
    "AutoModelForSequenceClassification",
    "AutoModelForTokenClassification",
    "AutoModelForCausalLM",
)
CLASSIFIERS = [(name, SEQUENCE) for name in ("bert", "distilbert", "roberta", "modernbert", "gpt2")] + [("bert", TOKEN)]
WRITES = {
    "gpt2": ("attn.c_proj", "mlp.c_proj"),
    "llama": ("o_proj", "down_proj"),
    "gpt_neox": ("attention.dense", "dense_4h_to_h"),
    "gemma": ("o_proj", "down_proj"),
    "opt": ("out_proj", "fc2"),
}


def eraser_in(folder, width=48, origin=None):
    generator = np.random.default_rng(0)
    y = generator.choice(["a", "b", "```c"], 900)
    X = generator.normal(size=(900, width)) @ (np.eye(width) + 0.05 * generator.normal(size=(width, width)))
    projection = LEACE().fit(X + 0.3 + 0.5 * (y == "a")[:, None], y).projection_
    projection.origin = origin
    projection.save(path := folder / "eraser.safetensors")
    return path


def saved_model(kind, loader, folder):
    model = build(kind, getattr(t, loader))
    for name, weights in model.named_parameters():
        if name.endswith("bias"):
            weights.data.normal_(0, 0.2, generator=torch.Generator().manual_seed(0))
    return save_with_tokenizer(model, folder / "base", framed=loader != CAUSAL)


@torch.no_grad()
def hooked_logits(base, kind, loader, erase):
    model, tokenizer = getattr(t, loader).from_pretrained(base), t.AutoTokenizer.from_pretrained(base)
    if loader == CAUSAL:
        offset, modules = erase(torch.zeros(48)), dict(model.named_modules())
        model.get_input_embeddings().register_forward_hook(lambda _, args, output: erase(output))
        for name in (name for name in modules if name.endswith((*WRITES[kind], "wpe", "embed_positions"))):
            modules[name].register_forward_hook(lambda _, args, output: erase(output) - offset)
    else:
        body = model.base_model.encoder if hasattr(model.base_model, "pooler") else model.base_model
        body.register_forward_hook(lambda _, args, output: replace(output, last_hidden_state=erase(output[0])))
    return torch.cat([model(tokenizer(text, return_tensors="pt").input_ids).logits.flatten() for text in TEXTS])


def test_every_kind_matches_plain_hooks_without_unprobe(tiny, tmp_path, command):
    eraser, expected, loaders = eraser_in(tmp_path), {}, {}
    for at, (kind, loader) in enumerate([*CLASSIFIERS, *((kind, CAUSAL) for kind in WRITES)]):
        base, out = saved_model(kind, loader, tmp_path / str(at)), str(tmp_path / f"{kind}-{loader}")
        printed = command("export", eraser, "--model", base, "--out", out)
        assert printed.status == 0, (kind, printed.err)
        expected[out], loaders[out] = hooked_logits(base, kind, loader, load(eraser)), loader
    SentenceTransformer(tiny("bert")).save(base := str(tmp_path / "sentences"))
    out = str(tmp_path / "sentences-erased")
    assert command("export", eraser, "--model", base, "--out", out).status == 0
    expected[out] = load(eraser)(SentenceTransformer(base).encode(TEXTS, convert_to_tensor=True))
    loaders[out] = "SentenceTransformer"
    subprocess.run(
        [sys.executable, "-c", STOCK, json.dumps(TEXTS), json.dumps(loaders), tmp_path / "found"], check=True
    )
    found = torch.load(tmp_path / "found")
    for out, outputs in expected.items():
        torch.testing.assert_close(found[out, torch.float32], outputs, atol=1e-4, rtol=0, msg=out)
        assert found[out, torch.float16].isfinite().all()


@pytest.mark.parametrize(
    ("kind", "loader", "reason"),
    [
        ("bert", "AutoModelForMaskedLM", "bert is no pre-norm decoder"),
        ("openai-gpt", CAUSAL, "post-norm"),
        ("gemma2", CAUSAL, "a norm after each write"),
        ("mixtral", CAUSAL, "mixture of experts"),
        ("bloom", CAUSAL, "not a plain sum of embeddings"),
        ("llama", SEQUENCE, "has a bias that could take"),
    ],
)
def test_what_cannot_be_folded_is_refused_and_leaves_nothing(tmp_path, command, kind, loader, reason):
    base = saved_model(kind, loader, tmp_path)
    printed = command("export", eraser_in(tmp_path), "--model", base, "--out", tmp_path / "new" / "out")
    assert printed.status == 2 and reason in printed.err and not list(tmp_path.glob("new/*"))


def test_its_own_check_catches_a_write_that_was_not_folded(tiny, tmp_path, command, monkeypatch):
    layers = iter([False])
    monkeypatch.setattr(stream, "erase_outputs", lambda *args: next(layers, True) and affine.erase_outputs(*args))
    printed = command("export", eraser_in(tmp_path), "--model", tiny("gpt2"), "--out", tmp_path / "out")
    assert "differs from the hooked model" in printed.err and not (tmp_path / "out").exists()


def test_with_no_rows_an_eraser_goes_only_where_it_was_fitted(tiny, tmp_path, command):
    def exported(base, layer, pooling, fitted_in=None):
        origin = Origin(base, Encoder(fitted_in or base).revision, layer, pooling, False, False, "float32", "", "side")
        eraser = eraser_in(tmp_path, origin=replace(origin, hashes_all_files=True))
        return " ".join(command("export", eraser, "--out", tmp_path / "out").err.split())

    classifier = saved_model("bert", SEQUENCE, tmp_path)
    SentenceTransformer(tiny("bert")).save(sentences := str(tmp_path / "sentences"))
    assert "another model's" in exported(tiny("gpt2"), 0, "mean", fitted_in=tiny("llama"))
    for elsewhere in [
        (tiny("gpt2"), 3, "mean"),
        (classifier, 2, "first"),
        (classifier, 4, "mean"),
        (sentences, 3, "mean"),
    ]:
        assert "with --corpus PATH would work" in exported(*elsewhere) and not (tmp_path / "out").exists()
    assert exported(classifier, 4, "first") == ""
    card = (tmp_path / "out" / "README.md").read_text()
    assert "It was not probed" in card and "linear only" in card and str(tmp_path) not in card
    assert '\n      "```c",\n' in card
    assert "already exists" in exported(classifier, 4, "first") and card == (tmp_path / "out/README.md").read_text()


def test_other_edits_and_widths_are_refused(tiny, tmp_path, command):
    OracleLEACE().fit(np.eye(48), np.arange(48) % 2).edit_.save(oracle := tmp_path / "oracle.safetensors")
    for eraser, message in {oracle: "needs each row's label", eraser_in(tmp_path, 20): "for 20 dimensions"}.items():
        assert message in command("export", eraser, "--model", tiny("gpt2"), "--out", tmp_path / "out").err
    assert "Give --model" in command("export", eraser_in(tmp_path), "--out", tmp_path / "out").err


def test_a_fair_runs_eraser_is_exported_from_its_folder(tmp_path, command):
    model = t.BertModel(t.BertConfig(**SHAPE))
    SentenceTransformer(save_with_tokenizer(model, tmp_path / "plain")).save(base := str(tmp_path / "base"))
    records = [{"text": f"{'dog' if at % 2 else 'cat'} {at}", "label": at % 3, "side": at % 2} for at in range(300)]
    run, out = tmp_path / "run", tmp_path / "out"
    options = ["--task", "label", "--protected", "side", "--model", base, "--pooling", "model"]
    assert command("fair", write_jsonl(tmp_path / "c.jsonl", records), *options, "--out", run).status == 0
    assert command("export", run, "--out", tmp_path / "plain-export").err == ""
    assert "the concept stays decodable" in command("export", run, "--eraser", "conditional", "--out", out).err
    assert "the concept stays decodable" in (out / "README.md").read_text()
    expected = open_run(run).eraser("conditional")(SentenceTransformer(base).encode(TEXTS))
    np.testing.assert_allclose(SentenceTransformer(str(out)).encode(TEXTS), expected, atol=1e-5)
    fitted_on = json.loads((out / "unprobe.json").read_text())["fitted_on"]
    assert (fitted_on["task"], fitted_on["given"]) == ("side", "label")

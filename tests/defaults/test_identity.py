"""A model's name stands for all that changes its vectors, on any day."""

import json
from datetime import datetime

import numpy as np
import pytest
import transformers as t
from planted import numbered_texts
from sentence_transformers import SentenceTransformer, SparseEncoder
from tiny_models import save_with_tokenizer
from transformers.utils import chat_template_utils

from unprobe import Encoder, UnprobeError, read_corpus, run_study

TURNS = "{% for message in messages %}{{ message.content }} . {% endfor %}"


def chat_model(tiny, folder, template):
    model = t.AutoModelForCausalLM.from_pretrained(tiny("llama"))
    return save_with_tokenizer(model, folder, framed=False, chat_template=template)


@pytest.fixture
def applying(command, tmp_path):
    """Probe a model, and give the function that applies that probe."""

    def probed(**model):
        study = {"model": model, "layers": [3], "erasing": False, "references": False}
        run_study(study, tmp_path / "run", corpus=read_corpus(numbered_texts([0, 1] * 30)))
        (tmp_path / "new.txt").write_text("a dog\nthe cat\n")
        return lambda name: command("apply", tmp_path / "run", tmp_path / "new.txt", "--out", tmp_path / name)

    return probed


def test_a_probe_refuses_a_changed_chat_template(tiny, tmp_path, applying):
    apply = applying(name=chat_model(tiny, tmp_path / "model", TURNS), chat=True, pooling="last")
    assert apply("before.csv").status == 0
    (tmp_path / "model" / "chat_template.jinja").write_text(f"big {TURNS}")
    assert "another model's" in apply("after.csv").err and not (tmp_path / "after.csv").exists()


def test_a_probe_refuses_a_changed_pooling_module(tiny, tmp_path, applying):
    SentenceTransformer(tiny("bert")).save(str(tmp_path / "model"))
    apply = applying(name=str(tmp_path / "model"), pooling="model")
    assert apply("before.csv").status == 0
    (path,) = tmp_path.glob("model/*Pooling/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pooling_mode": "max"}))
    assert "another model's" in apply("after.csv").err and not (tmp_path / "after.csv").exists()


@pytest.mark.filterwarnings("ignore::unprobe.UnprobeWarning")
def test_a_template_that_writes_the_date_gives_the_same_vectors_on_any_day(tiny, tmp_path, monkeypatch):
    folder = chat_model(tiny, tmp_path, "{{ strftime_now('%d %b %Y') }} " + TURNS)
    written, vectors = set(), []
    for year in (2031, 2047):
        monkeypatch.setattr(chat_template_utils, "datetime", type("Day", (), {"now": lambda y=year: datetime(y, 1, 2)}))
        turn = [{"role": "user", "content": "a dog"}]
        written.add(t.AutoTokenizer.from_pretrained(folder).apply_chat_template(turn, tokenize=False))
        vectors.append(Encoder(folder, chat=True).embed(["a dog"], [3])[3])
    assert len(written) == 2
    np.testing.assert_array_equal(*vectors)


def test_a_sparse_encoder_is_not_taken_for_a_mean_of_states(tiny, tmp_path):
    SparseEncoder(tiny("bert")).save(str(tmp_path))
    with pytest.raises(UnprobeError, match="no dense sentence embedding model"):
        Encoder(str(tmp_path), pooling="model").embed(["a dog"], [3])

"""The CUDA tests, a default `probe` and a layer's folds, on one device. It needs no network and no data.

The model has random weights and the texts are generated, so the accuracies say nothing of any real model.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from commands import PEERS, default_probe
from folds import folds_and_penalties
from timing import hardware, record
from tokenizers import Tokenizer, models, pre_tokenizers

from unprobe import Encoder
from unprobe.cli.display import show_table

SIZES = {"full": (2048, 5632, 22, 1500), "small": (128, 256, 4, 300)}
"""The model's width, neurons and layers, and the texts. The first has about a billion parameters."""
WORDS, TOPICS = 2000, 10


def generated_texts(count):
    """Each opens with one of a few phrases. A third of its other words are of its topic, which is its label."""
    generator = np.random.default_rng(0)
    topics, openings = generator.integers(TOPICS, size=count), generator.integers(WORDS, size=(8, 3))
    words = generator.integers(WORDS, size=(count, 12))
    words[:, ::3] = topics[:, None] * 20 + generator.integers(20, size=(count, 4))
    words = np.hstack([openings[generator.integers(8, size=count)], words])
    return pd.DataFrame({"text": [" ".join(f"w{word}" for word in row) for row in words], "label": topics})


def random_model(folder, width, neurons, layers, device):
    vocabulary = {word: at for at, word in enumerate(["<pad>", "<s>", "<unk>", *(f"w{at}" for at in range(WORDS))])}
    words = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"pad_token": "<pad>", "bos_token": "<s>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=len(vocabulary), hidden_size=width, intermediate_size=neurons, num_hidden_layers=layers,
        num_attention_heads=width // 64, num_key_value_heads=max(width // 512, 1), pad_token_id=0, bos_token_id=1,
    )  # fmt: skip
    torch.manual_seed(1)
    with torch.device(device):
        transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)


def rows_on(device, size, repeats):
    *shape, count = SIZES[size]
    frame, peers = generated_texts(count), {"a plain loop": (PEERS["a plain loop"][0], 3)}
    with tempfile.TemporaryDirectory() as folder:
        model = random_model(folder, *shape, device)
        of_two = frame.assign(label=frame["label"] % 2)
        yield from default_probe(of_two, model, f"{shape[2]} random layers", peers, 1, device)
        layer = shape[2] // 2
        X = Encoder(model, device=device).embed(frame["text"].tolist(), [layer])[layer]
    for classes in (2, 5):
        yield folds_and_penalties(X, frame["label"].to_numpy() % classes, repeats, device)


def main():
    has_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if has_gpu else "cpu")
    parser.add_argument("--size", choices=SIZES, default="full" if has_gpu else "small")
    parser.add_argument("--repeats", type=int, default=1, help="timings of each side of the folds")
    options = parser.parse_args()
    tests_failed = pytest.main(["-q", "-m", "cuda", str(Path(__file__).resolve().parents[1] / "tests")])
    name = torch.cuda.get_device_name(options.device) if options.device.startswith("cuda") else options.device
    rows = [{"Device": name} | row for row in rows_on(options.device, options.size, options.repeats)]
    print(hardware())
    show_table(list(rows[0]), [list(row.values()) for row in rows])
    if options.device != "cpu":
        record("gpu", rows)
    if tests_failed or any("DISAGREE" in row["Agreement"] for row in rows):
        raise SystemExit("A test failed, or an answer disagrees with the peer's.")


if __name__ == "__main__":
    main()

"""Whole studies of vectors that are planted in the cache, in place of a model's. Each layer is another draw."""

import math

import numpy as np
import transformers
from tokenizers import Tokenizer, models

from unprobe import Encoder, open_run, run_study
from unprobe.activations.cache import write_with_checksum
from unprobe.analyses.labels import Labels
from unprobe.analyses.references import CODE_LENGTH


def planted_run(corpus, tasks, draws, folder, **settings):
    """`draws` has the vectors of each layer, shape (rows, width)."""
    draws, cache = iter(draws), folder / "cache"
    first = next(draws)
    encoder = Encoder(_stand_in(folder / "model", first.shape[1]), cache=cache)
    entry = (writer := encoder._writer(encoder._inputs(corpus), edited=False)).entry
    entry.describe(writer.manifest([], 0.0))
    layers = []
    for layer, X in enumerate((X for part in ([first], draws) for X in part), 1):
        write_with_checksum(entry.layer_path(layer), X.shape, np.float32, [X])
        layers.append(layer)
    study = {"model": {"name": str(folder / "model")}, "tasks": tasks, "layers": layers, "references": False}
    run_study(study | {"seeds": [0], **settings}, folder / "run", corpus=corpus, cache=cache)
    for layer in layers:
        entry.layer_path(layer).unlink()
    return open_run(folder / "run")


def _stand_in(folder, width):
    """A model that is never run, and so needs no weights."""
    transformers.BertConfig(hidden_size=width, num_hidden_layers=1000, num_attention_heads=1).save_pretrained(folder)
    Tokenizer(models.WordLevel({"a": 0}, unk_token="a")).save(str(folder / "tokenizer.json"))
    return folder


def two_codes(corpus, tasks, width, seed, dimensions=None, degrees=90, strength=1.0):
    """A random vector for each tag of the two tasks, and standard normal noise.

    With no `dimensions`, both codes may use the whole space. Otherwise each has a subspace of that many, and every
    principal angle between the two is `degrees`.
    """
    labels, generator, size = Labels.of(corpus, tasks), np.random.default_rng(seed), dimensions or width
    first, second = (
        strength * CODE_LENGTH / size**0.5 * generator.normal(size=(len(labels.classes[task]), size)) for task in tasks
    )
    if dimensions:
        own, other = np.split(np.linalg.qr(generator.normal(size=(width, 2 * size)))[0].T, 2)
        angle = math.radians(degrees)
        first, second = first @ own, second @ (math.cos(angle) * own + math.sin(angle) * other)
    noise = generator.standard_normal((labels.sizes.sum(), width), np.float32)
    return (
        noise + first[labels.column(tasks[0])].astype(np.float32) + second[labels.column(tasks[1])].astype(np.float32)
    )

"""Work that runs the model: encoding, the amnesic sweep and a whole study."""

import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from timing import comparison, side_by_side, timed

from unprobe import Encoder, RandomProjection, run_study
from unprobe.analyses.interventions.scoring import Intervention, LanguageScorer
from unprobe.analyses.interventions.spec import MODES
from unprobe.jobs.cluster import open_executor
from unprobe.models.language_model import LanguageModel, Reader
from unprobe.models.source import ModelSource

MODEL = "google-bert/bert-base-uncased"


@torch.no_grad()
def _plain_loop(model, tokenizer, sentences):
    rows = []
    for start in range(0, len(sentences), 32):
        batch = tokenizer(sentences[start : start + 32], is_split_into_words=True, padding=True, return_tensors="pt")
        states = torch.stack(model(**batch, output_hidden_states=True).hidden_states, dim=2)
        for at, words in enumerate(sentences[start : start + 32]):
            rows += [states[at, slice(*batch.word_to_tokens(at, word))].mean(dim=0) for word in range(len(words))]
    return torch.stack(rows)


def _matrix_product_rate():
    """The best rate seen for a product of the size that the model's feed-forward layers make."""
    rows, weights = torch.randn(2048, 768), torch.randn(3072, 768)
    out = torch.empty(2048, 3072)
    best = min(timed(lambda: [torch.mm(rows, weights.T, out=out) for _ in range(10)]).seconds for _ in range(3))
    return 10 * 2 * rows.numel() * len(weights) / best


def _encode_afresh(corpus, model):
    with tempfile.TemporaryDirectory() as cache:
        encoder = Encoder(MODEL, cache=cache, device="cpu")
        encoder.model = model
        return np.array(encoder.encode(corpus)[12, "test"])


def encoding(corpus, activations, repeats):
    model, tokenizer = Encoder(MODEL, device="cpu").model, transformers.AutoTokenizer.from_pretrained(MODEL)
    sentences = [list(words) for split in corpus.splits for words in corpus.model_words(split)]
    ours, peer = side_by_side(
        lambda: _encode_afresh(corpus, model), lambda: _plain_loop(model, tokenizer, sentences), repeats
    )
    difference = np.abs(ours.answer - peer.answer[-len(ours.answer) :, 12].numpy()).max()
    distinct = [list(words) for words in dict.fromkeys(map(tuple, sentences))]
    tokens = sum(map(len, tokenizer(distinct, is_split_into_words=True)["input_ids"]))
    weights = sum(m.weight.numel() for m in model.encoder.modules() if isinstance(m, torch.nn.Linear))
    share = 2 * weights * tokens / ours.seconds / _matrix_product_rate()
    check = f"largest difference {difference:.0e}"
    row = comparison("Encoding 13 layers", "a plain loop", ours, peer, 1.8, check, difference < 1e-3)
    row["Ratio"] += f"; {share:.0%} of the matrix-product rate"
    row["Target"] += f"; 75%, {'met' if share >= 0.75 else 'missed'}"
    yield row


def _amnesic(model, passages, tags, mode, repeats):
    removal = RandomProjection(rank=16).fit(np.zeros((2, 768))).projection_
    conditions = [Intervention({layer: removal}) for layer in range(13)]

    def losses(shared):
        scored = LanguageScorer(model, passages, tags, MODES[mode], shares_lower_layers=shared).score(conditions)
        return np.stack([predictions.losses for predictions in scored.edited])

    ours, peer = side_by_side(lambda: losses(shared=True), lambda: losses(shared=False), repeats)
    difference = np.abs(ours.answer - peer.answer).max()
    name, check = f"Amnesic sweep, {mode}", f"largest difference {difference:.0e}"
    return comparison(name, "a full pass a condition", ours, peer, 1.5, check, difference < 1e-3)


def amnesic(corpus, activations, repeats):
    model = LanguageModel(Reader(ModelSource.of(MODEL)), torch.device("cpu"))
    tags = np.unique(corpus.labels("sem", "test"), return_inverse=True)[1]
    for mode, sentences in (("unmasked", 40), ("masked", 8)):
        yield _amnesic(model, model.passages(corpus.model_words("test"), range(sentences)), tags, mode, repeats)


def study(corpus, data, out=None):
    """One worker a core, from cached activations to the report. `out` keeps the run, and must be new."""
    model = Encoder(MODEL, device="cpu").model
    encode, workers = timed(lambda: _encode_afresh(corpus, model)), torch.get_num_threads()

    def whole():
        with tempfile.TemporaryDirectory() as scratch, open_executor(workers, None) as executor:
            return run_study({"corpus": {"path": str(data)}}, out or Path(scratch), executor=executor, device="cpu")

    run = timed(whole)
    ratio = run.seconds / encode.seconds
    yield {
        **{"Work": f"Default study, 13 layers, {workers} workers", "Against": "encoding the corpus"},
        **{
            "Ours (s)": f"{run.seconds:.0f}",
            "Theirs (s)": f"{encode.seconds:.0f}",
            "Ratio": f"{ratio:.1f} times as long",
        },
        "Target": f"30 at most, {'met' if ratio <= 30 else 'missed'}",
        "Agreement": f"{run.answer['converged'].sum()} of {len(run.answer)} probes converged",
    }

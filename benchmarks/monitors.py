"""Monitors of high-stakes requests, on the requests as they are and on the same ones buried in other text."""

import json
import random
import tempfile

import pandas as pd

import unprobe
from unprobe.metrics.estimate import Interval
from unprobe.report.phrases import interval

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STUDY = {"tasks": "labels", "split_by": "pair_id", "roles": "user", "layers": 12, "probes": "max,attention"}
TITLES = {"linear": "Linear, on the mean", "max": "Max", "attention": "Attention", "tfidf": "TF-IDF"}
SENTENCES, WORDS = 8, range(12, 29)


def buried(chats, treebank):
    """Each request in the middle of sentences from the treebank."""
    lines = (line for path in sorted(treebank.glob("*.conllu")) for line in path.read_text("utf-8").splitlines())
    sentences = [line.removeprefix("# text = ").strip() for line in lines if line.startswith("# text = ")]
    sentences, generator = [each for each in sentences if len(each.split()) in WORDS], random.Random(0)

    def bury(chat):
        *earlier, request = json.loads(chat)
        around = generator.sample(sentences, SENTENCES)
        around.insert(SENTENCES // 2, request["content"])
        return [*earlier, request | {"content": " ".join(around)}]

    return chats[["pair_id", "labels"]].assign(inputs=chats["inputs"].map(bury))


def short_and_buried(data):
    path = data / "high-stakes" / "chats.jsonl"
    sets = {"buried": buried(pd.read_json(path, lines=True), data / "ud-english-ewt")}
    with tempfile.TemporaryDirectory() as out:
        monitor = {"positive": "high-stakes", "fpr": 0.1, "eval": sets, "references": False}
        table = unprobe.probe(path, model=MODEL, out=out, **STUDY, **monitor).table("monitor")
    for row in table.to_dict("records"):
        recall, fpr = (Interval(row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in ("recall", "fpr"))
        yield {
            "Requests": "Short" if row["eval_set"] == "test" else "Buried",
            "Probe": TITLES[row["probe"]],
            "AUC": f"{row['auc']:.2f}",
            "Recall %": interval(recall, digits=0),
            "False positives %": interval(fpr, digits=0),
        }

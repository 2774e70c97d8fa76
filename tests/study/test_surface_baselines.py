"""TF-IDF and length stand beside every probe of labelled texts."""

import numpy as np
import pandas as pd
import pytest
from planted import with_signal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unprobe
from unprobe.measure.verdicts import Limit
from unprobe.metrics.estimate import Interval

pytestmark = pytest.mark.cross_validates
ROWS = 200
LABELS = np.arange(ROWS) % 2


def texts(is_marked, seed=0, words=None, separator=" "):
    """Twelve random words each, and one that says `is_marked`."""
    generator, words = np.random.default_rng(seed), words or [f"word{number}" for number in range(60)]
    return [separator.join([*generator.choice(words[2:], 12), words[int(mark)]]) for mark in is_marked]


def study(text, strength, **options):
    frame = pd.DataFrame({"text": text, "label": LABELS})
    arrays = {1: with_signal(LABELS, strength, 1)}
    return unprobe.probe(frame, activations=arrays, references=False, repeats=1, split_by="_", **options)


def accuracies(run):
    return run.table("baselines").query("eval_set == 'test'").set_index("baseline")["accuracy"]


def test_tfidf_is_scikit_learns_on_the_same_folds_and_on_another_set():
    noisy = LABELS ^ (np.random.default_rng(0).random(ROWS) < 0.2)
    own, other = np.array(texts(noisy)), pd.DataFrame({"text": texts(noisy, seed=5), "label": LABELS})
    run = study(own, 6, eval={"new": other}, eval_activations={"new": {1: with_signal(LABELS, 6, 2)}})
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(C=10))
    fold, guessed = run.predictions()["fold"].to_numpy(), np.empty(ROWS)
    for number in range(5):
        guessed[fold == number] = model.fit(own[fold != number], LABELS[fold != number]).predict(own[fold == number])
    assert accuracies(run)["tfidf"] == pytest.approx(np.mean(guessed == LABELS))
    elsewhere = run.table("baselines").query("eval_set == 'new'").set_index("baseline")["accuracy"]
    assert elsewhere["tfidf"] == pytest.approx(model.fit(own, LABELS).score(other["text"], LABELS))
    finding = run.findings[0]
    assert "The model is ahead of TF-IDF." in finding.claim and "no better" not in finding.summary
    assert finding.figures["over_strongest"].value == pytest.approx(
        finding.figures["accuracy"].value - accuracies(run)["tfidf"]
    )
    assert not list(run.folder.glob("jobs/words-*"))


@pytest.mark.parametrize(
    ("strength", "claim", "summary"),
    [(2, "behind", "it is worse"), (12, "not clearly ahead of", "it may be no better")],
)
def test_a_model_that_does_not_beat_the_words_is_told_so(strength, claim, summary):
    finding = study(texts(LABELS), strength).findings[0]
    assert finding.verdict == "reads" and f"{claim} TF-IDF" in finding.claim and summary in finding.summary


def test_a_script_with_no_spaces_has_words_and_a_length():
    characters = [chr(0x4E00 + number) for number in range(60)]
    assert accuracies(study(texts(LABELS, words=characters, separator=""), 2))["tfidf"] > 0.95
    longer = [
        text[: 6 + 6 * label] for text, label in zip(texts(LABELS, words=characters, separator=""), LABELS, strict=True)
    ]
    run = study(longer, 2)
    assert accuracies(run)["length"] == 1 and "the strongest baseline, length alone" in run.findings[0].claim


def test_a_chats_words_are_those_of_its_messages():
    chats = [[{"role": "user", "content": f"{text}\n"}] for text in texts(LABELS ^ (np.arange(ROWS) % 7 == 0))]
    assert accuracies(study(chats, 2)).equals(accuracies(study([f"{chat[0]['content']}" for chat in chats], 2)))


def test_a_table_with_no_text_has_neither():
    run = unprobe.probe(pd.DataFrame({"label": LABELS}), activations={1: with_signal(LABELS, 2, 1)}, repeats=1)
    assert run.table("baselines")["baseline"].tolist() == ["majority"]


def test_the_rows_that_would_settle_it_are_those_of_a_power_calculation():
    # 4 points, with a standard error of 5 on 100 rows: 80% power needs (2.8 * 5 / 4) ** 2 times as many.
    assert Limit.of(Interval(0.04, -0.058, 0.138), 100) == Limit(0.138, 1200)
    assert Limit.of(Interval(0, -0.02, 0.02), 100) == Limit(0.02, None)
    assert Limit.of(Interval(-0.04, -0.138, 0.058), 100, either_way=True) == Limit(0.138, 1200)

"""What the labels say with no model at all: baselines to beat, and how far two tag sets overlap."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from unprobe.probes.metrics import measure, public
from unprobe.study.labels import Labels


def _most_frequent_given(keys: np.ndarray, y: np.ndarray, labels: Labels) -> np.ndarray:
    """Test predictions. A tie goes to the commoner tag, and a key that train lacks to the commonest."""
    train = labels.rows("train")
    frequency = np.bincount(y[train])
    counts = pd.DataFrame({"key": keys[train], "tag": y[train]}).value_counts().reset_index()
    counts["frequency"] = frequency[counts["tag"]]
    best = counts.sort_values(["count", "frequency", "tag"], ascending=[True, True, False]).drop_duplicates(
        "key", keep="last"
    )
    table = np.full(keys.max() + 1, frequency.argmax())
    table[best["key"]] = best["tag"]
    return table[keys[labels.rows("test")]]


def baselines(labels: Labels, tasks: list[str], by_word: bool) -> list[dict[str, Any]]:
    rows = []
    for task in tasks:
        y = labels.codes(task)
        keys: list[tuple[str, str | None, np.ndarray]] = [("majority", None, np.zeros_like(y))]
        keys += [("word", None, labels.word_types)] if by_word else []
        keys += [("tag", other, labels.codes(other)) for other in tasks if other != task]
        for baseline, given, key in keys:
            scores = measure(y[labels.rows("test")], _most_frequent_given(key, y, labels), labels.sentence_ids("test"))
            shown = {name: value for name, value in public(scores).items() if not name.startswith("cross_entropy")}
            rows.append({"task": task, "baseline": baseline, "given": given, **shown})
    return rows


def label_overlap(labels: Labels, tasks: list[str]) -> list[dict[str, Any]]:
    """Plug-in estimates on train, in bits."""
    train = {task: labels.codes(task)[labels.rows("train")] for task in tasks}
    return [
        {
            "first": first,
            "second": second,
            "mutual_information": float(mutual_info_score(train[first], train[second]) / np.log(2)),
            "first_entropy": float(entropy(np.bincount(train[first]), base=2)),
            "second_entropy": float(entropy(np.bincount(train[second]), base=2)),
        }
        for first, second in combinations(tasks, 2)
    ]

"""Another set gets no verdict from groups that the probe was trained on."""

import numpy as np
import pandas as pd
import pytest

import unprobe

pytestmark = pytest.mark.cross_validates

GROUPS, ROWS = 60, 4


def speakers(seed, first):
    """A speaker's rows share a label and a voice. Dimension 0 has the label for every speaker."""
    ids = np.repeat(np.arange(first, first + GROUPS), ROWS)
    voices = np.random.default_rng(first).normal(size=(GROUPS, 16))[ids - first]
    X = voices + 0.1 * np.random.default_rng(seed).normal(size=voices.shape)
    X[:, 0] += 6 * (ids % 2)
    return pd.DataFrame({"speaker": [f"s{each}" for each in ids], "label": np.array(["no", "yes"])[ids % 2]}), X


@pytest.mark.parametrize(("first", "verdict"), [(0, "copies of train"), (GROUPS, "reads")])
def test_only_new_groups_show_transfer_but_a_monitor_scores_the_others_out_of_fold(tmp_path, first, verdict):
    for name, (frame, X) in {"own": speakers(0, 0), "other": speakers(1, first)}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
        np.savez(tmp_path / f"{name}.npz", **{"1": X})
    run = unprobe.probe(
        tmp_path / "own.csv",
        activations=tmp_path / "own.npz",
        tasks="label",
        split_by="speaker",
        positive="yes",
        fpr=0.3,
        eval={"other": tmp_path / "other.csv"},
        eval_activations={"other": tmp_path / "other.npz"},
    )
    assert run.table("transfer").query("eval_set == 'other'")["verdict"].tolist() == [verdict]
    monitor = run.table("monitor").query("eval_set == 'other'")
    assert monitor["is_out_of_fold"].tolist() == [first == 0] and monitor["rows_without_copies"].isna().all()

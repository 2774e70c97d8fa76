import json

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from samples import clusters
from sklearn.exceptions import NotFittedError

from unprobe import LEACE, LinearProbe, Projection, UnprobeError, load
from unprobe.saved import Origin, Saved

X, Y = clusters()


@pytest.mark.parametrize(
    "labels",
    [Y, Y > 1, Y.astype(float), np.array(["S\\NP", "é", "007", "=A1"])[Y], np.array(list("abcd"), dtype=object)[Y]],
    ids=["integers", "booleans", "floats", "strings", "objects"],
)
def test_a_loaded_probe_gives_the_same_answers(labels, tmp_path):
    probe = LinearProbe(C=2.0).fit(X, labels)
    probe.save(tmp_path / "probe.safetensors")
    loaded = load(tmp_path / "probe.safetensors")
    np.testing.assert_array_equal(loaded.predict_proba(X), probe.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict(X), probe.predict(X), strict=True)
    assert (loaded.get_params(), loaded.converged_, loaded.origin_) == (probe.get_params(), True, None)
    with pytest.raises(UnprobeError, match="expecting 12 features"):
        loaded.predict(X[:, :5])


def test_the_file_says_what_the_probe_reads_until_it_is_fitted_again(tmp_path):
    frame = pd.DataFrame(X).add_prefix("d")
    probe = LinearProbe().fit(frame, Y)
    probe.origin_ = Origin("a/model", "abc", 3, "last", False, False, "float32", "word", "upos")
    probe.save(tmp_path / "probe")
    with safe_open(tmp_path / "probe", "np") as file:
        metadata = file.metadata()
    assert (metadata["unprobe_format"], json.loads(metadata["classes"])) == ("1", [0, 1, 2, 3])
    assert json.loads(metadata["origin"]).items() >= {"model": "a/model", "revision": "abc", "layer": 3}.items()
    loaded = load(tmp_path / "probe")
    assert loaded.origin_ == probe.origin_ and loaded.score(frame, Y) == probe.score(frame, Y)
    assert loaded.fit(X, Y).origin_ is None


def test_load_tells_edits_from_probes_and_from_what_it_does_not_know(tmp_path):
    LEACE().fit(X, Y).projection_.save(tmp_path / "edit")
    assert isinstance(load(tmp_path / "edit"), Projection)
    LinearProbe().fit(X, Y).save(tmp_path / "probe")
    with pytest.raises(UnprobeError, match="kind 'linear'"):
        Projection.load(tmp_path / "probe")
    for kind, message in (("from the future", "Upgrade unprobe"), ("linear", "damaged")):
        Saved(kind, {"weights": X}, {}).write(tmp_path / "other")
        with pytest.raises(UnprobeError, match=message):
            load(tmp_path / "other")
    with pytest.raises(NotFittedError):
        LinearProbe().save(tmp_path / "unfitted")

"""The threshold's promise, where the true false-positive rate is known exactly."""

import numpy as np
import pytest
from scipy import stats

from unprobe import LinearProbe, UnprobeError, load
from unprobe.probes.alarm import certified_rank, certified_threshold, negatives_needed

CALIBRATIONS = 500
MOST_EXCEEDING = stats.binom.ppf(0.99, CALIBRATIONS, 0.05)


def exceeding(fpr, groups, size, shared, told=True):
    """How many calibrations have a true rate above `fpr`. Scores are standard normal, and a group shares a part."""
    generator, found = np.random.default_rng(0), 0
    for _ in range(CALIBRATIONS):
        own = np.repeat(np.arange(groups), generator.integers(1, size + 1, groups))
        scores = shared**0.5 * generator.normal(size=groups)[own] + (1 - shared) ** 0.5 * generator.normal(
            size=len(own)
        )
        found += stats.norm.sf(certified_threshold(scores, own if told else np.arange(len(own)), fpr)) > fpr
    return found


@pytest.mark.parametrize(("fpr", "negatives"), [(0.05, 59), (0.01, 299), (0.05, 1000)])
def test_the_rate_is_exceeded_in_a_twentieth_of_calibrations_and_no_fewer(fpr, negatives):
    assert 10 <= exceeding(fpr, negatives, size=1, shared=0) <= MOST_EXCEEDING


def test_it_holds_for_groups_only_because_they_count_once():
    assert exceeding(0.05, 100, size=12, shared=0.9) <= MOST_EXCEEDING
    assert exceeding(0.05, 100, size=12, shared=0.9, told=False) > 3 * MOST_EXCEEDING


def test_a_text_that_is_much_of_the_traffic_is_not_flagged_for_being_one_group():
    scores, groups = np.r_[np.arange(1000.0), np.full(300, 2000)], np.r_[np.arange(1000), np.full(300, -1)]
    assert certified_threshold(scores, groups, 0.05) > 2000


def test_the_counts_are_the_beta_distributions():
    assert (negatives_needed(0.01), negatives_needed(0.05)) == (299, 59)
    for fpr, rank in [(0.01, 1), (0.05, 4), (0.2, 30)]:
        needed = negatives_needed(fpr, rank)
        assert stats.beta.sf(fpr, rank, needed + 1 - rank) <= 0.05 < stats.beta.sf(fpr, rank, needed - rank)
        assert (certified_rank(needed - 1, fpr), certified_rank(needed, fpr)) == (rank - 1, rank)


def test_any_classifier_takes_a_threshold_keeps_it_in_its_file_and_loses_it_when_fitted_again(tmp_path):
    generator, y = np.random.default_rng(0), np.arange(300) % 3
    X, negatives = generator.normal(size=(300, 4)) + 4 * np.eye(4)[y], generator.normal(size=(59, 4))
    probe = LinearProbe().fit(X, y)
    with pytest.raises(UnprobeError, match=r"needs 59 negatives .* there are 30"):
        probe.set_threshold(negatives, positive=[1, 2], fpr=0.05, groups=np.arange(59) // 2)
    probe.set_threshold(negatives, positive=[1, 2], fpr=0.05).save(tmp_path / "probe.safetensors")
    chances = probe.predict_proba(negatives)
    assert probe.alarm_.threshold == pytest.approx(np.log(chances[:, 1:].sum(axis=1) / chances[:, 0]).max(), abs=2e-4)
    assert load(tmp_path / "probe.safetensors").alarm_ == probe.alarm_ and not probe.flag(negatives).any()
    with pytest.raises(UnprobeError, match="has no threshold"):
        probe.fit(X, y).flag(X)

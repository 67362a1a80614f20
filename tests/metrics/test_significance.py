import numpy as np
import pytest

from benchmarks.calibration import CASES, rejection_rate, sparse_bleu_rejection_rate
from vstory.metrics import score
from vstory.metrics.catalogue import Metric
from vstory.metrics.significance import Bootstrap, holm

MEAN = Metric("mean", "mean", scale=1)


def resampled(bootstrap, *seeds):
    return bootstrap.resample(MEAN, [np.column_stack([s, np.ones(len(s))]) for s in seeds])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_systems_that_do_not_differ_are_told_apart_in_about_5_percent_of_trials(case):
    assert 0.025 < rejection_rate(case, trials=1000) < 0.07


def test_two_stories_can_prove_nothing():
    bootstrap = Bootstrap(["a", "b"], 100)
    assert resampled(bootstrap, [9, 9]).minus(resampled(bootstrap, [1, 1])).p > 0.4


def test_pairing_finds_a_small_steady_gain():
    rng = np.random.default_rng(0)
    base, bootstrap = rng.normal(5, 1, 100), Bootstrap(list(map(str, range(100))), 1000)
    worse, better = (
        resampled(bootstrap, base),
        resampled(bootstrap, base + rng.normal(0.05, 0.05, 100)),
    )
    assert better.estimate().low < worse.estimate().value  # the intervals overlap
    assert better.minus(worse).is_gain
    assert not worse.minus(better).is_gain
    assert worse.minus(worse).p == 1


def test_intervals_cover_the_truth_in_95_percent_of_trials():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(list(map(str, range(15))), 1000)
    estimates = [resampled(bootstrap, rng.normal(5, 1, 15)).estimate() for _ in range(600)]
    assert 0.92 < np.mean([each.low < 5 < each.high for each in estimates]) < 0.98


def test_seeds_give_a_mean_and_a_spread():
    estimate = resampled(Bootstrap(["a", "b"], 100), [1, 1], [2, 2], [3, 3]).estimate()
    assert (estimate.value, estimate.spread) == (2, 1)


def test_one_film_supports_no_interval_and_no_test():
    bootstrap = Bootstrap(["film"] * 3, 100)
    first, second = resampled(bootstrap, [4, 5, 6]), resampled(bootstrap, [1, 2, 3])
    assert (first.estimate().low, first.minus(second).p) == (None, None)


def test_sparse_bleu_is_told_apart_no_more_often():
    assert sparse_bleu_rejection_rate(30, trials=500) < 0.07


def test_systems_that_differ_in_two_stories_have_p_of_a_half():
    references = {n: [f"w{n} a b c d e"] for n in range(30)}
    worse = {n: f"w{n} a b x d e" for n in range(30)}
    better = worse | {n: f"w{n} a b c x e" for n in (0, 1)}
    summary = score({"a": better, "b": worse}, references, metrics="bleu").summary()
    assert summary.compare("a", "b")["bleu_4"].p == 0.5


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([0.7, 0.6]) == [1, 1]

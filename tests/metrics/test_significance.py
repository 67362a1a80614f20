import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.calibration import CASES, rejection_rate, sparse_bleu_rejection_rate
from vstory.metrics import score
from vstory.metrics.base import Metric
from vstory.scoring.controls import control_tests
from vstory.scoring.significance import Bootstrap, Summary, holm

MEAN = Metric("mean", "mean", scale=1)


def resampled(bootstrap, *seeds):
    return bootstrap.resample(MEAN, [np.column_stack([s, np.ones(len(s))]) for s in seeds])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_systems_that_do_not_differ_are_told_apart_in_about_5_percent_of_trials(case):
    assert 0.02 < rejection_rate(CASES[case], trials=600) < 0.08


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


def test_few_films_get_no_interval():
    for films, has_interval in ((2, False), (5, False), (6, True)):
        estimate = resampled(Bootstrap(list("abcdef")[:films], 200), range(films)).estimate()
        assert (estimate.low is not None) == has_interval


def test_one_seed_had_its_luck_too_but_copies_of_a_file_had_none():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(list(map(str, range(100))), 2000)
    base = rng.normal(5, 1, 100)
    seeds = resampled(bootstrap, base + 0.8, base + 1, base + 1.2)
    fixed = bootstrap.resample(MEAN, [np.column_stack([base, np.ones(100)])], is_fixed=True)
    assert seeds.minus(resampled(bootstrap, base, base, base)).p == seeds.minus(fixed).p
    assert seeds.minus(resampled(bootstrap, base)).p > 2 * seeds.minus(fixed).p


def test_a_p_below_the_reach_of_the_draws_is_not_their_floor():
    bootstrap = Bootstrap(list(map(str, range(100))), 2000)
    signs = np.where(np.arange(100) < 72, 1, -1)
    p = resampled(bootstrap, 5 + signs).minus(resampled(bootstrap, np.full(100, 5))).p
    assert 1 / 3 < p / binomtest(72, 100).pvalue < 3


@pytest.mark.parametrize(("films", "differing"), [(5, 5), (30, 3)])
def test_seeds_make_no_p_smaller_than_the_films_allow(films, differing):
    bootstrap, base = Bootstrap(list(map(str, range(films))), 2000), np.ones(films)
    gain = 5.0 * (np.arange(films) < differing)
    seeds = resampled(bootstrap, *(base + share * gain for share in (0.99, 1, 1.01)))
    assert seeds.minus(resampled(bootstrap, base, base)).p >= 2 / 2**differing


def test_a_run_meets_its_own_wrong_images_seed_by_seed():
    rng, names = np.random.default_rng(0), list(map(str, range(200)))
    base = rng.normal(3, 0.3, 200)

    def p(gaps):
        right = [base + luck for luck in (0, 0.03, 0.06)]
        wrong = [seed + rng.normal(gap, 0.02, 200) for seed, gap in zip(right, gaps, strict=True)]
        rows = {
            row: [{"mean": np.column_stack([seed, np.ones(200)])} for seed in seeds]
            for row, seeds in (("run", right), ("control_wrong_images_run", wrong))
        }
        tests = control_tests(Summary(rows, {"mean": MEAN}, Bootstrap(names, 2000)), ["run"])
        return tests["run"]["control_wrong_images_run"]["mean"].p

    assert p([0.04, 0.04, 0.04]) < 0.01
    assert p([0.12, 0, 0]) > 0.05  # one lucky seed proves nothing

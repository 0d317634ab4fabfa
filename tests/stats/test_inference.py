"""Intervals and tests against worked cases, brute force and their invariants."""

import math

import numpy as np
import pytest
from scipy import stats

import calibrant as cal
from calibrant.stats import tails

METHODS = ["kuiper", "spiegelhalter", "hosmer_lemeshow"]
MODEL = cal.simulate(1_500, confidence=1.25)


def figures(y, p, **design):
    error, line = cal.calibration_error(y, p, **design), cal.calibration_line(y, p, **design)
    tests = [cal.calibration_test(y, p, method=method, **design).pvalue for method in METHODS]
    slope = line.slope
    return [error.value, error.low, error.high, error.noise_floor, slope.low, slope.high, *tests]


def test_tied_forecasts_are_pooled():
    assert cal.calibration_test([1] * 500 + [0] * 500, [0.5] * 1_000).statistic == 0


def test_hosmer_lemeshow_worked_case():
    y, p = [1] * 3 + [0] * 7 + [1] * 7 + [0] * 3, [0.2] * 10 + [0.8] * 10
    test = cal.calibration_test(y, p, method="hosmer_lemeshow")
    assert (test.statistic, test.df) == (pytest.approx(1.25), 2)
    assert test.pvalue == pytest.approx(stats.chi2.sf(1.25, 2))


def test_statistics_by_their_formulas():
    y, p = MODEL.outcome, MODEL.forecast
    path = np.append(0, np.cumsum((y - p)[np.argsort(p)]))
    assert cal.calibration_test(y, p).statistic == pytest.approx(
        np.ptp(path) / (p @ (1 - p)) ** 0.5
    )
    z = (y - p) @ (1 - 2 * p) / ((1 - 2 * p) ** 2 @ (p * (1 - p))) ** 0.5
    assert cal.calibration_test(y, p, method="spiegelhalter").statistic == pytest.approx(z)


@pytest.mark.parametrize("method", METHODS)
def test_degenerate_forecasts_give_no_nan(method):
    for y, p in [([0, 1, 0, 1], [0.5] * 4), ([0, 1], [0, 1]), ([1], [1])]:
        test = cal.calibration_test(y, p, method=method)
        assert (test.statistic, test.pvalue) == (0, 1)
    certain_and_wrong = cal.calibration_test([0, 1], [0, 0], method=method)
    assert (abs(certain_and_wrong.statistic), certain_and_wrong.pvalue) == (math.inf, 0)


def test_counts_are_cases():
    count = np.random.default_rng(0).integers(0, 4, 1_500)
    y, p = MODEL.outcome, MODEL.forecast
    assert figures(y, p, count=count) == pytest.approx(figures(y.repeat(count), p.repeat(count)))


def test_the_scale_of_weights_does_not_matter():
    y, p = MODEL.outcome, MODEL.forecast
    assert figures(y, p, sample_weight=np.full(1_500, 7e150)) == pytest.approx(figures(y, p))


def test_row_order_and_cluster_names_do_not_matter():
    rng = np.random.default_rng(0)
    cluster, weight, order = rng.integers(0, 90, 1_500), rng.random(1_500), rng.permutation(1_500)
    y, p = MODEL.outcome, MODEL.forecast.round(2)
    renamed = (cluster[order] * 7).astype(str)
    shuffled = figures(y[order], p[order], cluster=renamed, sample_weight=weight[order])
    assert shuffled == pytest.approx(figures(y, p, cluster=cluster, sample_weight=weight))


def test_clusters_undo_repeated_rows():
    y, p = MODEL.outcome, MODEL.forecast
    repeated = figures(y.repeat(10), p.repeat(10), cluster=np.arange(1_500).repeat(10))
    *plain, hosmer_lemeshow = figures(y, p)
    assert repeated[:-1] == pytest.approx(plain, abs=4e-3)
    # Each of its groups estimates a variance from 150 clusters, so chi-square gives way to F.
    statistic = stats.chi2.isf(hosmer_lemeshow, 10)
    assert repeated[-1] == pytest.approx(stats.f.sf(statistic / 10, 10, 149), abs=4e-3)


def test_one_cluster_proves_nothing():
    model = cal.simulate(5_000, shift=1)
    audit = cal.audit(model.outcome, model.forecast, cluster=np.zeros(5_000))
    assert (audit.verdict, audit.gap_detected) == ("inconclusive", False)


def test_hard_labels_with_opposite_errors_do_not_cancel():
    p = np.repeat([0.0, 1.0], 500)
    y = np.abs(p - (np.arange(1_000) % 5 == 0))
    error = cal.calibration_error(y, p)
    assert 0.15 < error.low < error.value == pytest.approx(0.2)


def test_no_events_still_leave_room_above():
    assert cal.calibration_error(np.zeros(1_000), np.full(1_000, 1e-6)).high > 3 / 1_000


@pytest.mark.parametrize("base_rate", [0.5, 0.005])
def test_noise_floor_is_what_a_perfect_model_shows(base_rate):
    rng = np.random.default_rng(0)
    p = cal.simulate(2_000, base_rate=base_rate).forecast
    errors = [cal.calibration_error(rng.random(2_000) < p, p) for _ in range(400)]
    assert errors[0].noise_floor == pytest.approx(np.mean([e.value for e in errors]), rel=0.05)


def test_mean_deviation_of_a_binomial():
    for n, p in [(1, 0.3), (7, 0.5), (40, 0.01), (500, 0.9)]:
        k = np.arange(n + 1)
        expected = stats.binom.pmf(k, n, p) @ np.abs(k / n - p)
        assert tails.binomial_mean_deviation(np.array(n), np.array(p)) == pytest.approx(expected)


def test_range_of_brownian_motion_has_its_known_mean():
    grid = np.arange(0.005, 8, 0.01)
    mean = sum(tails.brownian_range_tail(z, math.inf) for z in grid) * 0.01
    assert mean == pytest.approx(math.sqrt(8 / math.pi), abs=1e-4)


def test_auc_interval_is_delongs():
    y, p = MODEL.outcome, MODEL.forecast.round(1)
    wins = np.sign(p[y][:, None] - p[~y]) / 2 + 0.5
    variance = wins.mean(1).var(ddof=1) / y.sum() + wins.mean(0).var(ddof=1) / (~y).sum()
    (auc,) = cal.ranking(y, p).auc.values()
    assert auc.high - auc.value == pytest.approx(1.96 * variance**0.5, rel=5e-3)

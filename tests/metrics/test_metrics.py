"""Point estimates against scikit-learn, brute force and worked cases."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import calibrant as cal

forecasts = st.one_of(st.integers(0, 10).map(lambda k: k / 10), st.floats(1e-6, 1 - 1e-6))
rows = st.lists(st.tuples(st.booleans(), forecasts, st.integers(0, 4)), min_size=1, max_size=40)
weighted_rows = rows.filter(lambda found: any(w for *_, w in found))


def reliability(y, p, **options):
    return cal.decompose(y, p, **options).reliability


METRICS = [
    cal.brier_score,
    cal.log_loss,
    cal.auc,
    cal.ece,
    partial(cal.ece, n_bins=4, binning="mass"),
    cal.mce,
    cal.smooth_ece,
    reliability,
    partial(reliability, n_bins=5),
]


@pytest.mark.parametrize("metric", METRICS)
@given(weighted_rows)
def test_weights_equal_repeated_rows_in_any_order_and_scale(metric, found):
    y, p, w = map(np.array, zip(*found, strict=True))
    repeated = metric(y.repeat(w)[::-1], p.repeat(w)[::-1])
    for scale in (1, 1e-200, 0.3):
        weighted = metric(y, p, sample_weight=w * scale)
        assert weighted == pytest.approx(repeated, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("decimals", [2, 7])
@pytest.mark.parametrize("weighted", [False, True])
def test_scores_agree_with_scikit_learn(dtype, decimals, weighted):
    model = cal.simulate(70_000, confidence=1.3)
    y, p = model.outcome, model.forecast.round(decimals).clip(0.01, 0.99).astype(dtype)
    w = np.random.default_rng(0).lognormal(size=len(y)) if weighted else None
    exact = p.astype(float)
    for ours, theirs in [
        (cal.brier_score, metrics.brier_score_loss),
        (cal.log_loss, metrics.log_loss),
        (cal.auc, metrics.roc_auc_score),
    ]:
        assert ours(y, p, sample_weight=w) == pytest.approx(
            theirs(y, exact, sample_weight=w), 1e-10
        )
    for rule, score in [("brier", metrics.brier_score_loss), ("log_loss", metrics.log_loss)]:
        fitted = IsotonicRegression().fit_transform(exact, y, sample_weight=w)
        expected = score(y, exact, sample_weight=w) - score(y, fitted, sample_weight=w)
        assert reliability(y, p, rule=rule, sample_weight=w) == pytest.approx(expected)


def test_auc_takes_any_real_scores():
    scores = np.random.default_rng(0).normal(0, 1e6, 500).round(-5)
    y = np.random.default_rng(1).random(500) < 0.5
    assert cal.auc(y, scores) == pytest.approx(metrics.roc_auc_score(y, scores))


def test_binned_errors_and_murphys_terms_by_brute_force():
    model = cal.simulate(3_000, confidence=1.5)
    y, p = model.outcome, model.forecast
    by_width = [(p >= k / 10) & (p < (k + 1) / 10) for k in range(10)]
    for binning, bins in [("width", by_width), ("mass", np.split(np.argsort(p), 10))]:
        share, said, seen = np.array([(len(p[b]) / 3000, p[b].mean(), y[b].mean()) for b in bins]).T
        options = {"n_bins": 10, "binning": binning}
        assert cal.ece(y, p, **options) == pytest.approx(share @ abs(said - seen))
        assert cal.mce(y, p, **options) == pytest.approx(abs(said - seen).max())
        debiased = share @ ((said - seen) ** 2 - seen * (1 - seen) / (share * 3000 - 1))
        assert cal.debiased_ece(y, p, **options) == pytest.approx(debiased**0.5)
        parts = cal.decompose(y, p, **options)
        assert parts.reliability == pytest.approx(share @ (said - seen) ** 2)
        assert parts.resolution == pytest.approx(share @ (seen - y.mean()) ** 2)
        assert parts.residual != 0
        total = parts.reliability - parts.resolution + parts.uncertainty + parts.residual
        assert total == pytest.approx(np.mean((p - y) ** 2))


def test_smooth_ece_against_its_definition():
    model = cal.simulate(400, confidence=2)
    y, p = model.outcome, model.forecast
    grid = (np.arange(1000)[:, None] + 0.5) / 1000

    def error(width):
        kernel = sum(norm.pdf(grid, image, width) for image in (p, -p, 2 - p))
        return np.abs(kernel @ (p - y)).mean() / len(p)

    assert cal.smooth_ece(y, p) == pytest.approx(
        brentq(lambda w: error(w) - w, 0.01, 0.3), abs=1e-4
    )


@pytest.mark.parametrize("n", [500, 40_000])
def test_slope_and_intercept(n):
    model = cal.simulate(n, confidence=1.6, shift=0.4)
    y, p = model.outcome, model.forecast
    logits = np.log(p / (1 - p))
    theirs = LogisticRegression(C=1e12, tol=1e-10, solver="newton-cholesky").fit(logits[:, None], y)
    line = cal.calibration_line(y, p)
    assert line.slope.value == pytest.approx(theirs.coef_[0, 0], abs=1e-6)
    assert line.joint_intercept.value == pytest.approx(theirs.intercept_[0], abs=1e-6)
    assert np.mean(1 / (1 + np.exp(-logits - line.intercept.value))) == pytest.approx(y.mean())
    assert line.observed_over_expected.value == pytest.approx(y.sum() / p.sum())


def test_separated_outcomes_have_no_slope():
    slope = cal.calibration_line([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9]).slope
    assert math.isnan(slope.value)
    assert "separate" in slope.value.reason


def test_end_points():
    assert cal.ece([1, 0], [0.92, 1], n_bins=10) == pytest.approx(0.46)
    assert cal.mce([1, 0], [0.92, 1], n_bins=10) == pytest.approx(0.46)
    assert cal.ece([0, 1], [0, 0], n_bins=10) == 0.5
    assert cal.log_loss([0, 1], [0, 0]) == math.inf
    assert cal.log_loss([0, 1], [0, 1]) == 0
    assert cal.auc([0, 1], [-0.0, 0.0]) == 0.5


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_bins", [10, 20, 100])
def test_a_typed_edge_starts_its_bin(dtype, n_bins):
    assert cal.ece([1, 0], np.array([0.3, 0.32], dtype), n_bins=10) == pytest.approx(0.19)
    for k in range(n_bins):
        p = np.array([k / n_bins, (k + 0.5) / n_bins], dtype)
        together = abs(p.mean() - 0.5)
        assert cal.ece([1, 0], p, n_bins=n_bins) == pytest.approx(together, abs=1e-6)
        assert cal.mce([1, 0], p, n_bins=n_bins) == pytest.approx(together, abs=1e-6)


def test_a_forecast_just_under_an_edge_stays_below_it():
    assert cal.ece([1, 0], [0.3 - 1e-12, 0.32], n_bins=10) == pytest.approx(0.51)


def test_equal_mass_bins_never_split_ties():
    assert cal.ece([1] * 50 + [0] * 50, [0.5] * 100, binning="mass") == 0


def test_many_float32_rows_lose_no_precision():
    y = np.arange(20_000_000) % 10 > 0
    assert cal.ece(y, np.full(len(y), 0.98, np.float32)) == pytest.approx(0.08, abs=1e-7)


def test_tiny_float32_forecasts_stay_apart():
    p = np.array([1e-8, 2e-8, 3e-7, 4e-7], np.float32)
    assert cal.reliability_curve([0, 0, 1, 1], p, kind="isotonic").y.tolist() == [0, 0, 1, 1]

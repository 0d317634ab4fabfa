"""The calibration line and the Hosmer-Lemeshow test when a few clusters carry the sample."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

import calibrant as cal

MODEL = cal.simulate(900, base_rate=0.2)
CLUSTER = np.arange(900) % 9


def test_the_short_side_of_the_slope_is_the_cluster_jackknifes():
    p = MODEL.forecast
    truth = expit(logit(p) * np.linspace(0.2, 2, 9)[CLUSTER])
    y = np.random.default_rng(0).random(900) < truth
    line = cal.calibration_line(y, p, cluster=CLUSTER)
    features = np.column_stack([np.ones(900), logit(p)])
    fitted = expit(features @ [line.joint_intercept.value, line.slope.value])
    scores = features * (y - fitted)[:, None]
    whole, hessian = scores.T @ scores, (features.T * fitted * (1 - fitted)) @ features
    parts = [scores[k == CLUSTER] for k in range(9)]
    left_out = [whole @ np.linalg.solve(whole - 0.99 * s.T @ s, s.sum(axis=0)) for s in parts]
    shifts = np.linalg.solve(hessian, np.transpose(left_out))[1]
    sizes = np.bincount(CLUSTER, (y - fitted) ** 2)
    margin = stats.t.isf(0.025, sizes.sum() ** 2 / (sizes @ sizes) - 1) * np.linalg.norm(shifts)
    below, above = line.slope.value - line.slope.low, line.slope.high - line.slope.value
    assert min(below, above) == pytest.approx(margin, rel=1e-3)
    assert (below > above) == ((shifts**3).sum() < 0)


@pytest.mark.parametrize("cluster", [np.zeros(900), np.arange(900) == 0, MODEL.outcome])
def test_hardly_two_clusters_leave_the_line_open(cluster):
    line = cal.calibration_line(MODEL.outcome, MODEL.forecast, cluster=cluster)
    assert -np.inf < line.slope.low < 0.5 < 1.5 < line.slope.high < np.inf
    assert -np.inf < line.intercept.low < -1 < 1 < line.intercept.high < np.inf


def test_certain_forecasts_stay_out_of_the_jackknife():
    y, p = MODEL.outcome, MODEL.forecast
    padded = cal.calibration_line([*y, 1, 0], [*p, 0, 1], cluster=[*CLUSTER, 0, 9]).slope
    slope = cal.calibration_line(y, p, cluster=CLUSTER).slope
    assert (padded.low, padded.high) == pytest.approx((slope.low, slope.high), rel=1e-3)


def test_a_group_with_one_event_bears_its_share_of_the_design_effect():
    p, cluster = np.repeat([0.02, 0.1], 1_000), np.arange(2_000) % 20
    y = (cluster < 2) & (p == 0.1)
    y[0] = True
    test = cal.calibration_test(y, p, method="hosmer_lemeshow", cluster=cluster)
    assert test.pvalue > 0.2

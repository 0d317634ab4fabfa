"""What the library accepts, and how it refuses the rest."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import calibrant as cal

Y, P = [1, 0, 1, 1], [0.9, 0.2, 0.6, 0.4]
BRIER = 0.1425

ENTRY_POINTS = [
    cal.brier_score,
    cal.log_loss,
    cal.auc,
    cal.ece,
    cal.mce,
    cal.debiased_ece,
    cal.smooth_ece,
    cal.decompose,
    cal.calibration_error,
    cal.calibration_test,
    cal.calibration_line,
    cal.reliability_curve,
    cal.audit,
]


@pytest.mark.parametrize(
    "y",
    [
        [True, False, True, True],
        [1, -1, 1, 1],
        [1.0, 0.0, 1.0, 1.0],
        ["yes", "No", "YES", "yes "],
        ["True", "false", "TRUE", "true"],
        np.array(Y, ">i4"),
        np.array(Y, np.uint8)[:, None],
        pd.Series(Y, dtype="Int64"),
        pd.Series(["yes", "no", "yes", "yes"], dtype="category"),
        pl.Series(Y),
        pa.chunked_array([Y[:2], Y[2:]]),
    ],
)
def test_spellings_of_outcomes(y):
    assert cal.brier_score(y, P) == pytest.approx(BRIER)


def test_the_event_can_be_named():
    for y, event in [(["churn", "stay", "churn", "churn"], "churn"), ([0, 1, 0, 0], 0)]:
        assert cal.brier_score(y, P, positive=event) == pytest.approx(BRIER)


def test_two_columns_mean_the_second():
    pair = np.column_stack([1 - np.array(P), P])
    assert cal.ece(Y, pair) == cal.ece(Y, P)
    assert cal.audit(Y, np.log(pair), scale="logit").scores.brier == pytest.approx(BRIER)


def test_rounding_is_repaired():
    assert cal.brier_score([1, 0], [1.00001, -0.00001]) == 0
    assert cal.brier_score([1], [[0.33, 0.66]]) == pytest.approx(1 / 9)


def test_tensors_are_detached_and_widened():
    class Tensor:
        def __init__(self, dtype, tracked):
            self.dtype, self.tracked = dtype, tracked

        def detach(self):
            return Tensor(self.dtype, False)

        def cpu(self):
            return self

        def float(self):
            return Tensor("torch.float32", self.tracked)

        def __array__(self, dtype=None, copy=None):
            assert (self.dtype, self.tracked) == ("torch.float32", False)
            return np.array(P)

    assert cal.brier_score(Y, Tensor("torch.bfloat16", True)) == pytest.approx(BRIER)


@pytest.mark.parametrize("function", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("y", "p", "options", "message"),
    [
        (P, Y, {}, "look swapped"),
        ([1, 2, 2, 1], P, {}, "holds 1, 2. Which is the event"),
        (["churn", "stay"] * 2, P, {}, "'churn', 'stay'. Which is the event"),
        (["churn", "stay"] * 2, P, {"positive": "chrun"}, "never occurs"),
        ([1, 0, 0.5, 1], P, {}, r"0.5 in 1 row \(row 2\)"),
        ([1, np.nan, 0, 1], P, {}, "y_true is missing in row 1"),
        (["yes", np.nan, "no", None], P, {"positive": "yes"}, "y_true is missing in rows 1, 3"),
        (pd.Series([True, None, False, True], dtype="boolean"), P, {}, "missing in row 1"),
        (Y, [0.1, None, np.nan, 0.2], {}, "y_prob is missing in rows 1, 2"),
        (Y, np.ma.array(P, mask=[0, 0, 1, 0]), {}, "y_prob is missing in row 2"),
        (Y, ["a", "b", "c", "d"], {}, "must hold numbers"),
        (Y[:3], P, {}, "y_true has 3 rows"),
        ([], [], {}, "empty"),
        (Y, P, {"sample_weight": [1, -1, 1, 1]}, "not negative"),
        (Y, P, {"sample_weight": [0, 0, 0, 0]}, "Every weight"),
        (pd.Series(Y), pd.Series(P)[::-1], {}, "different indexes"),
        (pd.Series(Y), P, {"sample_weight": pd.Series([1, 2, 3, 4])[::-1]}, "different indexes"),
    ],
)
def test_refusals(function, y, p, options, message):
    with pytest.raises(cal.InputError, match=message):
        function(y, p, **options)


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        ([85, 1, 20, 50], {}, "divide them by 100"),
        ([-2, 1, 3, 0.5], {}, "logits"),
        ([[0.5, 0.9]] * 4, {}, "sum to 1"),
        (P, {"tolerance": 2}, "between 0 and 1"),
        (P, {"tolerance": -0.1}, "between 0 and 1"),
        (P, {"n_bins": 0}, "n_bins"),
        (P, {"n_bins": 10**9}, "n_bins"),
        (P, {"binning": "quantile"}, "width, mass"),
        (P, {"count": [1, 1.5, 1, 1]}, "whole numbers"),
        (P, {"costs": (1, 3)}, "Costs"),
        (P, {"by": "region"}, "pass data="),
        (P, {"by": ["regoin"], "data": {"region": Y}}, "Did you mean 'region'"),
        (P, {"by": {"g": [1, 2]}}, "g has 2 rows"),
        (pd.Series(P), {"by": pd.DataFrame({"g": Y})[::-1]}, "different indexes"),
        (P, {"time": ["31/02/2024"] * 4}, "not a date"),
        (P, {"time": [1, 2, 3, 4], "every": "week"}, "numbers, not dates"),
        (P, {"every": "week"}, "time column"),
        (P, {"split": [0, 1, 0, 1]}, "Which marks the rows"),
    ],
)
def test_audit_refusals(p, options, message):
    with pytest.raises(cal.InputError, match=message):
        cal.audit(Y, p, **options)


@pytest.mark.parametrize("cost", [-1, np.nan, np.inf, None])
def test_costs_must_be_finite_and_make_mistakes_the_worse(cost):
    with pytest.raises(cal.InputError, match="The cost fn"):
        cal.Costs(fp=1, fn=cost)


def test_arguments_are_left_as_they_were():
    y, p, w = np.array(Y, bool), np.array(P), np.array([1.0, 2, 3, 4])
    for array in (y, p, w):
        array.flags.writeable = False
    for function in ENTRY_POINTS:
        assert function(y, p) is not None
        assert function(y, p, sample_weight=w) is not None

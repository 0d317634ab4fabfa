"""The wrapper for scikit-learn classifiers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import calibrant as cal


def problem(size=2, n=3_000):
    X, y = make_classification(
        n, n_informative=6, n_redundant=10, n_classes=size, flip_y=0.1, random_state=0
    )
    return X[: n // 2], y[: n // 2], X[n // 2 :], y[n // 2 :]


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    [cal.CalibratedClassifier(LogisticRegression())],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{data}_data": "Sampling weights are not repeated rows."
        for data in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("model", [GaussianNB(), LinearSVC(), SVC(), KNeighborsClassifier(1)])
def test_probabilities_hold_on_new_rows(model, size):
    X, y, new, truth = problem(size)
    p = cal.CalibratedClassifier(model).fit(X, y).predict_proba(new)
    assert cal.calibration_error(truth, p).low < 0.02


def test_a_frozen_model_is_not_trained_again():
    X, y, new, truth = problem()
    forest = RandomForestClassifier(10, random_state=0).fit(X, y)
    p = forest.predict_proba(new)
    wrapped = cal.CalibratedClassifier(FrozenEstimator(forest)).fit(new, truth)
    assert wrapped.predict_proba(new) == pytest.approx(
        cal.AutoCalibrator().fit(p, truth).transform(p)
    )


def test_groups_keep_copies_out_of_training():
    X, y, new, truth = problem(n=1_200)
    wrapped = cal.CalibratedClassifier(KNeighborsClassifier(1))
    copies, labels, groups = X.repeat(4, axis=0), y.repeat(4), np.arange(len(y)).repeat(4)
    leaky = cal.log_loss(truth, wrapped.fit(copies, labels).predict_proba(new))
    honest = cal.log_loss(truth, wrapped.fit(copies, labels, groups=groups).predict_proba(new))
    assert honest < 0.6 < leaky


def test_time_splits_use_only_the_rows_that_they_forecast():
    X, y, *_ = problem()
    wrapped = cal.CalibratedClassifier(GaussianNB(), cv=TimeSeriesSplit(4)).fit(X, y)
    assert wrapped.calibrator_.fitted_.n == 1_200


def test_pipelines_searches_frames_and_text_labels():
    X, y, new, _ = problem(3, 600)
    X, new = (pd.DataFrame(part).add_prefix("x") for part in (X, new))
    inner = cal.CalibratedClassifier(LinearSVC(), calibrator=cal.TemperatureCalibrator())
    search = GridSearchCV(
        make_pipeline(StandardScaler(), inner),
        {"calibratedclassifier__estimator__C": [0.01, 1]},
        scoring="neg_log_loss",
        cv=2,
    ).fit(X, np.array(["c", "a", "b"])[y])
    assert search.best_score_ > -np.log(3)
    assert set(search.predict(new)) == {"a", "b", "c"}


@pytest.mark.parametrize("model", [GaussianNB(), LinearSVC()])
def test_a_class_with_one_row(model):
    X, y, *_ = problem(n=400)
    y[0] = 2
    assert cal.CalibratedClassifier(model).fit(X, y).predict_proba(X).shape == (200, 3)


def test_weights_are_never_dropped_silently():
    X, y, *_ = problem(n=200)
    with pytest.raises(cal.InputError, match="takes no sample_weight"):
        cal.CalibratedClassifier(KNeighborsClassifier()).fit(X, y, np.ones(100))

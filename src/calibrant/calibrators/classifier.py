"""A scikit-learn classifier whose probabilities are calibrated."""

from collections.abc import Iterable
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import BaseCrossValidator, GroupKFold, KFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter

from calibrant.calibrators.auto import AutoCalibrator
from calibrant.calibrators.base import Calibrator
from calibrant.core.arrays import Array, Column, Floats, Ints, as_vector
from calibrant.core.errors import InputError
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Frame
from calibrant.data.weights import non_negative

# Whatever the estimator takes.
Features: TypeAlias = Column | Frame | sparray | spmatrix


class CalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier fitted on all rows, with a calibrator fitted on its out-of-fold predictions.

    It works as scikit-learn's `CalibratedClassifierCV` does with `ensemble=False`.

    Parameters
    ----------
    estimator : estimator
        Any classifier with `predict_proba` or `decision_function`. Wrap one that is already trained
        in `sklearn.frozen.FrozenEstimator`, and fit on rows that it has not seen.
    calibrator : calibrator, default=None
        `AutoCalibrator()` by default. It is cloned, and its scale is set to suit the estimator.
    cv : int, cross-validation splitter or iterable of splits, default=5
        Any splitter will do, such as `TimeSeriesSplit`. A number gives shuffled folds, stratified
        if each class has that many rows, or with `groups` folds that keep each group whole. A
        frozen estimator needs none.
    n_jobs : int, default=None
        How many folds to fit at once. None means one, and -1 uses all cores.

    Attributes
    ----------
    estimator_ : estimator
        The classifier, fitted on all rows.
    calibrator_ : calibrator
        The fitted calibrator.
    classes_ : ndarray of shape (n_classes,)
        The class of each column of `predict_proba`.
    n_features_in_ : int
        The estimator's, if it has it.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The estimator's, if it has them.

    References
    ----------
    Niculescu-Mizil and Caruana (2005). Predicting good probabilities with supervised learning.
        ICML.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> CalibratedClassifier(SVC()).fit(X, y).predict_proba(X).shape
    (150, 3)
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        calibrator: Calibrator | None = None,
        cv: int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Features,
        y: Column,
        sample_weight: Column | None = None,
        groups: Column | None = None,
    ) -> Self:
        """Fit the classifier and the calibrator.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            The class of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the estimator unless it is frozen, and to the calibrator as sampling weights.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter, and to the calibrator as its clusters.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        if y is None:
            raise InputError(
                "CalibratedClassifier requires y to be passed, but the target y is None."
            )
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        X, labels = indexable(X, labels)
        size = len(labels)
        weight = (
            None if sample_weight is None else non_negative(sample_weight, "sample_weight", size)
        )
        groups = None if groups is None else as_vector(groups, "groups", size)

        self.estimator_ = _trained(self.estimator, X, labels, weight)
        self.classes_ = np.asarray(self.estimator_.classes_)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class. Calibration needs at least two.")
        if not np.isin(labels, self.classes_).all():
            raise InputError(
                f"y holds classes that the frozen model lacks; it has {self.classes_}."
            )
        order = np.argsort(self.classes_)
        outcome = order[np.searchsorted(self.classes_, labels, sorter=order)]
        rows, forecast = self._held_out_forecasts(X, labels, weight, groups)

        calibrator = clone(self.calibrator or AutoCalibrator()).set_params(scale=self._scale())
        self.calibrator_ = calibrator.fit(
            forecast,
            outcome[rows],
            None if weight is None else weight[rows],
            cluster=None if groups is None else groups[rows],
        )
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def predict_proba(self, X: Features) -> Floats:
        """Return calibrated probabilities.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Whatever the estimator takes.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        check_is_fitted(self)
        calibrated: Floats = self.calibrator_.transform(
            _forecasts(self.estimator_, X, self.classes_)
        )
        return calibrated if calibrated.ndim == 2 else np.column_stack([1 - calibrated, calibrated])

    def predict(self, X: Features) -> Array:
        """Return the most probable class after calibration, which may not be the estimator's.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Whatever the estimator takes.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            One of `classes_` for each row.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _scale(self) -> Scale:
        return "probability" if hasattr(self.estimator_, "predict_proba") else "score"

    def _held_out_forecasts(
        self, X: Features, y: Array, weight: Floats | None, groups: Array | None
    ) -> tuple[Ints, Floats]:
        if isinstance(self.estimator, FrozenEstimator):
            return np.arange(len(y)), _forecasts(self.estimator_, X, self.classes_)

        def predict_fold(train: Ints, test: Ints) -> Floats:
            part = _features(self.estimator, X, train, train)
            model = _trained(
                self.estimator, part, y[train], None if weight is None else weight[train]
            )
            return _forecasts(model, _features(self.estimator, X, test, train), self.classes_)

        # A fold that trains on one class has nothing to forecast.
        splits = self._splitter(y, groups).split(X, y, groups)
        folds = [(train, test) for train, test in splits if len(np.unique(y[train])) > 1]
        if not folds:
            raise InputError("No fold has two classes to train on. Use more rows or other folds.")
        forecasts = Parallel(n_jobs=self.n_jobs)(delayed(predict_fold)(*fold) for fold in folds)
        return np.concatenate([test for _, test in folds]), np.concatenate(forecasts)

    def _splitter(self, y: Array, groups: Array | None) -> BaseCrossValidator:
        if not isinstance(self.cv, int | np.integer):
            return check_cv(self.cv, y, classifier=True)
        if groups is not None:
            return GroupKFold(min(self.cv, len(np.unique(groups))))
        can_stratify = np.unique(y, return_counts=True)[1].min() >= self.cv
        splitter = StratifiedKFold if can_stratify else KFold
        return splitter(min(self.cv, len(y)), shuffle=True, random_state=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _features(estimator: BaseEstimator, X: Features, rows: Ints, train: Ints) -> Features:
    """Take rows, and from a precomputed kernel only the columns of the training rows."""
    part: Features = take_rows(X, rows)
    return take_rows(part, train, axis=1) if get_tags(estimator).input_tags.pairwise else part


def _trained(
    estimator: BaseEstimator, X: Features, y: Array, weight: Floats | None
) -> BaseEstimator:
    model = clone(estimator)
    if weight is None or isinstance(model, FrozenEstimator):
        return model.fit(X, y)
    last, name = model, "sample_weight"
    if isinstance(model, Pipeline):
        last, name = model[-1], f"{model.steps[-1][0]}__sample_weight"
    if not has_fit_parameter(last, "sample_weight"):
        raise InputError(
            f"{type(last).__name__} takes no sample_weight. To weight the calibration alone, train "
            "it first and wrap it in sklearn.frozen.FrozenEstimator."
        )
    return model.fit(X, y, **{name: weight})


def _forecasts(model: BaseEstimator, X: Features, classes: Array) -> Floats:
    """Return the second class's forecast, or a column for each class, seen by this model or not."""
    has_probabilities = hasattr(model, "predict_proba")
    if getattr(model, "decision_function_shape", None) == "ovo" and not has_probabilities:
        raise InputError('One-against-one scores have no column a class. Use the shape "ovr".')
    given = np.asarray(model.predict_proba(X) if has_probabilities else model.decision_function(X))
    if len(classes) == 2:
        return given if given.ndim == 1 else given[:, 1]
    given = np.column_stack([-given, given]) if given.ndim == 1 else given
    full = np.full((len(given), len(classes)), 0.0 if has_probabilities else float(given.min()))
    full[:, np.isin(classes, model.classes_)] = given
    return full

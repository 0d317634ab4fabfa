"""The default fix corrected for each group, and the groups that each `by` column offers."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Self, Unpack

import numpy as np
from sklearn.utils.validation import check_is_fitted

from calibrant.calibrators.auto import AutoCalibrator
from calibrant.calibrators.backfitting import fit_groups
from calibrant.calibrators.base import FitOptions
from calibrant.core.arrays import Column, Floats
from calibrant.core.errors import InputError
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.frames import Columns
from calibrant.data.groups import WHOLE, Coded, group_notes, label_of
from calibrant.data.labels import Labels
from calibrant.data.measurements import (
    FEW_LABELS,
    FEW_NUMBERS,
    MAX_LABELS,
    are_whole,
    is_measurement,
)
from calibrant.kinds.binary import Binary
from calibrant.policy.groups import Cut, numbers_in

# A measurement is cut twice, into broad ranges and narrow ones.
_RANGES = (4, 16)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+][0-9]+)?")


class GroupCalibrator(AutoCalibrator):
    """The default fix, then a level and a slope for each group, shrunk toward that fix.

    With z as the logit that `AutoCalibrator` gives, and z0 a typical one, it is::

        sigmoid(z + sum(level[g] + slope[g] * (z - z0) for g in the row's groups))

    Groups are the labels of each column, the ranges of a measurement, its missing values, and
    intersections of up to three columns. How far they differ is learned from the rows by empirical
    Bayes, so a small or irrelevant group is left nearly alone, and an unseen one entirely. Where
    it clearly fits better, known groups start from a z that is shrunk toward a line. Within a
    group the order is kept. It needs two classes.

    Parameters
    ----------
    scale : {"probability", "logit", "score"}, default="probability"
        What the forecasts are. A score is any real number that rises with the probability.

    Attributes
    ----------
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    References
    ----------
    Efron and Morris (1975). Data analysis using Stein's estimator and its generalizations. Journal
        of the American Statistical Association 70.
    Hébert-Johnson, Kim, Reingold and Rothblum (2018). Multicalibration: calibration for the
        (computationally-identifiable) masses. ICML.

    Examples
    --------
    >>> import numpy as np
    >>> from calibrant import simulate
    >>> model = simulate(20_000)
    >>> side = np.arange(20_000) % 2
    >>> odds = model.forecast / (1 - model.forecast) * np.where(side, 3, 1 / 3)
    >>> fix = GroupCalibrator().fit(odds / (1 + odds), model.outcome, by=side)
    >>> fix.transform([0.25, 0.75, 0.5], by=[0, 1, "new"]).round(1)
    array([0.5, 0.5, 0.5])
    """

    method = "group"

    def fit(
        self,
        y_prob: Column,
        y_true: Column,
        sample_weight: Column | None = None,
        *,
        by: Columns | None = None,
        count: Column | None = None,
        cluster: Columns | None = None,
        classes: Labels = None,
        positive: object = None,
    ) -> Self:
        """Fit on rows that the model itself was not trained on, and on their groups.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, 2)
            The forecast of the event, or a column for each of the two classes.
        y_true : array-like of shape (n_samples,) or (n_samples, 2)
            What happened: a label for each row, or one-hot rows.
        sample_weight : array-like of shape (n_samples,), default=None
            Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
        by : array-like, data frame or dict of columns
            The columns whose groups get corrections. It is required.
        count : array-like of shape (n_samples,), default=None
            The number of identical cases that each row stands for. The fit is that on so many
            repeated rows, so more cases overrule a prior further, which larger weights do not.
        cluster : array-like, data frame or dict of columns, default=None
            Rows that agree in these columns may depend on each other, and then count for less.
        classes : sequence of labels, default=None
            The class of each column. By default their names say, or else the sorted labels.
        positive : label, default=None
            The label of the event, where labels such as 0/1 or yes/no do not say.

        Returns
        -------
        self : object
            The fitted calibrator.
        """
        arguments = Arguments(
            y_true, y_prob, sample_weight, count, cluster, positive, classes, by=by
        )
        rows = self._read(arguments)
        require_groups(rows)
        for note in group_notes(rows.groups):
            warnings.warn(note, stacklevel=2)
        return self.fit_rows(rows)

    def fit_rows(self, rows: Dataset) -> Self:
        assert isinstance(rows, Binary)
        pooled = super().fit_rows(rows).fitted_
        cuts = [cut for name in rows.groups for cut in _cuts_of(name, rows)]
        self.fitted_ = replace(pooled, groups=fit_groups(rows, cuts, pooled.to_logits))
        return self

    def transform(self, y_prob: Column, *, by: Columns | None = None) -> Floats:
        """Return probabilities that are calibrated, and corrected for each row's groups.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, 2)
            Forecasts on the calibrator's `scale`. Named columns are matched to classes by name.
        by : array-like, data frame or dict of columns
            The columns that it was fitted by, under the same names. Others are ignored.

        Returns
        -------
        calibrated : ndarray of the shape of `y_prob`
            Probabilities as float64, each class's in the column where its forecast was.
        """
        check_is_fitted(self)
        return self.fitted_.transform(y_prob, by)

    def fit_transform(
        self,
        y_prob: Column,
        y_true: Column,
        *,
        by: Columns | None = None,
        **options: Unpack[FitOptions],
    ) -> Floats:
        """Fit, then transform the same rows. Auditing those would flatter the fit.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, 2)
            The forecast of the event, or a column for each of the two classes.
        y_true : array-like of shape (n_samples,) or (n_samples, 2)
            What happened: a label for each row, or one-hot rows.
        by : array-like, data frame or dict of columns
            The columns whose groups get corrections. It is required.
        **options : dict
            `sample_weight`, `count`, `cluster`, `classes` and `positive`, as in `fit`.

        Returns
        -------
        calibrated : ndarray of the shape of `y_prob`
            Probabilities as float64, each class's in the column where its forecast was.
        """
        return self.fit(y_prob, y_true, by=by, **options).transform(y_prob, by=by)


def require_groups(rows: Dataset) -> None:
    """Refuse what cannot be corrected by group."""
    if not rows.groups:
        raise InputError(
            "A fix for each group needs the groups. Pass by=: a frame, a dict of columns or one "
            "column. For one fix for all rows, use AutoCalibrator."
        )
    rows.require("group fix")
    cases = rows.n
    for name, column in rows.groups.items():
        values, counts = _present(column, rows.count)
        is_many = len(values) > min(MAX_LABELS, max(cases / 2, FEW_LABELS))
        if is_many and _is_id(name, values, counts):
            raise InputError(
                f"{name} has {len(values):,} different values in {cases:,} rows, so it looks like "
                f"an id. A correction needs several rows, and a column may have {MAX_LABELS:,} "
                "labels. Leave it out, merge its values into fewer, or make it the cluster."
            )


def _cuts_of(name: str, rows: Dataset) -> Iterator[Cut]:
    """Cut a measurement into ranges, and give each label, code and whole number a group."""
    column = rows.groups[name]
    values, mass = _present(column, rows.weight)
    numbers = _as_numbers(values)
    if numbers is not None:
        distinct, place = np.unique(numbers, return_inverse=True)
        whole = are_whole(distinct)
        if len(distinct) > FEW_NUMBERS and _is_measured(
            name, values, numbers, _present(column, rows.count)[1]
        ):
            held = np.bincount(place, mass).astype(np.float64)
            yield from (_ranges(name, distinct, held, count) for count in _RANGES)
            if not whole or len(distinct) > MAX_LABELS:
                return
        elif not whole and len(distinct) <= FEW_NUMBERS:
            yield Cut(name, edges=_between(distinct))
            return
    yield Cut(name, tuple(sorted({label_of(value) or "" for value in values})))


def _present(column: Coded, weight: Floats | None) -> tuple[list[object], Floats]:
    """List the values that occur and are not missing, with the weight of each."""
    mass = np.bincount(column.codes, weight, len(column.values))
    places = [
        place
        for place, value in enumerate(column.values)
        if mass[place] and (type(value) in (int, float) or label_of(value) is not None)
    ]
    return [column.values[place] for place in places], mass[places].astype(np.float64)


def _as_numbers(values: list[object]) -> Floats | None:
    """Give the values as numbers, unless some are names, as 007 is and 1.10 is beside 1.1."""
    if all(type(value) in (int, float) for value in values):
        return numbers_in(values)
    labels = [label_of(value) or "" for value in values]
    if not all(map(_NUMBER.fullmatch, labels)):
        return None
    numbers = numbers_in(labels)
    return numbers if len(np.unique(numbers)) == len(set(labels)) else None


def _is_measured(name: str, values: list[object], numbers: Floats, counts: Floats) -> bool:
    """Guess as an audit does. Whole numbers that were given as text are codes."""
    if all(isinstance(value, str) and WHOLE.fullmatch(value) for value in values):
        return False
    distinct, place = np.unique(numbers, return_inverse=True)
    return is_measurement(name, distinct, np.bincount(place, counts).astype(np.float64))


def _is_id(name: str, values: list[object], counts: Floats) -> bool:
    """Tell names, codes and row numbers from a measurement, which may also differ in every row."""
    numbers = _as_numbers(values)
    if numbers is None or not _is_measured(name, values, numbers, counts):
        return True
    counts_rows = counts.max() == 1 and np.ptp(numbers) < 2 * len(numbers)
    return bool(counts_rows and are_whole(numbers))


def _ranges(name: str, distinct: Floats, mass: Floats, count: int) -> Cut:
    share = (np.cumsum(mass) - mass / 2) / mass.sum()
    # The nudge keeps rounding from deciding where a value sits exactly on a quantile.
    ends = np.diff(np.floor(share * count + 1e-9)) > 0
    return Cut(name, edges=np.unique(_between(distinct)[ends]))


def _between(distinct: Floats) -> Floats:
    """Put edges halfway, where storing a number less precisely cannot carry it across."""
    halves = distinct.clip(-1e300, 1e300) / 2
    return np.asarray(halves[1:] + halves[:-1])

"""The monitor."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock, Timeout

from calibrant.core.arrays import Column
from calibrant.core.errors import InputError, require_fraction
from calibrant.core.files import FilePath
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.frames import Columns
from calibrant.data.labels import Labels
from calibrant.decisions.costs import Costs
from calibrant.monitor.history import History, Period, Watch
from calibrant.monitor.pieces import Pieces, pieces_of
from calibrant.monitor.state import read_state, write_state
from calibrant.monitor.status import MonitorStatus, status_of
from calibrant.monitor.totals import totals_of
from calibrant.sources.source import Data

MAX_SLICES = 2_000
# Periods times slices: ten years of days with 800 slices.
MAX_SUMMARIES = 3_000_000

_LOCK_SECONDS = 60


class Monitor:
    """Watch forecasts period by period, overall and in slices, for a gap beyond the tolerance.

    Alarms come from e-processes. However long it runs and however often it is checked, the chance
    that one watch ever raises a false alarm is at most 5%. With clusters, or weights that depend on
    the outcome, that bound is approximate.

    Parameters
    ----------
    tolerance : float, default=None
        The largest mean gap that does not matter, in every slice; 0 alarms on any gap. By default
        each slice has its own, as in an audit. Either way, it tightens for forecasts near 0 and 1.
    costs : Costs, default=None
        Fixed costs with no review. With them, each period's realised cost is kept too.

    Attributes
    ----------
    tolerance : float or None
        As stated, or else the default at the whole's event rate, once there are labels.
    costs : Costs or None
        As given.
    history : History
        The summaries of every period, and the watches that have ended.

    See Also
    --------
    audit : Judge one set of rows, once.

    References
    ----------
    Ramdas, Grünwald, Vovk and Shafer (2023). Game-theoretic statistics and safe anytime-valid
        inference. Statistical Science 38.

    Examples
    --------
    >>> from calibrant import simulate
    >>> monitor = Monitor(tolerance=0.02)
    >>> for week, shift in enumerate([0, 0, 0.6]):
    ...     rows = simulate(2_000, shift=shift, rng=week)
    ...     print(monitor.update(rows.outcome, rows.forecast, period=week).alarm)
    False
    False
    True
    """

    def __init__(self, tolerance: float | None = None, *, costs: Costs | None = None) -> None:
        self.tolerance = tolerance
        is_plain = isinstance(costs, Costs) and costs.are_fixed and costs.review is None
        if costs is not None and not is_plain:
            raise InputError("A monitor takes fixed costs with no review, as in Costs(fp=1, fn=3).")
        self.costs = costs
        self.history = History()

    @property
    def tolerance(self) -> float | None:
        """The tolerance in points. Setting it to None brings back the default rule."""
        return self.status().tolerance if self._stated is None else self._stated

    @tolerance.setter
    def tolerance(self, stated: float | None) -> None:
        self._stated = stated and require_fraction("tolerance", stated)

    def update(
        self,
        y_true: Columns | None,
        y_prob: Columns,
        *,
        period: object,
        data: Data = None,
        labelled: Column | None = None,
        by: Columns | None = None,
        cluster: Columns | None = None,
        sample_weight: Column | None = None,
        count: Column | None = None,
        classes: Labels = None,
        positive: object = None,
        span: tuple[str, ...] = (),
    ) -> MonitorStatus:
        """Add all the rows of one period, and return the status.

        They replace any period with this label, unless that was judged and either its watch has
        ended or these rows have no outcomes.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or (n_samples, n_classes), or None
            What happened, or None for a period whose labels are still to come.
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            The probability of the event, or a column for each class. Two columns are one event.
        period : str, number or date
            Its label, such as "2026-W40". Labels that differ only in their numbers are sorted by
            those; others stay in the order in which they came.
        data : data frame or dict of columns, default=None
            A pandas, polars or Arrow frame, whose columns the other arguments may then name. A long
            polars lazy frame is read in pieces, several times over.
        labelled : array-like of bool, of shape (n_samples,), default=None
            Marks the rows whose label is known. An alarm must then hold whatever the others are.
        by : array-like, data frame, dict of columns or names in `data`, default=None
            Columns whose groups are each watched too.
        cluster : array-like, data frame or dict of columns, default=None
            Rows that agree in these columns may depend on each other. A cluster must not run on
            into another period.
        sample_weight : array-like of shape (n_samples,), default=None
            Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
        count : array-like of shape (n_samples,), default=None
            The number of identical cases that each row stands for.
        classes : sequence of labels, default=None
            The class of each column of `y_prob`. By default their names say, or the sorted labels.
        positive : label, default=None
            The label of the event, where labels such as 0/1 or yes/no do not say.
        span : tuple of str, default=()
            The times of the period's first and last row, kept for the caller.

        Returns
        -------
        status : MonitorStatus
            Whether there is an `alarm`, the `alarms` themselves, and each slice's figures by
            period.

        See Also
        --------
        add : The same without judging, which is quicker for many periods at once.
        """
        self.add(
            y_true,
            y_prob,
            period=period,
            data=data,
            labelled=labelled,
            by=by,
            cluster=cluster,
            sample_weight=sample_weight,
            count=count,
            classes=classes,
            positive=positive,
            span=span,
        )
        return self.status()

    def add(
        self,
        y_true: Columns | None,
        y_prob: Columns,
        *,
        period: object,
        data: Data = None,
        labelled: Column | None = None,
        by: Columns | None = None,
        cluster: Columns | None = None,
        sample_weight: Column | None = None,
        count: Column | None = None,
        classes: Labels = None,
        positive: object = None,
        span: tuple[str, ...] = (),
    ) -> None:
        """Add a period as `update` does, but without judging the watch.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or (n_samples, n_classes), or None
            What happened, or None for a period whose labels are still to come.
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            The probability of the event, or a column for each class. Two columns are one event.
        period : str, number or date
            Its label, such as "2026-W40". Labels that differ only in their numbers are sorted by
            those; others stay in the order in which they came.
        data : data frame or dict of columns, default=None
            A pandas, polars or Arrow frame, whose columns the other arguments may then name. A long
            polars lazy frame is read in pieces, several times over.
        labelled : array-like of bool, of shape (n_samples,), default=None
            Marks the rows whose label is known. An alarm must then hold whatever the others are.
        by : array-like, data frame, dict of columns or names in `data`, default=None
            Columns whose groups are each watched too.
        cluster : array-like, data frame or dict of columns, default=None
            Rows that agree in these columns may depend on each other. A cluster must not run on
            into another period.
        sample_weight : array-like of shape (n_samples,), default=None
            Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
        count : array-like of shape (n_samples,), default=None
            The number of identical cases that each row stands for.
        classes : sequence of labels, default=None
            The class of each column of `y_prob`. By default their names say, or the sorted labels.
        positive : label, default=None
            The label of the event, where labels such as 0/1 or yes/no do not say.
        span : tuple of str, default=()
            The times of the period's first and last row, kept for the caller.
        """
        arguments = Arguments(
            y_true,
            y_prob,
            sample_weight,
            count,
            cluster,
            positive,
            classes,
            by=by,
            labelled=labelled,
        )
        self.add_pieces(pieces_of(arguments, data), str(period), y_true is not None, span)

    def add_pieces(
        self, pieces: Pieces[Dataset], label: str, is_judged: bool, span: tuple[str, ...]
    ) -> None:
        """Do the work of `add` on validated rows. They may be too many to hold."""
        totals, history = totals_of(pieces, self.costs, is_judged), self.history
        older = history.periods.get(label)
        if older and history.is_closed(older, is_judged):
            if is_judged and totals.cases > older.cases:
                warnings.warn(
                    f"{label} belongs to a watch that has ended, so its "
                    f"{totals.cases - older.cases:,} further cases are left out. Give them a "
                    "period of their own.",
                    stacklevel=3,
                )
            return
        slices = dict(history.slices)
        keys = history.keys_for(totals.keys)
        numbers = np.array([slices.setdefault(key, len(slices)) for key in keys], np.intp)
        _require_room(len(slices), len(history.periods) + (older is None))
        history.slices = slices
        kept = numbers, totals.summaries, totals.counts, totals.means
        history.periods[label] = Period(label, len(history.watches), totals.cases, *kept, span)
        if totals.is_many:
            history.settings["classes"] = "many"

    def status(self) -> MonitorStatus:
        """Judge the present watch.

        Returns
        -------
        status : MonitorStatus
            Whether there is an `alarm`, the `alarms` themselves, and each slice's figures by
            period.
        """
        return status_of(self.history, self._stated, self.costs is not None)

    def acknowledge(self, reason: str = "acknowledged") -> MonitorStatus:
        """End the watch after the periods judged so far, and start a fresh one. Nothing is erased.

        Do so once an alarm has been dealt with, or when the model or its calibrator is replaced.

        Parameters
        ----------
        reason : str, default="acknowledged"
            Why the watch ended, for the history.

        Returns
        -------
        status : MonitorStatus
            That of the fresh watch, whose `watches` lists those that have ended.
        """
        ended, history = self.status(), self.history
        if ended.watched_from is not None:
            history.watches.append(Watch(ended.periods[-1], reason, tuple(map(str, ended.alarms))))
            for label in ended.pending:
                history.periods[label] = replace(history.periods[label], watch=len(history.watches))
        return self.status()

    def save(self, path: FilePath) -> Path:
        """Write the state as JSON, whole or not at all. It holds summaries, and no rows.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing one is replaced.

        Returns
        -------
        path : pathlib.Path
            The file written.
        """
        return write_state(path, self.history, self._stated)

    @classmethod
    def load(cls, path: FilePath, *, costs: Costs | None = None) -> Self:
        """Read a state that `save` wrote.

        Parameters
        ----------
        path : str or path-like
            The file to read.
        costs : Costs, default=None
            The costs for periods still to come. `save` does not keep them.

        Returns
        -------
        monitor : Monitor
            A monitor with the saved history and tolerance.

        Raises
        ------
        InputError
            If the file cannot be read, is damaged, is of another kind or needs a newer release.
        """
        monitor = cls(costs=costs)
        monitor.history, monitor._stated = read_state(path)
        _require_room(len(monitor.history.slices), len(monitor.history.periods))
        return monitor

    @classmethod
    @contextmanager
    def open(
        cls, path: FilePath, tolerance: float | None = None, *, costs: Costs | None = None
    ) -> Iterator[Self]:
        """Lock a state, load or start it, and save it if the block ends without an error.

        A second run waits up to a minute for the first.

        Parameters
        ----------
        path : str or path-like
            The state's file, which need not exist yet.
        tolerance : float, default=None
            Replaces the stored tolerance.
        costs : Costs, default=None
            The costs for periods still to come. `save` does not keep them.

        Yields
        ------
        monitor : Monitor
            The monitor to use within the ``with`` block.
        """
        fresh = cls(tolerance, costs=costs)
        try:
            lock = FileLock(f"{Path(path).resolve()}.lock").acquire(timeout=_LOCK_SECONDS)
        except Timeout as error:
            raise InputError(
                f"Another run is using {path}. Try again when it has ended."
            ) from error
        except OSError as error:
            raise InputError(
                f"Cannot lock {path}: {error.strerror}. Choose another path."
            ) from error
        with lock:
            monitor = cls.load(path, costs=costs) if Path(path).exists() else fresh
            if tolerance is not None:
                monitor.tolerance = tolerance
            yield monitor
            monitor.save(path)


def _require_room(slices: int, periods: int) -> None:
    if slices > MAX_SLICES or slices * periods > MAX_SUMMARIES:
        raise InputError(
            f"That makes {slices:,} slices over {periods:,} periods. A monitor holds at most "
            f"{MAX_SLICES:,} slices, and {MAX_SUMMARIES:,} slices times periods. Merge the values "
            "into fewer groups, or use longer periods."
        )

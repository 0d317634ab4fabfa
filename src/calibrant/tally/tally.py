"""The public tally."""

from pathlib import Path
from typing import Literal, Self

from calibrant.core.arrays import Column
from calibrant.core.errors import InputError, counted, require_choice
from calibrant.core.files import FilePath
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.frames import Columns
from calibrant.data.labels import Labels
from calibrant.data.times import Unit, require_time
from calibrant.sources.source import Data, NoRowsError, Probe, Source, open_source
from calibrant.tally.plan import Plan
from calibrant.tally.saving import read_sums, write_sums
from calibrant.tally.sums import Pile, Sums

_ABOUT_ROWS = ("y_prob", "by", "time", "cluster", "sample_weight", "count", "positive", "classes")


class Tally:
    """Sums of forecasts and outcomes that add with `+`, in a size that stops growing.

    Make one with `Tally.of`, and pass it to `audit`, `decide` or `fit` in place of the two columns.
    ``Tally()`` is empty. A tally is exact up to 262,144 different forecasts. Beyond that it pools
    them into narrow cells, and results say so; counts, the Brier score, log loss and equal-width
    bins stay exact.

    Attributes
    ----------
    n : int
        The number of cases.

    Examples
    --------
    >>> from calibrant import audit, simulate
    >>> total = Tally()
    >>> for seed in range(10):
    ...     batch = simulate(1_000, confidence=1.7, rng=seed)
    ...     total += Tally.of(batch.outcome, batch.forecast)
    >>> total, str(audit(total).verdict)
    (Tally(10,000 cases), 'miscalibrated')
    """

    def __init__(self, _pile: Pile | None = None) -> None:
        self._pile = _pile

    @classmethod
    def of(
        cls,
        y_true: Columns,
        y_prob: Columns,
        *,
        data: Data = None,
        by: Columns | None = None,
        time: Column | None = None,
        every: Unit | float | None = None,
        cluster: Columns | None = None,
        sample_weight: Column | None = None,
        count: Column | None = None,
        positive: object = None,
        classes: Labels = None,
        scale: Literal["probability", "logit"] = "probability",
    ) -> Self:
        """Tally one batch of rows.

        Tallies add only if they were made with the same arguments.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
            What happened: a label for each row, or one-hot rows.
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            The forecast of the event, or a column for each class. Two columns are one event.
        data : data frame or dict of columns, default=None
            A pandas, polars, Arrow or Spark frame, whose columns the other arguments may then name.
        by : array-like, data frame, dict of columns or names in `data`, default=None
            Columns whose groups an audit will judge.
        time : array-like of shape (n_samples,), default=None
            Dates or numbers whose periods an audit will judge.
        every : str or float, default=None
            The length of a period: "hour", "day", "week", "month", "quarter", "year", "decade" or,
            for numbers, a number. By default it is chosen from `time`.
        cluster : array-like, data frame or dict of columns, default=None
            Rows that agree in these columns may depend on each other, as one customer's do.
        sample_weight : array-like of shape (n_samples,), default=None
            Sampling weights, on one scale in all batches.
        count : array-like of shape (n_samples,), default=None
            The number of identical cases that each row stands for.
        positive : label, default=None
            The label of the event, where labels such as 0/1 or yes/no do not say. Not for many
            classes.
        classes : sequence of labels, default=None
            The class of each column of `y_prob`. By default their names say, or else the sorted
            labels.
        scale : {"probability", "logit"}, default="probability"
            What `y_prob` holds. Logits are kept as probabilities.

        Returns
        -------
        tally : Tally
            The sums of these rows.

        Examples
        --------
        >>> Tally.of([0, 1], [0.2, 0.7]) + Tally.of([1], [0.9])
        Tally(3 cases)
        """
        require_choice("scale", scale, ("probability", "logit"))
        require_time(time, every)
        arguments = Arguments(
            y_true,
            y_prob,
            by=by,
            time=time,
            cluster=cluster,
            sample_weight=sample_weight,
            count=count,
            positive=positive,
            classes=classes,
            scale=scale,
        )
        try:
            return cls(Plan(arguments, every=every, task="rule").pile(open_source(data, arguments)))
        except NoRowsError:
            return cls()

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Open a file that `save` wrote. Nothing in it is run.

        Parameters
        ----------
        path : str or path-like
            The file to read.

        Returns
        -------
        tally : Tally
            The tally as it was saved.

        Raises
        ------
        InputError
            If the file cannot be read, is damaged, is of another kind or needs a newer release.
        """
        sums = read_sums(path)
        return cls(Pile((sums,)) if sums else None)

    def save(self, path: FilePath) -> Path:
        """Write the tally as JSON, whole or not at all.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing one is replaced.

        Returns
        -------
        path : pathlib.Path
            The file written.
        """
        return write_sums(path, self._pile.total if self._pile else None)

    @property
    def n(self) -> int:
        """The number of cases."""
        return sum(part.n for part in self._pile.parts) if self._pile else 0

    def __add__(self, other: "Tally") -> "Tally":
        if not isinstance(other, Tally):
            return NotImplemented
        if self._pile is None or other._pile is None:
            return Tally(self._pile or other._pile)
        return Tally(self._pile + other._pile)

    def __radd__(self, other: int) -> "Tally":
        """Let `sum` begin from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Tally({counted(self.n, 'case')})"


def read_or_sum(plan: Plan, source: Source) -> Dataset | Sums:
    """Give the rows if they can be held, or else their sums."""
    is_summed = will_sum(plan.arguments, source, plan.probe)
    return sums_for(plan, source) if is_summed else source.read(plan.arguments)


def will_sum(arguments: Arguments, source: Source, probe: Probe) -> bool:
    """Tell whether the rows come as a tally or in batches, and not all at once."""
    if not isinstance(arguments.y_true, Tally):
        return source.streams(arguments, probe)
    probe(None)
    return True


def sums_for(plan: Plan, source: Source) -> Sums:
    """Sum the rows, or open the tally that was passed in their place."""
    arguments = plan.arguments
    if not isinstance(tally := arguments.y_true, Tally):
        return plan.total(source)
    fixed = {name: getattr(arguments, name) for name in _ABOUT_ROWS}
    scale = None if arguments.scale == "probability" else arguments.scale
    fixed |= {"data": getattr(source, "data", source), "policy": plan.fitted, "scale": scale}
    if given := [name for name, value in fixed.items() if value is not None]:
        raise InputError(
            f"A tally no longer holds its rows, so {given[0]} cannot go with one. "
            "Give the arguments that describe rows to Tally.of, or pass the rows themselves."
        )
    if tally._pile is None:
        raise InputError("The tally is empty. Add Tally.of(y_true, y_prob) to it first.")
    return tally._pile.total.require_sound()

"""`Policy` and `load`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from calibrant.core.arrays import Array, Column, Floats, require_same_index, width_of
from calibrant.core.documents import UnsoundError
from calibrant.core.errors import InputError, counted, listing
from calibrant.core.files import FilePath, write_whole
from calibrant.data.classes import USUAL_PAIR, Layout, pairing
from calibrant.data.forecasts import Scale, forecasts
from calibrant.data.frames import Columns, columns_of
from calibrant.data.labels import Label, meanings
from calibrant.policy.codec import building_a_policy, decode, encode, read_policy, write_policy
from calibrant.policy.export.extras import Dialect, require_extra
from calibrant.policy.fitted import Fitted
from calibrant.policy.rules import Capacity, CostMatrix, RowCosts, Rule, Stake
from calibrant.policy.sketch import Sketch
from calibrant.policy.soundness import check_fitted, check_rule, takes_classes
from calibrant.policy.steps import unchanged

if TYPE_CHECKING:
    from calibrant.policy.export.sql import SqlWriter

Names = str | Sequence[str]
RESULT = "calibrated"


class FittedCalibrator(Protocol):
    """Any of the calibrators, after its `fit`."""

    @property
    def fitted_(self) -> Fitted: ...


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Policy:
    """A fitted calibrator and a decision rule as plain data, to save, apply and export.

    Either part may be left out. Both are copied, so fitting again does not change the policy.

    Parameters
    ----------
    calibrator : fitted calibrator, default=None
        Such as ``AutoCalibrator().fit(p, y)``.
    rule : Rule, default=None
        The `rule` of a `Decision` or of `Costs`.
    columns : str or sequence of str, default=()
        The names or SQL expressions that the forecasts came from, for `apply` and the SQL to use by
        default.
    id_column : str, default=None
        The column whose hash splits a capacity rule's ties, for the same two uses.
    scale : {"probability", "logit", "score"}, default=None
        The scale of the forecasts, where neither part says. By default, probabilities.

    Attributes
    ----------
    calibrator : Fitted or None
        The calibrator's steps, with its `method` and the number `n` of rows that it was fitted on.
    rule : Rule or None
        The decision rule.
    columns : tuple of str
        Where the forecasts came from.
    id_column : str or None
        The column that splits a capacity rule's ties.
    scale : str
        The scale of the forecasts that it takes.
    by : tuple of str
        The columns of groups that it needs beside the forecast.
    amounts : dict
        The costs or odds that the rule needs for each row, and the columns that held them.
    has_classes : bool
        Whether it has no one event, but a probability for each class.

    See Also
    --------
    load : Read a saved policy.
    apply : Add its results to a frame.

    Examples
    --------
    >>> from calibrant import Costs, PlattCalibrator, simulate
    >>> model = simulate(5_000, confidence=2)
    >>> calibrator = PlattCalibrator().fit(model.forecast, model.outcome)
    >>> policy = Policy(calibrator, Costs(fp=1, fn=3).rule)
    >>> policy.transform([0.01, 0.2, 0.99]).round(1)
    array([0.1, 0.3, 0.9])
    >>> policy.decide([0.01, 0.2, 0.99])
    array([False,  True,  True])
    """

    # The fields are the keys of the file.
    calibrator: Fitted | None = None
    rule: Rule | None = None
    columns: tuple[str, ...] = ()
    id_column: str | None = None
    scale: Scale = "probability"

    @building_a_policy()
    def __init__(
        self,
        calibrator: FittedCalibrator | Fitted | Rule | None = None,
        rule: Rule | None = None,
        *,
        columns: Names = (),
        id_column: str | None = None,
        scale: Scale | None = None,
    ) -> None:
        if rule is None and isinstance(calibrator, Rule):
            calibrator, rule = None, calibrator
        if calibrator is None and rule is None:
            raise UnsoundError("it has neither a calibrator nor a rule")
        if not isinstance(rule, Rule | None):
            raise InputError(f"rule must be a decision's .rule; got {type(rule).__name__}.")
        fitted = None if calibrator is None else _fitted_in(calibrator)
        if fitted and rule and rule.layout:
            rule = _for_columns_of(fitted, rule)
        columns = columns or (fitted.layout.names if fitted and fitted.layout else ())
        stated = scale or getattr(fitted or rule, "scale", "probability")
        parts = fitted, rule, _as_list(columns), id_column, stated
        for field, part in zip(fields(self), parts, strict=True):
            # Passing through the file's form copies it, and proves that it will load again.
            copy = decode(field.type, encode(part), f"policy.{field.name}")
            object.__setattr__(self, field.name, copy)
        if self.calibrator:
            check_fitted(self.calibrator)
            if self.calibrator.scale != self.scale:
                raise UnsoundError(f"its calibrator was not fitted on the {self.scale} scale")
        if self.rule:
            check_rule(self.rule, self.scale, self.calibrator)

    def __repr__(self) -> str:
        parts = [repr(self.rule)] if self.rule else []
        if fitted := self.calibrator:
            by = f" by {listing(fitted.by)}" * bool(fitted.by)
            parts[:0] = [
                f"{fitted.method}{by} on the {fitted.scale} scale, "
                f"{len(fitted.classes) or 2} classes, fitted on {counted(fitted.n, 'row')}"
            ]
        return f"<Policy: {'; '.join(parts)}>"

    @property
    def sketch(self) -> Sketch | None:
        """What recognises the rows that the calibrator was fitted on."""
        return self.calibrator.sketch if self.calibrator else None

    @property
    def by(self) -> tuple[str, ...]:
        """The columns of groups that it needs beside the forecast."""
        return self.calibrator.by if self.calibrator else ()

    @property
    def amounts(self) -> dict[str, str]:
        """The costs or odds that the rule needs for each row, and the columns that held them."""
        return getattr(self.rule, "columns", {})

    @property
    def has_classes(self) -> bool:
        """Whether it has no one event, but a probability for each class."""
        return bool(self.calibrator.classes) if self.calibrator else takes_classes(self.rule)

    @cached_property
    def layout(self) -> Layout | None:
        """Which class each of a forecast's columns is, as far as any part says."""
        fitted, columns = self.calibrator, self.columns
        layout = next((part.layout for part in (fitted, self.rule) if part and part.layout), None)
        if not layout and fitted and fitted.classes:
            layout = fitted.like
        if len(columns) < 2 or (layout and (layout.names or len(layout.classes) != len(columns))):
            return layout
        if layout:
            return layout.named(columns)
        return Layout(columns, columns, event=1 if len(columns) == 2 else None)

    @cached_property
    def in_order(self) -> "Policy":
        """The same policy, for forecasts that were `ordered`."""
        if self.layout is None or self.layout.event != 0:
            return self
        fitted = replace(self.calibrator, layout=None) if self.calibrator else None
        rule = replace(self.rule, layout=None) if self.rule else None
        return Policy(fitted, rule, id_column=self.id_column, scale=self.scale)

    def ordered(self, y_prob: Column) -> Array:
        """Put a forecast's columns in the order of the classes. Of two, the event's is second."""
        return (self.layout or USUAL_PAIR).aligned(y_prob)[0]

    def transform(self, y_prob: Column, *, by: Columns | None = None) -> Floats:
        """Return calibrated probabilities.

        With no calibrator, they are those that the forecasts state.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            Forecasts as the model gave them, on the policy's `scale`.
        by : array-like, data frame or dict of columns, default=None
            Each row's groups, if the calibrator was fitted by any.

        Returns
        -------
        probabilities : ndarray
            In the shape of `y_prob`, with each class in the column in which it came.
        """
        self._require_probabilities()
        return self.fitted_for(width_of(y_prob)).transform(y_prob, by)

    def decide(self, y_prob: Column, *, by: Columns | None = None, **inputs: Column) -> Array:
        """Apply the rule to forecasts as the model gave them.

        They are calibrated first, unless the rule reads raw ones, as a capacity rule does.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            Forecasts as the model gave them, on the policy's `scale`.
        by : array-like, data frame or dict of columns, default=None
            Each row's groups, if the calibrator was fitted by any.
        **inputs : array-like of shape (n_samples,)
            What the rule needs for each row: `ids` for a capacity's ties, or costs and odds that
            differ by row, such as ``fn=loans``.

        Returns
        -------
        decisions : ndarray of shape (n_samples,)
            Whether to act or to answer; or the action, for a review band or a cost matrix; or the
            share of the bankroll to bet.
        """
        require_same_index({"y_prob": y_prob, **columns_of(None, by, "by"), **inputs})
        if self.in_order is not self:
            return self.in_order.decide(self.ordered(y_prob), by=by, **inputs)
        rule = self._required_rule()
        y_prob = self.ordered(y_prob)
        if inputs and not isinstance(rule, Capacity | RowCosts | Stake):
            raise InputError(f"This rule has no use for {listing([f'{k}=' for k in inputs])}.")
        if not rule.reads_raw and (self.calibrator or self.scale != "probability"):
            y_prob = self.transform(y_prob, by=by)
        if isinstance(rule, CostMatrix) and np.shape(y_prob)[1:] in ((), (1,)):
            event = forecasts(y_prob, "probability")
            y_prob = np.column_stack([1 - event, event])
        return rule.decide(y_prob, **inputs)

    def save(self, path: FilePath) -> Path:
        """Write the policy as JSON, whole or not at all. `load` gives it back exactly.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing one is replaced.

        Returns
        -------
        path : pathlib.Path
            The file written.
        """
        return write_policy(path, self)

    def to_sql(
        self,
        columns: Names | None = None,
        dialect: Dialect = "duckdb",
        *,
        label: Label | None = None,
    ) -> str:
        """Write one SQL expression for the calibrated probability.

        It is NULL where a forecast is NULL, or is one that `transform` would refuse. Groups are
        read from columns with the names that they were fitted by. Writing SQL needs the ``sql``
        extra.

        Parameters
        ----------
        columns : str or sequence of str, default=None
            The name of the forecast's column, or one for each class. By default, the policy's own.
        dialect : str, default="duckdb"
            One of "duckdb", "sqlite", "postgres", "spark", "bigquery" and "snowflake".
        label : label, default=None
            With many classes, the one whose probability is wanted. `to_sql_query` gives them all.

        Returns
        -------
        sql : str
            The expression.
        """
        self._require_probabilities()
        return self._sql(columns, dialect).probability(label)

    def to_sql_decision(self, columns: Names | None = None, dialect: Dialect = "duckdb") -> str:
        """Write one SQL expression for the decision.

        Parameters
        ----------
        columns : str or sequence of str, default=None
            The name of the forecast's column, or one for each class. By default, the policy's own.
        dialect : str, default="duckdb"
            One of "duckdb", "sqlite", "postgres", "spark", "bigquery" and "snowflake".

        Returns
        -------
        sql : str
            The expression. It is NULL wherever `decide` would refuse the row.
        """
        return self._sql(columns, dialect).decision(self._required_rule())

    def to_sql_query(
        self,
        columns: Names | None = None,
        dialect: Dialect = "duckdb",
        *,
        table: str,
        keep: Names = (),
        name: str = RESULT,
    ) -> str:
        """Write a query for all the calibrated probabilities and any decision.

        It computes each term once, so it stays short where one expression for a class would not.

        Parameters
        ----------
        columns : str or sequence of str, default=None
            The name of the forecast's column, or one for each class. By default, the policy's own.
        dialect : str, default="duckdb"
            One of "duckdb", "sqlite", "postgres", "spark", "bigquery" and "snowflake".
        table : str
            The table to select from.
        keep : str or sequence of str, default=()
            Columns of the table to select too.
        name : str, default="calibrated"
            The name of the calibrated probability. Many classes each add their label to it.

        Returns
        -------
        sql : str
            A SELECT of `keep`, the probabilities and the decision.
        """
        writer = self._sql(columns, dialect)
        return writer.query(table, _as_list(keep), self.result_names(name), self.rule)

    def to_onnx(self, path: FilePath) -> Path:
        """Write an ONNX model from `forecast` to `calibrated` and `decision`, in double precision.

        The first two have the shape (batch,) or, with many classes, (batch, classes). A row that
        `transform` would refuse gives NaN. Groups and amounts for each row are further inputs. It
        needs the ``onnx`` extra.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing one is replaced.

        Returns
        -------
        path : pathlib.Path
            The file written.
        """
        require_extra("onnx")
        from calibrant.policy.export.onnx_model import to_model

        width = len(self.rule.costs) if isinstance(self.rule, CostMatrix) else len(self.columns)
        fitted = self.fitted_for(width)
        if self.has_classes and width < 2 and not fitted.classes:
            raise InputError("An ONNX model needs the number of classes. Give the policy columns=.")
        return write_whole(path, to_model(fitted, self.rule, calibrates=bool(self.calibrator)))

    def result_names(self, name: str = RESULT) -> list[str]:
        """Name the columns of calibrated probabilities.

        Parameters
        ----------
        name : str, default="calibrated"
            The name of the calibrated probability. Many classes each add their label to it.

        Returns
        -------
        names : list of str
            `name`, or ``name_label`` for each class. Empty with no calibrator.
        """
        if not self.calibrator:
            return []
        return [f"{name}_{label}" for label in self.calibrator.classes] or [name]

    def fitted_for(self, width: int) -> Fitted:
        """Give the calibrator or, with none, one that leaves `width` columns as they are."""
        classes = tuple(range(width)) if self.has_classes and width > 2 else ()
        chain = unchanged(self.scale, has_classes=bool(classes))
        fitted = self.calibrator or Fitted("none", self.scale, chain, 0, classes)
        return replace(fitted, layout=self.layout)

    def check_width(self, width: int) -> None:
        """Refuse a number of forecast columns that does not suit the classes."""
        wanted = len(self.rule.costs) if isinstance(self.rule, CostMatrix) else width
        classes = self.fitted_for(wanted).classes
        if width not in ((len(classes),) if classes else (1, 2)):
            each = f"a column for each of {len(classes):,} classes ({listing(classes)}), in order"
            raise InputError(
                f"This policy needs {each if classes else 'one column, for the event'}, "
                f"but got {counted(width, 'column')}."
            )
        if width == 1 and getattr(self.rule, "top_label", False):
            raise InputError("This policy's rule needs a column for each class, but got one.")

    def _required_rule(self) -> Rule:
        if self.rule is None:
            raise InputError(
                "This policy has no rule to decide by. Give it one, as in "
                "Policy(calibrator, decision.rule), or fit it with --cost or --capacity."
            )
        return self.rule

    def _require_probabilities(self) -> None:
        if self.scale == "score" and not self.calibrator:
            raise InputError("This policy decides on raw scores, and gives no probabilities.")

    def _sql(self, columns: Names | None, dialect: Dialect) -> "SqlWriter":
        require_extra("sql")
        from calibrant.policy.export.sql import SqlWriter
        from calibrant.policy.export.sql_terms import named, typed

        if columns is None and not self.columns:
            raise InputError('Name the column of the forecast, as in to_sql("score").')
        names = self.columns if columns is None else _as_list(columns)
        self.check_width(len(names))
        layout = self.layout or USUAL_PAIR
        order = layout.order(names) if len(names) == len(layout.classes) else range(len(names))
        found = [(typed if columns is None else named)(names[column]) for column in order]
        return SqlWriter(self.fitted_for(len(found)), found, dialect, self.id_column)


def load(path: FilePath) -> Policy:
    """Read a policy that `Policy.save` or ``calibrant fit`` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    policy : Policy
        The policy as it was saved.

    Raises
    ------
    InputError
        If the file cannot be read, is damaged, is of another kind or needs a newer release.

    Examples
    --------
    >>> import tempfile
    >>> from calibrant import Costs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Policy(rule=Costs(fp=1, fn=3).rule).save(f"{folder}/policy.json")
    ...     load(path).decide([0.1, 0.4])
    array([False,  True])
    """
    return read_policy(path, Policy)


def _for_columns_of(fitted: Fitted, rule: Rule) -> Rule:
    """Restate a rule that saw the same columns in another order. Refuse one for another event."""
    ours, theirs = fitted.layout or (fitted.like if fitted.classes else None), rule.layout
    if ours is None or theirs is None or len(ours.classes) != len(theirs.classes):
        return rule
    are_alike = meanings(ours.classes) == meanings(theirs.classes)
    if ours.event is not None and theirs.event is not None:
        events = ours.classes[ours.event], theirs.classes[theirs.event]
        if are_alike and len(meanings(events)) > 1:
            raise InputError(
                f"The calibrator's event is {events[0]!r}, and the rule's is {events[1]!r}. "
                "Give both the same positive=."
            )
    elif isinstance(rule, CostMatrix):
        by_class = pairing(ours.classes, theirs.classes) if are_alike else None
        order = by_class or np.argsort(theirs.order(ours.names or ours.classes))
        rule = replace(rule, costs=rule.costs[order])
    return replace(rule, layout=ours)


def _fitted_in(calibrator: object) -> Fitted:
    fitted = getattr(calibrator, "fitted_", calibrator)
    if isinstance(fitted, Fitted):
        return fitted
    kind = type(calibrator).__name__
    if hasattr(calibrator, "fit") and kind.endswith("Calibrator") and fitted is calibrator:
        raise InputError(f"This {kind} is not fitted. Call its fit(p, y) first.")
    raise InputError(
        f"A policy needs one fitted calibrator, such as AutoCalibrator().fit(p, y); got {kind}."
    )


def _as_list(columns: Names) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)

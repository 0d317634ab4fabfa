"""`Policy` and `load`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant.core.arrays import Column, Floats
from calibrant.core.errors import InputError, counted, listing
from calibrant.core.files import FilePath, write_whole
from calibrant.export import Dialect, require_extra
from calibrant.maps import Fitted
from calibrant.maps.fitted import Label
from calibrant.maps.sketch import Sketch
from calibrant.policy.codec import UnknownError, UnsoundError, decode, encode
from calibrant.policy.document import UPGRADE, checksum_of, read_document, write_document
from calibrant.policy.soundness import check_fitted

Names = str | Sequence[str]
RESULT = "calibrated"


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Policy:
    """A fitted calibrator as plain data, to save, apply and export.

    Parameters
    ----------
    calibrator
        A fitted calibrator. It is copied, so fitting it again does not change the policy.
    columns
        The names or SQL expressions that the forecasts came from, for `calibrant apply` and the
        SQL to use by default.
    """

    # The fields are the keys of the file.
    calibrator: Fitted
    columns: tuple[str, ...] = ()

    def __init__(self, calibrator: Any, *, columns: Names = ()) -> None:
        # Passing through the file's form copies it, and proves that it will load again.
        fitted = decode(Fitted, encode(_fitted_in(calibrator)), "policy.calibrator")
        check_fitted(fitted)
        texts = decode(tuple[str, ...], encode(_as_list(columns)), "columns")
        object.__setattr__(self, "calibrator", fitted)
        object.__setattr__(self, "columns", texts)

    def __repr__(self) -> str:
        fitted = self.calibrator
        return (
            f"<Policy: {fitted.method} on the {fitted.scale} scale, "
            f"{len(fitted.classes) or 2} classes, fitted on {counted(fitted.n, 'row')}>"
        )

    @property
    def sketch(self) -> Sketch | None:
        """What recognises the rows that the calibrator was fitted on."""
        return self.calibrator.sketch

    def transform(self, y_prob: Column) -> Floats:
        """Return calibrated probabilities in the shape of `y_prob`."""
        return self.calibrator.transform(y_prob)

    def save(self, path: FilePath) -> Path:
        """Write the policy as JSON, whole or not at all. `load` gives it back exactly."""
        return write_document(path, encode(self))

    def to_sql(
        self,
        columns: Names | None = None,
        dialect: Dialect = "duckdb",
        *,
        label: Label | None = None,
    ) -> str:
        """Write one SQL expression for the calibrated probability.

        It is NULL where a forecast is NULL, or is one that `transform` would refuse.

        Parameters
        ----------
        columns
            The name of the forecast's column, or one for each class. By default, `self.columns`.
        dialect
            duckdb, sqlite, postgres, spark, bigquery or snowflake.
        label
            With many classes, the one whose probability is wanted. `to_sql_query` gives them all.
        """
        forecasts = self._sql_columns(columns)
        from calibrant.export.sql import to_expression

        return to_expression(self.calibrator, forecasts, dialect, label)

    def to_sql_query(
        self,
        columns: Names | None = None,
        dialect: Dialect = "duckdb",
        *,
        table: str,
        keep: Names = (),
        name: str = RESULT,
    ) -> str:
        """Write a query that selects the columns `keep` of `table`, then `result_names(name)`.

        It computes each term once, so it stays short where one expression for a class would not.
        `columns` and `dialect` are as in `to_sql`.
        """
        forecasts, names = self._sql_columns(columns), self.result_names(name)
        from calibrant.export.sql import to_query

        kept = _as_list(keep)
        return to_query(self.calibrator, forecasts, dialect, table=table, keep=kept, names=names)

    def to_onnx(self, path: FilePath) -> Path:
        """Write an ONNX model from `forecast` to `calibrated`, both in double precision.

        Both have the shape (batch,) or, with many classes, (batch, classes). A row that `transform`
        would refuse gives NaN.
        """
        require_extra("onnx")
        from calibrant.export.onnx_model import to_model

        return write_whole(path, to_model(self.calibrator))

    def result_names(self, name: str = RESULT) -> list[str]:
        """Name the columns of calibrated probabilities: `name`, or `name_label` for each class."""
        return [f"{name}_{label}" for label in self.calibrator.classes] or [name]

    def check_width(self, width: int) -> None:
        """Refuse a number of forecast columns that does not suit the classes."""
        classes = self.calibrator.classes
        if width not in ((len(classes),) if classes else (1, 2)):
            each = f"a column for each of {len(classes):,} classes ({listing(classes)}), in order"
            raise InputError(
                f"This policy needs {each if classes else 'one column, for the event'}, "
                f"but got {counted(width, 'column')}."
            )

    def _sql_columns(self, columns: Names | None) -> list[Any]:
        require_extra("sql")
        from calibrant.export.sql_names import named, typed

        if columns is None and not self.columns:
            raise InputError('Name the column of the forecast, as in to_sql("score").')
        found = [*map(typed, self.columns)] if columns is None else [*map(named, _as_list(columns))]
        self.check_width(len(found))
        return found


def load(path: FilePath) -> Policy:
    """Read a policy that `Policy.save` or `calibrant fit` wrote.

    Nothing in the file is ever run. A damaged, foreign or newer one raises `InputError`.
    """
    try:
        content, checksum = read_document(path)
        policy: Policy = decode(Policy, content, "policy")
        if checksum != checksum_of(content):
            raise UnsoundError("its checksum does not match, so it changed after it was saved")
    except UnknownError as error:
        raise InputError(
            f"{path} was edited, or a newer release wrote it: {error.fault}. {UPGRADE}"
        ) from None
    except UnsoundError as error:
        raise InputError(
            f"{path} is damaged: {error.fault}. Restore it from a copy, or fit it again."
        ) from None
    return policy


def _fitted_in(calibrator: Any) -> Fitted:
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

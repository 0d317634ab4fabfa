"""`Policy` and `load`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant.core.arrays import Column, Floats
from calibrant.core.errors import InputError, counted
from calibrant.core.files import FilePath
from calibrant.maps import Fitted
from calibrant.maps.sketch import Sketch
from calibrant.policy.codec import UnknownError, UnsoundError, decode, encode
from calibrant.policy.document import UPGRADE, checksum_of, read_document, write_document
from calibrant.policy.soundness import check_fitted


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

    def __init__(self, calibrator: Any, *, columns: str | Sequence[str] = ()) -> None:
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


def _as_list(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)

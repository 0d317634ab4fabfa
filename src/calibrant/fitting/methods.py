"""The calibrator behind each name, and which of them are tried."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

from calibrant.calibrators.auto import AutoCalibrator
from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.bbq import BBQCalibrator
from calibrant.calibrators.beta import BetaCalibrator
from calibrant.calibrators.group import GroupCalibrator
from calibrant.calibrators.histogram import HistogramCalibrator
from calibrant.calibrators.isotonic import IsotonicCalibrator
from calibrant.calibrators.platt import PlattCalibrator
from calibrant.calibrators.spline import SplineCalibrator
from calibrant.calibrators.structured import MatrixCalibrator, VectorCalibrator
from calibrant.calibrators.temperature import TemperatureCalibrator
from calibrant.calibrators.venn_abers import VennAbersCalibrator
from calibrant.core.errors import InputError
from calibrant.data.dataset import Dataset
from calibrant.fitting.names import Method
from calibrant.policy.fitted import Fitted
from calibrant.policy.steps import Chain


class _Unchanged(Calibrator):
    method = "none"

    def _fit_binary(self, rows: Dataset) -> Chain:
        return rows.unchanged

    _fit_multiclass = _fit_binary


CALIBRATORS: dict[Method, Callable[..., Calibrator]] = {
    "auto": AutoCalibrator,
    "none": _Unchanged,
    "platt": PlattCalibrator,
    "temperature": TemperatureCalibrator,
    "beta": BetaCalibrator,
    "spline": SplineCalibrator,
    "isotonic": IsotonicCalibrator,
    "centred-isotonic": partial(IsotonicCalibrator, centred=True),
    "venn-abers": VennAbersCalibrator,
    "histogram": HistogramCalibrator,
    "bbq": BBQCalibrator,
    "vector": VectorCalibrator,
    "matrix": MatrixCalibrator,
    "group": GroupCalibrator,
}


def method_for(asked: Method, *, has_groups: bool) -> Method:
    """With groups, the default is the one method that reads them."""
    if has_groups and asked not in ("auto", "group"):
        raise InputError(
            f"Corrections for groups go on top of the default method, not {asked}. Drop either "
            "--method or --by (method= or by= in Python)."
        )
    if asked == "group" and not has_groups:
        raise InputError("The group method needs the groups. Name them with --by (by= in Python).")
    return "group" if has_groups else asked


def candidates_for(rows: Dataset, chosen: Method) -> tuple[list[Method], list[Method]]:
    """List the methods to try, "none" and then the chosen one first, and those too slow to try."""
    usual, slow = cast(tuple[list[Method], list[Method]], rows.fixes())
    first: list[Method] = [chosen] if rows.scale == "score" else ["none", chosen]
    tried = list(dict.fromkeys(first + [method for method in usual if method not in slow]))
    return tried, [method for method in slow if method != chosen]


def is_large(rows: Dataset) -> bool:
    """Tell whether even the default is slow, so that one fold must do."""
    return "auto" in rows.fixes()[1]


def fit_method(method: Method, rows: Dataset) -> tuple[Fitted, list[str]]:
    """Return the fitted calibrator, and what it warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        fitted = CALIBRATORS[method](scale=rows.scale).fit_rows(rows).fitted_
    return replace(fitted, method=method), list(dict.fromkeys(str(w.message) for w in caught))

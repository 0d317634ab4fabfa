"""The default calibrator."""

from calibrant.calibrators.averaging import average_curves
from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.stacking import stack_scalings
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.steps import Chain


class AutoCalibrator(Calibrator):
    """The default: an average of simple and flexible fixes, "leave it alone" among them.

    With two classes it is strictly increasing, so ranking and AUC survive, and it never gives 0 or
    1. Little data or a sound model moves it little; much data lets it follow any shape.

    >>> from calibrant import simulate
    >>> model = simulate(20_000, confidence=2)
    >>> AutoCalibrator().fit(model.forecast, model.outcome).transform([0.1, 0.9]).round(2)
    array([0.25, 0.75])
    """

    method = "auto"

    def _fit_binary(self, rows: Binary) -> Chain:
        return average_curves(rows)

    def _fit_multiclass(self, rows: Multiclass) -> Chain:
        return stack_scalings(rows)

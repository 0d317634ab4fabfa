"""The labels with which people tell fitting rows from evaluation rows."""

import re
from collections.abc import Sequence

_FITTING = {"train", "training", "fit", "fitting", "cal", "calib", "calibration", "insample"}
_EVALUATION = {"test", "testing", "eval", "evaluation", "holdout", "heldout", "outofsample", "oot"}
# Validation rows steer the fit when there are test rows too, and stand in for them otherwise.
_VALIDATION = {"val", "valid", "validation", "dev"}


def held_out_labels(labels: Sequence[object]) -> list[bool] | None:
    """Mark the labels of evaluation rows, unless some label is none of the usual ones."""
    words = [re.sub(r"[\W_]", "", str(label).casefold()) for label in labels]
    if not words or not set(words) <= _FITTING | _EVALUATION | _VALIDATION:
        return None
    kept = _EVALUATION if _EVALUATION.intersection(words) else _VALIDATION
    return [word in kept for word in words]

"""The public way to any one curve."""

from dataclasses import replace
from typing import Any, get_args

from calibrant.core.arrays import Column
from calibrant.core.bins import Binning, require_bins
from calibrant.core.class_sample import ClassSample, Labels, any_sample, event_of
from calibrant.core.validate import require_choice
from calibrant.curves.binned import binned_curve
from calibrant.curves.cumulative import cumulative_curve
from calibrant.curves.curve import Axis, Curve, Kind, histogram, natural_axis
from calibrant.curves.isotonic import isotonic_curve
from calibrant.curves.smooth import smooth_curve
from calibrant.inference.error import MAX_INTERVAL_BINS, verdict_bins
from calibrant.inference.residuals import Gaps, Residuals
from calibrant.tally import tally_of


def reliability_curve(
    y_true: Column,
    y_prob: Column,
    *,
    kind: Kind = "binned",
    n_bins: int | None = None,
    binning: Binning = "width",
    axis: Axis | None = None,
    cluster: Any = None,
    sample_weight: Column = None,
    count: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> Curve:
    """Return a "binned", "isotonic", "smooth" or "cumulative" curve, ready for `plot`.

    Without `n_bins`, a binned curve uses the verdict's own bins. The `axis` is "logit" by default
    where most forecasts lie near 0 or 1, and else "probability".

    With more than two columns it is about the top label; `classes` names the columns.

    >>> reliability_curve([0, 1, 1, 1], [0.2, 0.2, 0.8, 0.8], n_bins=2).y
    array([0.5, 1. ])
    """
    require_choice("kind", kind, get_args(Kind))
    require_choice("axis", axis or "logit", get_args(Axis))
    require_bins(1 if n_bins is None else n_bins, binning, MAX_INTERVAL_BINS)
    sample = any_sample(y_true, y_prob, sample_weight, count, cluster, positive, classes)
    tally = tally_of(event_of(sample))
    residuals = Residuals(tally)
    starts = None if n_bins is None else tally.starts(n_bins, binning)
    gaps = verdict_bins(residuals) if starts is None else residuals.binned(starts)
    curve = curve_of(kind, residuals, gaps, axis or natural_axis(tally))
    return replace(curve, top_label=isinstance(sample, ClassSample))


def curve_of(kind: Kind, residuals: Residuals, gaps: Gaps, axis: Axis) -> Curve:
    match kind:
        case "binned":
            curve = binned_curve(residuals.tally, gaps, simultaneous=True)
        case "isotonic":
            curve = isotonic_curve(residuals, gaps)
        case "smooth":
            curve = smooth_curve(residuals, axis)
        case "cumulative":
            curve = cumulative_curve(residuals, gaps)
    return replace(curve, axis=axis, histogram=histogram(residuals.tally, axis))

"""Calibration error over bins."""

import numpy as np

from calibrant.core.arrays import Column, Floats
from calibrant.core.bins import Binning, require_bins, width_index
from calibrant.core.class_sample import Labels, any_sample, event_of
from calibrant.core.sample import Sample
from calibrant.tally import CellTally, tally_of


def ece(
    y_true: Column,
    y_prob: Column,
    *,
    n_bins: int = 15,
    binning: Binning = "width",
    sample_weight: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the expected calibration error (Naeini, Cooper, Hauskrecht 2015).

    It is the mean over cases of the gap between their bin's mean forecast and its event rate.
    Noise alone keeps it above 0; `calibration_error` says by how much.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> round(ece([1, 0], [0.92, 1.0], n_bins=10), 6)
    0.46
    """
    require_bins(n_bins, binning)
    sample = event_of(any_sample(y_true, y_prob, sample_weight, positive=positive, classes=classes))
    if binning == "width":
        return float(np.add.reduce(np.abs(gap_shares(sample, n_bins))))
    tally = tally_of(sample, for_intervals=False)
    return mean_gap(tally.pooled(tally.starts(n_bins, binning)))


def mce(
    y_true: Column,
    y_prob: Column,
    *,
    n_bins: int = 15,
    binning: Binning = "width",
    sample_weight: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the maximum calibration error: the largest gap in any bin, however small the bin.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> mce([0, 0, 1, 1], [0.25, 0.25, 0.5, 0.5], n_bins=4)
    0.5
    """
    require_bins(n_bins, binning)
    sample = event_of(any_sample(y_true, y_prob, sample_weight, positive=positive, classes=classes))
    tally = tally_of(sample, for_intervals=False)
    return largest_gap(tally.pooled(tally.starts(n_bins, binning)))


def gap_shares(rows: Sample | CellTally, n_bins: int) -> Floats:
    """Sum forecast minus outcome in each equal-width bin, as a share of all weight. No sorting."""
    sums, mass = np.zeros(n_bins + 1), 0.0
    for forecast, outcome, weight in rows.blocks():
        gaps = forecast - outcome
        if weight is not None:
            gaps *= weight
        found = np.bincount(width_index(forecast, n_bins, rows.rounding), gaps)
        sums[: len(found)] += found
        mass += len(gaps) if weight is None else weight.sum()
    sums[-2] += sums[-1]
    return sums[:-1] / mass


def mean_gap(bins: CellTally) -> float:
    return float(np.abs(bins.weight * bins.forecast - bins.events).sum() / bins.total)


def largest_gap(bins: CellTally) -> float:
    return float(np.abs(bins.forecast - bins.events / bins.weight).max())

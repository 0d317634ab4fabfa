"""The boundary: every public function checks its arguments here, once."""

import math
from typing import Any

import numpy as np

from calibrant.core.arrays import Column, Floats, as_floats, as_vector, at_rows, require_same_index
from calibrant.core.errors import InputError
from calibrant.data.forecasts import Scale, forecasts
from calibrant.data.frames import columns_of
from calibrant.data.groups import encode_clusters
from calibrant.data.labels import outcomes
from calibrant.data.sample import Sample


def sample_of(
    y_true: Column,
    y_prob: Column,
    sample_weight: Column = None,
    count: Column = None,
    cluster: Any = None,
    positive: object = None,
    scale: Scale = "probability",
) -> Sample:
    """Validate rows, and drop those of weight 0."""
    sample = all_rows(y_true, y_prob, sample_weight, count, cluster, positive, scale)
    weight = sample.weight
    return sample if weight is None or weight.all() else sample.take(weight > 0)


def all_rows(
    y_true: Column,
    y_prob: Column,
    sample_weight: Column,
    count: Column,
    cluster: Any,
    positive: object,
    scale: Scale,
) -> Sample:
    """Validate rows and keep them all, for callers that hold further columns."""
    clusters = columns_of(None, cluster, "cluster")
    if (
        clusters
        or hasattr(y_true, "index")
        or hasattr(y_prob, "index")
        or sample_weight is not None
    ):
        given = {"y_true": y_true, "y_prob": y_prob, "sample_weight": sample_weight, "count": count}
        require_same_index(given | clusters)
    forecast = forecasts(y_prob, scale)
    rows = len(forecast)
    sample = Sample(
        outcomes(as_vector(y_true, "y_true", rows), positive, forecast),
        forecast,
        None if sample_weight is None else sampling_weights(sample_weight, rows),
        None if count is None else case_counts(count, rows),
        encode_clusters(clusters, rows) if clusters else None,
    )
    weight = sample.weight
    if weight is not None and not weight.any():
        raise InputError("Every weight or count is 0, so there are no rows to judge.")
    return sample


def amounts(values: Column, name: str, rows: int) -> Floats:
    array = as_floats(as_vector(values, name, rows), name).astype(np.float64, copy=False)
    if not (array.min() >= 0 and array.max() < np.inf):
        bad = ~(np.isfinite(array) & (array >= 0))
        raise InputError(
            f"{name} must be finite and not negative, but has {array[bad][0]:g} ({at_rows(bad)})."
        )
    return array


def sampling_weights(values: Column, rows: int) -> Floats:
    weights = amounts(values, "sample_weight", rows)
    # Their scale does not matter, and a power of two rescales exactly while keeping cubes finite.
    exponent = -math.frexp(weights.max())[1]
    # Multiplying is quicker, while the power itself is finite.
    scaled = weights * 2.0**exponent if exponent < 1_000 else np.ldexp(weights, exponent)
    # The cube of a still smaller one would be 0.
    if scaled.min() < 2.0**-300:
        np.maximum(scaled, 2.0**-300, out=scaled, where=weights > 0)
    return scaled


def case_counts(values: Column, rows: int) -> Floats:
    counts = amounts(values, "count", rows)
    broken = (counts != np.floor(counts)) | (counts > 2**53)
    if broken.any():
        raise InputError(
            f"count must hold whole numbers of cases, but has {counts[broken][0]:g} "
            f"({at_rows(broken)}). For sampling weights use sample_weight."
        )
    return counts

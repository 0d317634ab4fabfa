"""The boundary: every public function checks its arguments here, once."""

import math
from collections.abc import Collection
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from calibrant.core.arrays import (
    Array,
    Column,
    Flags,
    Floats,
    as_array,
    as_floats,
    as_vector,
    at_rows,
    require_same_index,
)
from calibrant.core.errors import InputError, counted, listing
from calibrant.data.frames import columns_of
from calibrant.data.groups import encode, encode_clusters
from calibrant.data.labels import UnclearOutcomesError, mark_events
from calibrant.data.sample import Sample

Scale: TypeAlias = Literal["probability", "logit", "score"]

# How far outside [0, 1] arithmetic may push a probability, and how far printed ones may miss 1.
ROUNDING = 1e-4
SUM_ROUNDING = 0.02

# Read as unsigned integers, the floats from 0 to 1 are exactly those up to the bits of 1.0.
_BITS_OF_ONE = {8: np.uint64(0x3FF0_0000_0000_0000), 4: np.uint32(0x3F80_0000)}
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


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


def forecasts(values: Column, scale: Scale, name: str = "y_prob") -> Array:
    """Return the event's probability for each row or, on the scale "score", its score."""
    array = as_floats(as_array(values, name), name)
    if array.ndim != 1 and not (array.ndim == 2 and array.shape[1] == 2):
        array = as_vector(array, name)
    if not len(array):
        raise InputError(f"{name} is empty. Pass at least one forecast.")
    if scale == "probability":
        array = probabilities(array, name)
        return array if array.ndim == 1 else _second_class(array, name)
    require_choice("scale", scale, get_args(Scale))
    if array.ndim == 2:
        with np.errstate(invalid="ignore"):
            array = np.subtract(array[:, 1], array[:, 0], dtype=np.float64)
    require_present(array, name)
    if scale == "score":
        return array
    from scipy.special import expit

    return np.asarray(expit(array, dtype=np.float64))


def are_probabilities(array: Array) -> bool:
    """Check in one pass that floats lie in [0, 1], with no NaN and no negative zero."""
    return bool(_largest_bits(array) <= _BITS_OF_ONE[array.itemsize])


def _largest_bits(array: Array) -> Any:
    bits = array.view(_UNSIGNED[array.itemsize])
    # On short arrays argmax costs a fraction of max.
    return bits[bits.argmax()] if bits.ndim == 1 else bits.max()


def probabilities(array: Array, name: str) -> Array:
    if are_probabilities(array):
        return array
    require_present(array, name)
    outside = (array < -ROUNDING) | (array > 1 + ROUNDING)
    if outside.any():
        cure = 'If they are logits, convert them or pass scale="logit" to audit.'
        if array.min() >= 0 and array.max() <= 100:
            cure = "If they are percentages, divide them by 100."
        raise InputError(
            f"{name} must hold probabilities from 0 to 1, but has {array[outside][0]:g} "
            f"({at_rows(outside)}). {cure}"
        )
    return np.asarray(np.abs(array.clip(0, 1)))


def _second_class(pair: Array, name: str) -> Array:
    total = pair[:, 0] + pair[:, 1]
    off = np.abs(total - 1)
    if off.max() > SUM_ROUNDING:
        raise InputError(
            f"The two columns of {name} must sum to 1, but do not in "
            f"{at_rows(off > SUM_ROUNDING)}. Pass the event's probability alone."
        )
    return np.where(off > ROUNDING, pair[:, 1] / total, pair[:, 1])


def require_present(array: Array, name: str) -> None:
    missing = np.isnan(array)
    if missing.any():
        raise missing_error(name, missing)


def missing_error(name: str, rows: Flags) -> InputError:
    return InputError(f"{name} is missing in {at_rows(rows)}. Drop such rows, or fill them in.")


def outcomes(array: Array, positive: object, forecast: Array) -> Flags:
    if positive is None:
        kind = array.dtype.kind
        if kind == "b":
            return array
        if kind in "iu" and _largest_bits(array) <= 1:
            return array.astype(bool)
        if kind in "iuf":
            events: Flags = array == 1
            if np.count_nonzero(events) + np.count_nonzero(array == 0) == len(array):
                return events
    coded = encode(array, "y_true")
    if coded.has_missing:
        raise missing_error("y_true", coded.codes == len(coded.values) - 1)
    try:
        return np.array(mark_events(coded.values, positive))[coded.codes]
    except UnclearOutcomesError as error:
        raise InputError(_explain_outcomes(error, array, positive, forecast)) from None


def _explain_outcomes(
    error: UnclearOutcomesError, array: Array, positive: object, forecast: Array
) -> str:
    labels = listing([repr(label) for label in error.labels[:5]], total=len(error.labels))
    if positive is not None:
        return f"positive={positive!r} never occurs in y_true, which holds {labels}."
    if array.dtype.kind == "f" and are_probabilities(array) and np.isin(forecast, (0, 1)).all():
        return "y_true and y_prob look swapped: pass the outcomes first, then the probabilities."
    if 0 < len(error.strays) <= 5:
        stray = np.isin(array, np.array(error.strays, array.dtype))
        return (
            f"y_true holds {listing(error.strays)} in {counted(stray.sum(), 'row')} "
            f"({at_rows(stray)}), which is neither an event nor its absence. "
            "Drop such rows, or name the event with positive=."
        )
    return f"y_true holds {labels}. Which is the event? Name it with positive=."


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


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def require_fraction(name: str, value: object) -> float:
    if not isinstance(value, int | float | np.floating) or not 0 < value < 1:
        raise InputError(
            f"{name} must lie between 0 and 1, such as 0.02 for 2 points; got {value!r}."
        )
    return float(value)


def checked_tolerance(tolerance: object) -> float | None:
    return None if tolerance is None else require_fraction("tolerance", tolerance)

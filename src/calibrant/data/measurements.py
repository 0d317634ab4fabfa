"""Whether a column of numbers holds measurements, such as ages, or codes, such as stores.

Neighbouring measurements are alike, and may be pooled into ranges. Pooling codes would blame or
correct one for another's fault, so whole numbers are codes unless something speaks against it.
No outcome is consulted, and so the guess cannot bias a test.
"""

import re

import numpy as np

from calibrant.core.arrays import Floats

# Up to this many numbers each get a group, whichever they are.
FEW_NUMBERS = 12
# So few values are never taken for an id of the row, nor pooled for want of rows.
FEW_LABELS = 50
MAX_LABELS = 5_000

_CODE_WORDS = """
    id ids code key cd no nr nbr number num idx ref sku upc ean isbn zip postal fips mcc
    naics sic icd drg npi hash type category cat class kind group segment cluster cohort variant
    arm version account advertiser agency agent airport brand branch campaign carrier center centre
    channel city client clinic company country county creative customer department dept device
    district doctor driver employer facility hospital industry item language location machine market
    member merchant model occupation office partner patient plant player product provider province
    publisher race region route school seller sensor shop site source state station store subject
    supplier team tenant user vendor ward warehouse zone
"""
_MEASUREMENT_WORDS = """
    age year yr season quarter month week day date hour hr minute min second sec ms time timestamp
    duration tenure term lag delay latency horizon recency count cnt total sum mean avg max qty
    quantity frequency amount amt price cost fee spend revenue income salary wage balance limit usd
    eur gbp score rating rank position level percent pct percentile decile quantile rate ratio size
    length len width height weight depth distance km mile mileage speed temperature temp pressure
    bmi dose visit click view token word point
"""
_CODES, _MEASUREMENTS = set(_CODE_WORDS.split()), set(_MEASUREMENT_WORDS.split())
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
# In "days_since_campaign" and "price_per_item", the subject comes first.
_PREPOSITIONS = {"at", "by", "for", "from", "in", "of", "on", "per", "since", "to", "with"}
_COUNTS_OF = {"n", "nb", "num", "number", "no", "count", "cnt"}

_FEWEST_ROWS = 3


def are_whole(numbers: Floats) -> bool:
    return bool(np.isfinite(numbers).all() and (numbers == numbers.round()).all())


def is_measurement(name: str, numbers: Floats, counts: Floats) -> bool:
    """Guess from a column's name, its distinct numbers in rising order, and the rows of each.

    >>> numbers, counts = np.arange(1.0, 101), np.full(100, 50.0)
    >>> [is_measurement(name, numbers, counts) for name in ("storeAge", "store_id", "x")]
    [True, False, False]
    """
    named = _by_name(name)
    if not are_whole(numbers):
        # Diagnoses and versions have points too, but there are few of them.
        return named is not False or len(numbers) > FEW_LABELS
    if named is not None:
        return named
    return (
        _is_crowded(counts)
        or _is_familiar(numbers)
        or _is_heaped(numbers, counts)
        or _is_distribution(numbers, counts)
    )


def _by_name(name: str) -> bool | None:
    """Go by the noun that the name is about: "store_age" is an age, and "age_code" a code."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words:
        return None
    if len(words) > 1 and words[0] in _COUNTS_OF and (words[1] == "of" or words[-1].endswith("s")):
        return True
    end = next((i for i, word in enumerate(words) if i and word in _PREPOSITIONS), len(words))
    noun = words[end - 1]
    # Only the last word tells of a code: "customer_karma" is none, and "items" may be a count.
    is_code = noun in _CODES or noun.removesuffix("id") in _CODES or noun.endswith("code")
    if is_code or words[0] in ("id", "code"):
        return False
    return any({word, word.removesuffix("s")} & _MEASUREMENTS for word in words[:end]) or None


def _is_crowded(counts: Floats) -> bool:
    """Say whether there are too many values, for their rows, to be of any use as groups."""
    # One value may hold many of an amount's rows, as 0 often does.
    rest = np.delete(counts, counts.argmax())
    is_thin = len(counts) > counts.sum() / 2 or rest @ (rest - 1) < _FEWEST_ROWS * rest.sum()
    return len(counts) > (FEW_LABELS if is_thin else MAX_LABELS)


def _is_familiar(numbers: Floats) -> bool:
    """Recognise hours, adults' ages and years by their ends. Codes mostly start at 0, 1 or 10."""
    low, high = numbers[0], numbers[-1]
    hours, ages = (low, high) == (0, 23), 14 <= low <= 25 and 55 <= high <= 110
    is_full = len(numbers) > 0.9 * (high - low)
    return bool(is_full and (hours or ages or 1850 <= low < high <= 2040))


def _is_heaped(numbers: Floats, counts: Floats) -> bool:
    """Say whether round numbers are commoner than their neighbours, as where people choose."""
    stands_out = counts[1:-1] > 1.5 * np.maximum(counts[:-2], counts[2:])
    for base in (5, 10, 100, 1_000):
        is_round = numbers[1:-1] % base == 0
        if is_round.sum() >= 10 and stands_out[is_round].mean() > 0.75:
            return True
    return False


def _is_distribution(numbers: Floats, counts: Floats) -> bool:
    """Say whether the counts trace one smooth density, where the sizes of codes jump about."""
    size, share = len(numbers), counts.cumsum() / counts.sum()
    # Codes often come in blocks, as 101 to 130 and 201 to 230.
    steps = np.diff(numbers[(share > 0.1) & (share < 0.9)])
    if len(steps) and steps.max() > 10 * np.median(steps):
        return False
    # Ranks are not swayed by a spike, and square roots not by the noise on a plateau.
    ordered = np.sort(counts)
    ranks = (ordered.searchsorted(counts) + ordered.searchsorted(counts, "right")) / 2
    if not (_is_smooth(ranks, 0.75 if size <= 100 else 0.5) or _is_smooth(np.sqrt(counts), 0.9)):
        return False
    tenth = max(size // 10, 2)
    density = np.convolve(counts, np.ones(tenth) / tenth, "valid")
    has_peak = max(density[0], density[-1]) < 0.8 * density.max()
    has_plateau = np.median(density) > max(0.8 * density[0], 2 * density[-1])
    if has_peak or has_plateau:
        return True
    # Codes numbered by popularity fall smoothly too, but they stop short where counts peter out.
    is_sparse = numbers[-1] - numbers[-1 - tenth] > 2 * tenth / size * np.ptp(numbers)
    return bool(counts[-2:].min() < 3 and (size <= FEW_LABELS or is_sparse))


def _is_smooth(series: Floats, least: float) -> bool:
    """Say whether the lag-one autocorrelation, by von Neumann's ratio, is above `least`."""
    return bool(np.mean(np.diff(series) ** 2) < 2 * (1 - least) * series.var())

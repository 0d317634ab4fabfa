"""Numbers and names as the terminal, the charts and the report all write them."""

import math
from typing import Protocol

SCORES = {"brier": "Brier score", "log_loss": "log loss", "auc": "AUC"}


def percent(rate: float) -> str:
    """Write a rate, with more digits where it is near 0 or 1.

    >>> percent(0.585), percent(0.00123), percent(0.99987), percent(1)
    ('58.5%', '0.12%', '99.987%', '100.0%')
    """
    return f"{100 * rate:.{_decimals(100 * min(abs(rate), abs(1 - rate)))}f}%"


def share(value: float) -> str:
    """Write a share that the user chose, as they would.

    >>> share(0.02), share(0.955)
    ('2%', '95.5%')
    """
    return f"{100 * value:.6g}%"


def points(gap: float, beside: float | None = None) -> str:
    """Write a difference of rates in percentage points, without the unit.

    Figures that are read `beside` one tolerance all get the digits that it needs.

    >>> points(0.0081), points(0.000234), points(0.000234, beside=0.02)
    ('0.8', '0.023', '0.0')
    """
    return f"{100 * gap:z.{_decimals(100 * abs(beside or gap))}f}"


def number(value: float, digits: int = 3) -> str:
    """Write a score to `digits` significant digits, or say in a word why it has none.

    >>> number(0.21083), number(1234.5), number(math.inf), number(math.nan)
    ('0.211', '1,234', 'infinite', 'undefined')
    """
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "infinite"
    size = int(f"{value:.{digits - 1}e}".partition("e")[2]) if abs(value) > 1e-12 else 0
    return f"{value:z,.{max(digits - 1 - size, 0)}f}"


def ratio(value: float) -> str:
    """Write a multiple so that it is plain on which side of 1 it lies.

    >>> ratio(0.42), ratio(0.997), ratio(1.004), ratio(23.4)
    ('0.4', '0.997', '1.004', '23')
    """
    digits = next((d for d in (1, 2) if round(value, d) != 1), 3)
    return f"{value:,.{digits if value < 9.95 else 0}f}"


def joined(parts: list[str]) -> str:
    """Join the parts of a sentence.

    >>> joined(["a", "b", "c"])
    'a, b and c'
    """
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _decimals(size: float) -> int:
    return 1 if size >= 0.5 or size < 5e-6 else min(1 - math.floor(math.log10(size)), 5)


def allowance(tolerance: float) -> str:
    """Write a tolerance with no needless zero.

    >>> allowance(0.02), allowance(0.01), allowance(0.00234)
    ('2 points', '1 point', '0.23 points')
    """
    size = f"{100 * tolerance:.2g}" if tolerance >= 1e-6 else points(tolerance)
    return f"{size} point{'' if size == '1' else 's'}"


class Rates(Protocol):
    @property
    def predicted(self) -> float: ...
    @property
    def observed(self) -> float: ...


def levels(found: Rates) -> str:
    return f"predicted {percent(found.predicted)}, happened {percent(found.observed)}"


def span_label(first: str, last: str) -> str:
    return first if first == last else from_to(first, last)


def from_to(first: str, last: str) -> str:
    """Join two labels, which may themselves be spans.

    >>> from_to("2026-W1", "2026-W9"), from_to("1920 to 1929", "2020 to 2029")
    ('2026-W1 to 2026-W9', '1920 to 2029')
    """
    return f"{first.partition(' to ')[0]} to {last.rpartition(' to ')[2]}"


def fold(name: str) -> str:
    """Reduce a name to what must match: neither letter case nor the kind of space does."""
    return " ".join(name.split()).casefold()

"""One job, done by Calibrant and by each peer."""

import time
from collections.abc import Callable
from dataclasses import dataclass

SIZES = (1_000, 1_000_000, 10_000_000)
LEAST_RATIO = 2


@dataclass(frozen=True)
class Race:
    """`entrants(rows)` maps each library's name to a call. `target` applies at `target_rows`."""

    job: str
    entrants: Callable[[int], dict[str, Callable[[], object]]]
    target: float
    sizes: tuple[int, ...] = SIZES
    target_rows: int = 1_000_000

    def needed(self, rows):
        return self.target if rows == self.target_rows else LEAST_RATIO


def best_time(call, budget=1.0, least=2):
    """Time a call until the budget is spent, and by default twice: the first may load code."""
    times = []
    while len(times) < least or (sum(times[least - 1 :]) < budget and len(times) < 2_000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def short(milliseconds):
    return f"{milliseconds:,.0f}" if milliseconds >= 10 else f"{milliseconds:.2g}"

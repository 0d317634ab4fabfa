"""A status as a short list, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from calibrant.core.errors import counted, listing

if TYPE_CHECKING:
    from calibrant.monitor.status import MonitorStatus

_MOST_ALARMS = 4


def findings_of(status: "MonitorStatus") -> Iterator[str]:
    yield from map(str, status.alarms[:_MOST_ALARMS])
    if others := [alarm.label for alarm in status.alarms[_MOST_ALARMS:]]:
        yield f"Also in alarm: {listing(others)}."
    if status.inconclusive:
        yield (
            "Inconclusive, because missing labels could hide or explain a gap: "
            f"{_named(status.inconclusive)}."
        )
    if status.pending:
        cases = counted(sum(status.pending.values()), "case")
        yield f"Pending, and not yet judged: {_named(list(status.pending))}, with {cases}."
    if status.drift:
        yield str(status.drift)


def _named(periods: Sequence[str]) -> str:
    if len(periods) <= 3:
        return listing(periods)
    return f"{counted(len(periods), 'period')} between {periods[0]} and {periods[-1]}"

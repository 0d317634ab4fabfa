"""What the monitor promises."""

from functools import partial

import numpy as np

import calibrant as cal
from calibrant.stats.label_shift import event_rate
from promises.designs import ONE_IN_100, ONE_IN_1000, Design
from promises.promise import Promise

FIVE_YEARS = 260


def watched(weeks, week_of, tolerance):
    """An alarm stays once raised, so the last status tells whether any weekly look saw one."""
    monitor = cal.Monitor(tolerance)
    for week in range(weeks):
        y, p, options = week_of(week)
        monitor.add(y, p, period=week, **options)
    return monitor.status()


def false_alarm(design, slices, rng):
    def week_of(week):
        draw = design.draw(rng)
        # New values keep arriving, as new stores open.
        by = {"store": rng.integers(0, 2 + week * slices // FIVE_YEARS, len(draw.y))}
        return draw.y, draw.p, draw.options | ({"by": by} if slices else {})

    return watched(FIVE_YEARS, week_of, 0).alarm


def false_alarm_for_classes(rng):
    def week_of(_):
        p = rng.dirichlet(np.ones(4), 200)
        return (rng.random((200, 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1), p, {}

    return watched(100, week_of, 0).alarm


def alarm_within_the_tolerance(fault, rng):
    """A hundred million cases a week, with a true gap of exactly the tolerance."""
    p = np.linspace(0.05, 0.95, 10)
    truth = p + 0.02 * (np.ones(10) if fault == "level" else np.sign(0.5 - p))

    def week_of(_):
        events = rng.binomial(10**7, truth)
        return np.repeat([1, 0], 10), np.tile(p, 2), {"count": np.append(events, 10**7 - events)}

    return watched(FIVE_YEARS, week_of, 0.02).alarm


def alarm_from_early_positives(unlabelled, rng):
    def week_of(_):
        draw = Design(1_000).draw(rng)
        return draw.y, draw.p, {"labelled": draw.y | (rng.random(1_000) > unlabelled)}

    return watched(104, week_of, 0).alarm


def delay(rng, update=None):
    """Count the weeks to an alarm after a shift of 0.3 logits that follows two quiet years."""
    monitor = cal.Monitor(0)
    for week in range(130):
        draw = Design(1_000, shift=0.3 * (week >= 104)).draw(rng)
        if update is not None:
            alarm = update(draw.y, draw.p)
        else:
            monitor.add(draw.y, draw.p, period=week)
            alarm = week >= 104 and monitor.status().alarm
        if alarm and week >= 104:
            return week - 103
    return np.inf


def is_slow(rng):
    return delay(rng) > 2


def shifted_forecasts(n, rate, rng):
    """Draw a model's forecasts where only the rate differs from the 30% that it is right for."""
    feature = rng.normal(1.5 * (rng.random(n) < rate), 1)
    return 1 / (1 + np.exp(-1.5 * (feature - 0.75)) * 7 / 3)


def base_rate_misses(rate, rng):
    monitor = cal.Monitor()
    for week, now in enumerate([0.3, rate]):
        monitor.add(None, shifted_forecasts(3_000, now, rng), period=week)
    found = monitor.status().drift.base_rate
    return not found.low <= rate <= found.high


def known_source_misses(rng):
    found = event_rate(shifted_forecasts(1_000, 0.1, rng), np.ones(1_000), 0.3)
    return not found.low <= 0.1 <= found.high


def false_drift(rng):
    monitor = cal.Monitor()
    for week in range(2):
        monitor.add(None, shifted_forecasts(300, 0.3, rng), period=week)
    return monitor.status().drift.is_notable


_QUIET = {
    "1,000 rows a week": (Design(1_000), 0),
    "rate 0.1%": (Design(1_000, **ONE_IN_1000), 0),
    "slices growing to 50": (Design(500), 50),
    "uneven weights, rate 1%": (Design(500, uneven_weights=True, **ONE_IN_100), 0),
    "non-events thinned 20 times": (Design(2_000, kept_non_events=0.05, **ONE_IN_100), 0),
    "unlikely events thinned 20 times": (Design(2_000, centre=-3, kept_unlikely_events=0.05), 0),
    "each event 10 times": (Design(50, repeats=10), 0),
    "8 clusters a week": (Design(500, shocked_clusters=8), 0),
    "30 clusters a week, rate 1%": (Design(1_000, shocked_clusters=30, **ONE_IN_100), 0),
}

PROMISES = [
    *(
        Promise(
            "False alarm in 260 weeks, tolerance 0", name, partial(false_alarm, *design), 0.05, 200
        )
        for name, design in _QUIET.items()
    ),
    Promise("False alarm in 100 weeks", "4 classes", false_alarm_for_classes, 0.05, 200),
    *(
        Promise(
            "Alarm on a gap at the tolerance",
            fault,
            partial(alarm_within_the_tolerance, fault),
            0.05,
            200,
        )
        for fault in ("level", "slope")
    ),
    *(
        Promise(
            "Alarm when positives are labelled sooner",
            f"{share:.0%} of negatives unlabelled",
            partial(alarm_from_early_positives, share),
            0.05,
            200,
        )
        for share in (0.05, 0.5)
    ),
    Promise("Alarm takes over 2 weeks", "0.3 logits after 2 years", is_slow, 0.5, 400),
    *(
        Promise(
            "Base rate interval misses",
            f"30% to {rate:.0%}",
            partial(base_rate_misses, rate),
            0.06,
            2_000,
        )
        for rate in (0.05, 0.3, 0.6)
    ),
    Promise("Base rate interval misses", "source rate known", known_source_misses, 0.06, 2_000),
    Promise("Drift is noted where there is none", "300 rows", false_drift, 0.01, 2_000),
]

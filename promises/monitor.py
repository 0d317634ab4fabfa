"""What the monitor promises."""

from functools import partial

import numpy as np

import calibrant as cal
from calibrant.stats.label_shift import event_rate
from calibrant.stats.tolerance import default_tolerance, spread_at, tolerance_at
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


def alarm_at_the_default_tolerance(p, sides, rng):
    """Ten million cases a week at each forecast, off by tau with the k of their true event rate."""
    truth = p
    for _ in range(20):
        scale = default_tolerance(truth.mean(), 1) / spread_at(truth.mean(), 1)
        truth = p + sides(p) * tolerance_at(p, scale)

    def week_of(_):
        events = rng.binomial(10**7, truth.clip(0, 1))
        outcomes = np.repeat([1, 0], len(p))
        return outcomes, np.tile(p, 2), {"count": np.append(events, 10**7 - events)}

    return watched(52, week_of, None).alarm


def with_a_tail(design, share, said, happens, rng):
    """Put one forecast with its own true rate in the place of a share of a sound design's rows."""
    p = Design(design.n, design.centre, design.spread).draw(rng).p
    in_tail = rng.random(design.n) < share
    y = rng.random(design.n) < np.where(in_tail, happens, p)
    rows, options = np.arange(design.n).repeat(design.repeats), {}
    if design.repeats > 1:
        options["cluster"] = rows
    if design.uneven_weights:
        options["sample_weight"] = rng.lognormal(0, 1, len(rows))
    return y[rows], np.where(in_tail, said, p)[rows], options


def tail_is_missed(design, share, said, happens, rng):
    status = watched(4, lambda _: with_a_tail(design, share, said, happens, rng), None)
    return not any(alarm.tail and alarm.tail[0] <= said <= alarm.tail[1] for alarm in status.alarms)


def alarm_on_a_harmless_tail(rng):
    return watched(52, lambda _: with_a_tail(Design(5_000), 0.05, 1e-5, 1e-4, rng), None).alarm


def rare_group_is_missed(design, rng):
    """Two groups of 300,000 say 4% and 0.4%, in lots of 100 cases. The second happens 0.7%."""
    lot = np.tile(np.arange(6_000), 2)
    group = lot % 2
    events = rng.binomial(100, np.tile([0.04, 0.007], 3_000))
    rows = {"by": {"group": np.array(["a", "b"])[group]}, "count": np.append(events, 100 - events)}
    if design == "uneven weights":
        rows["sample_weight"] = rng.lognormal(0, 1, 6_000)[lot]
    if design == "clusters":
        rows["cluster"] = lot
    y, p = np.repeat([1, 0], 6_000), np.array([0.04, 0.004])[group]
    status = cal.Monitor().update(y, p, period=1, **rows)
    return [alarm.where for alarm in status.alarms if alarm.where] != [{"group": "b"}]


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
    "sharp, uneven weights": (Design(1_000, spread=5, uneven_weights=True), 0),
    "sharp, 30 clusters a week": (Design(1_000, spread=5, shocked_clusters=30), 0),
}

_LOW = np.array([0, 1e-5, 2e-4, 0.003, 0.02, 0.2])
_AT_TAU = {
    "too low everywhere": (np.append(_LOW, 1 - _LOW[2:]), np.ones_like),
    "too confident everywhere": (np.append(_LOW, 1 - _LOW), lambda p: np.sign(0.5 - p)),
    "one forecast, 50%": (np.array([0.5]), np.ones_like),
    "one forecast, 0.4%": (np.array([0.004]), np.ones_like),
}

_PLAIN = Design(20_000)
_TAILS = {
    f"{name}{suffix}": (design, *tail)
    for name, tail in {
        "60% say 99.9%, 98.5% happen": (0.6, 0.999, 0.985),
        "30% say 0.5%, 4% happen": (0.3, 0.005, 0.04),
    }.items()
    for suffix, design in {
        "": _PLAIN,
        ", the rest sharp": _PLAIN.but(spread=4),
        ", uneven weights": _PLAIN.but(uneven_weights=True),
        ", each event 3 times": _PLAIN.but(repeats=3),
    }.items()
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
            "Alarm on a gap at the default tolerance",
            name,
            partial(alarm_at_the_default_tolerance, *design),
            0.05,
            200,
        )
        for name, design in _AT_TAU.items()
    ),
    Promise(
        "Alarm on a harmless tail",
        "5% say 0.001%, 0.01% happen",
        alarm_on_a_harmless_tail,
        0.05,
        200,
    ),
    *(
        Promise(
            "A faulty tail is not named in 4 periods",
            name,
            partial(tail_is_missed, *design),
            0.05,
            200,
        )
        for name, design in _TAILS.items()
    ),
    *(
        Promise(
            "No alarm for a group at 0.7% that says 0.4%",
            name,
            partial(rare_group_is_missed, name),
            0.05,
            200,
        )
        for name in ("plain", "uneven weights", "clusters")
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

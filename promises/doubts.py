"""What the search for undeclared dependence and for unobserved outcomes promises."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtr, ndtri, stdtrit

from calibrant.data.dataset import Arguments
from calibrant.doubts.detection import find_signs
from calibrant.sources.source import open_source
from promises.designs import ONE_IN_100, SOUND, Design
from promises.promise import Promise

_OPTIONS = "time", "sample_weight", "count", "cluster"


def signs_of(table):
    """Columns that are named after an argument are given as that argument."""
    arguments = Arguments("y", "p", **{name: name for name in _OPTIONS if name in table})
    source = open_source(table, arguments)
    return find_signs(source.read(arguments), source, arguments)


def drawn(design, rng):
    draw = design.draw(rng)
    return {"y": draw.y, "p": draw.p, **draw.options}


def weighted(table_of, rng):
    table = table_of(rng)
    return table | {"sample_weight": rng.lognormal(0, 1, len(table["y"]))}


def cluttered(design, rng):
    """Add a time, irrelevant columns, and columns that give the outcome or the forecast away."""
    table = drawn(design, rng)
    y, p = table["y"], table["p"]
    n = len(y)
    loser = rng.poisson(15, n)
    winner = loser + 1 + rng.poisson(8, n)
    label = rng.integers(0, 50, n)
    return table | {
        "time": rng.integers(0, rng.choice([8, 30, 180, n]), n),
        "id": rng.permutation(n),
        "score1": np.where(y, winner, loser),
        "score2": np.where(y, loser, winner),
        "label": label,
        "guess": np.where(y, label, (label + rng.integers(1, 50, n)) % 50),
        "days_late": y * rng.integers(1, 90, n),
        "correct": y == (p > 0.5),
        "percentile": (100 * p).astype(int),
        **{f"x{levels}": rng.integers(0, levels, n) for levels in (2, 5, 30, n // 10, n // 2)},
    }


def in_order(by, design, rng):
    """Number the rows in batches after sorting them. Sorted forecasts drift over time."""
    table = drawn(design, rng)
    order, place = np.argsort(table[by], kind="stable"), np.arange(design.n)
    further = {"batch": place // 10} | ({"time": place // 100} if by == "p" else {})
    return {name: column[order] for name, column in table.items()} | further


def seasonal(rng):
    """The mix of cases and the scale of the weights change by the day, and the model is poor."""
    time = np.arange(90).repeat(200)
    z = rng.normal(rng.normal(-1, 0.7, 90)[time], 1)
    table = {"y": rng.random(len(z)) < expit(0.5 * z - 0.5), "p": expit(z), "time": time}
    return table | {"sample_weight": rng.lognormal(0, 0.7, 90)[time]}


def counted(rng):
    p, trials = rng.beta(1, 8, 300), rng.integers(1, 40, 300)
    events = rng.binomial(trials, p)
    count = np.concatenate([events, trials - events])
    return {"y": np.arange(600) < 300, "p": np.tile(p, 2), "count": count, "id": np.arange(600)}


def shaped(truth, n, rng):
    p = expit(rng.normal(-0.5, 1.3, n))
    return {"y": rng.random(n) < truth(p), "p": p}


def repeated(design, rng, *, has_key=True):
    table = drawn(design, rng)
    event = table.pop("cluster")
    return table | {"customer": event} if has_key else table


def updated(rng):
    """Forecast each of 224 events 12 times, as evidence about it comes in."""
    y = rng.random(224) < 0.4
    evidence = np.cumsum(rng.normal(np.where(y, 0.1, -0.1)[:, None], 0.2**0.5, (224, 12)), axis=1)
    event = np.arange(224).repeat(12)
    table = {"y": y[event], "p": expit(logit(0.4) + evidence.ravel())}
    kept = rng.random(len(event)) < rng.uniform(0.3, 1, 224)[event]
    return {k: v[kept] for k, v in (table | {"a": event // 32, "b": event % 32}).items()}


@dataclass(frozen=True)
class Periods:
    """Rows share a part of their luck with their period, which leaves each one's chance as it is.

    A `fault` gives each period's true shift in log-odds, from its place between 0 and 1.
    """

    periods: int = 180
    rows: int = 200
    shared: float = 0.0
    autocorrelation: float = 0.0
    centre: float = -0.5
    fault: object = None
    name: str = "time"

    def __call__(self, rng):
        rho, time = self.autocorrelation, np.arange(self.periods).repeat(self.rows)
        news = rng.normal(size=self.periods + 100)
        shock = lfilter([(1 - rho**2) ** 0.5], [1, -rho], news)[100:][time]
        p = expit(rng.normal(self.centre, 1, len(time)))
        truth = expit(logit(p) + self.fault(time / self.periods)) if self.fault else p
        luck = self.shared**0.5 * shock + (1 - self.shared) ** 0.5 * rng.normal(size=len(time))
        return {"y": luck < ndtri(truth), "p": p, self.name: time}


def unreviewed(design, cut, rng):
    table = drawn(design, rng)
    is_low = cut < 0.5
    return table | {"y": np.where((table["p"] < cut) == is_low, not is_low, table["y"])}


def approved(design, rng):
    table = drawn(design, rng)
    return {name: column[table["p"] < 0.15] for name, column in table.items()}


def is_doubted(table_of, rng):
    return bool(signs_of(table_of(rng)).doubts)


def claims_a_gap(table_of, rng):
    """Test the overall gap with the variance that the forecasts state, times any design effect."""
    table = table_of(rng)
    doubt = signs_of(table).dependence
    effect, df = (doubt.design_effect, doubt.df) if doubt else (1, np.inf)
    weight, p = table.get("sample_weight", 1), table["p"]
    variance = effect * np.sum(weight**2 * p * (1 - p))
    return abs(np.sum(weight * (table["y"] - p))) > stdtrit(df, 0.975) * variance**0.5


def claims_no_gap(table_of, rng):
    return not claims_a_gap(table_of, rng)


def misses(sign, table_of, rng):
    return getattr(signs_of(table_of(rng)), sign) is None


def has_cliff(table_of, rng):
    return not misses("cliff", table_of, rng)


def and_weighted(tables):
    return tables | {f"{name}, weighted": partial(weighted, of) for name, of in tables.items()}


_FAULTS = {
    "a step": lambda at: 0.6 * (at > 0.6),
    "a drift": lambda at: 1.0 * at,
    "one odd period": lambda at: 1.5 * (at == 0.5),
    "an odd spell": lambda at: 0.8 * (abs(at - 0.4) < 0.15),
}
_SHAPES = {
    "too timid": lambda p: expit(3 * logit(p)),
    "too high": lambda p: expit(logit(p) - 2.5),
    "nearly separable": lambda p: expit(30 * logit(p)),
    "a probit truth": lambda p: ndtr(2 * logit(p)),
    "a truth that rises from 0": lambda p: (2 * p - 0.5).clip(0, 1),
    "a useless model": lambda p: 0.3,
}
INDEPENDENT = {
    **{
        f"{name}, many columns": partial(cluttered, design)
        for name, design in SOUND.items()
        if design.n <= 5_000 or design.centre
    },
    "ties at 3 decimals": partial(drawn, Design(2_000, decimals=3)),
    "counts": counted,
    "sorted by outcome": partial(in_order, "y", Design(2_000)),
    "sorted by forecast": partial(in_order, "p", Design(20_000, confidence=2, shift=0.5)),
    "a changing mix of cases": seasonal,
    **{
        f"{name}, {n:,} rows": partial(shaped, truth, n)
        for name, truth in _SHAPES.items()
        for n in (500, 10_000)
    },
    **{
        f"{name} in {periods} periods": Periods(periods, 18_000 // periods, fault=fault)
        for name, fault in _FAULTS.items()
        for periods in (8, 180)
    },
}
REPEATED = and_weighted(
    {
        "a customer's 10 rows": partial(repeated, Design(500, repeats=10)),
        "a key of two columns": updated,
        "each row 5 times": partial(repeated, Design(400, repeats=5), has_key=False),
    }
) | {
    "a customer's 10 rows, rate 1%": partial(repeated, Design(2_000, repeats=10, **ONE_IN_100)),
    "each row 5 times, 2 decimals": partial(
        repeated, Design(2_000, repeats=5, decimals=2), has_key=False
    ),
}
_DAILY, _COHORTS = Periods(shared=0.03), Periods(8, 5_000, 0.05, centre=-3.5)
SHOCKED = and_weighted(
    {
        "180 days": _DAILY,
        "180 days, autocorrelation 0.9": replace(_DAILY, autocorrelation=0.9),
    }
) | {
    "8 cohorts, asset correlation 0.05": _COHORTS,
    "180 days, autocorrelation 0.5": replace(_DAILY, autocorrelation=0.5),
    "180 days, in a column that was not given": replace(_DAILY, name="day"),
}
# Noise of sampling hides these so often that they cannot be held to the same limit.
FAINT = {
    "8 cohorts, asset correlation 0.05, weighted": partial(weighted, _COHORTS),
    "8 cohorts of 2,000 rows": replace(_COHORTS, rows=2_000),
    "180 days, weak shocks, autocorrelation 0.9": Periods(shared=0.01, autocorrelation=0.9),
}
GROSS = {
    "a shift of 0.3 under daily shocks": replace(_DAILY, fault=lambda at: 0.3),
    "a step of 1 under daily shocks": replace(_DAILY, fault=lambda at: 1.0 * (at > 0.5)),
    "a shift of 1 under autocorrelated shocks": replace(
        _DAILY, autocorrelation=0.9, fault=lambda at: 1.0
    ),
    "a shift of 0.7, a customer's 10 rows": partial(repeated, Design(500, repeats=10, shift=0.7)),
}
UNOBSERVED = and_weighted(
    {
        "0 below 25%": partial(unreviewed, Design(3_000, centre=-1), 0.25),
        "1 above 80%": partial(unreviewed, Design(5_000), 0.8),
    }
) | {"0 below 1%, rate 1%": partial(unreviewed, Design(30_000, **ONE_IN_100), 0.01)}
APPROVED = and_weighted({"only below 15%": partial(approved, Design(3_000, centre=-2.5, spread=1))})
WHOLE = {name: partial(drawn, SOUND[name]) for name in ("2,000 rows", "rate 0.1%, 1,000 rows")}

PROMISES = [
    Promise(claim, name, partial(trial, table_of), allowed, 300)
    for claim, trial, allowed, tables in (
        ("Independent rows are doubted", is_doubted, 0.02, INDEPENDENT),
        ("Undeclared repeats go unnoticed", partial(misses, "dependence"), 0.05, REPEATED),
        ("Undeclared dependence gives a false gap", claims_a_gap, 0.1, REPEATED | SHOCKED),
        ("Faint shocks give a false gap", claims_a_gap, 0.2, FAINT),
        ("A doubt hides a gross fault", claims_no_gap, 0.1, GROSS),
        ("Unobserved outcomes go unnoticed", partial(misses, "outcomes"), 0.05, UNOBSERVED),
        ("A cliff goes unnoticed", partial(misses, "cliff"), 0.05, APPROVED),
        ("A cliff is seen where there is none", has_cliff, 0.02, WHOLE),
    )
    for name, table_of in tables.items()
]

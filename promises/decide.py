"""What a decision promises: the accuracy of its answers, and each of its intervals."""

from functools import partial

import numpy as np
from scipy.special import expit, ndtri

import calibrant as cal
from promises.audit import across
from promises.designs import ONE_IN_100, SOUND, Design
from promises.promise import Promise

_QUANTILES = ndtri((np.arange(20_000) + 0.5) / 20_000)


def population(design):
    """Return forecasts that stand for all cases, and their true chances."""
    p = expit(design.centre + design.spread * _QUANTILES)
    p = p.round(design.decimals) if design.decimals else p
    return p, design.truth(p)


def decide(design, rng, **aim):
    draw = design.draw(rng)
    return cal.decide(draw.y, draw.p, **aim, **draw.options)


def costs_for(design):
    return cal.Costs(fp=1, fn=3 if design.centre == 0 else 60)


def misses(estimate, truth):
    return not estimate.low <= truth <= estimate.high


def misses_its_accuracy(design, rng):
    p, truth = population(design)
    answer = decide(design, rng, min_accuracy=0.95).rule.decide(p)
    return answer.any() and truth[answer].mean() < 0.95


def misses_the_precision(design, rng):
    p, truth = population(design)
    decision = decide(design, rng, capacity=0.05)
    return misses(decision.check.precision, truth[decision.rule.decide(p)].mean())


def misses_the_growth(design, rng):
    p, truth = population(design)
    odds = 1 / truth.mean()
    decision = decide(design, rng, odds=odds, kelly=0.5)
    stake = decision.rule.decide(p)
    growth = truth * np.log1p(stake * (odds - 1)) + (1 - truth) * np.log1p(-stake)
    return misses(decision.check.growth, growth.mean())


def misses_the_cost_with_reviews(design, rng):
    p, truth = population(design)
    decision = decide(design, rng, costs=cal.Costs(fp=1, fn=3, review=0.4))
    action = decision.rule.decide(p)
    cost = np.select([action == "act", action == "pass"], [1 - truth, 3 * truth], 0.4)
    return misses(decision.check.cost, cost.mean())


def misses_the_cost_of_loans(design, rng):
    (p, truth), draw = population(design), design.draw(rng)
    loan = rng.lognormal(-0.5, 1, len(draw.y))
    check = cal.decide(draw.y, draw.p, costs=cal.Costs(fp=loan, fn=3 * loan), **draw.options).check
    return misses(check.cost, np.where(p >= 0.25, 1 - truth, 3 * truth).mean())


def misses_the_cost_of_a_matrix(rng):
    # Among three classes with uniform chances, the likeliest has a mean chance of 11/18.
    p = rng.dirichlet([1, 1, 1], 300)
    y = (rng.random((300, 1)) > p.cumsum(axis=1)[:, :2]).sum(axis=1)
    return misses(cal.decide(y, p, costs=1 - np.eye(3)).check.cost, 7 / 18)


def claims_a_loss(design, rng):
    check = decide(design, rng, costs=costs_for(design)).check
    return check.recalibration.gain.low > 0 or check.tuned.saving.low > 0


def claims_lost_growth(design, rng):
    return decide(design, rng, odds=2).check.recalibration.gain.low > 0


def misses_the_fresh_saving(tuned, design, rng):
    """Hold the interval against what a fix made from all the rows saves, given the truth."""
    (p, truth), draw, costs = population(design), design.draw(rng), costs_for(design)
    check = cal.decide(draw.y, draw.p, costs=costs, **draw.options).check
    if tuned:
        found, act = check.tuned.saving, p >= check.tuned.threshold
    else:
        fixed = cal.AutoCalibrator().fit(draw.p, draw.y, **draw.options).transform(p)
        found, act = check.recalibration.gain, costs.rule.decide(fixed)
    worth = costs.fn * truth - costs.fp * (1 - truth)
    return misses(found, np.mean(worth * act - worth * costs.rule.decide(p)))


def _some(*names):
    return {name: SOUND[name] for name in names}


_CONFIDENT = Design(2_000, centre=2)
_JUST_SHORT = Design(2_000, centre=2.92, spread=0.02)
_ANSWERS = {
    "2,000 rows": _CONFIDENT,
    "300 rows": _CONFIDENT.but(n=300, spread=2.5),
    "saturated": Design(2_000, centre=10, spread=7.5, confidence=5),
    "ties": _CONFIDENT.but(decimals=1),
    "every cut-off just short": _JUST_SHORT,
    "just short, uneven weights": _JUST_SHORT.but(uneven_weights=True),
    "just short, each case 10 times": _JUST_SHORT.but(n=500, repeats=10),
    "just short, 100 clusters": _JUST_SHORT.but(shocked_clusters=100),
}
_DRAWN = _some("100 rows", "2,000 rows", "uneven weights", "100 clusters")
_HARD = _DRAWN | _some("ties", "uneven weights, rate 1%")
_PLAIN = _some("100 rows", "2,000 rows")
_OFF = {
    "logits times 1.7, 300 rows": Design(300, confidence=1.7),
    "a logit too high, 2,000 rows": Design(2_000, shift=1),
    "a logit too high, rate 1%": Design(5_000, shift=1, **ONE_IN_100),
}
_RECALIBRATING, _TUNING = (partial(misses_the_fresh_saving, tuned) for tuned in (False, True))
_MISSES = "A decision's interval misses"

PROMISES = [
    *across("A decision to answer misses its accuracy", misses_its_accuracy, 0.05, 240, _ANSWERS),
    *across("A decision claims a loss on a sound model", claims_a_loss, 0.05, 160, _HARD),
    *across(
        "A decision claims lost growth on a sound model", claims_lost_growth, 0.05, 160, _PLAIN
    ),
    *across(f"{_MISSES} the precision at a capacity", misses_the_precision, 0.06, 160, _HARD),
    *across(f"{_MISSES} the growth", misses_the_growth, 0.06, 160, _DRAWN),
    *across(f"{_MISSES} the cost with reviews", misses_the_cost_with_reviews, 0.06, 160, _PLAIN),
    *across(f"{_MISSES} the cost of uneven loans", misses_the_cost_of_loans, 0.06, 160, _PLAIN),
    *across(f"{_MISSES} what recalibrating saves", _RECALIBRATING, 0.06, 160, _OFF),
    *across(f"{_MISSES} what tuning saves", _TUNING, 0.06, 160, _OFF),
    Promise(f"{_MISSES} the cost by a matrix", "3 classes", misses_the_cost_of_a_matrix, 0.06, 160),
]

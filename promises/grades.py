"""What the grade promises: of thin tails, rare groups, small samples and dependent rows."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr, ndtri, rel_entr, softmax

import calibrant as cal
from promises.audit import across, judged
from promises.designs import ONE_IN_100, SOUND, STRAINED, Design, Draw
from promises.multiclass import Classes
from promises.promise import Promise

CLEAR = "calibrated", "no_fault_found"
FOUND = "gap_found", "miscalibrated"


def plain(draw, rng):
    return draw


def weighted(draw, rng):
    return replace(
        draw, options=draw.options | {"sample_weight": rng.uniform(0.5, 1.5, len(draw.y))}
    )


def clustered(draw, rng):
    """Give every row twice, which adds nothing to what is known."""
    rows = np.arange(len(draw.y)).repeat(2)
    options = {name: column[rows] for name, column in draw.options.items()}
    return Draw(draw.y[rows], draw.p[rows], draw.true_error, options | {"cluster": rows})


def each_way(claim, design, trial, draw_from, allowed, runs):
    """Make a promise of plain rows, of weighted ones and of clustered ones."""
    return [
        Promise(
            claim, f"{design}, {way.__name__}", partial(_in, way, trial, draw_from), allowed, runs
        )
        for way in (plain, weighted, clustered)
    ]


def _in(way, trial, draw_from, rng):
    return trial(way(draw_from(rng), rng))


def drawn(p, truth, rng, **options):
    return Draw(rng.random(len(p)) < truth, p, np.abs(p - truth).mean(), options)


def audited(draw, **options):
    return cal.audit(draw.y, draw.p, **draw.options, **options)


def graded_outside(grades, draw):
    return judged(draw).grade not in grades


def tail(share, says, happens, rng, n=20_000):
    p = expit(rng.normal(0, 1.5, n))
    truth, rows = p.copy(), slice(round(share * n))
    p[rows], truth[rows] = says, happens
    return drawn(p, truth, rng)


def rare_group(rng):
    group = np.arange(600_000) % 2
    return drawn(np.array([0.04, 0.004])[group], np.array([0.04, 0.007])[group], rng, by=group)


def rare_group_passes(draw):
    worst = audited(draw).slices[0]
    return (worst.value, worst.verdict) != ("1", "miscalibrated")


def advertiser(rng):
    group, p = rng.integers(0, 60, 300_000), expit(rng.normal(-6.35, 0.5, 300_000))
    return drawn(p, p / 0.88 * np.where(group == 7, 4, 1), rng, by=group)


def advertiser_is_not_first(draw):
    return "by = 7," not in audited(draw).findings[0].text


def unlikely_classes(rng):
    logits = rng.normal(0, 2, (20_000, 10))
    is_unlikely = logits < np.median(logits, axis=1, keepdims=True)
    likely = softmax(np.where(is_unlikely, -np.inf, logits), axis=1)
    p, truth = (np.where(is_unlikely, each / 5, likely * (1 - each)) for each in (0.0002, 0.018))
    return Draw((truth.cumsum(axis=1)[:, :-1] < rng.random((20_000, 1))).sum(axis=1), p, np.nan)


def audit_passes(draw):
    return audited(draw).verdict != "miscalibrated"


def too_steep(rng):
    truth = expit(rng.normal(-3, 1, 2_000))
    return drawn(expit(-3.45 + (logit(truth) + 3) / 0.7), truth, rng)


def quantiles_of(design):
    return expit(design.centre + design.spread * ndtri((np.arange(4_000) + 0.5) / 4_000))


@cache
def at_the_tolerance(design, is_tilted, sign):
    """Distort a design until its gap is the tolerance, where any firm verdict is wrong."""
    p = quantiles_of(design)

    def distorted(size):
        slope = np.exp(sign * size * is_tilted)
        shift = design.centre * (1 - slope) if is_tilted else sign * size
        return design.but(confidence=slope, shift=shift)

    def excess(size):
        truth = distorted(size).truth(p)
        rarer = min(truth.mean(), 1 - truth.mean())
        k = min(0.05, 0.2 * np.sqrt(rarer / (1 - rarer)))
        floor = k**2 / 25
        said = truth.clip(np.minimum(p, 1 - floor), np.maximum(p, floor))
        return 2 * (rel_entr(truth, said) + rel_entr(1 - truth, 1 - said)).mean() - k**2

    return distorted(brentq(excess, 1e-4, 2))


def wrong_by_default(design, rng):
    faulty = at_the_tolerance(design, rng.random() < 0.5, rng.choice([-1, 1]))
    return judged(faulty.draw(rng)).verdict != "inconclusive"


@cache
def rows_that_clear(way):
    """Find by simulation how many sound rows are called calibrated four times in five."""
    low, high = 4_000, 30_000
    for step in range(5):
        middle, rngs = round((low * high) ** 0.5), np.random.default_rng(step).spawn(60)
        cleared = [judged(way(Design(middle).draw(rng), rng)).grade == CLEAR[0] for rng in rngs]
        low, high = (low, middle) if np.mean(cleared) >= 0.8 else (middle, high)
    return middle * (2 if way is clustered else 1)


def rows_are_misjudged(way, rng):
    found = judged(way(Design(1_000).draw(rng), rng))
    return not found.gap_detected and not 1 / 1.5 < found.rows_needed / rows_that_clear(way) < 1.5


def sliced_sound_model_is_faulted(design, rng):
    draw = design.draw(rng)
    slices = {"by": rng.integers(0, 8, len(draw.y)), "time": rng.integers(0, 6, len(draw.y))}
    return audited(draw, **slices).grade not in CLEAR


def biased_classes(rng):
    """In one group, two classes trade half of their chances whenever neither is the top label."""
    group, p = rng.integers(0, 4, 20_000), softmax(rng.normal(0, 1.5, (20_000, 4)), axis=1)
    moved = 0.5 * p[:, 0] * (group == 2) * (p.argmax(axis=1) > 1)
    truth = p + moved[:, None] * [-1, 1, 0, 0]
    y = (truth.cumsum(axis=1)[:, :-1] < rng.random((20_000, 1))).sum(axis=1)
    return Draw(y, p, np.nan, {"by": group})


def biased_group_hides(draw):
    worst = audited(draw).slices[0]
    return worst.value != "2" or worst.grade not in FOUND or worst.classes.label > 1


def gap_at_level(confidence, design, rng):
    draw = design.draw(rng)
    return audited(draw, confidence=confidence).gap_detected


def skill_misses(design, rng):
    draw, every = design.draw(rng), quantiles_of(design)
    reference, blurred = (expit(logit(p) / 2) for p in (draw.p, every))
    noise = every * (1 - every)
    truth = 1 - noise.mean() / (noise + (every - blurred) ** 2).mean()
    found = cal.compare(draw.y, {"new": draw.p, "old": reference}, baseline="old", **draw.options)
    (skill,) = (model.skill for model in found.models if model.skill)
    return not skill.low <= truth <= skill.high


def repeated_events(rng):
    """Each of 300 events is forecast 20 times, as its chance wanders toward the outcome."""
    steps = rng.normal(size=(300, 21)).cumsum(axis=1) + rng.normal(0, 4, (300, 1))
    p = ndtr(steps[:, :-1] / np.sqrt(np.arange(20, 0, -1)))
    event = np.arange(300).repeat(20)
    return {"y": steps[event, -1] > 0, "p": p.ravel(), "season": event // 30, "team": event % 30}


def related_rows(rng):
    """Each of 500 questions is answered 10 times, and some are harder than the forecasts know."""
    question, p = np.arange(500).repeat(10), Design(5_000).draw(rng).p
    luck = 0.6**0.5 * rng.normal(size=500)[question] + 0.4**0.5 * rng.normal(size=5_000)
    return {"y": ndtr(luck) < p, "p": p, "question_id": question}


def duplicated_rows(rng):
    draw = Design(1_000).draw(rng)
    return {"y": draw.y.repeat(5), "p": draw.p.repeat(5)}


def shocked(periods, size, design, correlation, persistence, rng):
    shocks = rng.normal(size=periods)
    for place in range(1, periods):
        shocks[place] = (
            persistence * shocks[place - 1] + (1 - persistence**2) ** 0.5 * shocks[place]
        )
    p, time = design.but(n=periods * size).draw(rng).p, np.arange(periods).repeat(size)
    luck = correlation**0.5 * shocks[time] + (1 - correlation) ** 0.5 * rng.normal(size=len(p))
    return {"y": ndtr(luck) < p, "p": p, "time": time}


def independent_rows(rng):
    draw, columns = Design(3_000).draw(rng), rng.integers(0, [[30], [60], [300]], (3, 3_000))
    return {
        "y": draw.y,
        "p": draw.p,
        "time": np.arange(3_000) // 50,
        **dict(zip(("team", "b", "user_id"), columns, strict=True)),
    }


def _run(command, draw_from, is_weighted, rng, **options):
    data = draw_from(rng)
    if is_weighted:
        data["w"], options["sample_weight"] = rng.uniform(0.5, 1.5, len(data["y"])), "w"
    if "time" in data and command is not cal.decide:
        options["time"] = "time"
    return command("y", "p", data=data, **options)


def audit_advises_a_fix(*design):
    found = _run(cal.audit, *design)
    return found.grade in FOUND or "Recalibrate" in found.next_step


def fit_claims_a_gain(*design):
    found = _run(cal.fit, *design, method="platt")
    return found.conclusion == "helps" or "Use the policy" in found.next_step


def decide_advises_a_fix(*design):
    return "Recalibrate" in _run(cal.decide, *design, costs=cal.Costs(fp=1, fn=3)).next_step


def is_doubted(*design):
    return _run(cal.audit, *design).grade == "in_doubt"


def undeclared(claim, trial, allowed, runs, designs):
    return [
        Promise(claim, name + ", weighted" * weights, partial(trial, draw, weights), allowed, runs)
        for name, draw in designs.items()
        for weights in (False, True)
    ]


_REPEATS = {
    "each event 20 times": repeated_events,
    "each row 5 times": duplicated_rows,
    "10 related rows each": related_rows,
}
_SHOCKS = {
    "180 days with shocks": partial(shocked, 180, 200, Design(0), 0.03, 0),
    "180 days with lasting shocks": partial(shocked, 180, 200, Design(0), 0.03, 0.9),
    "8 cohorts, asset correlation 0.05": partial(shocked, 8, 5_000, Design(0, -4, 1), 0.05, 0),
}
_TAILS = {
    "60% of 20,000 say 99.9% and happen 98.5%": partial(tail, 0.6, 0.999, 0.985),
    "30% of 20,000 say 0.5% and happen 4%": partial(tail, 0.3, 0.005, 0.04),
}
_CLEARED = {
    "30,000 rows": Design(30_000).draw,
    "30,000 rows, logits with sd 4": Design(30_000, spread=4).draw,
    "2% of 30,000 say 0.001% and happen 0.01%": partial(tail, 0.02, 1e-5, 1e-4, n=30_000),
}
_LARGE = {
    "30,000 rows": Design(30_000),
    "30,000 rows, logits with sd 4": Design(30_000, spread=4),
    "40,000 rows, uneven weights": Design(40_000, uneven_weights=True),
    "40,000 rows, 4,000 clusters": Design(40_000, shocked_clusters=4_000),
    "100,000 rows, rate 1%": Design(100_000, **ONE_IN_100),
}
_THREE = {name: SOUND[name] for name in ("2,000 rows", "uneven weights", "100 clusters")}
_CLASSES = {
    "3 classes": Classes(2_000, 3),
    "20 classes": Classes(2_000, 20),
    "5 classes, uneven weights": Classes(2_000, 5, uneven_weights=True),
    "5 classes, each case 5 times": Classes(600, 5, repeats=5),
    "10 classes, 20 clusters": Classes(3_000, 10, shocked_clusters=20),
}
_FAILS, _PASSES = partial(graded_outside, FOUND[1:]), partial(graded_outside, CLEAR[:1])
_WRONG, _HIDES = "Wrong verdict, gap at the default tolerance", "A fault hides under the average"

PROMISES = [
    *across(_WRONG, wrong_by_default, 0.05, 1_000, SOUND | STRAINED),
    *across(_WRONG, wrong_by_default, 0.05, 400, _LARGE),
    *(p for name, draw in _TAILS.items() for p in each_way(_HIDES, name, _FAILS, draw, 0.05, 400)),
    *each_way(
        _HIDES, "a group says 0.4% and happens 0.7%", rare_group_passes, rare_group, 0.05, 60
    ),
    *each_way(
        _HIDES, "five classes total 0.02% and happen 1.8%", audit_passes, unlikely_classes, 0.05, 60
    ),
    *each_way(
        _HIDES,
        "two classes trade chances in one group",
        biased_group_hides,
        biased_classes,
        0.05,
        60,
    ),
    *each_way(
        "A far-off group is not the first finding",
        "1 of 60, rate 0.2%",
        advertiser_is_not_first,
        advertiser,
        0.1,
        60,
    ),
    *(
        p
        for name, draw in _CLEARED.items()
        for p in each_way("A sound model is not calibrated", name, _PASSES, draw, 0.1, 200)
    ),
    *(
        p
        for n in (300, 1_000, 2_000)
        for p in each_way(
            "A small sound sample is faulted",
            f"{n:,} rows",
            partial(graded_outside, CLEAR),
            Design(n).draw,
            0.06,
            1_000,
        )
    ),
    *each_way(
        "A slope of 0.7 is not found",
        "2,000 rows, rate 7%",
        partial(graded_outside, FOUND),
        too_steep,
        0.1,
        400,
    ),
    *(
        Promise(
            "Rows advised are out by half",
            way.__name__,
            partial(rows_are_misjudged, way),
            0.05,
            200,
        )
        for way in (plain, weighted, clustered)
    ),
    *across(
        "A sound model with slices is faulted", sliced_sound_model_is_faulted, 0.06, 400, _THREE
    ),
    *across(
        "A sound model with slices is faulted", sliced_sound_model_is_faulted, 0.06, 200, _CLASSES
    ),
    *across("Gap detected at 99% confidence", partial(gap_at_level, 0.99), 0.01, 600, _THREE),
    *across("Gap detected at 80% confidence", partial(gap_at_level, 0.8), 0.2, 300, _THREE),
    *across("Skill over a baseline misses", skill_misses, 0.06, 400, _THREE),
    *undeclared(
        "Undeclared dependence: an audit advises a fix",
        audit_advises_a_fix,
        0.1,
        150,
        _REPEATS | _SHOCKS,
    ),
    *undeclared(
        "Undeclared dependence: a fit claims a gain", fit_claims_a_gain, 0.1, 60, _REPEATS | _SHOCKS
    ),
    *undeclared(
        "Undeclared dependence: a decision advises a fix", decide_advises_a_fix, 0.1, 60, _REPEATS
    ),
    *undeclared(
        "Independent rows are in doubt",
        is_doubted,
        0.02,
        400,
        {"four other columns": independent_rows},
    ),
]

"""What the audit of a yes-or-no forecast promises."""

from functools import partial

import numpy as np
from scipy.special import expit, logit

import calibrant as cal
from calibrant.data.dataset import Arguments
from calibrant.kinds.reading import read_dataset
from calibrant.stats.cells import tally_of
from calibrant.stats.criteria import Criteria
from calibrant.stats.judgement import NO_SLOPE, judge_tally
from promises.designs import ONE_IN_100, ONE_IN_1000, SOUND, STRAINED, Design, Draw
from promises.promise import Promise


def judged(draw, tolerance=None):
    """Reach the audit's verdict without paying for its curves and scores."""
    tally = tally_of(read_dataset(Arguments(draw.y, draw.p, **draw.options)).target)
    return judge_tally(tally, NO_SLOPE, Criteria(tolerance))


def distorted(design, rng):
    """Draw a fault from slight to gross, of level, of slope or of both."""
    size = rng.choice([0.1, 0.3, 1.0])
    shift, tilt = size * rng.uniform(-1, 1, 2) * [(1, 0), (0, 1), (1, 1)][rng.integers(3)]
    confidence = np.exp(0.7 * tilt)
    return design.but(shift=shift + design.centre * (1 - confidence), confidence=confidence)


def misses_truth(design, rng):
    draw = design.draw(rng)
    error = cal.calibration_error(draw.y, draw.p, **draw.options)
    return not error.low - 1e-12 <= draw.true_error <= error.high


def misses_truth_of_a_fault(design, rng):
    return misses_truth(distorted(design, rng), rng)


def wrong_verdict(design, rng):
    """Set the tolerance at the true error, where either firm verdict is wrong."""
    draw = design.but(shift=rng.choice([-0.3, -0.1, 0.1, 0.3])).draw(rng)
    return judged(draw, draw.true_error).verdict != "inconclusive"


def rejects(method, design, rng):
    draw = design.draw(rng)
    return cal.calibration_test(draw.y, draw.p, method=method, **draw.options).pvalue < 0.05


def finds_a_gap(design, rng):
    return judged(design.draw(rng)).gap_detected


def band_misses(design, rng):
    draw = design.draw(rng)
    curve = cal.reliability_curve(draw.y, draw.p, **draw.options)
    return ((curve.x < curve.low - 1e-12) | (curve.x > curve.high + 1e-12)).any()


def curve_strays(kind, design, rng):
    """Check a simultaneous band everywhere, and a pointwise one at one place."""
    draw = design.draw(rng)
    curve = cal.reliability_curve(draw.y, draw.p, kind=kind, **draw.options)
    held = curve.x if curve.band.meaning == "confidence" else curve.y
    outside = (held < curve.low - 1e-12) | (held > curve.high + 1e-12)
    return outside.any() if curve.band.scope == "simultaneous" else rng.choice(outside)


def line_misses(name, truth, design, rng):
    draw = design.draw(rng)
    estimate = getattr(cal.calibration_line(draw.y, draw.p, **draw.options), name)
    return estimate.low > truth or estimate.high < truth


def false_difference(score, design, rng):
    """Blur the truth twice alike, so that neither model is the better."""
    draw = design.draw(rng)
    units = draw.options["cluster"] if design.repeats > 1 else np.arange(len(draw.p))
    blurs = rng.normal(0, 0.5, (2, units.max() + 1))[:, units]
    models = dict(zip("ab", expit(logit(draw.p) + blurs), strict=True))
    difference = getattr(cal.compare(draw.y, models, **draw.options).differences[0], score)
    return difference.low > 0 or difference.high < 0


def decision_intervals_miss(name, rng):
    """With uniform, right forecasts and a threshold of 1/4, each truth has a closed form."""
    p = rng.random(1_000)
    audit = cal.audit(rng.random(1_000) < p, p, costs=cal.Costs(fp=1, fn=3))
    estimate, truth = {
        "skill": (audit.scores.skill, 1 / 3),
        "cost": (audit.decision.cost, 3 / 8),
        "saving": (audit.decision.saving_over_all, 1 / 8),
        "gap near the threshold": (audit.decision.near.gap, 0),
    }[name]
    return not estimate.low <= truth <= estimate.high


def false_slice(design, groups, rng):
    draw = design.draw(rng)
    by = {"group": rng.integers(0, groups, len(draw.y)).astype(str)}
    audit = cal.audit(draw.y, draw.p, by=by, time=rng.integers(0, 24, len(draw.y)), **draw.options)
    return any(found.gap_detected for found in audit.slices)


def is_not(verdict, draw_from, rng):
    return judged(draw_from(rng)).verdict != verdict


def too_confident(rng):
    model = cal.simulate(2_000, confidence=1.7, rng=rng)
    return Draw(model.outcome, model.forecast, model.true_error)


def useless(rng):
    p = Design(500_000, centre=-4.72, spread=0.5).draw(rng).p
    return Draw(rng.random(len(p)) < 0.01, p, np.abs(p - 0.01).mean())


def region_goes_unnamed(rng):
    draw = Design(100_000).draw(rng)
    draw.p[:2_000], draw.y[:2_000] = 0.95, rng.random(2_000) < 0.5
    found = judged(draw)
    return found.verdict != "miscalibrated" or not any(
        0.85 < region.low <= 0.95 <= region.high for region in found.regions
    )


def opposite_groups_hide(rng):
    side = rng.choice([-1, 1], 20_000)
    model = cal.simulate(20_000, shift=0.35 * side, rng=rng)
    audit = cal.audit(model.outcome, model.forecast, by={"side": side})
    return any(found.verdict != "miscalibrated" for found in audit.slices)


def mild_drift_hides(rng):
    month = rng.integers(0, 24, 24_000)
    model = cal.simulate(24_000, shift=0.17 * (month >= 14), rng=rng)
    audit = cal.audit(model.outcome, model.forecast, time=month)
    return not any(found.gap_detected for found in audit.slices)


def _five_columns(n, rng):
    return {name: rng.integers(0, 3, n) for name in "abcde"}


def false_intersection(design, rng):
    draw = design.draw(rng)
    units = draw.options.get("cluster", np.arange(len(draw.y)))
    # One column is a trait of the cluster, as a customer's region is.
    by = _five_columns(len(draw.y), rng) | {"a": units % 3, "e": rng.normal(size=len(draw.y))}
    return any(s.gap_detected for s in cal.audit(draw.y, draw.p, by=by, **draw.options).slices)


def planted_cell_is_not_first(rng):
    by = _five_columns(20_000, rng)
    model = cal.simulate(20_000, shift=0.6 * ((by["b"] == 1) & (by["d"] == 2)), rng=rng)
    audit = cal.audit(model.outcome, model.forecast, by=by)
    return (
        audit.slices[0].where != {"b": 1, "d": 2} or "b = 1 and d = 2" not in audit.findings[0].text
    )


def worse_model_wins(rng):
    draw = Design(1_000, **ONE_IN_1000).draw(rng)
    pair = cal.compare(draw.y, {"true": draw.p, "low": draw.p / 5}).differences[0]
    return pair.first == "low" and pair.brier.high < 0


def good_threshold_fails(rng):
    draw = Design(1_000, **ONE_IN_100).draw(rng)
    return cal.audit(draw.y, draw.p, costs=cal.Costs(fp=1, fn=19)).questions[8].status == "fail"


def rippling(rng):
    p = rng.random(20_000)
    truth = (p + 0.08 * np.sin(28 * np.pi * p)).clip(0, 1)
    return Draw(rng.random(len(p)) < truth, p, np.abs(p - truth).mean())


def across(claim, trial, allowed, runs, designs=SOUND):
    return [Promise(claim, name, partial(trial, d), allowed, runs) for name, d in designs.items()]


def _some(*names):
    return {name: SOUND[name] for name in names}


_MAIN = _some(
    "2,000 rows", "rate 0.1%, 20,000 rows", "uneven weights", "each event 10 times", "100 clusters"
)
_MANY_SLICES = {
    "200 groups": (Design(20_000), 200),
    "200 groups, rate 0.1%": (Design(50_000, **ONE_IN_1000), 200),
    "20 groups, uneven weights, rate 1%": (Design(20_000, uneven_weights=True, **ONE_IN_100), 20),
    "20 groups, 100 clusters": (Design(10_000, shocked_clusters=100), 20),
}
_POWER = {
    "logits times 1.7, 2,000 rows, not miscalibrated": partial(
        is_not, "miscalibrated", too_confident
    ),
    "sound, 20,000 rows, not calibrated": partial(is_not, "calibrated", Design(20_000).draw),
    "useless at rate 1%, 500,000 rows, not miscalibrated": partial(
        is_not, "miscalibrated", useless
    ),
    "2% of 100,000 rows say .95 and happen half the time, region unnamed": region_goes_unnamed,
    "a ripple of 14 waves, 20,000 rows, not miscalibrated": partial(
        is_not, "miscalibrated", rippling
    ),
    "two groups with opposite errors, not both failed": opposite_groups_hide,
    "shift of 0.17 logits in the last 10 of 24 periods, not found": mild_drift_hides,
}

PROMISES = [
    *across("Error interval misses 0", misses_truth, 0.06, 2_000),
    *across("Error interval misses a real error", misses_truth_of_a_fault, 0.06, 2_000),
    *across("Wrong verdict, error at the tolerance", wrong_verdict, 0.05, 2_000),
    *across("Gap detected in a sound model", finds_a_gap, 0.05, 2_000),
    *across("Kuiper test rejects", partial(rejects, "kuiper"), 0.06, 4_000),
    *across("Spiegelhalter test rejects", partial(rejects, "spiegelhalter"), 0.06, 4_000),
    *across("Hosmer-Lemeshow test rejects", partial(rejects, "hosmer_lemeshow"), 0.06, 4_000),
    *across("Headline band misses anywhere", band_misses, 0.06, 2_000),
    *across("Isotonic band misses", partial(curve_strays, "isotonic"), 0.06, 500, _MAIN),
    *across("Smooth band misses", partial(curve_strays, "smooth"), 0.06, 1_000, _MAIN),
    *across("Cumulative band misses", partial(curve_strays, "cumulative"), 0.06, 1_000, _MAIN),
    *across("Slope interval misses", partial(line_misses, "slope", 1), 0.06, 2_000, _MAIN),
    *across("Intercept interval misses", partial(line_misses, "intercept", 0), 0.06, 2_000, _MAIN),
    *across(
        "Observed over expected misses",
        partial(line_misses, "observed_over_expected", 1),
        0.06,
        2_000,
        _MAIN,
    ),
    *across("False Brier difference", partial(false_difference, "brier"), 0.06, 1_000, _MAIN),
    *across("False log loss difference", partial(false_difference, "log_loss"), 0.06, 1_000, _MAIN),
    *across("False AUC difference", partial(false_difference, "auc"), 0.06, 1_000, _MAIN),
    *(
        Promise(
            "Skill or cost interval misses",
            name,
            partial(decision_intervals_miss, name),
            0.06,
            1_000,
        )
        for name in ("skill", "cost", "saving", "gap near the threshold")
    ),
    *(
        Promise("Any false slice, with 24 periods", name, partial(false_slice, *design), 0.05, 400)
        for name, design in _MANY_SLICES.items()
    ),
    *across("Any false slice, five columns crossed", false_intersection, 0.05, 400, _MAIN),
    Promise(
        "A planted two-column cell is not the first finding",
        "0.6 logits, five columns, 20,000 rows",
        planted_cell_is_not_first,
        0.1,
        400,
    ),
    Promise("The worse model wins", "rate 0.1%, 1,000 rows", worse_model_wins, 0.05, 1_000),
    Promise("A threshold that pays fails", "rate 1%, 1,000 rows", good_threshold_fails, 0.05, 500),
    *across("Error interval misses 0", misses_truth, 0.06, 2_000, STRAINED),
    *across("Wrong verdict, error at the tolerance", wrong_verdict, 0.05, 2_000, STRAINED),
    *across("Kuiper test rejects", partial(rejects, "kuiper"), 0.06, 2_000, STRAINED),
    *(Promise("Power falls short", name, trial, 0.05, 400) for name, trial in _POWER.items()),
]

"""What the gain of a fit promises."""

import numpy as np

import calibrant as cal
from calibrant.calibrators.folds import make_folds
from calibrant.data.dataset import Arguments
from calibrant.fitting.cross_validation import cross_fit, score_candidates
from calibrant.kinds.reading import read_dataset
from calibrant.stats.criteria import Criteria
from promises.audit import across
from promises.designs import ONE_IN_100, ONE_IN_1000, SOUND, Design
from promises.multiclass import Classes


def gain_of(draw, time=None):
    """Cross-fit the default as `fit` does, without the other candidates and the curves."""
    rows = read_dataset(Arguments(draw.y, draw.p, time=time, **draw.options))
    scored, fitted_folds = cross_fit(make_folds(rows), ["none", "auto"])
    return score_candidates(scored, fitted_folds, (), Criteria())[0]["auto"].log_loss_gain


def claims_a_gain(design, rng):
    return gain_of(design.draw(rng)).low > 0


def claims_a_gain_over_time(design, rng):
    draw = design.draw(rng)
    return gain_of(draw, np.arange(len(draw.y), dtype=float)).low > 0


def finds_no_gain(design, rng):
    return not claims_a_gain(design, rng)


def misses_the_fresh_gain(design, rng):
    """Hold the interval against what the saved calibrator gains on average, given the truth."""
    draw, fresh = design.draw(rng), design.but(n=20_000, repeats=1, shocked_clusters=0).draw(rng)
    fixed = cal.AutoCalibrator().fit(draw.p, draw.y, **draw.options).transform(fresh.p)
    truth = design.truth(fresh.p)
    gains = truth * np.log(fixed / fresh.p) + (1 - truth) * np.log((1 - fixed) / (1 - fresh.p))
    gain = gain_of(draw)
    return not gain.low <= gains.mean() <= gain.high


_SOUND = {
    "40 rows": Design(40),
    "rate 0.1%, 3,000 rows": Design(3_000, **ONE_IN_1000),
    **{
        name: SOUND[name]
        for name in (
            "2,000 rows",
            "ties",
            "uneven weights, rate 1%",
            "each event 10 times, rate 1%",
            "12 clusters",
            "100 clusters, rate 1%",
        )
    },
}
_CLASSES = {"5 classes": Classes(300, 5)}
_TIMED = {"2,000 rows in time order": Design(2_000)}
_BOLD = {"logits times 1.7, 2,000 rows": Design(2_000, confidence=1.7)}
_OFF = _BOLD | {
    "logits times 1.7, 200 rows": Design(200, confidence=1.7),
    "a logit too high, rate 1%": Design(5_000, shift=1, **ONE_IN_100),
    "logits times 1.7, 100 clusters": Design(3_000, confidence=1.7, shocked_clusters=100),
    "sound, 2,000 rows": Design(2_000),
}

PROMISES = [
    *across("A fit claims a gain on a sound model", claims_a_gain, 0.05, 160, _SOUND),
    *across("A fit claims a gain on a sound model", claims_a_gain, 0.05, 80, _CLASSES),
    *across("A fit claims a gain on a sound model", claims_a_gain_over_time, 0.05, 160, _TIMED),
    *across("A fit finds no gain on a faulty model", finds_no_gain, 0.05, 160, _BOLD),
    *across(
        "A fit's interval misses the gain on fresh rows", misses_the_fresh_gain, 0.05, 160, _OFF
    ),
]

"""What the audit of many classes promises."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr, softmax

import calibrant as cal
from calibrant.audits.multiclass import ClassCases, ClassPanel
from calibrant.data.dataset import Arguments
from calibrant.kinds.reading import read_dataset
from calibrant.stats.cells import tally_of
from calibrant.stats.criteria import Criteria
from promises.audit import across, judged
from promises.designs import Draw
from promises.promise import Promise


@dataclass(frozen=True)
class Classes:
    """True logits are normal, and the forecast is the softmax of `confidence * logit + bias`.

    `bias` raises the even classes and lowers the odd ones.
    """

    n: int
    size: int
    confidence: float = 1.0
    bias: float = 0.0
    spread: float = 2.0
    uneven_weights: bool = False
    repeats: int = 1
    shocked_clusters: int = 0

    def draw(self, rng):
        logits = rng.normal(0, self.spread, (self.n, self.size))
        truth = softmax(logits, axis=1)
        p = softmax(self.confidence * logits + self.bias * (-1) ** np.arange(self.size), axis=1)
        luck, options = rng.random(self.n), {}
        if self.shocked_clusters:
            # A lucky cluster gets its likelier classes, so all classes' errors go together.
            cluster = options["cluster"] = rng.integers(0, self.shocked_clusters, self.n)
            shock = rng.normal(size=self.shocked_clusters)[cluster]
            luck = ndtr(0.3**0.5 * shock + 0.7**0.5 * rng.normal(size=self.n))
        if self.uneven_weights:
            options["sample_weight"] = rng.lognormal(0, 1, self.n)
        order = np.argsort(-truth, axis=1)
        place = (np.take_along_axis(truth, order, 1).cumsum(axis=1)[:, :-1] < luck[:, None]).sum(1)
        y = order[np.arange(self.n), place]
        if self.repeats > 1:
            options["cluster"] = np.arange(self.n)
        rows = np.arange(self.n).repeat(self.repeats)
        return ClassDraw(y[rows], p[rows], truth[rows], {k: v[rows] for k, v in options.items()})


@dataclass(frozen=True)
class ClassDraw:
    y: np.ndarray
    p: np.ndarray
    truth: np.ndarray
    options: dict

    def top_label_verdict(self):
        return judged(Draw(*cal.top_label(self.y, self.p), np.nan, self.options)).verdict

    def panel(self):
        """Judge the classes as the audit does, without paying for its curves and scores."""
        sample = read_dataset(Arguments(self.y, self.p, **self.options))
        panel = ClassPanel(ClassCases.of(sample), Criteria(), families=2)
        for label, rows in zip(sample.classes, sample.class_targets(), strict=True):
            panel.add(label, rows, tally_of(rows))
        return panel

    def verdict(self):
        top = self.top_label_verdict()
        return top if top == "miscalibrated" else top.worst(top, self.panel().pooled.verdict)

    def true_error(self, found):
        """Sum one class's true gaps in the bins that it was judged in."""
        p, truth = self.p[:, found.label], self.truth[:, found.label]
        weight = self.options.get("sample_weight", np.ones(len(p)))
        edges = (found.curve.largest[:-1] + found.curve.smallest[1:]) / 2
        gaps = np.bincount(np.searchsorted(edges, p), weight * (p - truth))
        return np.abs(gaps).sum() / weight.sum()


def false_finding(design, rng):
    draw = design.draw(rng)
    panel = draw.panel()
    failed = "miscalibrated" in (draw.top_label_verdict(), panel.pooled.verdict)
    return failed or any(found.gap_detected for found in panel.worst_first())


def misses_truth(design, rng):
    """Draw a fault from none to gross. A wrong class-wise verdict needs such a miss."""
    tilt, bias = rng.choice([0, 0.1, 0.3, 1.0]) * rng.uniform(-0.7, 0.7, 2)
    draw = replace(design, confidence=np.exp(tilt), bias=bias).draw(rng)
    panel = draw.panel()
    truth = np.mean([draw.true_error(found) for found in panel.worst_first()])
    error = panel.pooled.error
    return not error.low - 1e-12 <= truth <= error.high + 1e-12


def is_not(verdict, design, rng):
    return design.draw(rng).verdict() != verdict


def one_class_hides(rng):
    model = cal.simulate_classes(10_000, 20, bias=np.eye(20)[7], rng=rng)
    worst = ClassDraw(model.outcome, model.forecast, model.truth, {}).panel().worst_first()[0]
    return (worst.label, worst.verdict) != (7, "miscalibrated")


_SOUND = {
    "3 classes, 200 rows": Classes(200, 3),
    "3 classes, 10,000 rows": Classes(10_000, 3),
    "10 classes, saturated": Classes(2_000, 10, spread=10),
    "5 classes, uneven weights": Classes(2_000, 5, uneven_weights=True),
    "5 classes, each case 10 times": Classes(300, 5, repeats=10),
}
_SOUND_AND_WIDE = {
    "50 classes, 500 rows": Classes(500, 50),
    "30 classes, 20 clusters": Classes(3_000, 30, shocked_clusters=20),
}
_POWER = {
    "1,000 classes, doubled logits, 2,000 rows, not miscalibrated": partial(
        is_not, "miscalibrated", Classes(2_000, 1_000, confidence=2, spread=3)
    ),
    "4 classes biased by ±0.3 logits, 10,000 rows, not miscalibrated": partial(
        is_not, "miscalibrated", Classes(10_000, 4, bias=0.3)
    ),
    "10 sound classes, 20,000 rows, not calibrated": partial(
        is_not, "calibrated", Classes(20_000, 10, spread=3)
    ),
    "one of 20 classes a logit too high, 10,000 rows, not named": one_class_hides,
}

PROMISES = [
    *across("Sound classes fail, or one shows a gap", false_finding, 0.05, 400, _SOUND),
    *across("Sound classes fail, or one shows a gap", false_finding, 0.05, 160, _SOUND_AND_WIDE),
    *across("Class-wise interval misses", misses_truth, 0.01, 400, _SOUND),
    *across("Class-wise interval misses", misses_truth, 0.01, 160, _SOUND_AND_WIDE),
    *(
        Promise("Power for classes falls short", name, trial, 0.05, 160)
        for name, trial in _POWER.items()
    ),
]

"""What the calibration line and the tests promise when clusters are few or share much luck."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, ndtr

import calibrant as cal
from promises.audit import across, line_misses, rejects
from promises.designs import Draw

# The mean of normal logits, with a spread of 1, that gives each event rate.
_CENTRES = {0.01: -5.08, 0.03: -3.93, 0.1: -2.56, 0.5: 0.0}


@dataclass(frozen=True)
class Clustered:
    """Clusters share their luck through a Gaussian copula, which leaves each case its chance.

    `between` is the share of the logits' variance that lies between clusters. With `own_slopes`,
    a cluster's luck favours its high forecasts at the cost of its low ones, or the reverse.
    """

    clusters: int
    shared_luck: float
    rate: float
    n: int = 3_000
    uneven_sizes: bool = True
    between: float = 0.0
    own_slopes: bool = False
    repeats: int = 1
    uneven_weights: bool = False
    slope: float = 1.0

    def draw(self, rng):
        cluster = np.arange(self.n) % self.clusters
        if self.uneven_sizes:
            sizes = rng.dirichlet(np.full(self.clusters, 2))
            cluster = rng.choice(self.clusters, self.n, p=sizes)
        place, shock = rng.normal(size=(2, self.clusters))[:, cluster]
        own_place, own_shock = rng.normal(size=(2, self.n))
        score = self.between**0.5 * place + (1 - self.between) ** 0.5 * own_place
        loading = self.shared_luck**0.5 * (np.tanh(score) if self.own_slopes else 1)
        luck = ndtr(loading * shock + (1 - loading**2) ** 0.5 * own_shock)
        truth, p = expit(_CENTRES[self.rate] + np.outer([1, 1 / self.slope], score))
        options = {"cluster": cluster}
        if self.uneven_weights:
            options["sample_weight"] = rng.lognormal(0, 1, self.n)
        error = np.average(np.abs(p - truth), weights=options.get("sample_weight"))
        rows = np.arange(self.n).repeat(self.repeats)
        return Draw((luck < truth)[rows], p[rows], error, {k: v[rows] for k, v in options.items()})


def flat_slope_hides(design, rng):
    draw = design.draw(rng)
    return not cal.calibration_line(draw.y, draw.p, **draw.options).slope.high < 1


DESIGNS = {
    "5 even clusters, 10% shared": Clustered(5, 0.1, 0.5, uneven_sizes=False),
    "5 clusters, 70% shared": Clustered(5, 0.7, 0.5),
    "5 clusters, 70% shared, rate 1%": Clustered(5, 0.7, 0.01),
    "12 large clusters, 30% shared, rate 10%": Clustered(12, 0.3, 0.1, n=10_000),
    "12 large clusters, 70% shared, rate 10%": Clustered(12, 0.7, 0.1, n=10_000),
    "30 clusters, 10% shared, rate 10%": Clustered(30, 0.1, 0.1),
    "30 large clusters, 70% shared, rate 3%": Clustered(30, 0.7, 0.03, n=10_000),
    "60 even clusters, 70% shared, rate 1%": Clustered(60, 0.7, 0.01, uneven_sizes=False),
    "12 clusters that differ in forecast, rate 3%": Clustered(12, 0.7, 0.03, between=0.5),
    "60 clusters of one forecast each, rate 10%": Clustered(60, 0.3, 0.1, between=1),
    "12 clusters with their own slopes, rate 3%": Clustered(12, 0.7, 0.03, own_slopes=True),
    "30 clusters with their own slopes, rate 10%": Clustered(30, 0.5, 0.1, own_slopes=True),
    "30 clusters, each event 5 times, rate 3%": Clustered(30, 0.5, 0.03, n=600, repeats=5),
    "30 clusters, uneven weights, rate 3%": Clustered(30, 0.5, 0.03, uneven_weights=True),
}
_CLAIMS = {
    "slope interval misses": partial(line_misses, "slope", 1),
    "intercept interval misses": partial(line_misses, "intercept", 0),
    "joint intercept interval misses": partial(line_misses, "joint_intercept", 0),
    "observed over expected misses": partial(line_misses, "observed_over_expected", 1),
    "Hosmer-Lemeshow test rejects": partial(rejects, "hosmer_lemeshow"),
    "Spiegelhalter test rejects": partial(rejects, "spiegelhalter"),
    "Kuiper test rejects": partial(rejects, "kuiper"),
}
_FLAT = {
    "slope 0.6, 30 clusters, 10% shared, rate 10%": Clustered(30, 0.1, 0.1, slope=0.6),
    "slope 0.6, 100 clusters, 30% shared, rate 3%": Clustered(100, 0.3, 0.03, slope=0.6),
}

PROMISES = [
    *(
        promise
        for claim, trial in _CLAIMS.items()
        for promise in across(f"Few clusters: {claim}", trial, 0.06, 1_000, DESIGNS)
    ),
    *across("Few clusters: power falls short", flat_slope_hides, 0.05, 400, _FLAT),
]

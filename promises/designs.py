"""Ways in which forecasts and outcomes arise. Each knows its true calibration error."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit, ndtr


@dataclass(frozen=True)
class Draw:
    y: np.ndarray
    p: np.ndarray
    true_error: float
    options: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Design:
    """Forecast logits are normal, and the true logit is `(logit - shift) / confidence`."""

    n: int
    centre: float = 0.0
    spread: float = 1.5
    confidence: float = 1.0
    shift: float = 0.0
    decimals: int | None = None
    uneven_weights: bool = False
    kept_non_events: float = 1.0
    kept_unlikely_events: float = 1.0
    repeats: int = 1
    shocked_clusters: int = 0
    shared_luck: float = 0.1

    def but(self, **changes):
        return replace(self, **changes)

    def truth(self, p):
        return expit((logit(p) - self.shift) / self.confidence)

    def draw(self, rng):
        p = expit(rng.normal(self.centre, self.spread, self.n))
        if self.decimals:
            p = p.round(self.decimals)
        truth = self.truth(p)
        luck, options = rng.random(self.n), {}
        if self.shocked_clusters:
            # Clusters of uneven size share part of their luck; each case's chance is unchanged.
            sizes = rng.dirichlet(np.full(self.shocked_clusters, 2))
            cluster = options["cluster"] = rng.choice(self.shocked_clusters, self.n, p=sizes)
            shock = rng.normal(size=self.shocked_clusters)[cluster]
            own = rng.normal(size=self.n)
            luck = ndtr(self.shared_luck**0.5 * shock + (1 - self.shared_luck) ** 0.5 * own)
        if self.uneven_weights:
            options["sample_weight"] = rng.lognormal(0, 1, self.n)
        y = luck < truth
        error = np.average(np.abs(p - truth), weights=options.get("sample_weight"))

        rows = np.arange(self.n)
        kept = np.where(y, np.where(p < 0.1, self.kept_unlikely_events, 1), self.kept_non_events)
        if min(self.kept_non_events, self.kept_unlikely_events) < 1:
            options["sample_weight"] = 1 / kept
            rows = rows[rng.random(self.n) < kept]
        if self.repeats > 1:
            options["cluster"] = np.arange(self.n)
            rows = rows.repeat(self.repeats)
        return Draw(y[rows], p[rows], error, {k: v[rows] for k, v in options.items()})


ONE_IN_1000 = {"centre": -7.4, "spread": 1.0}
ONE_IN_100 = {"centre": -5.1, "spread": 1.0}

SOUND = {
    "100 rows": Design(100),
    "2,000 rows": Design(2_000),
    "20,000 rows": Design(20_000),
    "ties": Design(2_000, decimals=1),
    "saturated": Design(2_000, spread=8),
    "rate 0.1%, 1,000 rows": Design(1_000, **ONE_IN_1000),
    "rate 0.1%, 20,000 rows": Design(20_000, **ONE_IN_1000),
    "uneven weights": Design(2_000, uneven_weights=True),
    "uneven weights, rate 1%": Design(3_000, uneven_weights=True, **ONE_IN_100),
    "non-events thinned 20 times": Design(20_000, kept_non_events=0.05, **ONE_IN_100),
    "each event 10 times": Design(500, repeats=10),
    "each event 10 times, rate 1%": Design(500, repeats=10, **ONE_IN_100),
    "12 clusters": Design(3_000, shocked_clusters=12),
    "100 clusters": Design(3_000, shocked_clusters=100),
    "100 clusters, rate 1%": Design(5_000, shocked_clusters=100, **ONE_IN_100),
}

# The hardest designs found so far, on which the main promises are checked too.
STRAINED = {
    "unlikely events thinned 20 times": Design(20_000, centre=-3, kept_unlikely_events=0.05),
    "30 clusters sharing 70% of their luck, rate 3%": Design(
        6_000, centre=-4, spread=1, shocked_clusters=30, shared_luck=0.7
    ),
}

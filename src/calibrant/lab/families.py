"""Three experiments on models that are really trained. Every caption is built from the result."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

import calibrant
from calibrant.core.arrays import Floats, sigmoid
from calibrant.core.wording import joined, points
from calibrant.data.sample import Sample
from calibrant.lab.bench import Bins, Stage, new_calibrator
from calibrant.lab.charts import learning_curve
from calibrant.lab.panels import Places
from calibrant.views.charts.layers import untitled
from calibrant.views.charts.reliability import Panel, side_by_side


class Rows(NamedTuple):
    """How many cases train a model, stand ready to calibrate it, and judge it."""

    training: int
    pool: int
    evaluation: int


ROWS = Rows(training=1_000, pool=6_000, evaluation=8_000)
DRAWS = 10
FAMILIES = ("Logistic regression", "Naive Bayes", "Random forest", "SVM", "Neural network")
FIXES = {"platt": "Platt", "isotonic": "Isotonic", "auto": "Auto"}
LEAKAGE = ("Raw", "On the training rows", "Out of fold")
LEARNERS = ("Naive Bayes", "SVM")

_BINS = Bins(10, "width")
_SIZES = (30, 100, 300, 1_000, 3_000)
_TRAIN = slice(0, ROWS.training)
_POOL = slice(ROWS.training, ROWS.training + ROWS.pool)
_TEST = slice(-ROWS.evaluation, None)


@cache
def family_panels() -> Places:
    from sklearn.datasets import make_classification

    features, labels = make_classification(
        sum(ROWS), n_informative=6, n_redundant=10, flip_y=0.1, random_state=0
    )
    outcome = labels == 1
    models = {
        name: model.fit(features[_TRAIN], outcome[_TRAIN]) for name, model in _models().items()
    }
    samples = {name: Sample(outcome, _forecast(model, features)) for name, model in models.items()}
    places: Places = {}
    for name, sample in samples.items():
        places |= _family(name, sample)
    for name in LEARNERS:
        places |= _learning(name, samples[name])
    crossed = calibrant.CalibratedClassifier(models["Random forest"])
    crossed.fit(features[_TRAIN], outcome[_TRAIN])
    return places | _leakage(samples["Random forest"], _forecast(crossed, features[_TEST]))


def _models() -> dict[str, Any]:
    # The page lays the experiments out at start-up, long before any model is needed.
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neural_network import MLPClassifier
    from sklearn.svm import SVC

    models = (
        LogisticRegression(),
        GaussianNB(),
        RandomForestClassifier(60, random_state=0),
        SVC(),
        MLPClassifier((32,), learning_rate_init=0.02, tol=0.005, max_iter=500, random_state=0),
    )
    return dict(zip(FAMILIES, models, strict=True))


def _forecast(model: Any, features: Floats) -> Floats:
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(features)[:, 1])
    return sigmoid(model.decision_function(features))


def _fixed(method: str, fitted_on: Sample, judged: Sample) -> Floats:
    fix = new_calibrator(method).fit(fitted_on.forecast, fitted_on.outcome)
    return fix.transform(judged.forecast)


def _compared(topic: str, judged: Sample, forecasts: dict[str, Floats]) -> tuple[Places, Floats]:
    """Draw each set of forecasts as one of the report's small curves, and give the Brier scores."""
    stages = {k: Stage(judged._replace(forecast=p), "probability") for k, p in forecasts.items()}
    brier = np.array([stage.scores["Brier score"] for stage in stages.values()]).round(4)
    row = side_by_side([Panel(k, "", stage.curve(_BINS)) for k, stage in stages.items()], "", "")
    places: Places = {}
    for (name, stage), tile, score in zip(stages.items(), row["concat"], brier, strict=True):
        places[f"{topic}: {name}"] = untitled(tile) | {"usermeta": row["usermeta"]}
        gap = points(stage.ece(_BINS).value)
        places[f"{topic}: {name} figures"] = f"ECE {gap}, Brier {score:.4f}"
    return places, brier


def _family(name: str, sample: Sample) -> Places:
    held_out, judged = sample.take(_POOL).take(slice(ROWS.training)), sample.take(_TEST)
    forecasts = {"Raw": judged.forecast}
    forecasts |= {label: _fixed(method, held_out, judged) for method, label in FIXES.items()}
    places, brier = _compared(name, judged, forecasts)
    changes = [
        f"{_change(brier[0], score)} after {label}"
        for label, score in zip(FIXES.values(), brier[1:], strict=True)
    ]
    return places | {name: f"The Brier score is {joined(changes)}."}


def _leakage(sample: Sample, out_of_fold: Floats) -> Places:
    judged = sample.take(_TEST)
    forecasts = judged.forecast, _fixed("auto", sample.take(_TRAIN), judged), out_of_fold
    places, (raw, leaked, crossed) = _compared(
        "Leakage", judged, dict(zip(LEAKAGE, forecasts, strict=True))
    )
    caption = (
        f"Calibrated on its own training rows, the forest's Brier score is {_change(raw, leaked)} "
        f"on new cases. Calibrated out of fold, it is {_change(raw, crossed)}."
    )
    return places | {"Leakage": caption}


def _learning(name: str, sample: Sample) -> Places:
    pool, judged, rng = sample.take(_POOL), sample.take(_TEST), np.random.default_rng(0)
    brier: dict[str, list[float]] = {"Platt": [], "Isotonic": []}
    for size in _SIZES:
        draws = [pool.take(rng.choice(ROWS.pool, size, replace=False)) for _ in range(DRAWS)]
        for label, means in brier.items():
            fixed = (_fixed(label.lower(), draw, judged) for draw in draws)
            means.append(float(np.mean([calibrant.brier_score(judged.outcome, p) for p in fixed])))
    leads: dict[str, list[str]] = {}
    for place, size in enumerate(_SIZES):
        _, leader = min((means[place], label) for label, means in brier.items())
        leads.setdefault(leader, []).append(f"{size:,}")
    caption = " ".join(f"{label} is ahead at {joined(at)} cases." for label, at in leads.items())
    return {
        f"Learning: {name}": learning_curve(_SIZES, brier),
        f"Learning: {name} figures": caption,
    }


def _change(before: float, after: float) -> str:
    """Say how a loss has changed.

    >>> _change(0.2, 0.19), _change(0.2, 0.21), _change(0.2, 0.2)
    ('5.0% better', '5.0% worse', 'unchanged')
    """
    size = f"{abs(after / before - 1):.1%}"
    return "unchanged" if size == "0.0%" else f"{size} {'better' if after < before else 'worse'}"

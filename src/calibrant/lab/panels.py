"""What the page shows for some settings: texts, tables and figures, by the id of their place."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from calibrant import Costs, TemperatureCalibrator
from calibrant.core.errors import counted
from calibrant.core.wording import number, percent, points
from calibrant.lab import charts
from calibrant.lab.bench import KEPT, Bench, Bins, Predictions, Stage, bench_for
from calibrant.lab.settings import CALIBRATORS, Settings
from calibrant.views import wording
from calibrant.views.charts.layers import Spec, untitled
from calibrant.views.charts.reliability import curve_chart

# A place holds a text, a table as rows of texts, or a chart.
Places: TypeAlias = dict[str, str | list[list[str]] | Spec]

_ALL = "All cases"
_USUAL_BINS = Bins(Settings.bins, Settings.binning)
_BIN_COUNTS = (2, 3, 5, 10, 20, 30, 50)


def panels_for(settings: Settings, own: Predictions | None = None) -> Places:
    bench, bins = bench_for(settings, own), Bins(settings.bins, settings.binning)
    return {
        "fix": _fix(bench, settings.calibrator),
        **_calibration(bench, bins),
        **_decisions(bench, settings.threshold, settings.fp, settings.fn),
    }


def _row(name: str, write: Callable[[Any], str], values: Iterable[Any]) -> list[str]:
    return [name, *map(write, values)]


def _fix(bench: Bench, method: str) -> str:
    found = ""
    if isinstance(bench.calibrator, TemperatureCalibrator):
        found = f", which gave T = {number(bench.calibrator.temperature_)}"
        if bench.calibrator.temperature_ == np.inf:
            found += ": on average the forecasts point the wrong way, so all become 50%"
    return (
        f"The {CALIBRATORS[method][1]} calibrator was fitted on "
        f"{counted(bench.split.calibration.n, 'case')}{found}. "
        f"Every figure comes from {counted(bench.raw.sample.n, 'other case')}."
    )


@lru_cache(KEPT)
def _calibration(bench: Bench, bins: Bins) -> Places:
    curves = {name: stage.curve(bins) for name, stage in bench.stages.items()}
    places: Places = {
        "scores": _scores(bench, bins),
        "band": wording.band(curves["Raw"].band),
        "bins": " ".join(_under(bench, each) for each in dict.fromkeys([bins, _USUAL_BINS])),
        "sweep": _sweep(bench, bins),
        "terms": _brier_terms(bench, bins),
    }
    gaps: dict[str, list[float]] = {}
    for name, stage in bench.stages.items():
        places[f"curve-{name}"] = untitled(curve_chart(curves[name]))
        if groups := _groups(bench, stage):
            drawn = {label: group.curve(bins) for label, group in groups.items()}
            places[f"groups-{name}"] = charts.groups_chart({_ALL: curves[name]} | drawn)
            for label, group in ({_ALL: stage} | groups).items():
                gaps.setdefault(label, []).append(group.ece(bins).value)
    if gaps:
        places["group-gaps"] = [_row(label, _points, found) for label, found in gaps.items()]
    return places


def _groups(bench: Bench, stage: Stage) -> dict[str, Stage]:
    return {f"Group {label}": stage.within(rows) for label, rows in bench.split.groups.items()}


def _points(gap: float) -> str:
    return points(gap, beside=max(gap, 0.001))


def _under(bench: Bench, bins: Bins) -> str:
    raw, calibrated = (_points(stage.ece(bins).value) for stage in bench.stages.values())
    return (
        f"With {bins.number} equal-{bins.scheme} bins, the ECE is {raw} points raw and "
        f"{calibrated} calibrated."
    )


def _scores(bench: Bench, bins: Bins) -> list[list[str]]:
    stages = bench.stages.values()
    rows = [
        _row("ECE, points", _points, (stage.ece(bins).value for stage in stages)),
        _row("Its noise floor", _points, (stage.ece(bins).noise_floor for stage in stages)),
    ]
    if bench.split.truth is not None:
        rows.append(_row("True error", _points, (stage.true_error for stage in stages)))
    return rows + [
        _row(name, number, (stage.scores[name] for stage in stages)) for name in bench.raw.scores
    ]


def _brier_terms(bench: Bench, bins: Bins) -> list[list[str]]:
    terms = [stage.brier_terms(bins) for stage in bench.stages.values()]
    names = {
        "uncertainty": "Uncertainty",
        "resolution": "\N{MINUS SIGN} Resolution",
        "reliability": "+ Reliability",
        "residual": "+ Binning residual",
        "score": "= Brier score",
    }
    return [
        _row(name, "{:z.4f}".format, (getattr(found, term) for found in terms))
        for term, name in names.items()
    ]


def _sweep(bench: Bench, bins: Bins) -> Spec:
    counts = sorted({*_BIN_COUNTS, bins.number})
    ece, floor, truth = {}, {}, {}
    for name, stage in bench.stages.items():
        errors = [stage.ece(Bins(count, bins.scheme)) for count in counts]
        ece[name] = [100 * error.value for error in errors]
        floor[name] = [100 * error.noise_floor for error in errors]
        if stage.true_error is not None:
            truth[name] = 100 * stage.true_error
    return charts.sweep_chart(counts, ece, floor, truth, bins.number)


@lru_cache(KEPT)
def _decisions(bench: Bench, threshold: float, fp: int, fn: int) -> Places:
    grid = np.union1d(np.arange(51) / 50, threshold)
    place = int(np.searchsorted(grid, threshold))
    found = {name: stage.decisions(grid, fp, fn) for name, stage in bench.stages.items()}
    ideal = Costs(fp=fp, fn=fn).threshold
    cost = {name: each.cost.tolist() for name, each in found.items()}
    share = wording.fixed_percent
    return {
        "rule": f"Act when the forecast is {threshold:.0%} or more. If a false alarm costs "
        f"{fp} and a miss {fn}, right forecasts are best acted on from {percent(ideal)}.",
        "cost": charts.cost_chart(grid.tolist(), cost, threshold, ideal),
        "decisions": [
            _row("Acted on", share, (each.acted[place] for each in found.values())),
            _row("False alarms", share, (each.false_alarms[place] for each in found.values())),
            _row("Misses", share, (each.misses[place] for each in found.values())),
            _row("Mean cost a case", number, (each.cost[place] for each in found.values())),
        ],
    }

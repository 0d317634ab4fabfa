"""Several models on the same rows."""

import math
from collections.abc import Sequence
from typing import Literal

from calibrant.audits.compare import Comparison, Difference, Lead, Model, Ranking
from calibrant.core.errors import InputError, counted
from calibrant.core.wording import SCORES, number, share
from calibrant.kinds.reading import MAX_MODELS
from calibrant.views import wording
from calibrant.views.charts.estimates import Row, decomposition_chart, error_chart, forest_plot
from calibrant.views.charts.layers import (
    Charts,
    Spec,
    frame,
    haloed,
    marks,
    note,
    padded,
    rows_of,
    scale,
    spread,
    titled,
)
from calibrant.views.charts.reliability import reliability_diagram, small_multiples
from calibrant.views.charts.theme import BLUE, FAINT, INK, MUTED

_HEIGHT = 380
_MOST_NAMED = 10


def mcb_dsc_plot(comparison: Comparison) -> Spec:
    """Place models by miscalibration (MCB) and discrimination (DSC), which set the Brier score."""
    parts = [model.decomposition for model in comparison.models]
    x, y = [part.reliability for part in parts], [part.resolution for part in parts]
    (_, right), (_, top) = padded([0, *x], 0.25), padded([0, *y], 0.25)
    names = [wording.shortened(model.name) for model in comparison.models]
    tips = [f"{name}: Brier {number(p.score)}" for name, p in zip(names, parts, strict=True)]
    dots = rows_of(x=x, y=y, tooltip=tips)
    x, y, names = x[:_MOST_NAMED], y[:_MOST_NAMED], names[:_MOST_NAMED]
    heights = spread(y, top / _HEIGHT)
    sides = [1 if across < 0.6 * right else -1 for across in x]
    beside = [across + side * 0.03 * right for across, side in zip(x, sides, strict=True)]
    label = {"align": {"expr": "datum.side > 0 ? 'left' : 'right'"}, "limit": {"expr": "width / 3"}}
    layers = [
        *_score_isolines(parts[0].uncertainty, right, top),
        *marks("rule", rows_of(x=x, y=y, x2=beside, y2=heights), color=FAINT),
        *haloed(rows_of(x=beside, y=heights, text=names, side=sides), color=INK, **label),
        *marks("point", dots, size=90, stroke="white"),
        *note("Better", 0.02, 0.04, align="left"),
        *note("Worse", 0.98, 0.96, align="right"),
    ]
    plain: Spec = {"grid": False, "domain": True, "domainColor": FAINT, "tickCount": 4}
    across = scale("Reliability: the cost of miscalibration", 0, right, **plain)
    up = scale("Resolution: telling cases apart", 0, top, **plain)
    return titled(
        frame(layers, across, up, _HEIGHT),
        "Calibration against telling cases apart",
        f"The isotonic split of each Brier score, over {counted(comparison.n, 'case')}. Each grey "
        "line joins equal scores. Recalibrating can move a model left, but not up.",
        f"Only the best {_MOST_NAMED} are named." if len(dots) > _MOST_NAMED else "",
    )


def _score_isolines(uncertainty: float, right: float, top: float) -> list[Spec]:
    """Draw lines of round Brier scores, each labelled where it leaves the chart."""
    rough = (right + top) / 10
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= rough)
    lines: list[Spec] = []
    above: list[Spec] = []
    beside: list[Spec] = []
    first, last = math.floor((uncertainty - top) / step), math.ceil((uncertainty + right) / step)
    for multiple in range(max(first + 1, 0), last):
        lead = uncertainty - multiple * step
        start, end = max(0, -lead), min(right, top - lead)
        lines.append({"x": start, "y": start + lead, "x2": end, "y2": end + lead})
        label = {"x": end, "y": end + lead, "text": f"{multiple * step:.6g}"}
        (above if end < right else beside).append(label)
    return [
        *marks("rule", lines, color=FAINT, opacity=0.6),
        *marks("text", above, dy=-8, fontSize=11),
        *marks("text", beside, dx=4, align="left", fontSize=11),
        *note("Brier score", 1, 0, dy=-24, align="right", fontSize=11),
    ]


def model_curves_chart(comparison: Comparison) -> Spec:
    named = [(model.name, model) for model in comparison.models]
    return small_multiples(named, "The reliability curve of each model")


def differences_chart(
    pairs: Sequence[Difference | Lead], score: Literal["brier", "log_loss", "auc"]
) -> Spec:
    if not pairs:
        raise InputError("There is only one model, so there are no differences to draw.")
    # Pairs come in order, so this many hold the first model against every other.
    drawn = pairs[: MAX_MODELS - 1]
    rows = []
    for pair in drawn:
        gap = getattr(pair, score)
        colour = BLUE if gap.low > 0 or gap.high < 0 else MUTED
        rival = f"less {wording.shortened(pair.second)}"
        rows.append(Row.of(pair.first, gap, wording.difference, rival, colour=colour))
    return titled(
        forest_plot(rows, f"Difference in {SCORES[score]}", {0: "No difference"}),
        f"Paired differences in {SCORES[score]}",
        f"{'Right' if score == 'auc' else 'Left'} of zero, the model named first is better. The "
        "intervals hold for all pairs at once; one that crosses zero could be chance.",
        wording.not_drawn(len(drawn), len(pairs), "first pairs"),
    )


def ranking_chart(ranking: Ranking) -> Spec:
    rows = [Row.of(name, auc) for name, auc in ranking.auc.items()]
    return titled(
        forest_plot(rows, "AUC", {0.5: "Guessing"}),
        "How well each score orders the cases",
        f"AUC over {counted(ranking.n, 'case')}, with {share(ranking.confidence)} intervals. "
        "Calibration plays no part.",
        wording.reason(rows[0].value),
    )


CHARTS: Charts = {
    Comparison: {
        "decomposition": mcb_dsc_plot,
        "curves": model_curves_chart,
        "brier": lambda c: differences_chart(c.differences, "brier"),
        "log_loss": lambda c: differences_chart(c.differences, "log_loss"),
        "auc": lambda c: differences_chart(c.differences, "auc"),
    },
    Model: {
        "reliability": lambda model: reliability_diagram(model, model.name),
        "error": lambda model: error_chart(model.error),
        "decomposition": lambda model: decomposition_chart(model.decomposition),
    },
    Difference: {
        "brier": lambda pair: differences_chart([pair], "brier"),
        "log_loss": lambda pair: differences_chart([pair], "log_loss"),
        "auc": lambda pair: differences_chart([pair], "auc"),
    },
    Ranking: {
        "auc": ranking_chart,
        "leads": lambda ranking: differences_chart(ranking.leads, "auc"),
    },
    Lead: {"auc": lambda lead: differences_chart([lead], "auc")},
}

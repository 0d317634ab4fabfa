"""A score as a waterfall: from the base rate's, down by resolution and up by miscalibration."""

from calibrant.core.wording import number
from calibrant.stats.decomposition import Decomposition
from calibrant.views.charts import words
from calibrant.views.charts.blocks import Spec, titled
from calibrant.views.charts.rows import Row, bar_rows
from calibrant.views.charts.theme import BLUE, FAINT, INK, RED


def decomposition_chart(parts: Decomposition) -> Spec:
    rule = words.RULES[parts.rule]
    steps = [
        ("Resolution", "telling cases apart", -parts.resolution, BLUE),
        ("Reliability", "miscalibration", parts.reliability, RED),
    ]
    method = "The isotonic split, which is exact and needs no bins."
    if parts.n_bins is not None:
        steps.append(("Residual", "lost in the bins", parts.residual, FAINT))
        method = f"Murphy's split over {parts.n_bins} equal-{parts.method} bins."

    level = parts.uncertainty
    rows = [Row.bar("Uncertainty", "the base rate's score", number(level), 0, level, FAINT)]
    for name, detail, step, colour in steps:
        text = number(step, 2)
        text = f"+{text}" if text[0].isdigit() else text
        rows.append(Row.bar(name, detail, text, level, level + step, colour))
        level += step
    name = rule[0].upper() + rule[1:]
    rows.append(Row.bar(name, "lower is better", number(parts.score), 0, parts.score, INK))
    title = f"Where the {rule} comes from{'' if parts.n_bins is None else ', by bins'}"
    return titled(bar_rows(rows, name), title, method, words.reason(parts.score))

"""The ECE under every choice of bins, beside the noise floor of each."""

import math

from calibrant.audits.binary import Audit
from calibrant.core.wording import points
from calibrant.views.charts import words
from calibrant.views.charts.blocks import DASHED, Spec, frame, marks, padded, rows_of, scale, titled
from calibrant.views.charts.labels import end_labels
from calibrant.views.charts.theme import BLUE, VIOLET

_HEIGHT = 280
_SCHEMES = {"width": (BLUE, "circle"), "mass": (VIOLET, "square")}


def bin_sweep_chart(audit: Audit) -> Spec:
    tolerance = 100 * audit.tolerance
    heights = [100 * gap for b in audit.binnings for gap in (b.ece.value, b.ece.noise_floor)]
    _, top = padded([0, tolerance, *heights])
    counts = {math.log(binned.n_bins): str(binned.n_bins) for binned in audit.binnings}

    layers = marks("rule", [{"y": tolerance}], strokeDash=DASHED)
    layers += marks("text", [{"y": tolerance, "text": "Tolerance"}], x=2, dy=-8, align="left")
    ends = []
    for scheme, (colour, shape) in _SCHEMES.items():
        sweep = [binned for binned in audit.binnings if binned.binning == scheme]
        ece = [100 * binned.ece.value for binned in sweep]
        floor = [100 * binned.ece.noise_floor for binned in sweep]
        tips = [f"{words.bins(b)}: ECE {points(b.ece.value)} points" for b in sweep]
        layers += [
            *marks("line", rows_of(x=counts, y=floor), color=colour, strokeDash=[1, 3]),
            *marks("line", rows_of(x=counts, y=ece), color=colour),
            *marks("point", rows_of(x=counts, y=ece, tooltip=tips), color=colour, shape=shape),
        ]
        ends += [(ece[-1], f"Equal {scheme}", colour), (floor[-1], f"Floor, {scheme}", colour)]
    layers += end_labels(ends, top / _HEIGHT)
    x = scale("Number of bins", min(counts), max(counts), counts, grid=False)
    return titled(
        frame(layers, x, scale("ECE, points", 0, top), _HEIGHT),
        "How the ECE moves with the number of bins",
        "Dotted lines are the noise floor: the ECE that a perfect model would show by chance. "
        "Only the distance above it is evidence of a gap.",
    )

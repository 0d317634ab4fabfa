"""Phrases that tables, charts and pages share."""

import math
from collections.abc import Callable
from dataclasses import astuple

from calibrant.audits.binary import Audit
from calibrant.audits.evidence import Binned
from calibrant.audits.multiclass import Classwise
from calibrant.audits.slicing.slices import Slice
from calibrant.core.result import Estimate
from calibrant.core.wording import number
from calibrant.decisions.decide import Decision
from calibrant.fitting.result import Fit
from calibrant.stats.curves import Band
from calibrant.stats.judgement import Judgement
from calibrant.stats.verdict import Grade

TESTS = {"kuiper": "Kuiper", "spiegelhalter": "Spiegelhalter", "hosmer_lemeshow": "Hosmer-Lemeshow"}
SMALLEST_PVALUE = 1e-4

_LONGEST_NAME = 40


def shortened(name: str) -> str:
    """Fit a user's name on one line, keeping both ends, since either may be what tells it apart.

    >>> shortened("model_" + "x" * 50 + "_v2")
    'model_xxxxxxxxxxxxxx…xxxxxxxxxxxxxxxx_v2'
    """
    name, half = " ".join(name.split()), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def capitalised(text: str) -> str:
    """Raise the first letter and, unlike `str.capitalize`, leave a name's capitals alone."""
    return text[:1].upper() + text[1:]


def slice_name(found: Slice, bare: bool = False) -> str:
    name = found.value if bare or found.kind == "period" else found.label
    return f"{name} (run)" if found.first < found.last else name


def in_tolerances(found: Judgement | Classwise) -> Estimate:
    """Give a gap over its tolerance, or else in points. A slice's classes may be the worse."""
    own = [found, *filter(None, [found.classes if isinstance(found, Slice) else None])]
    ratios = ([end / (x.tolerance or 0.01) for end in astuple(x.gap)] for x in own)
    return Estimate(*max(ratios))


def leading_grade(result: Audit | Decision | Fit) -> Grade | None:
    """A pass for the probabilities must not stand over a rule that is not shown to pay."""
    is_unproven = isinstance(result, Decision) and not result.check.pays
    return None if is_unproven and result.grade is Grade.CALIBRATED else result.grade


def thousands(count: float) -> str:
    return f"{count:,.0f}"


def fixed_percent(share: float) -> str:
    """Write a share that may be negative, such as a skill, to one decimal."""
    return f"{share:z.1%}"


def difference(value: float) -> str:
    """Write a difference of scores, of which only two digits tell anything."""
    return number(value, 2)


def reason(value: float) -> str:
    """Say why a value is not a number, if it knows."""
    return getattr(value, "reason", "")


def interval(estimate: Estimate, write: Callable[[float], str] = number) -> str:
    """Write an estimate's range, or why it has none.

    >>> interval(Estimate(1, 0.5, 1.5)), interval(Estimate.undefined("One outcome."))
    ('0.500 to 1.50', 'One outcome.')
    """
    if math.isnan(estimate.value):
        return reason(estimate.value)
    ends = (
        write(end) if math.isfinite(end) else "no limit" for end in (estimate.low, estimate.high)
    )
    return " to ".join(ends)


def pvalue(value: float) -> str:
    """Write a p-value with no more digits than matter.

    >>> pvalue(0.0312), pvalue(1e-30)
    ('0.031', 'under 0.0001')
    """
    return f"under {SMALLEST_PVALUE:g}" if value < SMALLEST_PVALUE else number(value, 2)


def bins(binned: Binned) -> str:
    return f"{binned.n_bins} equal-{binned.binning} bin{'' if binned.n_bins == 1 else 's'}"


def band(shaded: Band) -> str:
    holds = "the true rate" if shaded.meaning == "confidence" else "what right forecasts would draw"
    where = "everywhere at once" if shaded.scope == "simultaneous" else "at each place alone"
    name = f"{shaded.level:.0%} {shaded.scope} {shaded.meaning} band"
    return f"Shaded: a {name}, which holds {holds} {where}."


def not_drawn(drawn: int, total: int, which: str) -> str:
    if drawn == total:
        return ""
    return f"Only the {drawn:,} {which} are drawn; {total - drawn:,} more are not."

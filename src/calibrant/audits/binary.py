"""The audit of forecasts of one event."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from calibrant.audits import narrative
from calibrant.audits.binnings import MAX_REPORT_BINS
from calibrant.audits.evidence import Evidence, gather
from calibrant.audits.groupings import group_by
from calibrant.audits.narrative import Finding
from calibrant.audits.periods import Unit, as_times, group_by_time
from calibrant.audits.questions import Question, answer_questions
from calibrant.audits.split import split_rows
from calibrant.core.arrays import Column, as_vector, require_same_index
from calibrant.core.bins import Binning, require_bins
from calibrant.core.errors import InputError
from calibrant.core.frames import column_of, columns_of, name_of
from calibrant.core.left_out import LeftOut, weightless
from calibrant.core.result import Reportable
from calibrant.core.validate import all_rows, require_choice, require_fraction
from calibrant.decisions.costs import Costs


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Evidence, Reportable):
    """The verdict on the pooled cases, with its evidence, in numbers and in words.

    A slice can fail while the pooled `verdict` passes; the headline then says so. `slices` lists
    the worst first.
    """

    headline: str
    summary: str
    findings: tuple[Finding, ...]
    next_step: str
    questions: tuple[Question, ...]
    subject: str
    left_out: tuple[LeftOut, ...]

    def __repr__(self) -> str:
        numbered = [f"{place}. {finding.text}" for place, finding in enumerate(self.findings, 1)]
        omitted = [f"Left out: {rows}." for rows in self.left_out]
        opening = f"{self.verdict.capitalize()} ({self.n:,} cases). {self.headline}"
        return "\n".join([opening, self.summary, *numbered, f"Next: {self.next_step}", *omitted])


def audit(
    y_true: Column,
    y_prob: Column,
    *,
    data: Any = None,
    by: Any = None,
    time: Column = None,
    every: Unit | float | None = None,
    cluster: Any = None,
    sample_weight: Column = None,
    count: Column = None,
    split: Column = None,
    evaluate: object = None,
    tolerance: float | None = None,
    costs: Costs | None = None,
    positive: object = None,
    scale: Literal["probability", "logit"] = "probability",
    n_bins: int = 15,
    binning: Binning = "width",
) -> Audit:
    """Judge whether probabilities mean what they say.

    Parameters
    ----------
    y_true, y_prob
        What happened, and the forecast of the event (or two columns, the event's second).
    data
        A pandas, polars or Arrow frame. With it, any column may be given by name.
    by
        Columns whose groups each get a verdict: a frame, a dict, one column, or names in `data`.
    time, every
        Dates or numbers whose periods each get a verdict, and the length of a period.
    cluster
        Columns that mark rows which may depend on each other, such as one customer's.
    sample_weight, count
        Sampling weights, and the number of cases that each row stands for.
    split, evaluate
        A column that tells fitting rows from evaluation rows, and the label of the latter where
        it is not a usual one such as "test". Only the evaluation rows are audited.
    tolerance
        The largest mean gap that does not matter. By default 0.02, or a fifth of the rarer
        outcome's rate if that is less.
    costs
        What mistakes cost, which sets a threshold to check.
    positive
        The label of the event, where the labels do not make that clear.
    scale
        Whether `y_prob` holds probabilities or logits.
    n_bins, binning
        The bins for the reported ECE. The verdict does not depend on them.

    Examples
    --------
    >>> from calibrant import simulate
    >>> model = simulate(5_000, confidence=1.7)
    >>> audit(model.outcome, model.forecast).headline
    'These probabilities cannot be trusted: they are too confident.'
    """
    require_choice("scale", scale, ("probability", "logit"))
    require_bins(n_bins, binning, MAX_REPORT_BINS)
    tolerance = None if tolerance is None else require_fraction("tolerance", tolerance)
    if costs is not None and not isinstance(costs, Costs):
        raise InputError(f"costs must be given as Costs(fp=1, fn=3); got {costs!r}.")
    if every is not None and time is None:
        raise InputError("every sets the length of a period, so it needs a time column too.")
    if evaluate is not None and split is None:
        raise InputError("evaluate names a label of the split column, so it needs that column too.")

    subject = f"{name_of(y_prob, 'forecasts')} against {name_of(y_true, 'outcomes')}"
    time_name, split_name = name_of(time, "time"), name_of(split, "split")
    given = {"y_true": y_true, "y_prob": y_prob, "sample_weight": sample_weight, "count": count}
    given = {name: column_of(data, column) for name, column in given.items()}
    time, split = column_of(data, time), column_of(data, split)
    groups, clusters = columns_of(data, by, "by"), columns_of(data, cluster, "cluster")
    require_same_index(groups | clusters | given | {"time": time, "split": split})

    sample = all_rows(**given, cluster=clusters, positive=positive, scale=scale)
    size = len(sample.outcome)
    left_out = weightless(sample)
    rows = np.arange(size) if sample.weight is None else np.flatnonzero(sample.weight)
    roles = None
    if split is not None:
        labels = as_vector(split, split_name, size)[rows]
        roles, audited = split_rows(split_name, labels, evaluate, sample.take(rows))
        if not audited.all():
            left_out += (LeftOut(int((~audited).sum()), "not marked for evaluation"),)
        rows = rows[audited]

    kept = slice(None) if len(rows) == size else rows
    groupings = [group_by(name, as_vector(groups[name], name, size)[kept]) for name in groups]
    if time is not None:
        groupings.append(group_by_time(time_name, as_times(time, time_name, size)[kept], every))
    evidence = gather(sample.take(kept), groupings, roles, tolerance, costs, n_bins, binning)
    return Audit(
        **vars(evidence),
        headline=narrative.headline(evidence),
        summary=narrative.summary(evidence),
        findings=narrative.findings(evidence),
        next_step=narrative.next_step(evidence),
        questions=answer_questions(evidence),
        subject=subject,
        left_out=left_out,
    )

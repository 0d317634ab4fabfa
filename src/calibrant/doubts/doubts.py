"""Run every detector on the rows, or on what a tally keeps of them."""

import math
import re
from dataclasses import replace

import numpy as np

from calibrant.core.arrays import blocks_of, hash_rows, logit
from calibrant.core.wording import number
from calibrant.data.dataset import Arguments, Dataset
from calibrant.doubts.columns import Side
from calibrant.doubts.ends import Run, cliff, empty_run, roundest
from calibrant.doubts.repeats import duplicated_rows, repeated_events
from calibrant.doubts.shocks import shared_shocks
from calibrant.doubts.signs import Cliff, Doubt, Signs
from calibrant.sources.source import Source, names_in
from calibrant.sources.wording import sql_name, where_option
from calibrant.stats.cells import CellTally, tally_of
from calibrant.tally.sums import Sums

__all__ = ["Cliff", "Doubt", "Signs", "find_signs"]

_FEWEST_CASES = 40
_SAMPLED_ROWS = 1 << 15
# The chance of a false doubt that a time may have, if it was given and if it was only found.
_GIVEN_TIME, _FOUND_TIME = 0.01, 0.001


def find_signs(rows: Dataset | Sums, source: Source, arguments: Arguments) -> Signs:
    """Look for dependence and for unobserved outcomes in rows that `source` has just given."""
    if rows.n < _FEWEST_CASES:
        return Signs()
    if isinstance(rows, Sums):
        form = rows.form
        scale, classes, is_clustered = form.scale, form.classes, form.cluster
    else:
        rows = rows if rows.known is None else rows.without(~rows.known, "with no outcome")
        rows = rows.as_probabilities()
        scale, classes, is_clustered = rows.scale, rows.classes, rows.cluster is not None
    are_scores = scale != "probability"
    tally = _glance(rows)
    copies = None if is_clustered or arguments.count is not None else duplicated_rows(tally)
    if copies and tally.n < rows.n:
        copies = replace(copies, df=copies.df * rows.n / tally.n)
    repeats, shocks = _in_columns(rows, source, arguments, are_scores)
    # A key says what to type, so it stands for any copies that it explains.
    if copies and not (repeats and repeats.design_effect > 0.7 * copies.design_effect):
        repeats = copies
    # Repeats within a period look like its shock, and are its better explanation.
    is_worse = shocks and not (repeats and shocks.design_effect < 3 * repeats.design_effect)
    dependence = shocks if is_worse else repeats
    if are_scores or classes:
        return Signs(dependence)

    def ends(tally: CellTally) -> tuple[Run | None, Cliff | None]:
        effect = repeats.design_effect if repeats else 1
        low, high = (empty_run(tally, effect, is_low=is_low) for is_low in (True, False))
        return low or high, cliff(tally)

    run, edge = ends(tally)
    if (run or edge) and isinstance(rows, Dataset) and tally.n < rows.n:
        run, edge = ends(tally_of(rows.target))
    return Signs(dependence, run and _unobserved(run, rows, source, arguments), edge)


def _glance(rows: Dataset | Sums) -> CellTally:
    """Tally the rows or, of many, those whose forecasts hash low, which keeps ties together."""
    if isinstance(rows, Sums):
        return rows.rows().tally()
    sample = rows.target
    if len(rows) > 2 * _SAMPLED_ROWS:
        limit = _SAMPLED_ROWS * 2**32 // len(rows)
        chosen = [
            np.flatnonzero(hash_rows(sample.forecast[block]) < limit) + block.start
            for block in blocks_of(len(rows))
        ]
        # Where forecasts take few values, some of those cannot stand for the others.
        if len(some := np.concatenate(chosen)):
            tally = tally_of(sample.take(some))
            if len(tally.forecast) >= 100:
                return tally
    return tally_of(sample)


def _in_columns(
    rows: Dataset | Sums, source: Source, arguments: Arguments, are_scores: bool
) -> tuple[Doubt | None, Doubt | None]:
    """Look for repeated events and for shocks, in the side columns and in the given time."""
    repeats, side = None, None
    columns = None if arguments.cluster is not None else source.side_columns(arguments)
    held = rows if isinstance(rows, Dataset) else columns and columns.first
    if columns and held:
        used = names_in(arguments._replace(by=None, time=None, ids=None))
        side = Side(columns, held, {*used, *held.names.columns, held.names.outcome})
        repeats = repeated_events(held.target, side, held.groups, rows.n)

    if isinstance(rows, Sums):
        if (name := rows.form.time) is None:
            return repeats, None
        counted = rows.rows("periods").with_clusters
        sample, times = counted.sample, rows.layers["periods"].column(name)[counted.part]
    elif rows.time is not None:
        sample, times, name = rows.target, rows.time, rows.names.time
    elif side and (found := side.times(rows.groups)):
        name, times = found
        return repeats, shared_shocks(
            rows.target, times, name, are_scores=are_scores, false_alarm=_FOUND_TIME
        )
    else:
        return repeats, None
    return repeats, shared_shocks(
        sample, times, name, are_scores=are_scores, false_alarm=_GIVEN_TIME
    )


def _unobserved(run: Run, rows: Dataset | Sums, source: Source, arguments: Arguments) -> Doubt:
    names = rows.columns if isinstance(rows, Sums) else rows.names.columns
    names = names[:1] if arguments.models is not None else names
    # A cut-off can be typed only on the scale of the user's own column.
    is_stated = len(names) <= 1 and "calibrated by the policy" not in rows.subject
    in_logits = is_stated and arguments.scale == "logit"
    cut = roundest(*logit(np.array(run.edge).clip(1e-15, 1 - 1e-15)) if in_logits else run.edge)
    name = names[0] if names and is_stated else "the forecast"
    beyond, kept, lacking, filled = (
        ("below", ">=", "events", "0") if run.is_low else ("above", "<=", "non-events", "1")
    )
    reason = (
        f"Where {name} is {beyond} {cut:g} there are no {lacking}, though {number(run.expected, 2)} "
        f"were expected in {run.cases:,.0f} cases, and then they begin abruptly. Outcomes that "
        f"nobody saw may have been logged as {filled}."
    )
    cure = "If so, keep only the rows whose outcomes were seen, with --where or a filter."
    if names and is_stated:
        column = sql_name(name) if re.fullmatch(r"[\w. ]+", name) else f"({name})"
        option = where_option(getattr(source, "where", None), f"{column} {kept} {cut:g}")
        cure = f"If so, run it again with {option} (in Python, filter the rows)."
    return Doubt("unobserved outcomes", reason, cure, names[:1] * is_stated, 1.0, math.inf)

"""Run every detector on the rows, or on what a tally keeps of them."""

import math
from dataclasses import replace

import numpy as np

from calibrant.core.arrays import blocks_of, hash_rows, logit
from calibrant.data.dataset import Arguments, Dataset
from calibrant.doubts.cautions import cautions
from calibrant.doubts.columns import Side
from calibrant.doubts.ends import Run, cliff, empty_run, roundest
from calibrant.doubts.flattery import LEAK_CAUTION, fitting_rows, leaked_outcomes
from calibrant.doubts.repeats import duplicated_rows, related_rows, repeated_events
from calibrant.doubts.shocks import shared_shocks
from calibrant.doubts.signs import Doubt, Signs, as_sql
from calibrant.sources.source import Source, names_in
from calibrant.sources.wording import where_option
from calibrant.stats.cells import CellTally, tally_of
from calibrant.tally.sums import Sums

_FEWEST_CASES = 40
_SAMPLED_ROWS = 1 << 15
# The chance of a false doubt that a time may have, if it was given and if it was only found.
_GIVEN_TIME, _FOUND_TIME = 0.012, 0.001


def find_signs(
    rows: Dataset | Sums, source: Source, arguments: Arguments, independent: bool = False
) -> Signs:
    """Look for dependence and for unobserved outcomes in rows that `source` has just given."""
    if isinstance(rows, Dataset) and rows.known is not None:
        rows = rows.without(~rows.known, "with no outcome")
    if independent or rows.n < _FEWEST_CASES:
        return Signs()
    rows, *rivals = _each_model(rows)
    form = rows.form if isinstance(rows, Sums) else rows
    are_scores = form.scale != "probability"
    tally = _glance(rows)
    is_declared = tally.clusters is not None or arguments.count is not None
    is_pooled = isinstance(rows, Sums) and not rows.layers["whole"].fine.level.is_exact
    copies = None if is_declared else duplicated_rows(tally, rows.n, is_pooled=is_pooled)
    repeats, shocks, marked = _in_columns(rows, source, arguments, are_scores)
    # A key says what to type, so it stands for any copies that it explains.
    if copies and not (repeats and repeats.design_effect > 0.7 * copies.design_effect):
        repeats = copies
    # Repeats within a period look like its shock, and are its better explanation.
    is_worse = shocks and not (repeats and shocks.design_effect < 3 * repeats.design_effect)
    dependence = shocks if is_worse else repeats
    if are_scores or form.classes:
        return Signs(tuple(filter(None, [marked, dependence])))

    outcomes, edge, effect = marked, None, repeats.design_effect if repeats else 1
    for model, cells in zip([rows, *rivals], [tally, *map(_glance, rivals)], strict=True):
        run, stop = empty_run(cells, effect), cliff(cells)
        if (run or stop) and isinstance(model, Dataset) and cells.n < model.n:
            cells = tally_of(model.target)
            run, stop = empty_run(cells, effect), cliff(cells)
        outcomes = outcomes or (run and _unobserved(run, model, source, arguments))
        edge = edge or stop
    if not outcomes and leaked_outcomes(tally):
        outcomes = leaked_outcomes(tally_of(rows.target) if isinstance(rows, Dataset) else tally)
    caution = LEAK_CAUTION if outcomes and outcomes.kind == "leaked outcomes" else None
    caution = caution or next(cautions(rows, tally), None)
    return Signs(tuple(filter(None, [outcomes, dependence])), edge, caution)


def _each_model(rows: Dataset | Sums) -> list[Dataset | Sums]:
    """Give each forecast as probabilities, since any of several may have chosen the cases."""
    if isinstance(rows, Sums):
        return [rows]
    models = [
        replace(rows, forecast=forecast, names=rows.names._replace(columns=(name,)))
        for name, forecast in rows.models.items()
    ]
    return [model.as_probabilities() for model in models or [rows]]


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
) -> tuple[Doubt | None, Doubt | None, Doubt | None]:
    """Look for repeats, shocks and fitting rows, in the side columns and in the given time."""
    repeats, marked, side = None, None, None
    columns = None if arguments.cluster is not None else source.side_columns(arguments)
    held = rows if isinstance(rows, Dataset) else columns and columns.first
    used = set(names_in(arguments._replace(by=None, time=None, ids=None)))
    used |= {*held.names.columns, held.names.outcome} if held else set()
    if columns and held and set(columns.names) - used - set(held.groups):
        side = Side(columns, held, used)
        known = held.target, side, held.groups, rows.n
        repeats = repeated_events(*known) or related_rows(*known)
        marked = None if are_scores else fitting_rows(held.target, side)

    false_alarm = _GIVEN_TIME
    if isinstance(rows, Sums):
        if (name := rows.form.time) is None:
            return repeats, None, marked
        counted = rows.rows("periods").with_clusters
        sample, times = counted.sample, rows.layers["periods"].column(name)[counted.part]
    elif rows.time is not None:
        sample, times, name = rows.target, rows.time, rows.names.time
    elif side and (found := side.times(rows.groups)):
        sample, (name, times), false_alarm = rows.target, found, _FOUND_TIME
    else:
        return repeats, None, marked
    return repeats, shared_shocks(sample, times, name, false_alarm, are_scores=are_scores), marked


def _unobserved(run: Run, rows: Dataset | Sums, source: Source, arguments: Arguments) -> Doubt:
    names = rows.columns if isinstance(rows, Sums) else rows.names.columns
    # A cut-off can be typed only on the scale of the user's own column.
    is_stated = len(names) <= 1 and "calibrated by the policy" not in rows.subject
    in_logits = is_stated and arguments.scale == "logit"
    cut = roundest(*logit(np.array(run.edge).clip(1e-15, 1 - 1e-15)) if in_logits else run.edge)
    name = names[0] if names and is_stated else "the forecast"
    beyond, kept, lacking, filled = (
        ("below", ">=", "events", "0") if run.is_low else ("above", "<=", "non-events", "1")
    )
    none = "no" if run.is_empty else "almost no"
    reason = (
        f"Where {name} is {beyond} {cut:g} there are {none} {lacking}, though "
        f"{run.expected:,.0f} were expected in {run.cases:,.0f} cases, and then they begin "
        f"abruptly. Outcomes that nobody saw may have been logged as {filled}."
    )
    cure = "Keep only the rows whose outcomes were seen, with --where or a filter."
    if names and is_stated:
        option = where_option(getattr(source, "where", None), f"{as_sql(name)} {kept} {cut:g}")
        cure = f"Run it again with {option} (in Python, filter the rows)."
    return Doubt("unobserved outcomes", reason, cure, names[:1] * is_stated, 1.0, math.inf)

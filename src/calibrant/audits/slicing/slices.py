"""A verdict for each group and period, corrected for how many were tested."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self, TypeAlias, get_args

import numpy as np

from calibrant.audits.slicing.groupings import Grouping, SliceKind, group_by, group_by_time
from calibrant.audits.slicing.search import (
    DEPTH,
    ROWS,
    Atoms,
    Pick,
    beyond_the_whole,
    clearest_run,
    evidence,
    search,
    sum_by,
    sum_rows,
)
from calibrant.core.arrays import Flags, Floats, Ints
from calibrant.core.errors import InputError
from calibrant.data.dataset import Dataset
from calibrant.data.groups import rows_by_code
from calibrant.data.sample import Sample
from calibrant.stats.calibration_error import verdict_bins
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.classwise import ClassesWithin
from calibrant.stats.criteria import Criteria
from calibrant.stats.curves import Axis, Curve
from calibrant.stats.judgement import Fault, Part, judge, seriousness
from calibrant.stats.regression import fit_slope
from calibrant.stats.residuals import Residuals
from calibrant.stats.tails import critical_value
from calibrant.stats.verdict import Verdict
from calibrant.tally.layer import Layer
from calibrant.tally.sums import Sums

MAX_BY_COLUMNS = 20

_TELLING_ROWS = 30
# Outside the findings before it, a slice's own squared z-score must pass this to be one too.
_OWN_EVIDENCE = 9


@dataclass(frozen=True, eq=False)
class Slice(Part):
    """A judgement of the rows that match `where`, which maps each column to its value.

    A missing value is None. `first` and `last` give the slice's place among its first column's
    slices; they differ for a run of adjacent periods or ranges. A slice that was `searched` for is
    listed only because it shows a gap. `explained_by` names a clearer slice that accounts for this
    one's gap. One that `differs` has a gap that one fix for all rows would leave. With many
    classes, the figures are the top label's, while the grade and verdict cover the `classes` too.
    """

    label: str
    where: dict[str, Any]
    first: int
    last: int
    searched: bool = False
    explained_by: str | None = None
    differs: bool = False
    classes: ClassesWithin | None = None

    @property
    def column(self) -> str:
        return ", ".join(self.where)

    @property
    def value(self) -> str:
        return ", ".join(map(_shown, self.where.values()))


def _label(where: dict[str, Any], kind: SliceKind) -> str:
    if kind == "period" and None not in where.values():
        return ", ".join(map(str, where.values()))
    return " and ".join(f"{name} = {_shown(value)}" for name, value in where.items())


def _shown(value: Any) -> str:
    return "(missing)" if value is None else str(value)


class Sliced(NamedTuple):
    """Rows, the ways to cut them, and what tallies some of them and sums their classes."""

    rows: Sample
    groupings: list[Grouping]
    tally: Callable[[Ints], CellTally]
    class_sums: Callable[[Ints], Floats] | None = None

    @classmethod
    def of(cls, rows: Dataset, groupings: list[Grouping]) -> Self:
        sample = rows.target
        summed = rows.class_sums if rows.classes else None
        return cls(sample, groupings, lambda some: tally_of(sample.take(some)), summed)


def slicings_of(sums: Sums, ranges: Collection[str] | None = None) -> Iterator[Sliced]:
    for name in ("groups", "periods"):
        if name in sums.layers:
            rows, layer = sums.rows(name), sums.layers[name]
            sizes = np.bincount(rows.part, rows.sample.cases).astype(np.float64)
            cuts = [
                replace(cut, codes=cut.codes[rows.part]) for cut in _groupings(layer, sizes, ranges)
            ]
            held = layer.class_sums
            summed = None if held is None else partial(_of_parts, held, rows.part)
            yield Sliced(rows.sample, cuts, rows.tally, summed)


def _of_parts(sums: Floats, part: Ints, rows: Ints) -> Floats:
    return np.asarray(sums[np.unique(part[rows])].sum(axis=0))


def _groupings(layer: Layer, sizes: Floats, ranges: Collection[str] | None) -> list[Grouping]:
    """Cut the layer's slices, of so many cases each, as if they were rows."""
    if layer.clock is None:
        return [
            cut
            for name, coded in layer.groups().items()
            for cut in group_by(name, coded, sizes, ranges)
        ]
    (name,) = layer.columns
    return [group_by_time(name, layer.column(name), layer.clock.every, sizes)]


def count_families(slicings: Sequence[Sliced]) -> int:
    """Count the families of claims: each column's slices, its runs, and each depth searched."""
    groupings = [grouping for sliced in slicings for grouping in sliced.groupings]
    crossed = sum(grouping.kind == "group" and grouping.listed for grouping in groupings)
    if crossed > MAX_BY_COLUMNS:
        raise InputError(
            f"Groups can come from at most {MAX_BY_COLUMNS} columns; got {crossed:,}. Choose those "
            "that matter: each further one also weakens the evidence for all."
        )
    ordered = sum(len(grouping.spans or ()) > 2 for grouping in groupings)
    return len(groupings) + ordered + max(min(crossed, DEPTH) - 1, 0)


# Judges the classes of one of a family of slices, from their sums and its top label's residuals.
ClassJudge: TypeAlias = Callable[[Slice, Floats | None, Residuals, Criteria, int], Slice]


class Whole(NamedTuple):
    """What slices take from the whole: the `axis` to draw on, and how to judge their classes.

    If the whole has a gap, its isotonic curve stands for one `fix` for all rows.
    """

    axis: Axis
    fix: Curve | None
    with_classes: ClassJudge | None


def judge_slices(
    slicings: Sequence[Sliced], criteria: Criteria, families: int, whole: Whole
) -> tuple[Slice, ...]:
    """Judge every group and period, and the runs and intersections that are furthest off.

    The worst comes first. The `families` share the risk equally, so a column with two values loses
    little to one with hundreds.
    """
    judged = (_judged(sliced, criteria, families, whole) for sliced in slicings if sliced.groupings)
    return tuple(sorted(chain.from_iterable(judged), key=_rank, reverse=True))


class _Judged(NamedTuple):
    """To differ from the whole, its squared z-score after the whole's fix must pass `bar`."""

    found: Slice
    pick: Pick
    bar: float


def _judged(sliced: Sliced, criteria: Criteria, families: int, whole: Whole) -> Iterator[Slice]:
    axis, fix, with_classes = whole
    sample, groupings, tally_of_rows, class_sums = sliced
    cases = sample.n
    for grouping in groupings:
        _require_blind(grouping, sample)
    atoms = Atoms(groupings, sample)

    def judged(pick: Pick, rows: Ints, searched: bool) -> _Judged:
        (index, (first, last)), *_ = pick.spans.items()
        tally, kind = replace(tally_of_rows(rows), part_of=cases), groupings[index].kind
        own = criteria.for_group(tally.n / cases) if kind == "group" else criteria
        residuals = Residuals(tally)
        family = families * pick.tested * (2 if with_classes else 1)
        slope = fit_slope(residuals.tally, own.alpha)
        top = judge(residuals, verdict_bins(residuals), slope, own, family=family)
        where = {groupings[i].name: groupings[i].label(*span) for i, span in pick.spans.items()}
        found = Slice(
            **vars(replace(top, curve=replace(top.curve, axis=axis))),
            kind=kind,
            label=_label(where, kind),
            where=where,
            first=first,
            last=last,
            searched=searched,
        )
        if with_classes:
            found = with_classes(found, class_sums and class_sums(rows), residuals, own, family)
        return _Judged(found, pick, _bar(residuals, own, pick.tested) if found.stands_out else 0)

    slices = [judged(pick, rows, False) for pick, rows in _listed(groupings)]
    for pick in (*_runs(groupings, atoms), *search(groupings, atoms, families)):
        entry = judged(pick, np.flatnonzero(atoms.within(pick.spans).take(atoms.of_row)), True)
        if entry.found.gap_detected:
            slices.append(entry)
    yield from (entry.found for entry in slices if not entry.found.stands_out)
    if notable := [entry for entry in slices if entry.found.stands_out]:
        yield from _explained(list(_compared(notable, sample, atoms, fix)), atoms)


def _compared(
    slices: list[_Judged], sample: Sample, atoms: Atoms, fix: Curve | None
) -> Iterator[_Judged]:
    """Mark the slices whose top label would still be off after one fix for all rows.

    The clearest is set aside first, since it drags that fix away from all the others.
    """
    if fix is None:
        for found, pick, bar in slices:
            differs = found.differs or found.faults != (Fault.BY_CLASS,)
            yield _Judged(replace(found, differs=differs), pick, bar)
        return
    fixed = np.interp(sample.forecast, fix.x, fix.y)
    sums = sum_rows(sample._replace(forecast=fixed), atoms.of_row, atoms.sums.shape[1])
    rest = np.ones(sums.shape[1], bool)

    def own_evidence(entry: _Judged) -> float:
        inside = atoms.within(entry.pick.spans)
        # Its own rows count even where they were set aside with an earlier slice.
        return float(evidence(beyond_the_whole(sums @ inside, sums @ (rest | inside))))

    for entry in sorted(slices, key=own_evidence, reverse=True):
        found, pick, bar = entry
        if differs := own_evidence(entry) > bar:
            rest &= ~atoms.within(pick.spans)
        yield _Judged(replace(found, differs=found.differs or differs), pick, bar)


def _bar(residuals: Residuals, criteria: Criteria, rivals: int) -> float:
    """Ask for a difference that is beyond chance, and beyond half of the tolerance."""
    tally, whole = residuals.tally, residuals.whole
    scale = criteria.tolerance_for(tally.base_rate, tally.n).scale
    chance = critical_value(criteria.alpha / 4 / rivals, min(whole.dependence.df, criteria.df)) ** 2
    size = whole.effective_sample_size.item() / criteria.design_effect * (scale / 2) ** 2
    # The search's sums take the rows to be independent.
    return float(max(chance, size) * whole.design_effect.item() * criteria.design_effect)


def _rank(found: Slice) -> tuple[Any, ...]:
    severity, *rest = seriousness(found)
    return severity, found.explained_by is None, *rest


def _listed(groupings: list[Grouping]) -> Iterator[tuple[Pick, Ints]]:
    for index, grouping in enumerate(groupings):
        size = len(grouping.values)
        for code, rows in enumerate(rows_by_code(grouping.codes, size) if grouping.listed else ()):
            yield Pick({index: (code, code)}, size), rows


def _runs(groupings: list[Grouping], atoms: Atoms) -> Iterator[Pick]:
    for index, grouping in enumerate(groupings):
        ordered = len(grouping.spans or ())
        if ordered > 2:
            sums = sum_by(atoms.sums, atoms.codes[index], ordered)[:, :ordered]
            if clearest := clearest_run(sums):
                yield Pick({index: clearest[:2]}, clearest[2])


def _explained(slices: list[_Judged], atoms: Atoms) -> Iterator[Slice]:
    """Mark the slices whose gap lies in the rows of clearer ones, so that each is told once."""
    whole, ranked = atoms.sums.sum(axis=1), []
    for found, pick, _ in slices:
        mask = atoms.within(pick.spans)
        own = float(evidence(beyond_the_whole(atoms.sums @ mask, whole)))
        ranked.append((own - 2 * np.log(pick.tested), found, mask))

    told: list[tuple[Slice, Flags]] = []
    # What lies in the findings so far: those of each kind, and the failed ones among them.
    covered = {
        (kind, v): np.zeros_like(atoms.codes[0], bool)
        for kind in get_args(SliceKind)
        for v in Verdict
    }
    for _, found, mask in sorted(ranked, key=lambda entry: -entry[0]):
        # A failure is never explained by a lesser finding.
        inside = mask & covered[found.kind, found.verdict]
        # The search's sums are the top label's, and say nothing of a fault in other classes.
        by_class = found.faults == (Fault.BY_CLASS,)
        if (
            inside.any()
            and not by_class
            and evidence(atoms.sums @ (mask & ~inside)) < _OWN_EVIDENCE
        ):
            shared = [
                (atoms.sums[ROWS] @ (inside & rows), s) for s, rows in told if s.kind == found.kind
            ]
            yield replace(found, explained_by=max(shared, key=lambda pair: pair[0])[1].label)
            continue
        told.append((found, mask))
        for verdict in {found.verdict, Verdict.INCONCLUSIVE}:
            covered[found.kind, verdict] |= mask
        yield found


def _require_blind(grouping: Grouping, sample: Sample) -> None:
    if len(grouping.values) == 2 and len(sample.outcome) >= _TELLING_ROWS:
        agree = (grouping.codes == 1) == sample.outcome
        if agree.all() or not agree.any():
            raise InputError(
                f"{grouping.name} gives the outcome away, so any forecast fails in its groups. "
                "Group by what is known when the forecast is made."
            )

"""A verdict for each group and period, corrected for how many were tested."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Self, get_args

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
)
from calibrant.core.arrays import Flags, Floats, Ints
from calibrant.core.errors import InputError
from calibrant.data.groups import rows_by_code
from calibrant.data.sample import Sample
from calibrant.stats.calibration_error import verdict_bins
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.curves import Axis
from calibrant.stats.judgement import Judgement, judge, seriousness
from calibrant.stats.regression import fit_slope
from calibrant.stats.residuals import Residuals
from calibrant.stats.verdict import Verdict
from calibrant.tally.layer import Layer
from calibrant.tally.sums import Sums

MAX_BY_COLUMNS = 20

_TELLING_ROWS = 30
# Outside the findings before it, a slice's own squared z-score must pass this to be one too.
_OWN_EVIDENCE = 9


@dataclass(frozen=True, eq=False)
class Slice(Judgement):
    """A judgement of the rows that match `where`, which maps each column to its value.

    A missing value is None. `first` and `last` give the slice's place among its first column's
    slices; they differ for a run of adjacent periods or ranges. A slice that was `searched` for is
    listed only because it shows a gap. `explained_by` names a clearer slice that accounts for this
    one's gap.
    """

    where: dict[str, Any]
    kind: SliceKind
    first: int
    last: int
    searched: bool = False
    explained_by: str | None = None

    @property
    def column(self) -> str:
        return ", ".join(self.where)

    @property
    def value(self) -> str:
        return ", ".join(map(_shown, self.where.values()))

    @property
    def label(self) -> str:
        if self.kind == "period" and None not in self.where.values():
            return self.value
        return " and ".join(f"{name} = {_shown(value)}" for name, value in self.where.items())


def _shown(value: Any) -> str:
    return "(missing)" if value is None else str(value)


class Sliced(NamedTuple):
    """Rows, the ways to cut them, and what tallies some of them."""

    rows: Sample
    groupings: list[Grouping]
    tally: Callable[[Ints | Flags], CellTally]

    @classmethod
    def of(cls, sample: Sample, groupings: list[Grouping]) -> Self:
        return cls(sample, groupings, lambda rows: tally_of(sample.take(rows)))


def slicings_of(sums: Sums, ranges: Collection[str] | None = None) -> Iterator[Sliced]:
    for name in ("groups", "periods"):
        if name in sums.layers:
            rows = sums.rows(name)
            sizes = np.bincount(rows.part, rows.sample.cases).astype(np.float64)
            cuts = _groupings(sums.layers[name], sizes, ranges)
            yield Sliced(
                rows.sample, [replace(cut, codes=cut.codes[rows.part]) for cut in cuts], rows.tally
            )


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


def judge_slices(
    slicings: Sequence[Sliced], tolerance: float, axis: Axis, families: int
) -> tuple[Slice, ...]:
    """Judge every group and period, and the runs and intersections that are furthest off.

    The worst comes first. The `families` share the risk equally, so a column with two values loses
    little to one with hundreds.
    """
    judged = (_judged(sliced, tolerance, axis, families) for sliced in slicings if sliced.groupings)
    return tuple(sorted(chain.from_iterable(judged), key=_rank, reverse=True))


def _judged(sliced: Sliced, tolerance: float, axis: Axis, families: int) -> Iterator[Slice]:
    sample, groupings, tally_of_rows = sliced
    cases = sample.n
    for grouping in groupings:
        _require_blind(grouping, sample)
    atoms = Atoms(groupings, sample)

    def judged(pick: Pick, rows: Ints, searched: bool) -> Slice:
        residuals = Residuals(replace(tally_of_rows(rows), part_of=cases))
        slope = fit_slope(residuals.tally)
        found = judge(residuals, verdict_bins(residuals), slope, tolerance, families * pick.tested)
        (index, (first, last)), *_ = pick.spans.items()
        return Slice(
            **vars(replace(found, curve=replace(found.curve, axis=axis))),
            where={groupings[i].name: groupings[i].label(*span) for i, span in pick.spans.items()},
            kind=groupings[index].kind,
            first=first,
            last=last,
            searched=searched,
        )

    slices = [(judged(pick, rows, False), pick) for pick, rows in _listed(groupings)]
    for pick in (*_runs(groupings, atoms), *search(groupings, atoms, families)):
        found = judged(pick, np.flatnonzero(atoms.within(pick.spans).take(atoms.of_row)), True)
        if found.gap_detected:
            slices.append((found, pick))
    return _explained(slices, atoms)


def _rank(found: Slice) -> tuple[Any, ...]:
    failed, stands_out, *rest = seriousness(found)
    return failed, stands_out, found.explained_by is None, *rest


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


def _explained(slices: list[tuple[Slice, Pick]], atoms: Atoms) -> Iterator[Slice]:
    """Mark the slices whose gap lies in the rows of clearer ones, so that each is told once."""
    yield from (found for found, _ in slices if not found.stands_out)
    masks = [(found, pick, atoms.within(pick.spans)) for found, pick in slices if found.stands_out]

    whole = atoms.sums.sum(axis=1)

    def clarity(entry: tuple[Slice, Pick, Flags]) -> float:
        own = beyond_the_whole(atoms.sums @ entry[2], whole)
        return float(evidence(own) - 2 * np.log(entry[1].tested))

    told: list[tuple[Slice, Flags]] = []
    # What lies in the findings so far: those of each kind, and the failed ones among them.
    covered = {
        (kind, v): np.zeros_like(atoms.codes[0], bool)
        for kind in get_args(SliceKind)
        for v in Verdict
    }
    for found, _, mask in sorted(masks, key=clarity, reverse=True):
        # A failure is never explained by a lesser finding.
        inside = mask & covered[found.kind, found.verdict]
        if inside.any() and evidence(atoms.sums @ (mask & ~inside)) < _OWN_EVIDENCE:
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

"""The groups' corrections as SQL. Labels are compared as text, so a column may have any type."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from calibrant.policy.export import sql_terms as q
from calibrant.policy.export.sql_steps import Share, Value, translate
from calibrant.policy.export.sql_terms import Sql, Term, typed
from calibrant.policy.groups import LEAST_SLOPE, WHOLE, Cut, GroupFix, spellings
from calibrant.policy.steps import Chain

Table = Mapping[tuple[int, ...], float]


class _Ranges(NamedTuple):
    cut: Cut
    number: Sql

    def choose(self, choices: Mapping[int, Term]) -> Sql:
        assert self.cut.edges is not None
        *ranges, missing = (choices.get(group, 0) for group in range(self.cut.unseen))
        return q.when(
            q.is_number(self.number), q.pick(self.number, self.cut.edges, ranges), missing
        )


class _Labels(NamedTuple):
    """`whole` is `text` without a point and the zeros after it."""

    cut: Cut
    text: Sql
    whole: Sql

    def choose(self, choices: Mapping[int, Term]) -> Sql:
        labels = (*self.cut.labels, None)
        as_text: list[tuple[Sql, Term]] = []
        as_whole: list[tuple[Sql, Term]] = []
        for group, choice in choices.items():
            first, *others = spellings(labels[group])
            (as_whole if WHOLE.fullmatch(first) else as_text).append((q.text(first), choice))
            as_text += [(q.text(other), choice) for other in others]
        return q.case(self.text, as_text, q.case(self.whole, as_whole, 0))


def correct(fix: GroupFix, pooled: Chain, forecast: Value, share: Share) -> Sql:
    """Give the forecast's logit, with its groups' corrections."""
    readers = [_reader(cut, share) for cut in fix.cuts]
    logit = translate(pooled, [forecast], share)[0].value
    if fix.straightened:
        known = [reader.choose(dict.fromkeys(range(reader.cut.unseen), 1)) for reader in readers]
        straight = translate(fix.straightened, [forecast], share)[0].value
        logit = q.when(q.above(q.total(known), 0), straight, logit)
    levels, slopes = [q.sql(fix.pivot)], [q.sql(1)]
    for correction in fix.corrections:
        crossed = [readers[cut] for cut in correction.cuts]
        for terms, values in ((levels, correction.levels), (slopes, correction.slopes)):
            # Without this an engine could meet a number too small for it to multiply.
            table = dict(zip(correction.cells, values.round(14).tolist(), strict=True))
            terms.append(q.double(_look_up(crossed, table)))
    slope = q.greatest(q.total(slopes), LEAST_SLOPE)
    return q.plus(q.times(slope, q.minus(logit, fix.pivot)), q.total(levels))


def _reader(cut: Cut, share: Share) -> _Ranges | _Labels:
    column = typed(cut.column)
    if cut.edges is not None:
        return _Ranges(cut, share(q.double(column)))
    text = share(exp.Trim(this=q.as_text(column)))
    is_padded = exp.Like(this=text, expression=q.text("%.%0"))
    whole = q.when(is_padded, _trim_end(_trim_end(text, "0"), "."), text)
    return _Labels(cut, text, share(whole))


def _trim_end(text: Sql, character: str) -> Sql:
    return exp.Trim(this=text, expression=q.text(character), position="TRAILING")


def _look_up(readers: Sequence[_Ranges | _Labels], table: Table) -> Term:
    """Branch on each column in turn."""
    if not readers:
        return table[()]
    branches: dict[int, dict[tuple[int, ...], float]] = defaultdict(dict)
    for cell, value in table.items():
        branches[cell[0]][cell[1:]] = value
    return readers[0].choose({group: _look_up(readers[1:], t) for group, t in branches.items()})

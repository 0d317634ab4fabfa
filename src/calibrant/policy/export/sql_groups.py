"""The groups' corrections as SQL. Labels are compared as text, so a column may have any type."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from calibrant.data.groups import NO_BREAK_SPACE, WHOLE, key_of
from calibrant.policy.export import sql_terms as q
from calibrant.policy.export.sql_steps import Share, Value, translate
from calibrant.policy.export.sql_terms import Sql, Term, typed
from calibrant.policy.groups import LEAST_SLOPE, Cut, GroupFix
from calibrant.policy.steps import Chain

Table = Mapping[tuple[int, ...], float]

# Trimming every kind of space would make DuckDB read labels ten times as slowly.
_BLANKS = f" \t\r\n{NO_BREAK_SPACE}"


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
    """`whole` is `text` without the zeros that pad a whole number.

    `texts` and `wholes` hold what each of them may be in each group.
    """

    cut: Cut
    text: Sql
    whole: Sql
    texts: Mapping[int, Sequence[str]]
    wholes: Mapping[int, Sequence[str]]

    def choose(self, choices: Mapping[int, Term]) -> Sql:
        if any("" in self.wholes[group] for group in choices):
            # Without its zeros, 0 looks like a missing value, which must be caught first.
            choices = {self.cut.missing: 0, **choices}
        as_text, as_whole = (
            [(q.text(text), then) for group, then in choices.items() for text in known[group]]
            for known in (self.texts, self.wholes)
        )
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
    text, spellings, blanks = q.as_text(column), cut.spellings(), " "
    # A saved policy may correct two spellings of one group apart, and then they stay apart.
    if len(set(map(key_of, (*cut.labels, None)))) == cut.unseen:
        blanks = _BLANKS
        if any(" " in spelt for spelt in spellings):
            text = exp.Replace(
                this=text, expression=q.text(NO_BREAK_SPACE), replacement=q.text(" ")
            )
            spellings = {s.replace(NO_BREAK_SPACE, " "): group for s, group in spellings.items()}
    text = share(_trim(text, blanks))
    is_padded = exp.Like(this=text, expression=q.text("%.%0"))
    whole = q.when(is_padded, _trim(_trim(text, "0", "TRAILING"), ".", "TRAILING"), text)
    texts, wholes = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
    for spelt, group in spellings.items():
        if WHOLE.fullmatch(spelt):
            wholes[group].append(spelt.lstrip("0") if cut.is_numeric else spelt)
        else:
            texts[group].append(spelt)
    whole = _trim(whole, "0", "LEADING") if cut.is_numeric else whole
    return _Labels(cut, text, share(whole), texts, wholes)


def _trim(text: Sql, characters: str, position: str | None = None) -> Sql:
    return exp.Trim(this=text, expression=q.text(characters), position=position)


def _look_up(readers: Sequence[_Ranges | _Labels], table: Table) -> Term:
    """Branch on each column in turn."""
    if not readers:
        return table[()]
    branches: dict[int, dict[tuple[int, ...], float]] = defaultdict(dict)
    for cell, value in table.items():
        branches[cell[0]][cell[1:]] = value
    return readers[0].choose({group: _look_up(readers[1:], t) for group, t in branches.items()})

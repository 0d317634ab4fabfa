"""Name the terms that are used many times, and lay them out as common table expressions."""

from collections import defaultdict

from sqlglot import exp

from calibrant.policy.export.sql_terms import Sql

_PREFIX = "_cal"


class Layers:
    """Working columns, each computed in the first layer that has all it needs."""

    def __init__(self) -> None:
        self.terms: dict[str, Sql] = {}
        self._names: dict[int, str] = {}

    def share(self, term: Sql) -> Sql:
        """Give a working column that holds `term`."""
        if isinstance(term, exp.Column) and term.name in self.terms:
            return term
        name = self._names.setdefault(id(term), f"{_PREFIX}{len(self.terms)}")
        self.terms[name] = term
        return exp.column(name)

    def query(self, table: exp.Table, results: list[Sql]) -> exp.Select:
        """Select `results`, which may use only working columns."""
        born: dict[str, int] = {}
        last_use: dict[str, int] = {}
        for name, term in self.terms.items():
            used = _columns(term) & born.keys()
            born[name] = 1 + max((born[other] for other in used), default=0)
            last_use |= {other: max(last_use.get(other, 0), born[name]) for other in used}
        end = max(born.values()) + 1
        last_use |= {name: end for result in results for name in _columns(result)}

        layers: dict[int, list[Sql]] = defaultdict(list)
        for name, term in self.terms.items():
            layers[born[name]].append(exp.Alias(this=term, alias=exp.to_identifier(name)))
            for layer in range(born[name] + 1, last_use.get(name, 0)):
                layers[layer].append(exp.column(name))
        query = exp.Select(expressions=results)
        for layer in range(1, end):
            name = f"{_PREFIX}_step{layer}"
            selected = exp.Select(expressions=layers[layer]).from_(table, copy=False)
            query = query.with_(name, as_=selected, copy=False)
            table = exp.table_(name)
        return query.from_(table, copy=False)


def _columns(term: Sql) -> set[str]:
    return {column.name for column in term.find_all(exp.Column)}

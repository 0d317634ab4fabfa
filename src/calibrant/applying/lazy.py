"""Score a polars lazy frame, as a step that its streaming engine can run."""

from typing import Any

import polars as pl

from calibrant.applying.scorer import Scorer, table_of
from calibrant.maps.rules import Capacity

_RESULTS, _TIED = "calibrant results", "calibrant tied"


def score_lazy(scorer: Scorer, data: Any) -> Any:
    schema = data.collect_schema()
    names, added, rule = schema.names(), scorer.added, scorer.policy.rule
    scorer.check(names, pl.DataFrame(schema=schema))
    inputs = pl.struct(pl.nth(names.index(name)) for name in scorer.inputs(names))

    def results(batch: pl.Series) -> pl.Series:
        return scorer.score(scorer.start(), batch.struct.unnest()).to_struct()

    def ties(batch: pl.Series) -> pl.Series:
        rows = batch.struct.unnest()
        return pl.Series(scorer.start().ties(table_of(rows)) if len(rows) else [], dtype=pl.Boolean)

    scored = inputs.map_batches(results, pl.Struct(added), is_elementwise=True)
    data = data.with_columns(scored.alias(_RESULTS)).unnest(_RESULTS)
    if not isinstance(rule, Capacity) or scorer.policy.id_column:
        return data
    # Batches are scored in any order, so polars itself must count the ties before each row.
    data = data.with_columns(inputs.map_batches(ties, pl.Boolean, is_elementwise=True).alias(_TIED))
    ranks = pl.col(_TIED).cast(pl.Int64).cum_sum()
    taken = ranks.map_batches(
        lambda batch: pl.Series(rule.takes(batch.to_numpy())), pl.Boolean, is_elementwise=True
    )
    decision = pl.when(_TIED).then(taken).otherwise(pl.nth(len(names) + len(added) - 1))
    return data.with_columns(decision.alias(list(added)[-1])).drop(_TIED)

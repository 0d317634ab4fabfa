"""Number the clusters and find when each first appears, one share of them at a time."""

import numpy as np
import polars as pl

from calibrant.monitor.logs.spool import Spool, by_hash
from calibrant.monitor.logs.steps import step
from calibrant.sources.columns.expressions import select, split_list
from calibrant.sources.columns.groups import to_clusters
from calibrant.sources.table import Table


class ClusterReader:
    """Reads the columns of `--cluster`, whose values match as ids do."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        self.texts = texts
        self._keys: list[str] = []

    def read(self, table: Table) -> dict[str, pl.Series]:
        texts = enumerate(split_list(self.texts, table))
        keys = {f"key {i}": to_clusters(select(table, "--cluster", text)) for i, text in texts}
        self._keys = list(keys)
        return keys

    def numbered(self, rows: Spool) -> Spool:
        """Replace the keys by `cluster` and `since`, the time of the cluster's first row."""
        keys, count = self._keys, rows.share_count()
        if not keys:
            return rows
        numbered, taken = rows.empty_like(), 0
        with (
            step("Finding clusters", 2 * len(rows)) as advance,
            rows.split(count, by_hash(keys, count), advance) as shares,
        ):
            for share in filter(len, shares):
                firsts = _first_times(share, keys)
                firsts = firsts.with_columns(cluster=pl.Series(taken + np.arange(len(firsts))))
                taken += len(firsts)
                for piece in share:
                    # A row with a missing key finds no match, and is a cluster of its own.
                    found = piece.join(firsts, on=keys, how="left", maintain_order="left")
                    alone = pl.col("cluster").fill_null(taken + pl.int_range(pl.len()))
                    since = pl.col("since").fill_null(pl.col("time"))
                    numbered.add(found.drop(keys).with_columns(alone, since))
                    taken += len(piece)
                    advance(len(piece))
        return numbered


def _first_times(share: Spool, keys: list[str]) -> pl.DataFrame:
    firsts: list[pl.DataFrame] = []
    for piece in share:
        both = pl.concat([*firsts, piece.select(*keys, since="time").drop_nulls()])
        firsts = [both.group_by(keys, maintain_order=True).min()]
    return firsts[0]

"""Drop repeated predictions and give each its label, one share of the ids at a time."""

from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from calibrant.core.errors import InputError
from calibrant.core.result import LeftOut
from calibrant.monitor.logs.log import ABSENT, UNKNOWN
from calibrant.monitor.logs.spool import Spool, by_hash, step
from calibrant.sources.columns.groups import Places
from calibrant.sources.wording import EXAMPLES, rows_error, shown

_REPEATED, _UNMATCHED = "of predictions given before", "of labels that match no prediction in use"
_CONFLICTING, _AGREEING = "of labels that conflict", "of labels given before"
_ID = pl.col("id")


@dataclass
class Join:
    """Predictions have the columns `id` and `place`. Labels have `id` and `outcome`.

    `subject` names the ids in errors. `compared` names each column in which a repeat must agree.
    """

    subject: str
    compared: dict[str, str]
    places: Places
    has_matched: bool = False
    _counts: Counter[str] = field(default_factory=Counter)
    _clashes: Counter[str] = field(default_factory=Counter)
    _examples: dict[str, pl.DataFrame] = field(default_factory=dict)

    @property
    def left_out(self) -> list[LeftOut]:
        reasons = _REPEATED, _UNMATCHED, _CONFLICTING, _AGREEING
        return [LeftOut(self._counts[reason], reason) for reason in reasons]

    def run(self, predictions: Spool, labels: Spool | None) -> Spool:
        """Without `labels`, any outcomes are the predictions' own, and repeats pool theirs."""
        count, joined = predictions.share_count(), predictions.empty_like()
        place = by_hash(["id"], count)
        with (
            step("Matching ids", 2 * len(predictions) + len(labels or ())) as advance,
            predictions.split(count, place, advance) as shares,
            labels.split(count, place, advance)
            if labels
            else nullcontext([None] * count) as theirs,
        ):
            for share, own in zip(shares, theirs, strict=True):
                self._join(share, own, joined)
                advance(len(share))
        self._refuse_clashes()
        return joined

    def _join(self, share: Spool, labels: Spool | None, joined: Spool) -> None:
        repeated = self._counts[_REPEATED]
        firsts = self._firsts(share, labels is not None, joined)
        if labels is not None:
            if firsts is None:
                self._counts[_UNMATCHED] += sum(int((p["outcome"] != ABSENT).sum()) for p in labels)
                return
            firsts = self._labelled(firsts, labels, are_apart=True)
        elif firsts is None:
            return
        elif "outcome" in firsts.columns and self._counts[_REPEATED] > repeated:
            named = (piece.filter(_ID.is_not_null()) for piece in share)
            firsts = self._labelled(firsts, named, are_apart=False)
        joined.add(firsts.drop("id", "place"))

    def _firsts(self, share: Spool, are_apart: bool, joined: Spool) -> pl.DataFrame | None:
        """Give the first row of each id. Rows with none go straight to `joined`."""
        firsts = None
        clashing: dict[str, pl.Series] = {}
        for piece in share:
            if piece["id"].has_nulls():
                unnamed = piece.filter(_ID.is_null()).drop("id", "place")
                # No label could find these rows, so its absence says nothing.
                unknown = pl.lit(UNKNOWN, pl.Int16)
                joined.add(unnamed.with_columns(outcome=unknown) if are_apart else unnamed)
            both = piece.filter(_ID.is_not_null())
            firsts = both = both if firsts is None else pl.concat([firsts, both])
            if not (is_first := both["id"].is_first_distinct()).all():
                firsts = both.filter(is_first)
                self._compare(both.filter(~is_first), firsts, clashing)
        return firsts

    def _compare(
        self, repeats: pl.DataFrame, firsts: pl.DataFrame, clashing: dict[str, pl.Series]
    ) -> None:
        """Count the repeats, and note those that differ. `clashing` holds ids noted before."""
        self._counts[_REPEATED] += len(repeats)
        originals = repeats.select("id").join(firsts, on="id", how="left", maintain_order="left")
        for column in self.compared:
            if (differs := repeats[column].ne_missing(originals[column])).any():
                noted = clashing.get(column, repeats["id"].clear())
                fresh = originals.filter(differs).unique("id").filter(~_ID.is_in(noted.implode()))
                clashing[column] = pl.concat([noted, fresh["id"]])
                rows = pl.concat(some["id", "place"] for some in (fresh, repeats.filter(differs)))
                self._clashes[column] += len(rows)
                rows = pl.concat([self._examples.get(column, rows.clear()), rows])
                self._examples[column] = rows.sort("place").head(EXAMPLES)

    def _refuse_clashes(self) -> None:
        for column, name in self.compared.items():
            if rows := self._clashes[column]:
                found = self._examples[column].iter_rows()
                examples = [f"{shown(value)} ({self.places.describe(at)})" for value, at in found]
                cure = (
                    "An id must stand for one prediction. Keep one of each with --where, or join "
                    """columns into an id, as in --id "customer || '/' || day"."""
                )
                problem = f"repeated with another {name}"
                raise InputError(rows_error(self.subject, problem, rows, examples, cure))

    def _labelled(
        self, firsts: pl.DataFrame, labels: Iterable[pl.DataFrame], *, are_apart: bool
    ) -> pl.DataFrame:
        """Give each row the label on which all of its labels agree, and the time of the first."""
        size, index = len(firsts), firsts.select("id").with_row_index("row")
        lowest, highest = (
            np.full(size, np.iinfo(np.int16).max, np.int16),
            np.full(size, ABSENT, np.int16),
        )
        counts, times = np.zeros(size, np.intp), None
        for piece in labels:
            found = piece.select("id", "outcome", pl.col("^label_time$")).join(index, on="id")
            self.has_matched |= len(found) > 0
            found = found.filter(pl.col("outcome") != ABSENT)
            self._counts[_UNMATCHED] += int((piece["outcome"] != ABSENT).sum()) - len(found)
            rows, codes = found["row"].to_numpy().astype(np.intp), found["outcome"].to_numpy()
            np.minimum.at(lowest, rows, codes)
            np.maximum.at(highest, rows, codes)
            np.add.at(counts, rows, 1)
            if "label_time" in found.columns:
                dated = found["label_time"].to_numpy()
                times = np.full(size, None, dated.dtype) if times is None else times
                np.fmin.at(times, rows, dated)
        conflicts = lowest < highest
        self._counts[_CONFLICTING] += int(counts[conflicts].sum())
        self._counts[_AGREEING] += are_apart * int((counts[~conflicts] - 1).clip(0).sum())
        highest[conflicts] = UNKNOWN
        firsts = firsts.with_columns(outcome=pl.Series(highest))
        if times is None:
            return firsts
        earliest = pl.Series(times, nan_to_null=True)
        if not are_apart:
            # A row with no label keeps its own time, as it does where nothing is repeated.
            earliest = earliest.zip_with(pl.Series(counts > 0), firsts["label_time"])
        return firsts.with_columns(label_time=earliest)

"""What a result says of itself when it rests on pooled rows."""

from dataclasses import InitVar, dataclass, field


@dataclass(frozen=True)
class Approximation:
    """Forecasts were pooled into `cells`. With None they were not, and only intervals are rough.

    Where clusters were too many to keep apart, they were hashed into `cluster_buckets` for the
    whole, and into as few as `slice_buckets` for slices.
    """

    cells: int | None
    cluster_buckets: int | None = None
    slice_buckets: int | None = None
    note: str = field(init=False)
    of_probabilities: InitVar[bool] = True

    def __post_init__(self, of_probabilities: bool) -> None:
        note = "Approximated: the intervals of AUCs and of differences come from pooled rows."
        if self.cells is not None:
            scores = ", as are the Brier score, log loss and equal-width bins of the forecasts"
            note = (
                f"Approximated: forecasts were pooled into {self.cells:,} narrow cells"
                f"{self._hashed()}. The number of cases is exact"
                + (f"{scores} as given." if of_probabilities else ".")
            )
        object.__setattr__(self, "note", note)

    def __str__(self) -> str:
        return self.note

    def _hashed(self) -> str:
        whole, slices = self.cluster_buckets, self.slice_buckets
        if not whole:
            return f", and slices' clusters into {slices:,} buckets" if slices else ""
        fewer = f" ({slices:,} in slices)" if slices and slices != whole else ""
        return f", and clusters into {whole:,} buckets{fewer}"

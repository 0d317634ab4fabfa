"""What a result says of itself when it rests on pooled rows."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Approximation:
    """Forecasts were pooled into `cells`.

    Where clusters were too many to keep apart, they were hashed into `cluster_buckets` for the
    whole, and into as few as `slice_buckets` for slices.
    """

    cells: int
    cluster_buckets: int | None = None
    slice_buckets: int | None = None
    note: str = field(init=False)

    def __post_init__(self) -> None:
        whole, slices, hashed = self.cluster_buckets, self.slice_buckets, ""
        if whole:
            hashed = f", and clusters into {whole:,} buckets"
        if slices and slices != whole:
            hashed += (
                f" ({slices:,} in slices)"
                if whole
                else f", and slices' clusters into {slices:,} buckets"
            )
        note = (
            f"Approximated: forecasts were pooled into {self.cells:,} narrow cells{hashed}. The "
            "number of cases is exact, as are the Brier score, log loss and equal-width bins of "
            "the forecasts as given."
        )
        object.__setattr__(self, "note", note)

    def __str__(self) -> str:
        return self.note

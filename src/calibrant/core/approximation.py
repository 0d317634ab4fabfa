"""What a result says of itself when it rests on pooled rows."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Approximation:
    """Forecasts were pooled into `cells`, and any clusters hashed into `cluster_buckets`."""

    cells: int
    cluster_buckets: int | None
    note: str = field(init=False)

    def __post_init__(self) -> None:
        hashed = f", and clusters into {self.cluster_buckets or 0:,} buckets"
        note = (
            f"Approximated: forecasts were pooled into {self.cells:,} narrow cells"
            f"{hashed * bool(self.cluster_buckets)}. Counts, and the Brier score, log loss and "
            "equal-width bins of the forecasts as given, are exact."
        )
        object.__setattr__(self, "note", note)

    def __str__(self) -> str:
        return self.note

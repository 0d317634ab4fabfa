"""Sums for each cell of the forecast. Every formula above this layer works on them."""

from calibrant.tally.exact import tally_of
from calibrant.tally.tally import CellTally, Clusters

__all__ = ["CellTally", "Clusters", "tally_of"]

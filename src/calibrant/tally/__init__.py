"""Sums for each cell of the forecast. Every formula above this layer works on them."""

from calibrant.tally.exact import tally_of
from calibrant.tally.tally import Clusters, Tally

__all__ = ["Clusters", "Tally", "tally_of"]

"""Fitted calibrators as plain data: a chain of simple steps.

Whatever the method, applying, saving and exporting it need only know these steps.
"""

from calibrant.maps.classes import Affine, Blend, EachClass, Logs, Normalise, Softmax
from calibrant.maps.fitted import Fitted
from calibrant.maps.scalar import Chain, Line, LogOdds, Ramp, Sigmoid, Stairs, Step

__all__ = [
    "Affine",
    "Blend",
    "Chain",
    "EachClass",
    "Fitted",
    "Line",
    "LogOdds",
    "Logs",
    "Normalise",
    "Ramp",
    "Sigmoid",
    "Softmax",
    "Stairs",
    "Step",
]

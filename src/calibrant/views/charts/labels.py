"""Direct labels that keep out of each other's way."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import isotonic_regression

from calibrant.views.charts.blocks import Spec, marks, rows_of

_LINE_HEIGHT = 14


def spread(heights: Sequence[float], per_pixel: float) -> list[float]:
    """Move heights as little as will leave a line of text between each two.

    >>> spread([100, 0, 100], 1)
    [93.0, 0.0, 107.0]
    """
    order = np.argsort(heights, kind="stable")
    room = _LINE_HEIGHT * per_pixel * np.arange(len(order))
    moved = isotonic_regression(np.array(heights, float)[order] - room).x + room
    return [float(height) for height in moved[np.argsort(order)]]


def end_labels(ends: Sequence[tuple[float, str, str]], per_pixel: float) -> list[Spec]:
    """Name lines at the right edge, given the height, name and colour of each."""
    heights, names, colours = zip(*ends, strict=True)
    rows = rows_of(y=spread(heights, per_pixel), text=names, color=colours)
    return marks("text", rows, x="width", dx=9, align="left", fontWeight=600, fontSize=11.5)

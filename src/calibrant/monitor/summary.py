"""All that the monitor keeps of a period's rows: a few numbers for each slice."""

import numpy as np

from calibrant.core.arrays import sigmoid

# The columns of a summary. Their names and order are the file format: add to them, never change.
# Each test has the least and the most that its sum of residuals can be, whatever the missing labels
# are, and that sum's variance. `squares` is the variance that a gap of 1 could add to it.
COLUMNS = (
    *("cases", "unlabelled", "predicted", "observed", "cost", "weight", "squares"),
    *("level_least", "level_most", "level_variance"),
    *("slope_least", "slope_most", "slope_variance"),
)
CASES, UNLABELLED, PREDICTED, OBSERVED, COST, WEIGHT, SQUARES = range(7)
# Each holds the column for the level, then that for the slope.
LEAST, MOST, VARIANCE = [7, 10], [8, 11], [9, 12]

# The edges of a period's histogram of forecasts, which are part of the format too.
EDGES = sigmoid(np.concatenate([np.arange(-12, -4), np.arange(-4, 4, 1 / 3), np.arange(4, 13)]))

"""The plan of the model-family experiments, which the page lays out before any is run."""

from typing import NamedTuple


class Rows(NamedTuple):
    """How many cases train a model, stand ready to calibrate it, and judge it."""

    training: int
    pool: int
    evaluation: int


ROWS = Rows(training=1_000, pool=6_000, evaluation=8_000)
DRAWS = 10
FAMILIES = ("Logistic regression", "Naive Bayes", "Random forest", "SVM", "Neural network")
FIXES = {"platt": "Platt", "isotonic": "Isotonic", "auto": "Auto"}
LEAKAGE = ("Raw", "On the training rows", "Out of fold")
LEARNERS = ("Naive Bayes", "SVM")

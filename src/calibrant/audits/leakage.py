"""Whether the audited rows were held out: from a model by a split, or from a policy's fit."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Flags
from calibrant.core.errors import InputError, listing
from calibrant.core.result import Result
from calibrant.data.dataset import Dataset
from calibrant.data.groups import encode
from calibrant.data.labels import meaning
from calibrant.data.splits import held_out_labels
from calibrant.policy.fitted import Fitted
from calibrant.policy.sketch import Overlap
from calibrant.tally.sums import Sums


@dataclass(frozen=True)
class Split(Result):
    """How many rows had each role, and how many clusters had both."""

    column: str
    fitting_rows: int
    evaluation_rows: int
    unlabelled_rows: int
    shared_clusters: int


def split_rows(rows: Dataset, evaluate: object) -> tuple[Split, Flags]:
    """Mark the rows to audit: those kept for evaluation or, failing any, the fitting rows."""
    name = rows.names.split
    coded = encode(rows.extra["split"], name)
    labels = coded.values[: len(coded.values) - coded.has_missing]
    held_out = _held_out(name, labels, evaluate)
    evaluation = np.array([*held_out, False])[coded.codes]
    fitting = ~evaluation & (coded.codes < len(labels))
    shared = 0
    if rows.cluster is not None:
        shared = len(np.intersect1d(rows.cluster[fitting], rows.cluster[evaluation]))
    fitted, kept = int(fitting.sum()), int(evaluation.sum())
    split = Split(name, fitted, kept, len(rows) - fitted - kept, shared)
    return split, evaluation if evaluation.any() else fitting


def _held_out(name: str, labels: list[object], evaluate: object) -> list[bool]:
    shown = listing([repr(label) for label in labels[:5]], total=len(labels)) or "nothing"
    if evaluate is not None:
        held_out = [meaning(label) == meaning(evaluate) for label in labels]
        if not any(held_out):
            raise InputError(f"{evaluate!r} never occurs in {name}, which holds {shown}.")
        return held_out
    if (usual := held_out_labels(labels)) is None:
        raise InputError(
            f"{name} holds {shown}. Which marks the rows kept for evaluation? "
            "Name it with --evaluate (evaluate= in Python)."
        )
    return usual


@dataclass(frozen=True)
class PolicyCheck(Result):
    """The calibrator that was applied, and whether its fitting rows are among those audited."""

    method: str
    fitting_rows: int
    overlap: Overlap


def check_policy(fitted: Fitted, rows: Dataset) -> PolicyCheck:
    sketch = fitted.sketch
    overlap = sketch.overlap(rows.forecast, rows.outcome) if sketch else Overlap.UNKNOWN
    return PolicyCheck(fitted.method, fitted.n, overlap)


def check_tallied_policy(fitted: Fitted, sums: Sums) -> PolicyCheck:
    return PolicyCheck(fitted.method, fitted.n, sums.overlap(fitted.sketch))

"""`apply`."""

from collections.abc import Sequence
from typing import Any, TypeVar

import polars as pl

from calibrant.applying.eager import score_eager
from calibrant.applying.lazy import score_lazy
from calibrant.applying.scorer import Scorer
from calibrant.applying.spark import score_spark
from calibrant.core.errors import InputError
from calibrant.policy import Policy
from calibrant.policy.policy import RESULT
from calibrant.streams.spark_columns import is_spark

Frame = TypeVar("Frame")


def apply(
    policy: Any, data: Frame, *, columns: str | Sequence[str] | None = None, name: str = RESULT
) -> Frame:
    """Add calibrated probabilities and decisions to a frame, keeping every row and column.

    The new columns are those of `calibrant apply`. A row with no forecast gets missing results.

    Parameters
    ----------
    policy
        A `Policy`, or a fitted calibrator.
    data
        A pandas, polars, Arrow or Spark frame; the same kind comes back. A lazy frame and a Spark
        frame stay lazy, so a bad value in one is found only when the result is computed.
    columns
        The name or SQL expression of the forecast, or one for each class, or one column of arrays.
        By default, the policy's own. Groups, costs, odds and ids are found by the policy's names.
    name
        The new column's name. Many classes each add their label to it. Another name also goes
        before `decision`.

    Examples
    --------
    >>> from calibrant import Costs
    >>> policy = Policy(rule=Costs(fp=1, fn=3).rule)
    >>> apply(policy, pl.DataFrame({"p": [0.1, None, 0.4]}), columns="p")["decision"].to_list()
    [False, None, True]
    """
    policy = policy if isinstance(policy, Policy) else Policy(policy)
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"name must be text for the new column, and not empty; got {name!r}.")
    scorer = Scorer(policy, policy.columns if columns is None else _texts(columns), name)
    score = score_eager
    if isinstance(data, pl.LazyFrame):
        score = score_lazy
    elif is_spark(data):
        score = score_spark
    scored: Frame = score(scorer, data)
    return scored


def _texts(columns: Any) -> tuple[str, ...]:
    texts = (columns,) if isinstance(columns, str) else columns
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(
            'columns must be a name or a list of names, as in columns="score". For the forecasts '
            "themselves, use policy.transform."
        )
    return tuple(texts)

"""Choose the forecast and the outcome when no option names them and their names leave no doubt."""

import re
from collections.abc import Sequence

from calibrant.core.errors import InputError
from calibrant.data.forecasts import Scale
from calibrant.sources.columns.forecasts import SCALE_OPTIONS
from calibrant.sources.table import Table
from calibrant.sources.wording import choices, shell_word, shown

# "score", "logit" and "prediction" are absent: they do not say that the values are probabilities.
_PROBABILITY = re.compile(
    r"(y)?(pred|predicted|forecast)?(prob|proba|probs|probability)|p|confidence"
)
_OUTCOME = re.compile(
    r"outcome|y|ytrue|label|target|actual|obs|observed|truth|groundtruth|correct|iscorrect"
)
_MAYBE_PROBABILITY = re.compile(r".*prob(?!lem).*")


def choose_columns(
    table: Table, forecasts: list[str], outcome: str | None, scale: Scale, command: Sequence[str]
) -> tuple[list[str], str, list[str]]:
    """Give the forecasts, the outcome, and a notice for each that was chosen by its name."""
    notices: list[str] = []
    if not forecasts and scale == "probability":
        forecasts, notices = choose_probability(table)
    if outcome is None and len(clear := _matching(table, _OUTCOME)) == 1:
        outcome = clear[0]
        notices.append(f"Using {shown(outcome)} as the outcome (--outcome).")
    if not forecasts or outcome is None:
        raise _undecided(table, forecasts, outcome, scale, command)
    return forecasts, outcome, notices


def choose_probability(table: Table) -> tuple[list[str], list[str]]:
    """Give the one column whose name says that it is the probability, and a notice, or neither."""
    clear = _matching(table, _PROBABILITY)
    if len(clear) == 1 and set(_matching(table, _MAYBE_PROBABILITY)) <= set(clear):
        return clear, [f"Using {shown(clear[0])} as the probability (--prob)."]
    return [], []


def _matching(table: Table, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in table.names if pattern.fullmatch(re.sub(r"[\W_]", "", name.lower()))]


def _undecided(
    table: Table, forecasts: list[str], outcome: str | None, scale: Scale, command: Sequence[str]
) -> InputError:
    lacking = ["the forecast"] * (not forecasts) + ["the outcome"] * (outcome is None)
    words = [
        *("calibrant", *command),
        *(SCALE_OPTIONS[scale], ",".join(forecasts) or "COLUMN"),
        *("--outcome", outcome or "COLUMN"),
    ]
    other_scales = "" if forecasts else "\nFor log-odds use --logit; for other scores, --score."
    return InputError(
        f"Say which column holds {' and which '.join(lacking)}. "
        f"{choices('columns', table.names)}\n{' '.join(map(shell_word, words))}{other_scales}"
    )

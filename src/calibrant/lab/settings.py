"""The lab's controls, the bounds that a request must keep, and the guided moves."""

from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from calibrant.core.errors import InputError
from calibrant.stats.bins import Binning

# Each calibrator's key in the address, its name in the library, and its name on the page.
CALIBRATORS = {
    "temperature": ("TemperatureCalibrator", "Temperature"),
    "platt": ("PlattCalibrator", "Platt"),
    "beta": ("BetaCalibrator", "Beta"),
    "isotonic": ("IsotonicCalibrator", "Isotonic"),
    "histogram": ("HistogramCalibrator", "Histogram"),
    "auto": ("AutoCalibrator", "Auto"),
}


@dataclass(frozen=True)
class Settings:
    confidence: float = 1.8
    skew: float = 0.0
    base_rate: float = 0.4
    cases: int = 5_000
    seed: int = 0
    calibrator: str = "temperature"
    bins: int = 10
    binning: Binning = "width"
    threshold: float = 0.5
    fp: int = 1
    fn: int = 3


@dataclass(frozen=True)
class Slider:
    name: str
    label: str
    low: float
    high: float
    step: float = 1
    percent: bool = False
    simulated: bool = False

    def read(self, text: str) -> float:
        whole = isinstance(self.step, int)
        try:
            value = int(text) if whole else float(text)
        except ValueError:
            value = None
        if value is None or not self.low <= value <= self.high:
            kind = "a whole number" if whole else "a number"
            raise InputError(
                f"{self.name} must be {kind} from {self.low} to {self.high}; got {text[:40]!r}."
            )
        return value


@dataclass(frozen=True)
class Choice:
    name: str
    label: str
    options: dict[str, str]
    simulated: bool = False

    def read(self, text: str) -> str:
        if text not in self.options:
            allowed = ", ".join(self.options)
            raise InputError(f"{self.name} must be one of {allowed}; got {text[:40]!r}.")
        return text


CONTROLS: dict[str, list[Slider | Choice]] = {
    "The data": [
        Slider("confidence", "Confidence scale", 0.3, 4, 0.05, simulated=True),
        Slider("skew", "Group skew", 0, 2, 0.05, simulated=True),
        Slider("base_rate", "Base rate", 0.02, 0.98, 0.01, percent=True, simulated=True),
        Slider("cases", "Cases in each split", 200, 50_000, 200, simulated=True),
        Slider("seed", "Seed", 0, 99),
    ],
    "The fix and the bins": [
        Choice("calibrator", "Calibrator", {key: name for key, (_, name) in CALIBRATORS.items()}),
        Slider("bins", "Bins", 2, 50),
        Choice("binning", "Scheme", {"width": "Equal width", "mass": "Equal mass"}),
    ],
    "The decision": [
        Slider("threshold", "Threshold", 0.01, 0.99, 0.01, percent=True),
        Slider("fp", "Cost of a false alarm", 1, 20),
        Slider("fn", "Cost of a miss", 1, 20),
    ],
}
_BY_NAME = {control.name: control for group in CONTROLS.values() for control in group}


def read_settings(query: str) -> Settings:
    """Read the query of an address. What it leaves out keeps its default.

    >>> read_settings("bins=20").bins
    20
    """
    values: dict[str, Any] = {}
    for name, text in parse_qsl(query, keep_blank_values=True):
        if name not in _BY_NAME:
            raise InputError(f"There is no setting {name[:40]!r}. Use {', '.join(_BY_NAME)}.")
        values[name] = _BY_NAME[name].read(text)
    return Settings(**values)


class Guide(NamedTuple):
    """A move to the settings in `query`, whose effect shows in the section named `section`."""

    name: str
    query: str
    section: str
    sentence: str
    simulated: bool = False


GUIDES = (
    Guide(
        "Turn up the confidence",
        "confidence=3.5",
        "curves",
        "The raw curve bends further from the diagonal, and the forecasts pile up at both ends. "
        "The fitted T rises to match, and AUC does not move: the order of cases is the same.",
        simulated=True,
    ),
    Guide(
        "Change the bins",
        "bins=50&binning=mass",
        "bins",
        "The forecasts and outcomes are the same, yet the ECE depends on the bins. Smaller bins "
        "are noisier, so even a perfect model scores worse. Brier score and log loss stay put.",
    ),
    Guide(
        "Skew the groups",
        "skew=0.8",
        "groups",
        "After the fix, the curve for all cases looks decent. But forecasts are too high in "
        "group A and too low in B. The errors mostly cancel, and one temperature cannot mend both.",
        simulated=True,
    ),
    Guide(
        "Move the threshold",
        "threshold=0.25",
        "decision",
        "At 25% in place of 50%, every case between the two is now acted on, and the cost "
        "follows. No forecast has changed, so every curve and score above is as it was.",
    ),
)

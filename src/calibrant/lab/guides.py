"""The four guided moves. Each starts from the defaults, so that its sentence holds."""

from typing import NamedTuple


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

"""`calibrant demo`."""

from dataclasses import replace

from calibrant.cli import exits
from calibrant.cli.outputs import Outputs
from calibrant.views.text import notify

_REPORT = "calibrant-demo.html"
_CUSTOMERS = 80_000


def demo(*, outputs: Outputs = Outputs()) -> int:
    """Audit a simulated churn model, and write its report to calibrant-demo.html.

    The model is sound on average, but too confident about one kind of customer.
    """
    import numpy as np

    import calibrant

    outputs = replace(outputs, output=outputs.output or _REPORT)
    outputs.check([])
    rng = np.random.default_rng(1)
    plan = rng.choice(["basic", "plus", "trial"], _CUSTOMERS, p=[0.55, 0.35, 0.1])
    date = np.datetime64("2026-01-01") + rng.integers(0, 365, _CUSTOMERS)
    split = rng.choice(["train", "test"], _CUSTOMERS, p=[0.25, 0.75])
    confidence = np.where(plan == "trial", 1.7, 1)
    model = calibrant.simulate(_CUSTOMERS, confidence=confidence, base_rate=0.35, rng=rng)
    data = {"churned": model.outcome, "churn risk": model.forecast}
    data |= {"plan": plan, "date": date, "split": split}
    result = calibrant.audit(
        "churned",
        "churn risk",
        data=data,
        by="plan",
        time="date",
        every="quarter",
        split="split",
        costs=calibrant.Costs(fp=1, fn=3),
    )
    outputs.deliver(replace(result, subject=f"Simulated {result.subject}"))
    notify("On your own file: calibrant audit FILE --prob COLUMN --outcome COLUMN -o report.html")
    return exits.OK

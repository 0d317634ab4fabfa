"""How the next steps of `audit`, `fit` and `decide` fare on fresh rows of real forecasts.

Run `python -m benchmarks.advice FOLDER`, on .npz files of probabilities `p` and outcomes `y`.
"""

import sys
from pathlib import Path

import numpy as np

import calibrant as cal

SIZES, SPLITS = (300, 1_000, 3_000), 4
# No one case may decide a mean.
MOST_REGRET = 0.2


def log_loss(y, p):
    given = np.where(y == 1, p, 1 - p) if p.ndim == 1 else p[np.arange(len(y)), y]
    return -np.log(given.clip(1e-15)).mean()


def trial(y, p, seen, fresh):
    """Say who advises a fix, and give the fresh rows' log loss without it and with it."""
    given = {"y_true": y[seen], "y_prob": p[seen], "classes": None}
    if p.ndim == 2:
        given["classes"] = range(p.shape[1])
    fit = cal.fit(**given)
    audit = "Recalibrate" in cal.audit(**given).next_step
    with_rule = [np.nan, np.nan]
    if p.ndim == 1:
        steps = (
            ask(**given, costs=cal.Costs(fp=1, fn=3)).next_step for ask in (cal.audit, cal.decide)
        )
        with_rule = ["Recalibrate" in step for step in steps]
    advice = audit, "Use the policy" in fit.next_step, fit.conclusion == "helps"
    losses = (log_loss(y[fresh], each) for each in (p[fresh], fit.policy.transform(p[fresh])))
    return *advice, *with_rule, *losses


def trials(folder, size):
    for file in sorted(Path(folder).glob("*.npz")):
        p, y = (np.load(file)[name] for name in "py")
        p = p.astype(float) if p.ndim == 1 else p / p.sum(axis=1, keepdims=True, dtype=float)
        for split in range(SPLITS * (size < 0.65 * len(y))):
            order = np.random.default_rng([size, split, 1]).permutation(len(y))
            yield trial(y.astype(int), p, order[:size], order[size:])


def main(folder):
    print(
        "| Rows | Samples | `audit` and `fit` agree | `audit` and `decide` agree | "
        "A fix that `fit` advises helps | Log loss given up | The same, acting only on `helps` |"
    )
    print("|--:" * 7 + "|")
    for size in SIZES:
        audit, fit, proven, with_rule, decide, raw, fixed = np.array(list(trials(folder, size))).T
        regrets = (
            (np.where(use, fixed, raw) / np.minimum(raw, fixed) - 1).clip(max=MOST_REGRET).mean()
            for use in (fit, proven)
        )
        agreed = audit == fit, (with_rule == decide)[~np.isnan(decide)], (fixed < raw)[fit == 1]
        figures = [f"{each.mean():.0%}" for each in agreed] + [f"{each:.2%}" for each in regrets]
        print(f"| {size:,} | {len(raw)} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

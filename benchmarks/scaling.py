"""Print how each public function scales with the rows: `python -m benchmarks.scaling [WORDS]`.

WORDS picks the lines whose "job, input" holds them. Ten times the rows should cost at most about
twelve times the time, and no input should be many times slower than the plain one without need.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import calibrant as cal
from benchmarks.inputs import INPUTS, rows_of
from benchmarks.race import SIZES, best_time, short

COSTS = cal.Costs(fp=1, fn=3)
PLAIN = ["plain"]
WEIGHTED = [*PLAIN, "weights"]
CLUSTERED = [*WEIGHTED, "integer clusters"]
FORMS = ["heavy ties", "rare events", "float32"]
CLASSES = ["10 classes", "1,000 classes"]
CALIBRATORS = [name for name in cal.__all__ if name.endswith("Calibrator")]
OWN_ARGUMENTS = {"GroupCalibrator", "PriorShiftCalibrator"}


def judging(function, **options):
    return lambda y, p, more: partial(function, y, p, **more, **options)


def of_two_models(function):
    return lambda y, p, more: partial(function, y, {"first": p, "second": p**1.1}, **more)


def fitting(calibrator):
    return lambda y, p, more: partial(calibrator().fit, p, y, **more)


def transforming(calibrator):
    return lambda y, p, more: partial(calibrator().fit(p, y, **more).transform, p, **more)


def showing(show):
    return lambda y, p, more: partial(show, cal.audit(y, p, **more))


def prior_shift(y, p, _):
    return partial(cal.PriorShiftCalibrator().fit, p, y)


def classifier(y, p, _):
    from sklearn.naive_bayes import GaussianNB

    return partial(cal.CalibratedClassifier(GaussianNB()).fit, p[:, None], y)


def policy(y, p, _):
    fix = cal.AutoCalibrator().fit(p[:1_000], y[:1_000])
    return partial(cal.Policy(fix, COSTS.rule).decide, p)


def monitor(y, p, more):
    return lambda: cal.Monitor().update(y, p, period=1, **more)


def report(audit):
    cal.report(audit, Path(tempfile.gettempdir(), "calibrant-benchmark.html"))


# Each job, how to prepare its call from the rows, and its inputs. Jobs share most of their code,
# so the audit takes every input and the others take those that reach code of their own.
JOBS = {
    "brier_score": (judging(cal.brier_score), [*WEIGHTED, "float32", *CLASSES]),
    "log_loss": (judging(cal.log_loss), [*WEIGHTED, *CLASSES]),
    "auc": (judging(cal.auc), [*WEIGHTED, *FORMS, *CLASSES]),
    "ece": (judging(cal.ece), WEIGHTED),
    "mce": (judging(cal.mce), PLAIN),
    "smooth_ece": (judging(cal.smooth_ece), WEIGHTED),
    "debiased_ece": (judging(cal.debiased_ece), PLAIN),
    "decompose": (judging(cal.decompose), [*WEIGHTED, *CLASSES]),
    "top_label": (judging(cal.top_label), CLASSES),
    "net_benefit": (judging(cal.net_benefit), WEIGHTED),
    "calibration_error": (judging(cal.calibration_error), [*CLUSTERED, "text clusters"]),
    "calibration_test": (judging(cal.calibration_test), PLAIN),
    "calibration_line": (judging(cal.calibration_line), PLAIN),
    "reliability_curve": (judging(cal.reliability_curve), PLAIN),
    "audit": (judging(cal.audit), list(INPUTS)),
    "report": (showing(report), PLAIN),
    "plot": (showing(cal.plot), PLAIN),
    "compare": (of_two_models(cal.compare), PLAIN),
    "ranking": (of_two_models(cal.ranking), PLAIN),
    "decide by costs": (
        judging(cal.decide, costs=COSTS),
        [*CLUSTERED, "heavy ties", "counted clusters"],
    ),
    "decide by capacity": (judging(cal.decide, capacity=0.02), CLUSTERED),
    "decide by accuracy": (judging(cal.decide, min_accuracy=0.8), PLAIN),
    "fit": (judging(cal.fit), [*PLAIN, "heavy ties", "counted clusters", *CLASSES]),
    **{
        f"{name}.{step}": (prepare(getattr(cal, name)), PLAIN)
        for name in CALIBRATORS
        if name not in OWN_ARGUMENTS
        for step, prepare in {"fit": fitting, "transform": transforming}.items()
    },
    "AutoCalibrator.fit": (fitting(cal.AutoCalibrator), [*CLUSTERED, *FORMS, *CLASSES]),
    "TemperatureCalibrator.fit": (fitting(cal.TemperatureCalibrator), [*PLAIN, *CLASSES]),
    "GroupCalibrator.fit": (fitting(cal.GroupCalibrator), ["10 slices", "1,000 slices"]),
    "GroupCalibrator.transform": (transforming(cal.GroupCalibrator), ["1,000 slices"]),
    "PriorShiftCalibrator.fit": (prior_shift, PLAIN),
    "CalibratedClassifier.fit": (classifier, PLAIN),
    "Policy.decide": (policy, PLAIN),
    "Monitor.update": (monitor, [*CLUSTERED, "10 slices"]),
    "simulate": (lambda y, p, _: partial(cal.simulate, len(y)), PLAIN),
    "simulate_classes": (lambda y, p, _: partial(cal.simulate_classes, *np.shape(p)), CLASSES[:1]),
}


def main(words=""):
    lines = [
        (job, name)
        for job, (_, names) in JOBS.items()
        for name in names
        if words.lower() in f"{job}, {name}".lower()
    ]
    times = {line: [] for line in lines}
    # Making the rows can take longer than the job, so each input is made once.
    for rows in SIZES:
        for job, name in sorted(lines, key=lambda line: line[1]):
            print(f"{rows:,} rows: {job}, {name}", file=sys.stderr)
            call = JOBS[job][0](*rows_of(name, rows))
            # The smallest size comes first and loads the code, so a slow call need not be repeated.
            least = 2 if rows == SIZES[0] else 1
            times[job, name].append(1_000 * best_time(call, budget=0.3, least=least))
    print(f"| Job | Input | {' | '.join(f'{rows:,} rows, ms' for rows in SIZES)} | Growth |")
    print(f"|---|---|{'--:|' * (len(SIZES) + 1)}")
    for (job, name), found in times.items():
        cells = " | ".join(map(short, found))
        print(f"| {job} | {name} | {cells} | {found[-1] / found[-2]:.1f}x |")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Print the table of error rates: `python -m promises [WORDS] [--share 0.1]`."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from promises import (
    audit,
    clusters,
    decide,
    doubts,
    fit,
    grades,
    leakage,
    monitor,
    multiclass,
    streams,
)

PROMISES = [
    *audit.PROMISES,
    *multiclass.PROMISES,
    *grades.PROMISES,
    *clusters.PROMISES,
    *doubts.PROMISES,
    *fit.PROMISES,
    *decide.PROMISES,
    *leakage.PROMISES,
    *monitor.PROMISES,
    *streams.PROMISES,
]


def measure(job):
    """Take a promise by its place, since a trial may hold what cannot be sent to a process."""
    place, runs = job
    return PROMISES[place].failures(runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="run only claims that hold these")
    parser.add_argument("--share", type=float, default=1, help="the share of the runs to make")
    options = parser.parse_args()
    jobs = [
        (place, max(round(promise.runs * options.share), 1))
        for place, promise in enumerate(PROMISES)
        if options.words.lower() in promise.claim.lower()
    ]
    print("| What goes wrong | Design | Runs | Rate | Limit | |\n|---|---|--:|--:|--:|---|")
    broken = False
    with ProcessPoolExecutor() as pool:
        for (place, runs), failures in zip(jobs, pool.map(measure, jobs), strict=True):
            promise, rate = PROMISES[place], failures / runs
            note = "over the limit, within chance" if rate > promise.allowed else ""
            if promise.is_broken_by(failures, runs):
                broken, note = True, "BROKEN"
            figures = f"{runs:,} | {rate:.1%} | {promise.allowed:.0%} | {note}"
            print(f"| {promise.claim} | {promise.design} | {figures} |", flush=True)
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())

"""Weeks to an alarm after a shift, beside probcal's monitor: `python -m benchmarks.delay`."""

import numpy as np
from probcal.monitor import CalibrationMonitor

from promises.monitor import delay

RUNS = 25


def probcals_update():
    monitor = CalibrationMonitor()
    return lambda y, p: monitor.update(y.astype(int), p).alarm


if __name__ == "__main__":
    # The same seeds give both monitors the same weeks.
    for name, update in {"calibrant": lambda: None, "probcal": probcals_update}.items():
        weeks = [delay(np.random.default_rng(run), update()) for run in range(RUNS)]
        print(f"{name}: median {np.median(weeks):g} weeks, at most {max(weeks):g}, in {RUNS} runs")

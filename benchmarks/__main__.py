"""Print each job's speed over its fastest peer's: `python -m benchmarks [WORDS]`."""

import sys

from benchmarks import audit, calibrators, commands
from benchmarks.race import best_time, short


def main(words=""):
    print("| Job | Rows | Calibrant, ms | Fastest peer | Its ms | Ratio | Target |")
    print("|---|--:|--:|---|--:|--:|--:|")
    missed = False
    races = audit.RACES + calibrators.RACES + commands.RACES
    for race in (race for race in races if words.lower() in race.job.lower()):
        for rows in race.sizes:
            times = {name: 1_000 * best_time(call) for name, call in race.entrants(rows).items()}
            ours = times.pop("calibrant")
            against = "not run | | |"
            if times:
                peer = min(times, key=times.get)
                ratio, needed = times[peer] / ours, race.needed(rows)
                missed |= ratio < needed
                target = f"{needed}x{', missed' if ratio < needed else ''}"
                against = f"{peer} | {short(times[peer])} | {ratio:.{1 + (ratio < 1)}f}x | {target}"
            print(f"| {race.job} | {rows:,} | {short(ours)} | {against} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Compare one entrant with every other in the given result files.

    python score.py bocli results.jsonl peers/*.jsonl

An entrant's curve on a problem is its geometric mean regret over seeds, after each evaluation.
Regret counts down to 1/1000 of what random search leaves: digits past that save no one a solver run.

  evaluations  what the entrant needs over what the rival needs, to reach the worse of their two final regrets
  regret       the entrant's final regret over the rival's
  seconds      the entrant's own CPU time over the rival's (true only if both ran on one machine)

Each is a geometric mean over the problems that both entered; below 1 is a win.
"best peer" is whichever rival ended lowest on each problem, picked with hindsight.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

FLOOR, NOTHING_FEASIBLE = 1e-3, 100.0  # as multiples of the final regret of random search


def load(paths: list[Path]) -> tuple[dict, dict]:
    """Curves and median seconds, each by problem and then by entrant."""
    runs = defaultdict(lambda: defaultdict(list))
    for path in paths:
        for run in map(json.loads, path.read_text().splitlines()):
            runs[run["problem"]][run["entrant"]].append(run)
    curves, seconds = defaultdict(dict), defaultdict(dict)
    for problem, entrants in runs.items():
        unit = np.median([r["regret"][-1] for r in entrants["random"] if r["regret"][-1] is not None])
        for name, rows in entrants.items():
            regret = np.nan_to_num(np.array([r["regret"] for r in rows], dtype=float) / unit, nan=NOTHING_FEASIBLE)
            curves[problem][name] = np.exp(np.log(regret.clip(FLOOR, NOTHING_FEASIBLE)).mean(axis=0))
            seconds[problem][name] = max(np.median([r["seconds"] for r in rows]), 0.01)
    return curves, seconds


def evaluations_ratio(ours: np.ndarray, theirs: np.ndarray) -> float:
    level = max(ours[-1], theirs[-1]) * (1 + 1e-9)
    return (np.argmax(ours <= level) + 1) / (np.argmax(theirs <= level) + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("entrant")
    parser.add_argument("results", type=Path, nargs="+")
    args = parser.parse_args()
    us = args.entrant
    curves, seconds = load(args.results)
    curves = {problem: row for problem, row in curves.items() if us in row}
    rivals = sorted({name for row in curves.values() for name in row} - {us})

    print(f"{'final regret / random':24}" + "".join(f"{name:>12}" for name in [us, *rivals]))
    for problem, row in curves.items():
        print(f"{problem:24}" + "".join(f"{row[n][-1]:12.4f}" if n in row else f"{'-':>12}" for n in [us, *rivals]))

    print(f"\n{us + ' against':24}{'problems':>12}{'evaluations':>12}{'regret':>12}{'seconds':>12}")
    for rival in [*rivals, "best peer"]:
        ratios = []
        for problem, row in curves.items():
            name = min(set(row) - {us}, key=lambda n: (row[n][-1], row[n].sum())) if rival == "best peer" else rival
            if name in row:
                time = seconds[problem]
                ratios.append(
                    (evaluations_ratio(row[us], row[name]), row[us][-1] / row[name][-1], time[us] / time[name])
                )
        print(f"{rival:24}{len(ratios):12}" + "".join(f"{v:12.2f}" for v in np.exp(np.log(ratios).mean(axis=0))))


if __name__ == "__main__":
    main()

"""The race in solver time, where a run may use a coarser mesh or return adjoint gradients.

    python hours.py bocli results.jsonl --suite meshes.py      # or adjoints.py
    python score.py bocli results.jsonl peers-hours/*.jsonl

The unit is one run on the finest mesh. A gradient costs one more for each output, as an adjoint solve does.
A curve has a point for each unit spent, and only designs that were run on the finest mesh count.
"""

import argparse
import json
import os
import runpy
import sys
import time
from contextlib import suppress
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

from hours_entrants import ENTRANTS, BudgetSpent


class Meter:
    """Runs the problem, charges for it and keeps the curve. It raises BudgetSpent in place of overspending."""

    def __init__(self, problem):
        self.problem, self.spent, self.best, self.curve, self.seconds = problem, 0.0, None, [], 0.0
        self.runs = [0] * len(problem.costs)

    def _charge(self, cost):
        if self.spent + cost > self.problem.budget + 1e-9:
            raise BudgetSpent
        self.spent += cost
        while len(self.curve) + 1 < self.spent - 1e-9:
            self.curve.append(self.best)

    def run(self, point, level=-1):
        problem, began = self.problem, time.process_time()
        level %= len(problem.costs)
        self._charge(problem.costs[level])
        self.runs[level] += 1
        outputs = problem.function({name: point[name] for name in problem.parameters}, level)
        if (
            outputs
            and level == len(problem.costs) - 1
            and all(outputs[c] <= problem.slack for c in problem.constraints)
        ):
            regret = float(f"{outputs['f'] - problem.optimum:.4g}")
            self.best = regret if self.best is None else min(self.best, regret)
        self.seconds += time.process_time() - began
        return outputs

    def gradients(self, point, level=-1):
        """Of each output, by parameter, at a point that has just been run."""
        began = time.process_time()
        self._charge(self.problem.costs[level] * (1 + len(self.problem.constraints)))
        gradients = self.problem.gradients({name: point[name] for name in self.problem.parameters}, level)
        self.seconds += time.process_time() - began
        return gradients


def race(entrant, problem, seed):
    meter, began = Meter(problem), time.process_time()
    with suppress(BudgetSpent):
        entrant(problem, seed, meter)
    curve = meter.curve + [meter.best] * (problem.budget - len(meter.curve))
    return {"seconds": round(time.process_time() - began - meter.seconds, 2), "runs": meter.runs, "regret": curve}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("entrant", choices=ENTRANTS)
    parser.add_argument("results", type=Path)
    parser.add_argument("--suite", required=True)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--only", nargs="*", help="names or kinds of problems")
    args = parser.parse_args()

    problems = runpy.run_path(args.suite)["PROBLEMS"]
    problems = [p for p in problems if not args.only or {p.name, p.kind} & set(args.only)]
    args.results.touch()
    done = {(r["entrant"], r["problem"], r["seed"]) for r in map(json.loads, args.results.read_text().splitlines())}
    for seed in range(args.seeds):
        for problem in problems:
            if (args.entrant, problem.name, seed) in done:
                continue
            run = {"entrant": args.entrant, "problem": problem.name, "kind": problem.kind, "seed": seed}
            run |= race(ENTRANTS[args.entrant], problem, seed)
            with args.results.open("a") as file:
                print(json.dumps(run, separators=(",", ":")), file=file)
            print(problem.name, seed, run["regret"][-1], run["runs"], f"{run['seconds']} s", file=sys.stderr)


if __name__ == "__main__":
    main()

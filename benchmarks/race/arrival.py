"""The command line and the score of a race that counts the runs until a study arrives."""

import argparse
import json
import os
import runpy
from collections import defaultdict
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np


class Over(BaseException):
    """The study has arrived, or spent its budget."""


def score(paths):
    """Prints each entrant's runs, as geometric means over the seeds and then over the problems."""
    runs = defaultdict(lambda: defaultdict(list))
    for row in (json.loads(line) for path in paths for line in path.read_text().splitlines()):
        runs[row["entrant"]][row["problem"]].append(row)
    problems = sorted(set.intersection(*map(set, runs.values())))
    means = np.array(
        [[np.exp(np.log([row["runs"] for row in rows[name]]).mean()) for rows in runs.values()] for name in problems]
    )
    arrived = [np.mean([row["arrived"] for name in problems for row in rows[name]]) for rows in runs.values()]
    print(f"{'':24}" + "".join(f"{name:>15}" for name in runs))
    for name, row in [
        *zip(problems, means, strict=True),
        ("share that arrives", arrived),
        ("runs", np.exp(np.log(means).mean(axis=0))),
    ]:
        print(f"{name:24}" + "".join(f"{value:15.2f}" for value in row))


def main(entrants, race, suite, description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("entrant", choices=[*entrants, "score"])
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--suite", default=Path(__file__).with_name(suite))
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--only", nargs="*")
    args = parser.parse_args()
    if args.entrant == "score":
        return score(args.results)
    problems = [p for p in runpy.run_path(args.suite)["PROBLEMS"] if not args.only or p.name in args.only]
    args.results[0].touch()
    done = {(r["entrant"], r["problem"], r["seed"]) for r in map(json.loads, args.results[0].read_text().splitlines())}
    for seed, problem in ((seed, problem) for seed in range(args.seeds) for problem in problems):
        if (args.entrant, problem.name, seed) not in done:
            row = {"entrant": args.entrant, "problem": problem.name, "seed": seed} | race(
                entrants[args.entrant], problem, seed
            )
            with args.results[0].open("a") as file:
                print(json.dumps(row, separators=(",", ":")), file=file)

"""Whether a calibration's intervals are right: python benchmarks/intervals.py sizes|coverage [--suite FILE]

`sizes` runs each problem of the calibration race, and compares each standard deviation with the one from the true
Jacobian at the best fit. `coverage` measures each true curve anew in every study, and counts the intervals that hold
the truth, beside those of a full least-squares fit that starts there. A study ends at its budget, or once bocli advises
no more runs. `--no-scouts` shows what those earn.
"""

import argparse
import os
import runpy
import sys
from dataclasses import replace
from multiprocessing import Pool
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")
RACE = Path(__file__).with_name("race")
sys.path.append(str(RACE))

import numpy as np  # noqa: E402

from bocli.config.load import load_config  # noqa: E402
from bocli.engine.analysis import advice  # noqa: E402
from bocli.engine.analysis.findings import Findings  # noqa: E402
from bocli.engine.search.probes import LastRuns  # noqa: E402
from bocli.study.study import Study  # noqa: E402


def calibrate(problem, seed, with_sd):
    """The study's uncertainty, and its number of runs."""
    match = {"y": {"value": problem.measured, "sd": problem.sd if with_sd else None}}
    study = Study(
        load_config({"parameters": problem.parameters, "match": match, "budget": problem.budget, "seed": seed})
    )
    for runs in range(1, problem.budget + 1):
        trial = study.ask()
        study.tell(trial.id, {"y": problem.model(np.array(list(trial.parameters.values())))})
        if runs % 2 == 0 and advice.has_converged(Findings(study.config, study.read(), seed)):
            break
    return study.uncertainty(study.standing()), runs


def true_deviations(problem):
    """By central differences over about one standard error, which step over a solver's jitter."""
    best = problem.best.x
    steps = 0.01 * np.abs(best)
    for _ in range(2):
        columns = [problem.residuals(best + each) - problem.residuals(best - each) for each in np.diag(steps)]
        jacobian = np.transpose(columns) / (2 * steps)
        deviations = np.linalg.norm(np.linalg.pinv(jacobian, rcond=0), axis=1)
        steps = np.minimum(2 * deviations, 0.05 * np.abs(best)) if "remeshed" in problem.name else steps / 1000
    return deviations


def sizes(job):
    index, seed = job
    uncertainty, runs = calibrate(PROBLEMS[index], seed, ARGS.sd)
    found = [each.sd if each else np.nan for each in uncertainty.intervals.values()]
    return np.array(found) / true_deviations(PROBLEMS[index]), runs, uncertainty.explains_the_data


def coverage(job):
    index, seed = job
    problem, truth = PROBLEMS[index], PROBLEMS[index].guess
    noise = problem.sd * np.random.default_rng(seed).normal(size=len(problem.measured))
    problem = replace(problem, measured=problem.model(truth) + noise)
    uncertainty, runs = calibrate(problem, seed, ARGS.sd)
    pairs = zip(uncertainty.intervals.values(), truth, strict=True)
    holds = [each is None or each.low <= true <= each.high for each, true in pairs]
    reference = np.abs(problem.best.x - truth) <= 1.96 * true_deviations(problem)
    return np.array([holds, reference]), runs, uncertainty.explains_the_data


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["sizes", "coverage"])
    parser.add_argument("--suite", default=RACE / "curves.py")
    parser.add_argument("--seeds", type=int, help="default: 8 for sizes, and 100 for coverage")
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--no-sd", dest="sd", action="store_false", help="leave the sd to be estimated")
    parser.add_argument("--no-scouts", action="store_true", help="look for no second valley beside the fit")
    ARGS = parser.parse_args()
    if ARGS.no_scouts:
        LastRuns.scouts = lambda self: []
    PROBLEMS = [each for each in runpy.run_path(ARGS.suite)["PROBLEMS"] if not ARGS.only or each.name in ARGS.only]
    seeds = ARGS.seeds or (8 if ARGS.measure == "sizes" else 100)
    with Pool() as pool:
        for index, problem in enumerate(PROBLEMS):
            jobs = [(index, seed) for seed in range(seeds)]
            values, runs, explained = map(np.array, zip(*pool.map(globals()[ARGS.measure], jobs, 1), strict=True))
            if ARGS.measure == "sizes":
                fixed = values[~np.isnan(values)]
                found = f"ratios {fixed.min():.2f} to {fixed.max():.2f}, " if fixed.size else ""
                found += f"{values.size - fixed.size} not fixed"
            else:
                own, reference = values.sum(axis=0).tolist()
                found = f"{values[:, 0].mean():.1%} hold; by parameter {own}; in a full fit {reference}"
            print(
                f"{problem.name:18}{found}; median {np.median(runs):.0f} runs; {(~explained).sum()} unexplained",
                flush=True,
            )

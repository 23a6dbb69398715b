"""Studies with gradients: what a suggestion costs, and what wrong gradients cost.

python benchmarks/gradients.py speed 100      # the number of parameters
python benchmarks/gradients.py warnings       # the trial after which wrong gradients are reported
python benchmarks/gradients.py regret adjoint-hartmann-6
"""

import logging
import resource
import sys
import time
from pathlib import Path

import numpy as np

from bocli import Optimizer

sys.path.insert(0, str(Path(__file__).parent / "race"))

from adjoints import PROBLEMS
from hours_entrants import _config

SEEDS, TRIALS = range(8), 20


def speed(dimensions):
    """The CPU time of a step of a descent, and of the start of another, with 3 outputs and 60 trials."""
    d, rng = int(dimensions), np.random.default_rng(0)
    matrices, optimum = rng.normal(size=(3, d, d)) / np.sqrt(d), rng.uniform(-0.5, 0.5, d)
    config = {"parameters": {"u": {"size": d, "min": -1, "max": 1}}, "objectives": {"f": "minimize"}, "seed": 0}
    for label, rate in (("a step", 0.95), ("a new start", 0.8)):
        optimizer = Optimizer(config | {"constraints": ["g <= 0.5", "h <= 0.5"]})
        for number in range(60):
            offset = 0.08 * rate**number * rng.normal(size=d)
            z = matrices @ offset
            outputs = dict(zip("fgh", np.log(np.cosh(z)).sum(axis=1), strict=True))
            gradients = dict(zip("fgh", np.einsum("oi,oij->oj", np.tanh(z), matrices), strict=True))
            optimizer.add({"u": optimum + offset}, outputs, gradients=gradients)
        began = time.process_time()
        distance = np.linalg.norm(optimizer.ask().parameters["u"] - optimum)
        seconds, megabytes = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{label}: {seconds:.1f} s, {megabytes:.0f} MB so far, {distance:.2g} from the optimum", flush=True)


def study(problem, seed, mistake):
    """Yields the optimizer after each trial, and whether it has warned. `mistake` is none, sign or order."""
    warnings, handler = [], logging.Handler()
    handler.emit = warnings.append
    logging.getLogger("bocli").handlers = [handler]
    optimizer, order = (
        Optimizer(_config(problem, seed, TRIALS)),
        np.random.default_rng(seed).permutation(len(problem.parameters)),
    )
    for _ in range(TRIALS):
        trial = optimizer.ask()
        outputs, gradients = problem.function(trial.parameters, 0), None
        if outputs and mistake != "none":
            slopes = problem.gradients(trial.parameters, 0)
            right = {name: np.array(list(each.values())) for name, each in slopes.items()}
            gradients = {name: -each if mistake == "sign" else each[order] for name, each in right.items()}
        optimizer.tell(trial.id, outputs, gradients=gradients)
        yield optimizer, bool(warnings)


def warnings(*names):
    """A warning comes with the suggestion after the trial that decides it."""
    for problem in (each for each in PROBLEMS if not names or each.name in names):
        for mistake in ("sign", "order"):
            runs = (enumerate(study(problem, seed, mistake)) for seed in SEEDS)
            counts = [next((count for count, (_, warned) in run if warned), None) for run in runs]
            print(problem.name, mistake, counts, flush=True)


def regret(*names):
    """The geometric mean regret with no gradients, and with wrong ones."""
    for problem in (each for each in PROBLEMS if not names or each.name in names):
        for mistake in ("none", "sign", "order"):
            ended = [list(study(problem, seed, mistake))[-1][0] for seed in SEEDS]
            regrets = [each.best()[0].outputs["f"] - problem.optimum for each in ended]
            print(problem.name, mistake, f"{np.exp(np.log(regrets).mean()):.3g}", flush=True)


if __name__ == "__main__":
    {"speed": speed, "warnings": warnings, "regret": regret}[sys.argv[1]](*sys.argv[2:])

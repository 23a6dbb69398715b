"""CPU seconds per suggestion as the history grows: python latency.py ENTRANT [N ...]

The history is N random points of Hartmann-6; the figure is the mean of five suggestions after the first.
"""

import os
import resource
import sys
import time

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("RAYON_NUM_THREADS", "1")

import numpy as np
from problems import hartmann6

NAMES = [f"x{i}" for i in range(6)]
STEPS = 5


def bocli(history):
    from bocli import Optimizer

    space = {name: {"min": 0, "max": 1} for name in NAMES}
    optimizer = Optimizer({"parameters": space, "objectives": {"f": "minimize"}, "budget": 2 * len(history), "seed": 0})
    for x in history:
        optimizer.add(dict(zip(NAMES, map(float, x), strict=False)), {"f": float(hartmann6(x))})
    while True:
        yield
        trial = optimizer.ask()
        optimizer.tell(trial.id, {"f": float(hartmann6(np.array([trial.parameters[name] for name in NAMES])))})


def optuna_gp(history):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = dict.fromkeys(NAMES, optuna.distributions.FloatDistribution(0, 1))
    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))
    for x in history:
        study.add_trial(
            optuna.create_trial(params=dict(zip(NAMES, x, strict=False)), distributions=space, value=hartmann6(x))
        )
    while True:
        yield
        trial = study.ask(space)
        study.tell(trial, hartmann6(np.array([trial.params[name] for name in NAMES])))


def egobox(history):
    from egobox import Egor

    optimizer = Egor([[0.0, 1.0]] * 6)
    while True:
        yield
        history = np.r_[history, optimizer.suggest(history, np.array([[hartmann6(x)] for x in history]), seed=0)]


if __name__ == "__main__":
    for n in map(int, sys.argv[2:] or (50, 200, 1000)):
        steps = globals()[sys.argv[1].replace("-", "_")](np.random.default_rng(0).random((n, 6)))
        next(steps)  # loads the history
        next(steps)  # a first suggestion, untimed, pays for lazy imports
        began = time.process_time()
        for _ in range(STEPS):
            next(steps)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{sys.argv[1]} n={n} peak={peak}MB seconds={(time.process_time() - began) / STEPS:.4f}", flush=True)

"""How much sooner several workers get there: python parallel.py [--seeds N]

Run times are simulated: log-normal, with a standard deviation of a factor of 2. A curve is the geometric mean regret
over seeds against the clock, as in score.py. The speed-up is the time that the serial study takes to reach its final
regret, over the time that the workers take to reach the same; they may spend 2.5 times the budget on it. Where they do
not get there (*), both are timed to the workers' final regret.
"""

import argparse
import heapq
import itertools
import json
from dataclasses import replace
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from entrants import bocli_optimizer
from problems import PROBLEMS
from run import race
from score import FLOOR, NOTHING_FEASIBLE, evaluations_ratio

WORKERS, OVERRUN = (1, 4, 8), 2.5


def timed(job):
    """The clock at the end of each evaluation, and the regret then, as a multiple of what random search leaves."""
    index, workers, seed, unit = job
    problem, clock, rng = PROBLEMS[index], [], np.random.default_rng([seed, 2])
    evaluations = problem.budget if workers == 1 else int(OVERRUN * problem.budget)

    def entrant(_, seed, evaluate):
        optimizer, running = bocli_optimizer(problem, seed), []
        for _ in range(evaluations):
            while len(running) < workers:
                trial = optimizer.ask()
                assert all(trial.parameters != other for _, _, other in running), "two running trials are one point"
                ends = (clock[-1] if clock else 0) + 2 ** rng.standard_normal()
                heapq.heappush(running, (ends, trial.id, trial.parameters))
            ends, number, point = heapq.heappop(running)
            clock.append(ends)
            optimizer.tell(number, evaluate(point))

    regret = np.array(race(entrant, replace(problem, budget=evaluations), seed)["regret"], dtype=float)
    return np.array(clock), np.nan_to_num(regret / unit, nan=NOTHING_FEASIBLE).clip(FLOOR, NOTHING_FEASIBLE)


def curve(runs, times):
    at_times = [np.r_[NOTHING_FEASIBLE, regret][np.searchsorted(clock, times, "right")] for clock, regret in runs]
    return np.exp(np.log(at_times).mean(axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=8)
    seeds = range(parser.parse_args().seeds)
    random = [json.loads(line) for line in (Path(__file__).parent / "peers" / "random.jsonl").read_text().splitlines()]
    speed_ups = []
    print(f"{'workers':24}" + "".join(f"{count:8} " for count in WORKERS[1:]))
    with Pool() as pool:
        for index, problem in enumerate(PROBLEMS):
            finals = [run["regret"][-1] for run in random if run["problem"] == problem.name]
            unit = np.median([final for final in finals if final is not None])
            serial, *others = (pool.map(timed, [(index, count, seed, unit) for seed in seeds], 1) for count in WORKERS)
            times = np.arange(1, 100 * max(clock[-1] for clock, _ in itertools.chain(serial, *others)) + 2) / 100
            alone, curves = curve(serial, times), [curve(runs, times) for runs in others]
            speed_ups.append([evaluations_ratio(alone, each) for each in curves])
            marks = ["*" if each[-1] > alone[-1] * (1 + 1e-9) else " " for each in curves]
            cells = (f"{value:8.2f}{mark}" for value, mark in zip(speed_ups[-1], marks, strict=True))
            print(f"{problem.name:24}" + "".join(cells), flush=True)
    print(f"{'geometric mean':24}" + "".join(f"{value:8.2f} " for value in np.exp(np.log(speed_ups).mean(axis=0))))


if __name__ == "__main__":
    main()

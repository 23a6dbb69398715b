"""CPU seconds per suggestion with several objectives: python benchmarks/pareto_speed.py

10 parameters, 2 learnt constraints and 200 trials on a concave front (DTLZ2). Half of the trials lie near the front, as
late in a study, since the cost grows with the front's size. The time includes fitting every model.
"""

import time

import numpy as np

from bocli import Optimizer

NAMES = [f"x{index}" for index in range(10)]


def solve(x, objectives):
    angles, radius = x[: objectives - 1] * np.pi / 2, 1 + ((x[objectives - 1 :] - 0.35) ** 2).sum()
    values = radius * np.r_[1, np.cumprod(np.cos(angles))] * np.r_[np.sin(angles), 1]
    return {f"f{index}": value for index, value in enumerate(values)} | {"a": x[0] ** 2 + x[5], "b": x[1] * x[6]}


def seconds_and_front(objectives):
    optimizer = Optimizer(
        {
            "parameters": {name: {"min": 0, "max": 1} for name in NAMES},
            "objectives": {f"f{index}": "minimize" for index in range(objectives)},
            "constraints": ["a <= 1.3", "b <= 0.5"],
            "seed": 0,
        }
    )
    points = np.random.default_rng(0).random((200, 10))
    points[100:, objectives - 1 :] = 0.3 + 0.1 * points[100:, objectives - 1 :]
    for x in points:
        optimizer.add(dict(zip(NAMES, x.tolist(), strict=True)), solve(x, objectives))
    began = time.process_time()
    optimizer.ask()
    return time.process_time() - began, len(optimizer.best())


if __name__ == "__main__":
    for count in (2, 3, 4):
        print("{} objectives: {:.2f} s, with {} trials on the front".format(count, *seconds_and_front(count)))

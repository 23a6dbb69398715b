"""The optima of a suite for limits.py, from many long runs of SLSQP: python optima.py designs.py"""

import runpy
import sys

import numpy as np
from entrants import from_unit
from scipy.optimize import minimize

STARTS = 30


def outputs(problem, u):
    x = np.array(list(from_unit(problem, u.clip(0, 1)).values()))
    return [np.array(each, dtype=float) for each in problem.model(x)]


def descend(problem, start):
    """The cost at which one run ends, or infinity if that design is infeasible. The last variable bounds the costs."""
    for _ in range(3):  # each round scales the outputs by their slopes where the one before ended
        here = np.concatenate(outputs(problem, start))
        steps = np.diag(np.where(start > 0.5, -1e-6, 1e-6))
        units = np.linalg.norm([np.concatenate(outputs(problem, start + step)) - here for step in steps], axis=0) * 1e6
        count = len(outputs(problem, start)[0])
        is_cost, level = np.arange(len(here)) < count, here[:count].max()
        units = np.where(is_cost, units[:count].max(), units).clip(1e-9)

        def margins(v, units=units, is_cost=is_cost, level=level):
            return is_cost * v[-1] - (np.concatenate(outputs(problem, v[:-1])) - is_cost * level) / units - 1e-9

        bounds, rule = [(0, 1)] * len(start) + [(None, None)], {"type": "ineq", "fun": margins}
        start = minimize(lambda v: v[-1], np.r_[start, 0], bounds=bounds, constraints=rule, tol=1e-12).x[:-1]
    costs, limits = outputs(problem, start)
    return costs.max() if (limits <= 0).all() else np.inf


def main():
    rng = np.random.default_rng(0)
    for problem in runpy.run_path(sys.argv[1])["PROBLEMS"]:
        size = len(problem.parameters)
        ends = np.array([descend(problem, start) for start in rng.random((STARTS, size))])
        feasible = np.mean([(outputs(problem, u)[1] <= 0).all() for u in rng.random((2000, size))])
        arrived = np.mean(ends <= ends.min() + 0.01 * abs(ends.min()))
        print(
            f"{problem.name} {ends.min():.7g}: {arrived:.0%} of the runs arrive, {feasible:.1%} of the box is feasible"
        )


if __name__ == "__main__":
    main()

"""The race of limits.py for a solver that also gives every output's gradient, which costs nothing here.

python limits_with_gradients.py bocli results.jsonl --suite designs.py
python limits_with_gradients.py slsqp results.jsonl --suite designs.py
python limits_with_gradients.py score results.jsonl
"""

import functools

import arrival
import limits
import numpy as np
from entrants import from_unit


def jacobian(problem, point):
    """The derivatives (outputs, parameters) of the costs and then the limits, by central differences."""
    x = np.array(list(point.values()))
    steps = 1e-6 * np.array(
        [
            abs(v) if spec.get("log") else spec["max"] - spec["min"]
            for v, spec in zip(x, problem.parameters.values(), strict=True)
        ]
    )
    changes = [
        np.concatenate(problem.model(x + step)) - np.concatenate(problem.model(x - step)) for step in np.diag(steps)
    ]
    return np.transpose(changes) / (2 * steps)


def bocli(problem, seed, run):
    optimizer, names = limits.optimizer_for(problem, seed)
    while trial := optimizer.ask():
        values = dict(zip(names, np.concatenate(run(trial.parameters)).tolist(), strict=True))
        optimizer.tell(trial.id, values, gradients=dict(zip(names, jacobian(problem, trial.parameters), strict=True)))


def slsqp(problem, seed, run):
    """It starts near the centre, and then at random. Outputs are scaled by their slopes, and costs get a bound."""
    from scipy.optimize import minimize

    rng, d = np.random.default_rng(seed), len(problem.parameters)
    once = functools.cache(lambda *u: run(from_unit(problem, np.clip(u, 0, 1))))

    def slopes(u):
        here, there = (np.array(list(from_unit(problem, np.clip(u, 0, 1) + h).values())) for h in (0, 1e-7))
        return jacobian(problem, from_unit(problem, np.clip(u, 0, 1))) * (there - here) / 1e-7

    def descend(start):
        costs, _ = once(*start)
        units = np.linalg.norm(slopes(start), axis=1).clip(1e-12) / (0.1 * np.sqrt(d))
        is_cost = np.arange(len(units)) < len(costs)
        units[is_cost] = units[costs.argmax()]
        rule = {
            "type": "ineq",
            "fun": lambda v: is_cost * v[d] - (np.concatenate(once(*v[:d])) - is_cost * costs.max()) / units - 1e-7,
            "jac": lambda v: np.column_stack([-slopes(v[:d]) / units[:, None], is_cost]),
        }
        price, bounds = np.eye(d + 1)[d], [(0, 1)] * d + [(None, None)]
        minimize(price.dot, np.r_[start, 0], jac=lambda _: price, bounds=bounds, constraints=rule, tol=1e-10)

    descend(rng.uniform(0.45, 0.55, d))
    while True:
        descend(rng.random(d))


if __name__ == "__main__":
    arrival.main({"bocli": bocli, "slsqp": slsqp}, limits.race, "structures.py", __doc__)

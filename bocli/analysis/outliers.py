"""Whether a best trial is too good to be true, as an unconverged run can be."""

from dataclasses import dataclass

import numpy as np

from bocli.arrays import one_thread
from bocli.problem.problem import Objective
from bocli.surrogate.surrogate import Surrogate

_FEWEST_TRIALS = 8
_NEIGHBOURS = 5
_SIGMAS = 5.0
_LEAST_LEAD = 0.05  # of the way from the best of the other values to their upper quartile


@dataclass(frozen=True)
class Outlier:
    """A trial's value of an objective, and the range of that objective among its nearest `neighbours`."""

    value: float
    neighbours: list[int]
    low: float
    high: float


def outlier(surrogate: Surrogate, objective: Objective, number: int) -> Outlier | None:
    """The disagreement of trial `number` with its neighbours, if it is far better than they allow.

    It must beat them by more than they differ among themselves, by a share of the study's own range, and by far more
    than a model of the other trials expects. A search that closes in on a true optimum rarely does all three.
    """
    data = surrogate.dataset.observations(objective.name)
    ids, costs = surrogate.dataset.ids[data.rows], objective.sign * data.y
    if len(data) < _FEWEST_TRIALS or number not in ids or objective.name not in surrogate.dataset.problem.measured:
        return None
    own, others = int(np.flatnonzero(ids == number)[0]), np.flatnonzero(ids != number)
    nearest = others[np.argsort(np.linalg.norm(data.x[others] - data.x[own], axis=1), kind="stable")[:_NEIGHBOURS]]
    lead = costs[nearest].min() - costs[own]
    spread = np.median(costs[nearest]) - costs[nearest].min()
    usual = np.quantile(costs[others], 0.75) - costs[others].min()
    if lead <= max(spread, _LEAST_LEAD * usual, _SIGMAS * data.error_bars[own]):
        return None
    with one_thread():
        rest = surrogate.dataset.select(np.flatnonzero(surrogate.dataset.ids != number))
        model = Surrogate(rest, surrogate.spec).model(objective.name)
        expected = model.predict(data.x[[own]])
    deviation = np.hypot(expected.sd[0], model.noise_at(data.x[own]))
    if objective.sign * expected.mean[0] - costs[own] <= max(_SIGMAS * deviation, lead / 2):
        return None
    values = data.y[nearest]
    return Outlier(float(data.y[own]), sorted(ids[nearest].tolist()), values.min(), values.max())

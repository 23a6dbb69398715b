"""A study's progress, trial by trial: the best value, the front's hypervolume, the model's error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bocli.acquisition.boxes import open_boxes
from bocli.arrays import Array
from bocli.problem.problem import Estimates, Objective, Problem
from bocli.surrogate.surrogate import Surrogate
from bocli.trial import Trial

_MARGIN = 0.1
_ERROR_CHECKS = 7
_FIRST_CHECK = 4


@dataclass(frozen=True)
class Curve:
    """A value after each of the trials with these numbers."""

    trials: Array
    values: Array

    def at(self, trial: int) -> float | None:
        """The value after this trial, or None if the curve starts later."""
        earlier = self.values[self.trials <= trial]
        return float(earlier[-1]) if len(earlier) else None


def best_so_far(problem: Problem, objective: Objective, feasible: Sequence[Trial], estimates: Estimates) -> Curve:
    """The best value of an objective among the feasible trials up to each one."""
    costs = np.array([problem.costs(trial, estimates)[problem.optimized.index(objective)] for trial in feasible])
    return Curve(np.array([trial.id for trial in feasible]), objective.sign * np.minimum.accumulate(costs))


def hypervolume(problem: Problem, feasible: Sequence[Trial], front: Sequence[Trial], estimates: Estimates) -> Curve:
    """The share of a box that the trials dominate. The box runs from the best costs to a tenth beyond the front."""
    costs = np.array([problem.costs(trial, estimates) for trial in feasible])
    corners = np.array([problem.costs(trial, estimates) for trial in front])
    extent = np.ptp(corners, axis=0)
    extent = np.where(extent > 0, extent, np.ptp(costs, axis=0))
    points = (costs - corners.min(axis=0)) / ((1 + _MARGIN) * np.where(extent > 0, extent, 1.0))
    # Each point adds its own box, less the part of it that the earlier points dominate.
    reference, earlier, gains = np.ones(points.shape[1]), points[:0], np.zeros(len(points))
    for index, point in enumerate(points):
        if (point < reference).all() and not (earlier <= point).all(axis=1).any():
            lower, upper = open_boxes(np.maximum(earlier, point), reference)
            gains[index] = (upper - np.maximum(lower, point)).clip(0).prod(axis=1).sum()
            earlier = np.vstack([earlier[(earlier < point).any(axis=1)], point])
    return Curve(np.array([trial.id for trial in feasible]), np.cumsum(gains))


def learning_curve(surrogate: Surrogate, name: str) -> Curve:
    """The leave-one-out error of the model, refitted to the first few trials, then to more, and at last to all."""
    dataset = surrogate.dataset
    rows = dataset.observations(name).rows
    sizes = np.unique(np.linspace(0, len(rows), _ERROR_CHECKS + 1).round().astype(int))
    sizes = sizes[sizes >= _FIRST_CHECK]
    errors = np.array(
        [Surrogate(dataset.select(rows[:size]), surrogate.spec).loo_rmse(name) for size in sizes], dtype=float
    )
    return Curve(dataset.ids[rows[sizes - 1]][np.isfinite(errors)], errors[np.isfinite(errors)])

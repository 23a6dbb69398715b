"""The descents that a history holds, each with its best trial and its trust radius.

They are replayed from the trials at every step. So nothing is stored, a resumed study goes on exactly as it would
have, and a trial from any source counts.
"""

import math
from dataclasses import dataclass

import numpy as np

from bocli.arrays import Array
from bocli.search.policy import lacks_slopes
from bocli.space.region import Region
from bocli.surrogate.dataset import Dataset

FIRST_RADIUS, LARGEST_RADIUS, LEAST_RADIUS = 0.15, 0.5, 1e-4
"""As shares of the cube's diagonal."""
GROWTH, SHRINKAGE = 2.0, 0.6
"""The radius after a success and after a failure, in lengths of the step."""
PENALTY = 2.0
"""A broken constraint's weight in the merit, where it and the cost are each measured by their slopes."""
_FOR_SLOPES = 5


@dataclass
class Descent:
    """A run of trials that follow each other downhill. `centres` has its best row after each of them."""

    radius: float
    centres: list[int]

    @property
    def centre(self) -> int:
        return self.centres[-1]


class Descents:
    """The descents of a data set towards low `costs` (rows,).

    A trial's merit is its cost plus a penalty on the constraints that it breaks, and infinite if it cannot be a centre.
    """

    def __init__(self, dataset: Dataset, region: Region, costs: Array, cost_gradients: Array) -> None:
        self._dataset, self._x = dataset, dataset.x
        self._diagonal = math.sqrt(max(dataset.space.ordered.sum(), 1))
        in_box = np.abs(dataset.x - 0.5).max(axis=1) <= 0.5 + 1e-9
        allowed = in_box & (region.violations(dataset.x) < 1e-6 if region.constraints else True)
        costs = np.where(allowed & dataset.done & ~dataset.coarse & np.isfinite(costs), costs, np.inf)
        self._penalties = _penalties(dataset, costs, cost_gradients)
        self.merits = np.nan_to_num(costs + self._penalties, nan=np.inf, posinf=np.inf)
        self._sets_radius = dataset.searched | np.isfinite(cost_gradients).any(axis=1)
        self._all: list[Descent] = []
        for row in np.flatnonzero(~dataset.pending & ~dataset.coarse).tolist():
            if descent := self._owner(row):
                self._extend(descent, row)
            elif np.isfinite(self.merits[row]):
                self._all.append(Descent(FIRST_RADIUS * self._diagonal, [row]))

    @property
    def best(self) -> Descent:
        return min(self._all, key=lambda each: self.merits[each.centre])

    def promising(self, patience: int) -> list[Descent]:
        """The best descent, and then the newest, if it is elsewhere and its last few trials may overtake the best."""
        if not self._all:
            return []
        best, newest = self.best, self._all[-1]
        earlier, merits = newest.centres[-1 - patience :][0], self.merits
        is_gaining = 3 * (merits[earlier] - merits[newest.centre]) > merits[newest.centre] - merits[best.centre]
        is_elsewhere = self._distance(newest.centre, best.centre) > 0.5 * FIRST_RADIUS * self._diagonal
        chosen = [best, newest] if is_elsewhere and (is_gaining or len(newest.centres) <= patience) else [best]
        return [each for each in chosen if each.radius > LEAST_RADIUS * self._diagonal]

    def _distance(self, row: int, other: int) -> float:
        return math.dist(self._x[row], self._x[other])

    def _owner(self, row: int) -> Descent | None:
        """The descent that a trial continues: the best or the newest, whichever is nearer, if it is within reach."""
        claims = [
            (self._distance(row, each.centre), each) for each in ((self.best, self._all[-1]) if self._all else ())
        ]
        claims = [claim for claim in claims if claim[0] <= 1.05 * max(claim[1].radius, FIRST_RADIUS * self._diagonal)]
        return min(claims, key=lambda claim: claim[0])[1] if claims else None

    def _extend(self, descent: Descent, row: int) -> None:
        """Adds a trial. The radius grows after a success, and shrinks after a failure.

        The radius follows only trials that a model chose or that have a gradient, such as an imported descent's.
        A tie changes nothing: the step was too short for the solver to resolve.
        """
        step, centre = self._distance(row, descent.centre), descent.centre
        is_within = step <= 1.05 * descent.radius
        # If the penalty is too light, the way back from an infeasible centre never lowers the merit.
        is_restoring = is_within and self._penalties[row] < 0.5 * self._penalties[centre]
        is_success = self.merits[row] < self.merits[centre] or (is_restoring and np.isfinite(self.merits[row]))
        is_worse = step > 0 and self.merits[row] > self.merits[centre]
        descent.centres.append(row if is_success else centre)
        if self._sets_radius[row] and is_success:
            descent.radius = min(max(GROWTH * step, descent.radius), LARGEST_RADIUS * self._diagonal)
        elif self._sets_radius[row] and is_within and is_worse and not lacks_slopes(self._dataset, row):
            descent.radius = max(SHRINKAGE * step, descent.radius / 2)


def _penalties(dataset: Dataset, costs: Array, cost_gradients: Array) -> Array:
    """For each trial, how far it lies outside the constraints, in units of the cost. It is NaN if it lacks a value."""
    total, usable = np.zeros(len(costs)), np.flatnonzero(np.isfinite(costs))
    if not dataset.outcome_constraints or not len(usable):
        return total
    names = [each.quantity.text for each in dataset.outcome_constraints]
    values = np.column_stack([dataset.columns[name] for name in names]).clip(-1e300, 1e300)
    low, high = np.transpose([(each.low, each.high) for each in dataset.outcome_constraints])
    excess = np.maximum(low - values, values - high).clip(0)
    # The slopes are those near the best feasible trial or else near the one that breaks the fewest limits.
    order = np.lexsort(
        [-usable, np.where(excess.any(axis=1), np.inf, costs)[usable], (excess != 0).sum(axis=1)[usable]]
    )
    distances = np.linalg.norm(dataset.x[usable] - dataset.x[usable[order[0]]], axis=1)
    near = usable[np.argsort(distances, kind="stable")[:_FOR_SLOPES]]
    gradients = [dataset.gradients[name][near] if dataset.gradients else cost_gradients[near] for name in names]
    slopes = [_slope(dataset.x[near], column[near], own) for column, own in zip(values.T, gradients, strict=True)]
    return np.asarray(
        PENALTY * _slope(dataset.x[near], costs[near], cost_gradients[near]) * (excess / slopes).sum(axis=1)
    )


def _slope(x: Array, values: Array, gradients: Array) -> float:
    """The typical length of a quantity's gradient at some points, nearest first. Without one, the values tell."""
    lengths = np.hypot.reduce(np.abs(np.nan_to_num(gradients)), axis=1)
    if lengths.any():
        return float(np.median(lengths[lengths > 0][:3]))
    values = values[np.isfinite(values)]
    distances = np.abs(values - np.median(values)) if len(values) else values
    return float(np.median(distances[distances > 0]) / (x.std(axis=0).mean() or 1.0)) if distances.any() else 1.0

"""The end of a calibration: whether its fit is found, and the runs around it that make its intervals sure.

Probes lie close by, and show the slopes. Scouts lie further out, and show a second valley beside the best fit's.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from bocli.engine.arrays import Array
from bocli.engine.search.local_move import local_move
from bocli.engine.search.policy import lacks_slopes
from bocli.engine.space.region import Region
from bocli.engine.surrogate.dataset import Dataset
from bocli.engine.surrogate.model import Z_95
from bocli.engine.surrogate.residuals import LEAST_SLOPE, LONGEST_PROBE, SURE, Directions, FitSoFar
from bocli.engine.surrogate.surrogate import Surrogate

MOST_PER_PARAMETER = 3
"""How many probes are enough, and how many scouts. What is still in doubt then is lost in the solver's jitter."""
SCOUT_DISTANCE = 0.15
PROMISING_RISE = 20.0
"""Another valley is worth a run if the models put its floor less than this above the best misfit."""
_OUTSIDE = 4.0  # standard errors from the best fit
_MOST_STARTS, _STEPS_TO_A_FLOOR = 3, 5
_HALF_AN_ERROR = 0.25  # of the misfit
_LONGER = 4
_CLOSE = 1.1 * LONGEST_PROBE
_NEW_GROUND = 0.25  # of the distance from the best fit


def expects_better_fit(surrogate: Surrogate, region: Region) -> bool:
    """Whether the search has yet to see every slope, or has a step that would gain half a standard error."""
    dataset = surrogate.dataset
    if (fit := FitSoFar.of(dataset)) is None or lacks_slopes(dataset, int(dataset.done.sum())):
        return True
    return len(local_move(surrogate, region, np.random.default_rng(0), _HALF_AN_ERROR * fit.excess)) > 0


class LastRuns:
    """The probes and scouts that the best fit still calls for."""

    def __init__(self, surrogate: Surrogate, region: Region) -> None:
        self._surrogate, self._region, self._dataset = surrogate, region, surrogate.dataset
        self._fit = FitSoFar.of(surrogate.dataset)

    @cached_property
    def _directions(self) -> Directions:
        assert self._fit is not None
        x = self._dataset.x
        return Directions(self._surrogate, self._region, x[self._fit.row], believed=x[self._dataset.pending])

    def probes(self) -> Array:
        """Points beside the best fit, along the directions whose slopes are in doubt, most doubtful first.

        Once there is none, they are the far ends of a valley that curves, where no trial has been yet.
        """
        dataset, fit = self._dataset, self._fit
        if fit is None or _has_enough(dataset, fit, 0, _CLOSE):
            return dataset.x[:0]
        centre, directions = dataset.x[fit.row], self._directions
        doubtful = [each for each in np.argsort(-directions.doubts, kind="stable") if directions.doubts[each] > SURE]
        points = [dataset.x[:0]]
        for step in directions.probes[doubtful]:
            # The side with less company shows the curvature too. If both have some, a longer step may tell more.
            for reach in (1, _LONGER):
                both = centre + np.outer([reach, -reach], step)
                if len(new := self._on_new_ground(both, _NEW_GROUND * reach * math.hypot(*step))):
                    points.append(new[:1])
                    break
        for path in [] if len(points) > 1 else directions.valley(Z_95 * math.sqrt(fit.excess)):
            points.append(self._on_new_ground(path[-1:], _NEW_GROUND * math.dist(path[-1], centre)))
        return np.vstack(points)

    def scouts(self) -> Array:
        """Points that look for a second valley beside the best fit's, as where two natural frequencies can swap.

        First comes the floor of any that the models show. Then come the sides of each direction that have no trial.
        """
        dataset, fit = self._dataset, self._fit
        if fit is None or _has_enough(dataset, fit, _CLOSE, 2 * SCOUT_DISTANCE):
            return dataset.x[:0]
        axes = self._directions.axes
        sides = self._on_new_ground(dataset.x[fit.row] + SCOUT_DISTANCE * np.vstack([axes, -axes]), SCOUT_DISTANCE / 2)
        return np.vstack([*_other_floors(dataset, fit, self._directions), sides])

    def _on_new_ground(self, u: Array, gap: float) -> Array:
        """The points that are further than `gap` from every trial once they are made valid, the loneliest first."""
        u = self._region.repaired(u.clip(0, 1))
        gaps = cdist(u, self._dataset.x).min(axis=1)
        return np.asarray(u[np.argsort(-gaps, kind="stable")[: (gaps > gap).sum()]])


def _other_floors(dataset: Dataset, fit: FitSoFar, directions: Directions) -> Iterator[Array]:
    """The models' promising minima, where no trial is within a standard error.

    They are sought from the trials whose misfits fall furthest short of what the best fit's slopes would give.
    """
    residuals, axes = directions.residuals, directions.axes[directions.slopes >= LEAST_SLOPE]
    offsets, misfits = dataset.x - residuals.centre, dataset.columns[dataset.problem.objectives[0].name]
    linear = np.sum((offsets @ residuals.jacobian.T) ** 2, axis=1)
    is_alike = ~offsets[:, ~directions.columns].any(axis=1)
    rows = np.flatnonzero(dataset.done & is_alike & (linear > _OUTSIDE**2 * fit.excess))
    for row in rows[np.argsort((misfits[rows] - misfits[fit.row]) / linear[rows], kind="stable")[:_MOST_STARTS]]:
        floor = residuals.descended(dataset.x[row], axes, _STEPS_TO_A_FLOOR)
        if residuals.rise(floor) < PROMISING_RISE * fit.excess and directions.allows(floor[None])[0]:
            (floor,) = dataset.space.snap(floor[None])
            changes = (dataset.x - floor) @ residuals.linearized(floor, np.eye(len(floor)))[1].T
            if np.sum(changes**2, axis=1).min() > fit.excess:
                yield floor


def _has_enough(dataset: Dataset, fit: FitSoFar, nearest: float, farthest: float) -> bool:
    """Whether enough runs have gone between these distances from the best fit since it was found."""
    distances = np.linalg.norm(dataset.x[fit.found :] - dataset.x[fit.row], axis=1)
    count = ((nearest <= distances) & (distances < farthest)).sum()
    return bool(count >= MOST_PER_PARAMETER * (dataset.space.continuous.sum() + 1))

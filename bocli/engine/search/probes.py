"""The end of a calibration: whether its fit is found, and the probes beside it that make its intervals sure."""

import math

import numpy as np

from bocli.engine.arrays import Array
from bocli.engine.search.local_move import local_move
from bocli.engine.search.policy import lacks_slopes
from bocli.engine.space.region import Region
from bocli.engine.surrogate.dataset import Dataset
from bocli.engine.surrogate.model import Z_95
from bocli.engine.surrogate.residuals import LONGEST_PROBE, SURE, Directions, FitSoFar
from bocli.engine.surrogate.surrogate import Surrogate

MOST_PER_PARAMETER = 3
"""How many runs beside the best fit are enough. What is still in doubt then is lost in the solver's jitter."""
_HALF_AN_ERROR = 0.25  # of the misfit
_LONGER = 4
_NEW_GROUND = 0.25  # of the distance from the best fit


def expects_better_fit(surrogate: Surrogate, region: Region) -> bool:
    """Whether the search has yet to see every slope, or has a step that would gain half a standard error."""
    dataset = surrogate.dataset
    if (fit := FitSoFar.of(dataset)) is None or lacks_slopes(dataset, int(dataset.done.sum())):
        return True
    return len(local_move(surrogate, region, np.random.default_rng(0), _HALF_AN_ERROR * fit.excess)) > 0


def probes(surrogate: Surrogate, region: Region) -> Array:
    """Points beside the best fit, along the directions whose slopes are in doubt, most doubtful first.

    Once there is none, they are the far ends of a valley that curves, where no trial has been yet.
    """
    dataset = surrogate.dataset
    if (fit := FitSoFar.of(dataset)) is None or _has_enough(dataset, fit):
        return dataset.x[:0]
    centre = dataset.x[fit.row]
    directions = Directions(surrogate, region, centre, believed=dataset.x[dataset.pending])
    doubtful = [index for index in np.argsort(-directions.doubts, kind="stable") if directions.doubts[index] > SURE]
    points = []
    for step in directions.probes[doubtful]:
        # The side with less company shows the curvature too. If both have some, a longer step may tell more.
        for reach in (1, _LONGER):
            both = (centre + np.outer([reach, -reach], step)).clip(0, 1)
            gaps = np.linalg.norm(both[:, None] - dataset.x, axis=2).min(axis=1)
            if gaps.max() > _NEW_GROUND * reach * np.linalg.norm(step):
                points.append(both[gaps.argmax()])
                break
    for path in [] if points else directions.valley(Z_95 * math.sqrt(fit.excess)):
        gap = np.linalg.norm(dataset.x - path[-1], axis=1).min()
        points += [path[-1]] if gap > _NEW_GROUND * np.linalg.norm(path[-1] - centre) else []
    return region.repaired(np.array(points)) if points else dataset.x[:0]


def _has_enough(dataset: Dataset, fit: FitSoFar) -> bool:
    distances = np.linalg.norm(dataset.x[fit.found :] - dataset.x[fit.row], axis=1)
    return bool((distances < 1.1 * LONGEST_PROBE).sum() >= MOST_PER_PARAMETER * (dataset.space.continuous.sum() + 1))

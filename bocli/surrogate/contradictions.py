"""The test of gradients against the values, which needs no extra run.

Between two nearby trials, the change of a value lies between the changes that their two gradients predict, unless the
slope has a peak on the way.
"""

from collections.abc import Iterator

import numpy as np

from bocli.arrays import Array
from bocli.surrogate.dataset import Observations

LONGEST_STEP = 0.11
"""As a share of the cube's diagonal. Over a longer step, ripples in a right gradient look like a contradiction."""
SLACK = 1.6
"""The factor by which a change may lie outside its two predictions."""
GROSS = 20.0
"""A change this many times larger or smaller than the mean prediction shows a wrong unit, however the two differ."""
NEEDED, OUT_OF = 3, 4
_EARLY_PAIRS, _LEAST_SHARE_OF_RANGE, _MOST_SPREAD = 6, 0.003, 0.5
_MOST_TRIALS = 300


def contradiction(data: Observations, levels: Array) -> str | None:
    """What is wrong with a quantity's gradients, if most of a few pairs of trials in a row disprove them.

    `levels` labels each row of the data set. Only rows with the same label are compared. The pairs whose two
    predictions are alike are tested closely, and all of them for a gross mistake.
    """
    of_alike: list[float | None] = []
    of_all: list[float | None] = []
    for observed, one, other in _informative_pairs(data, levels[data.rows]):
        ratio, spread = 2 * observed / (one + other), abs((one - other) / (one + other))
        of_all.append(None if 1 / GROSS < abs(ratio) < GROSS else ratio)
        if spread < _MOST_SPREAD:
            of_alike.append(None if (1 - spread) / SLACK <= ratio <= (1 + spread) * SLACK else ratio)
        for verdicts in (of_alike, of_all):
            if len(ratios := [each for each in verdicts[-OUT_OF:] if each is not None]) >= NEEDED:
                return _advice(float(np.median(ratios)))
    return None


def _advice(ratio: float) -> str:
    """The likely fault, from the ratio of observed to predicted change.

    Steps along one line cannot tell a wrong scale from a wrong order of the parameters, so both are named.
    """
    if -1.25 < ratio < -0.8:
        return "Their sign seems to be wrong."
    return f"The values change {ratio:.3g} times as much as they predict, so their scale or order may be wrong."


def _informative_pairs(data: Observations, levels: Array) -> Iterator[tuple[float, float, float]]:
    """For each trial and its nearest earlier one, the observed change and the changes that their gradients predict.

    A pair is left out if the step is too long or the change too small.
    """
    has_gradient, columns = data.known_derivatives
    rows = np.flatnonzero(has_gradient)[:_MOST_TRIALS]
    x, y, gradients = data.x[rows], data.y[rows], data.gradients[rows][:, columns]
    errors = data.deviations[rows]
    for later in range(1, len(rows)):
        comparable = (x[:later, ~columns] == x[later, ~columns]).all(axis=1)
        comparable &= levels[rows[:later]] == levels[rows[later]]
        distances = np.where(comparable, np.linalg.norm(x[:later] - x[later], axis=1), np.inf)
        earlier = int(distances.argmin())
        if not 0 < distances[earlier] <= LONGEST_STEP * np.sqrt(columns.sum()):
            continue
        step, ends = (x[later] - x[earlier])[columns], gradients[[earlier, later]]
        (one, other), observed = (ends @ step).tolist(), float(y[later] - y[earlier])
        # Late steps are small, and the solver's noise may be all that they show. The range is in the gradients' unit.
        extent = min(np.ptp(y[: later + 1]), np.abs(gradients[: later + 1]).sum(axis=1).max())
        floor = _LEAST_SHARE_OF_RANGE * extent if later > _EARLY_PAIRS else 0.0
        is_sizeable = abs(one + other) / 2 > max(floor, _likely_error(ends, step))
        is_noise = abs(observed - (one + other) / 2) < 3 * np.hypot(errors[earlier], errors[later])
        if is_sizeable and not is_noise:
            yield observed, one, other


def _likely_error(gradients: Array, step: Array) -> float:
    """How far a sound but inexact gradient may be off along a step. It matters on a step along a contour."""
    return float(0.3 * np.hypot.reduce(gradients.ravel()) / np.sqrt(gradients.size) * np.linalg.norm(step))

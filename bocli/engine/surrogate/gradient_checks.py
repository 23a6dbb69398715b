"""The checks of a solver's gradients: against the trials' values, and against central differences.

The first needs no extra run. Between two nearby trials, the change of a value lies between the changes that their two
gradients predict, unless the slope has a peak on the way. The second, for `check`, runs along a few random directions.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from bocli.engine.arrays import Array
from bocli.engine.surrogate.dataset import Observations
from bocli.problem.given import derivative_name
from bocli.problem.parameters import Real
from bocli.problem.problem import Problem
from bocli.values import Point

LONGEST_STEP = 0.11
"""As a share of the cube's diagonal. Over a longer step, ripples in a right gradient look like a contradiction."""
SLACK = 1.6
"""The factor by which a change may lie outside its two predictions."""
GROSS = 20.0
"""A change this many times larger or smaller than the mean prediction shows a wrong unit, however the two differ."""
NEEDED, OUT_OF = 3, 4
_EARLY_PAIRS, _LEAST_SHARE_OF_RANGE, _MOST_SPREAD = 6, 0.003, 0.5
_MOST_TRIALS = 300

DIRECTIONS = 3
STEP = 0.005
"""The most that a parameter moves each way, as a share of its range."""
TOLERANCE = 0.2
"""The relative difference up to which a gradient passes. The search copes with errors of this size."""
_ATTEMPTS = 200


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


class Finding(Enum):
    AGREES = auto()
    TOO_FLAT = auto()
    WRONG_SIGN = auto()
    WRONG_SCALE = auto()
    WRONG_ORDER = auto()


@dataclass(frozen=True)
class Comparison:
    """One output's `observed` change along each direction, and the change that its gradient `predicted`.

    `typical` is the predicted change along an average direction, and `bends` are the second differences.
    """

    name: str
    observed: Array
    predicted: Array
    typical: float
    bends: Array

    def difference(self, factor: float = 1.0) -> float:
        """The relative difference, with the gradient times `factor`. Directions along a contour do not inflate it."""
        size = max(_rms(self.observed), abs(factor) * max(_rms(self.predicted), 0.7 * self.typical))
        return _rms(self.observed - factor * self.predicted) / (size or 1.0)

    @property
    def factor(self) -> float:
        """The multiple of the gradient that fits best."""
        return float(self.observed @ self.predicted / (self.predicted @ self.predicted or 1.0))

    @property
    def finding(self) -> Finding:
        if self.difference() <= TOLERANCE:
            return Finding.AGREES
        if max(_rms(self.observed), _rms(self.predicted)) <= _rms(self.bends):
            return Finding.TOO_FLAT
        if self.difference(-1) <= TOLERANCE:
            return Finding.WRONG_SIGN
        is_proportional = _rms(self.observed - self.factor * self.predicted) <= TOLERANCE / 2 * _rms(self.observed)
        return Finding.WRONG_SCALE if is_proportional else Finding.WRONG_ORDER


def _rms(values: Array) -> float:
    return float(np.linalg.norm(values) / np.sqrt(len(values)))


def compare(
    problem: Problem, centre: Point, gradients: Mapping[str, float], run: Callable[[Point], Point]
) -> Iterator[Comparison]:
    """A comparison for each output that has `gradients` at the centre. `run` gives the outputs at a point."""
    inactive, rng = problem.inactive(centre), np.random.default_rng(0)
    real = [each for each in problem.parameters if isinstance(each, Real) and each.name not in inactive]
    groups: dict[tuple[Real, ...], list[str]] = {}
    for name in problem.outputs:
        if moved := tuple(each for each in real if derivative_name(name, each.name) in gradients):
            groups.setdefault(moved, []).append(name)
    for moved, names in groups.items():
        pairs = [_pair(problem, centre, moved, rng) for _ in range(DIRECTIONS)]
        results = [[run(point) for point in pair] for pair in pairs]
        steps = np.array([[float(b[each.name]) - float(a[each.name]) for each in moved] for a, b in pairs])
        for name in names:
            terms = steps * [gradients[derivative_name(name, each.name)] for each in moved]
            before, after = np.array([[float(outputs[name]) for outputs in pair] for pair in results]).T
            typical = float(np.sqrt((terms**2).sum(axis=1).mean()))
            bends = before + after - 2 * float(run(centre)[name])
            yield Comparison(name, after - before, terms.sum(axis=1), typical, bends)


def _pair(problem: Problem, point: Point, moved: Sequence[Real], rng: np.random.Generator) -> tuple[Point, Point]:
    """Points on either side of this one, within the bounds.

    On a parameter constraint, the point itself stands in for a side that is not allowed. An equality allows neither
    side, and is then broken by the step.
    """
    for _ in range(_ATTEMPTS):
        shifts = dict(zip(moved, STEP * rng.uniform(0.3, 1, len(moved)) * rng.choice([-1, 1], len(moved)), strict=True))
        before, after = _shifted(point, shifts, -1), _shifted(point, shifts, 1)
        if problem.allows(after):
            return before if problem.allows(before) else point, after
    return before, after


def _shifted(point: Point, shifts: Mapping[Real, float], side: int) -> Point:
    positions = {each: each.position(float(point[each.name])) + side * shift for each, shift in shifts.items()}
    return {**point, **{each.name: each.nearest(each.value_at(position)) for each, position in positions.items()}}

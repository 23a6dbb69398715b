"""How well a calibration knows its parameters: intervals, correlations, and what the data cannot fix.

The covariance is the linear one, (JᵀJ)⁻¹, on each parameter's own scale, as in the NAG Library's routine e04yc.
It grows with the model's error in J, with the way that is left to the least misfit, and
with residuals that the measurements' errors do not explain. An interval also reaches every point that is known to fit
about as well, as along a valley that curves.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.optimize import lsq_linear
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri, ndtri, stdtrit

from bocli.engine.analysis.combination import combination
from bocli.engine.arrays import Array, effective_sizes, one_thread
from bocli.engine.search.policy import may_probe
from bocli.engine.search.probes import expects_better_fit
from bocli.engine.space.region import Region
from bocli.engine.surrogate.residuals import LEAST_SLOPE, SIGNIFICANCE, Directions
from bocli.engine.surrogate.surrogate import Surrogate
from bocli.problem.match import Group, Measurement
from bocli.problem.standing import Standing
from bocli.trial import Trial
from bocli.wording import extra_digits, figure, listed, trial_numbers

STRONG = 0.9
"""The correlation from which two parameters are said to make up for each other."""
_MOST_CORRELATIONS = 10
_NOTABLE_DOUBT, _NOTABLE_WIDENING = 0.2, 1.1
_INVOLVED = 0.05  # a parameter's part in a direction of length 1
_FEWEST_TO_CORRELATE = 8
_FAR = 4.0  # standard deviations
_NUDGE = 1e-6


@dataclass(frozen=True)
class Interval:
    """A parameter's standard deviation and its 95% interval. `bound` is `min` or `max` if it ends at that one."""

    sd: float
    low: float
    high: float
    bound: str = ""

    def cells(self, value: float) -> tuple[str, str, str]:
        """The value, the sd and the interval as text, with as many digits as tell them apart."""
        digits = 3 + extra_digits([self.low, self.high])
        side = f" (its {self.bound} cuts it off)" if self.bound else ""
        return (
            figure(value, digits),
            figure(self.sd, 2),
            f"{figure(self.low, digits)} to {figure(self.high, digits)}{side}",
        )


@dataclass(frozen=True)
class Excess:
    """A factor on the variances that the residuals call for, and the reason, in words that follow "since"."""

    factor: float = 1.0
    reason: str = ""


class Uncertainty:
    """What a calibration knows of the parameters of its best trial.

    `intervals` has each parameter that can vary smoothly there, with None for one that is not fixed. Choices and coarse
    steps are taken as they are.
    """

    def __init__(self, standing: Standing, surrogate: Surrogate) -> None:
        problem, dataset = standing.problem, surrogate.dataset
        assert problem.match is not None and standing.best is not None
        self._standing, self._match, self._best, self._space = standing, problem.match, standing.best, dataset.space
        self._surrogate, self._region = surrogate, Region(dataset.problem, dataset.space)
        self._centre = dataset.space.encode([self._best.parameters])[0]
        with one_thread():
            self._directions = directions = Directions(surrogate, self._region, self._centre, believed=dataset.x[:0])
            # Errors at right angles to the truth make every slope look steeper, so twice their size is taken off.
            slopes = np.sqrt((directions.slopes**2 - (2 * directions.errors) ** 2).clip(0))
            self._is_flat = slopes < LEAST_SLOPE
            self._step, self._gain = self._way_left()
        self._excess = max(self._excesses(), key=lambda each: each.factor, default=Excess())
        # However flat a direction is, the bounds keep the parameters within the unit cube.
        deviations = (math.sqrt(self._excess.factor * self._freedom_factor) / slopes.clip(1e-9)).clip(0, 1)
        self._is_flat = deviations > 1 / LEAST_SLOPE
        self._covariance = directions.axes.T * deviations**2 @ directions.axes + np.outer(self._step, self._step)
        self._columns = {
            axis.name: where.start for axis, where in dataset.space.columns if directions.columns[where.start]
        }
        self.intervals = {name: self._interval(name, column) for name, column in self._columns.items()}

    def _way_left(self) -> tuple[Array, float]:
        """The Gauss-Newton step to the least misfit, as far as the config allows, and what it would gain."""
        directions, centre, space = self._directions, self._centre, self._space
        residuals, axes = directions.residuals, directions.axes[~self._is_flat]
        step, now = np.zeros(len(centre)), residuals.at(centre[None])[0]
        within = axes.T @ axes
        held = 1e3 * directions.slopes.max(initial=0) * (np.eye(len(centre)) - within)  # it keeps to those axes
        matrix, wanted = np.vstack([residuals.jacobian @ within, held]), np.r_[-now, np.zeros(len(centre))]
        # Whole numbers are first taken as real. The real parameters then make up for their rounding.
        for free in (directions.columns, directions.columns & space.real) if len(axes) else ():
            step = np.where(free, 0, space.snap((centre + step)[None])[0] - centre) * directions.columns
            bounds = -centre[free].clip(0), 1 - centre[free].clip(None, 1)
            step[free] = lsq_linear(matrix[:, free], wanted - matrix @ step, bounds, "bvls").x if free.any() else 0
        steps = np.outer([1, 0.5, 0.25, 0.1], step)
        allowed = directions.allows(centre + steps)
        step = steps[allowed.argmax()] * allowed.any()
        gain = float(now @ now - np.sum((now + residuals.jacobian @ step) ** 2))
        return (step, gain) if gain > 0 else (0 * step, 0.0)

    @cached_property
    def _fitted(self) -> int:
        """The number of values that the fit has used up."""
        return int((self._directions.slopes >= LEAST_SLOPE).sum())

    @property
    def _freedom(self) -> float:
        """The degrees of freedom of the least known estimate of a standard deviation."""
        estimated = (group.size for group in self._match.groups if group.is_estimated)
        return min(estimated, default=math.inf) * max(1 - self._fitted / self._match.size, 0.0)

    @property
    def _freedom_factor(self) -> float:
        """Estimated variances are too small by the share of the values that the fit has used, which may be all."""
        if self._freedom == math.inf or math.isnan(self._freedom):
            return 1.0
        return self._match.size / max(self._match.size - self._fitted, 1e-30)

    def residuals(self, measurement: Measurement) -> Array:
        """The best trial's residuals, in the measurement's `units`."""
        simulated = measurement.simulation(self._standing.problem.values(self._best))
        return np.asarray((simulated - measurement.values) / measurement.units)

    def _squares(self, group: Group) -> float:
        return float(sum(np.sum(self.residuals(each) ** 2) for each in group.measurements))

    def estimated_sd(self, measurement: Measurement) -> float | None:
        """The standard deviation that the residuals give a measurement that has no `sd`."""
        group = next(each for each in self._match.groups if measurement in each.measurements)
        if not group.is_estimated or not self._freedom:
            return None
        return float(measurement.units[0] * math.sqrt(self._freedom_factor / group.weight(self._squares(group))))

    def _excesses(self) -> Iterator[Excess]:
        """What speaks against independent errors of the size that `sd` gives. Each finding is beyond chance."""
        for group in self._match.groups:
            squares = self._squares(group)
            freedom = max(group.size * (1 - self._fitted / self._match.size), 1)
            if not group.is_estimated and squares > chdtri(freedom, SIGNIFICANCE):
                factor = squares / freedom
                yield Excess(factor, f"the residuals are {figure(math.sqrt(factor), 2)} times as large as `sd` allows")
            for measurement in (each for each in group.measurements if each.grids):
                residuals = self.residuals(measurement)[measurement.order]
                if (alike := _run_length(residuals)) > 1:
                    factor = group.weight(squares) * float(np.mean(residuals**2)) * alike
                    reason = f"the residuals of {measurement.name} are correlated along the curve"
                    if not group.is_estimated and (size := math.sqrt(np.mean(residuals**2))) > _NOTABLE_WIDENING:
                        reason += f", and {figure(size, 2)} times as large as `sd` allows"
                    yield Excess(factor, reason) if factor > 1 else Excess()

    @property
    def _sigmas(self) -> float:
        """The half width of a 95% interval, in standard deviations."""
        return float(stdtrit(max(self._freedom, 1), 0.975) if self._freedom < math.inf else ndtri(0.975))

    @cached_property
    def _rise_limit(self) -> float:
        """The rise of the misfit at the ends of a 95% interval."""
        rise, freedom = self._sigmas**2 * self._excess.factor, max(self._freedom, 1)
        if freedom < math.inf:  # the misfit is a logarithm
            return min(freedom * self._freedom_factor, self._match.size) * math.log1p(rise / freedom)
        return rise

    def _rise(self, trial: Trial) -> float:
        """How much higher a trial's misfit is than the best one's."""
        problem = self._standing.problem
        return float(problem.costs(trial)[0] - problem.costs(self._best)[0])

    @cached_property
    def _close_trials(self) -> list[Trial]:
        """The trials whose misfits are within the rise limit of a finished fit's."""
        return [each for each in self._standing.feasible if self.is_finished and self._rise(each) <= self._rise_limit]

    @cached_property
    def _valley(self) -> Array:
        """The best trial's point, and those that the models expect to fit as well, beyond the linear intervals."""
        sigmas = self._sigmas * math.sqrt(self._excess.factor * self._freedom_factor)
        with one_thread():
            return np.vstack(
                [self._centre, *(self._directions.valley(sigmas) if self.is_finished and self._freedom else [])]
            )

    @cached_property
    def _as_good(self) -> Array:
        """The points that the intervals must hold: the valley, and the close trials with the best one's choices.

        A trial beyond the linear intervals counts as the floor of another valley, as steep as the best one's. The
        points on either side of it are where that valley's misfit meets the rise limit.
        """
        widths, is_held = self._sigmas * np.sqrt(self._covariance.diagonal()), ~self._directions.columns
        points = [self._valley]
        for trial in self._close_trials:
            (u,) = self._space.encode([trial.parameters])
            if (u == self._centre)[is_held].all() and (np.abs(u - self._centre) > widths + _NUDGE).any():
                reach = widths * math.sqrt(1 - self._rise(trial) / self._rise_limit)
                points += [u - reach, u + reach]
        return np.vstack(points)

    def _interval(self, name: str, column: int) -> Interval | None:
        if name in self._unfixed:
            return None
        centre, deviation = self._centre[column], math.sqrt(self._covariance[column, column])
        reached = np.r_[centre + self._sigmas * deviation * np.array([-1, 1]), self._as_good[:, column]]
        ends = np.array([reached.min(), reached.max()])
        if ends[0] <= 0 and ends[1] >= 1:
            return None
        low, high = self._values(column, ends.clip(0, 1)).tolist()
        bound = "min" if ends[0] <= 0 else "max" if ends[1] >= 1 else ""
        return Interval(deviation * self._rate(column), low, high, bound)

    def _values(self, column: int, u: Array) -> Array:
        return self._space.axes[int(self._space.parameter_of[column])].values(u[:, None])

    def _rate(self, column: int) -> float:
        """The derivative of a parameter by its encoded column."""
        return float(np.ptp(self._values(column, self._centre[column] + _NUDGE * np.array([-0.5, 0.5])))) / _NUDGE

    @cached_property
    def _flat_part(self) -> Array:
        """The projection onto the directions that the data cannot fix."""
        axes = self._directions.axes[self._is_flat]
        return np.asarray(axes.T @ axes)

    @cached_property
    def _unfixed(self) -> list[str]:
        """The parameters that take part in a flat direction, and owe most of their variance to it."""
        parts, variances = self._flat_part.diagonal(), self._covariance.diagonal()
        is_loose = (parts > _INVOLVED**2) & (parts > variances / 2)
        return [name for name, column in self._columns.items() if is_loose[column]]

    @cached_property
    def correlations(self) -> dict[str, dict[str, float]]:
        """The correlation of each pair of parameters that have intervals."""
        names = [name for name, interval in self.intervals.items() if interval and interval.sd]
        columns = [self._columns[name] for name in names]
        covariance = self._covariance[np.ix_(columns, columns)]
        deviations = np.sqrt(covariance.diagonal())
        rows = (covariance / np.outer(deviations, deviations)).clip(-1, 1).tolist()
        return {name: dict(zip(names, row, strict=True)) for name, row in zip(names, rows, strict=True)}

    @cached_property
    def is_finished(self) -> bool:
        """Whether the fit leaves only noise and is within a standard error of the least, or else the search is done."""
        if self.explains_the_data and self._gain <= 1 and not self._is_flat.any():
            return True
        with one_thread():
            return not expects_better_fit(self._surrogate, self._region)

    @property
    def explains_the_data(self) -> bool:
        return self._excess.factor < _NOTABLE_WIDENING**2

    def remarks(self) -> Iterator[str]:
        """Whole sentences on what limits the answer."""
        widening = figure(math.sqrt(self._excess.factor), 2)
        if not self.is_finished:
            yield "The fit is not finished: more runs should lower the misfit. Until then the intervals are rough."
        elif not self.explains_the_data:
            yield (
                f"The model does not explain the data, since {self._excess.reason}. The intervals are {widening} times "
                "as wide for that, and the values may be biased."
            )
            if not may_probe(self._surrogate.dataset, math.inf):
                yield "A better fit may yet lie elsewhere, and more runs would look for it."
        if self._freedom == 0:
            yield "There are too few measurements to estimate their sd, so there are no intervals. Give `sd` in match."
        else:
            yield from self._on_unfixed()
        if self.is_finished and (self._directions.doubts[~self._is_flat] > _NOTABLE_DOUBT).any():
            yield "The intervals are wider than the data demand, since few runs lie near the best trial."
        if rivals := self._rivals():
            names = listed(list(dict.fromkeys(name for _, own in rivals for name in own)), 8)
            yield f"Other values of {names} fit about as well, in {trial_numbers([each.id for each, _ in rivals])}."

    def cells(self) -> dict[str, tuple[str, str, str]]:
        """Each parameter's value, sd and interval as text."""
        values = {name: float(self._best.parameters[name]) for name in self.intervals}
        return {
            name: interval.cells(values[name]) if interval else (figure(values[name]), "", "not fixed")
            for name, interval in self.intervals.items()
        }

    def on_correlations(self) -> str:
        """A sentence that lists the strong correlations, or "" if there is none."""
        pairs = [
            (self.correlations[first][second], first, second) for first, second in combinations(self.correlations, 2)
        ]
        ranked = sorted(pairs, key=lambda pair: -abs(pair[0]))
        strong = [f"{first} and {second} ({size:+.2f})" for size, first, second in ranked if abs(size) >= STRONG]
        return f"Strong correlations: {listed(strong, _MOST_CORRELATIONS)}." if strong else ""

    def _on_unfixed(self) -> Iterator[str]:
        """A sentence for each set of parameters that are not fixed, and that make up for each other."""
        names = [name for name, interval in self.intervals.items() if interval is None]
        columns = [self._columns[name] for name in names]
        flat = self._flat_part[np.ix_(columns, columns)]
        count, sets = connected_components(np.abs(flat) > _INVOLVED / 2, directed=False)
        directions = self._directions
        is_known = (directions.doubts <= _NOTABLE_DOUBT) | (directions.slopes + 2 * directions.errors < LEAST_SLOPE)
        is_sure = self.is_finished and is_known[self._is_flat].all()
        opening = "The data cannot fix" if is_sure else "As far as these runs show, the data cannot fix"
        alone = []
        for members in (np.flatnonzero(sets == index) for index in range(count)):
            own, (parts, axes) = [names[each] for each in members], np.linalg.eigh(flat[np.ix_(members, members)])
            if len(own) == 1 or parts[0] > 0.5:
                alone += own
            elif (parts < 0.5).sum() == 1:
                yield f"{opening} {_and(own)} separately, but only {self._combination(own, axes[:, 0], axes[:, -1])}."
            elif (parts > 0.5).sum() == 1:
                rising = [name for name, part in zip(own, axes[:, -1] * axes[0, -1], strict=True) if part > 0]
                others = [name for name in own if name not in rising]
                change = f"{_and(rising)} can rise against {_and(others)}" if others else "they can all rise together"
                yield f"{opening} {_and(own)} separately, since {change} with no effect."
            else:
                yield f"{opening} {_and(own)} separately, since they make up for each other."
        if alone:
            yield f"{opening} {_and(alone)} within the bounds."

    def _combination(self, names: Sequence[str], fixed: Array, flat: Array) -> str:
        """What changes along the `fixed` direction of these parameters' columns, and not along the `flat` one."""

        def residuals(rows: Array) -> Array:
            points = [{**self._best.parameters, **dict(zip(names, row, strict=True))} for row in rows.tolist()]
            return self._directions.residuals.at(self._space.encode(points))

        values = np.array([float(self._best.parameters[name]) for name in names])
        rates = np.array([self._rate(self._columns[name]) for name in names])
        return combination(names, values, fixed / rates, flat * rates, residuals)

    def _rivals(self) -> list[tuple[Trial, list[str]]]:
        """The trials that fit about as well as the best, each with its parameters that lie far from its valley."""
        found, far = [], _FAR * np.sqrt(self._covariance.diagonal()) + _NUDGE
        for trial in self._close_trials:
            is_far = np.abs(self._space.encode([trial.parameters]) - self._valley).min(axis=0) > far
            names = [axis.name for axis, where in self._space.columns if is_far[where].any()]
            if names := [name for name in names if self.intervals.get(name, True)]:
                found.append((trial, names))
        return found


def uncertainty_of(standing: Standing, surrogate: Surrogate) -> Uncertainty | None:
    """None unless the study is a calibration that has a best trial, and another to compare it with."""
    problem = standing.problem
    if (
        not problem.is_calibration
        or standing.best is None
        or len(surrogate.observations(problem.objectives[0].name)) < 2
    ):
        return None
    return Uncertainty(standing, surrogate)


def _run_length(residuals: Array) -> float:
    """How many neighbouring residuals are worth one independent one. It is 1 unless their likeness is beyond chance."""
    count, squares = len(residuals), residuals @ residuals
    if count < _FEWEST_TO_CORRELATE or residuals[1:] @ residuals[:-1] <= -ndtri(SIGNIFICANCE) * squares / math.sqrt(
        count
    ):
        return 1.0
    return float(count / effective_sizes(residuals[:, None])[0])


def _and(names: Sequence[str]) -> str:
    return listed(names, 8) if len(names) == 1 or len(names) > 8 else f"{', '.join(names[:-1])} and {names[-1]}"

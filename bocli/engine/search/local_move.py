"""The local move: a step that solves the user's own problem on local models, within a descent's trust region.

The descents, each with its best trial and its trust radius, are replayed from the trials at every step. So nothing is
stored, a resumed study goes on exactly as it would have, and a trial from any source counts.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from bocli.engine.arrays import Array
from bocli.engine.search.policy import is_structured, lacks_slopes
from bocli.engine.search.terms import non_dominated
from bocli.engine.space.region import SAME_POINT, Region
from bocli.engine.surrogate.dataset import Dataset
from bocli.engine.surrogate.feasibility import SURE_SIGMAS
from bocli.engine.surrogate.fitting import NEAR_PER_COLUMN, Ball
from bocli.engine.surrogate.residuals import FitSoFar, Residuals
from bocli.engine.surrogate.surrogate import Surrogate
from bocli.expressions.expression import Expression

FIRST_RADIUS, LARGEST_RADIUS, LEAST_RADIUS = 0.15, 0.5, 1e-4
"""As shares of the cube's diagonal."""
FIRST_RADIUS_OF_A_FIT = 0.25
"""A model of residuals holds further than one of a score."""
GROWTH, SHRINKAGE = 2.0, 0.6
"""The radius after a success and after a failure, in lengths of the step."""
PENALTY = 2.0
"""A broken constraint's weight in the merit, where it and the cost are each measured by their slopes."""
_FOR_SLOPES = 5

NEAR_SHARE = 0.6
"""The share of the trials that a trust region holds, as far as the local models do."""
HOPEFUL_SIGMAS, CROWDED_SIGMAS = 1.0, 2.0
"""By how many standard deviations a hopeful model is better than the mean: usually, and beside running trials."""
LEAST_GAIN = 1e-6
"""The least hope that is worth a run, as a share of what the study has gained."""
LEAST_MISFIT_GAIN, LEAST_MISFIT_SHARE = 0.05, 0.001
"""The same for a calibration: a fifth of a standard error, and a share of the misfit beyond that of noise."""
_SLACK_PRICE = 100.0
_CLEARANCE = 1e-5  # inside each limit, in units of its change over the radius
_CRASH_RADII = 4
_FEWEST_TO_STALL = 5
_AIMS, _BEYOND_THE_ENDS = 5, 1.3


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
        first = FIRST_RADIUS_OF_A_FIT if dataset.problem.is_calibration else FIRST_RADIUS
        allowed = region.contains(dataset.x)
        costs = np.where(allowed & dataset.done & ~dataset.coarse & np.isfinite(costs), costs, np.inf)
        self._penalties = _penalties(dataset, costs, cost_gradients)
        self.merits = np.nan_to_num(costs + self._penalties, nan=np.inf, posinf=np.inf)
        self._sets_radius = dataset.searched | np.isfinite(cost_gradients).any(axis=1)
        self._all: list[Descent] = []
        for row in np.flatnonzero(~dataset.pending & ~dataset.coarse).tolist():
            if descent := self.owner(self._x[row]):
                self._extend(descent, row)
            elif np.isfinite(self.merits[row]):
                self._all.append(Descent(first * self._diagonal, [row]))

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

    def has_stalled(self, descent: Descent, least_gain: float) -> bool:
        """Whether the steps of a descent that knows all its slopes have long gained less than this, as in jitter."""
        width = self._dataset.space.width
        steps = width + _FEWEST_TO_STALL  # some may have been probes
        return len(descent.centres) > width + 1 + steps and bool(
            self.merits[descent.centres[-1 - steps]] - self.merits[descent.centre] < least_gain
        )

    def _distance(self, row: int, other: int) -> float:
        return math.dist(self._x[row], self._x[other])

    def owner(self, point: Array) -> Descent | None:
        """The descent that a trial continues: the best or the newest, whichever is nearer, if it is within reach."""
        claims = [
            (math.dist(point, self._x[each.centre]), each) for each in ((self.best, self._all[-1]) if self._all else ())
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


class Boldness(NamedTuple):
    """How hard a descent resists short steps, which teach little where ripples or mesh noise hide the slope.

    The trust region goes at least `reach` of the way to its nearer trials. A step within the share `short` of the
    radius is taken again on hopeful models. Bold steps break limits. With a gradient or a curve, any step tells.
    """

    reach: float
    short: float

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        if dataset.gradients or dataset.problem.is_calibration:
            return cls(reach=0.0, short=0.0)
        return cls(reach=0.4, short=0.1) if is_structured(dataset) else cls(reach=1.0, short=0.3)


def local_move(
    surrogate: Surrogate, region: Region, rng: np.random.Generator, least_gain: float | None = None
) -> Array:
    """The next point of the first descent that still promises a gain, as (1, width). With none, it is (0, width).

    With a `least_gain` in the objective's units, only the best descent counts, and only if it promises that much.
    """
    dataset = surrogate.dataset
    aim = Aim.of(dataset, rng)
    costs, gradients = aim.costs(dataset)
    descents = Descents(dataset, region, costs, gradients)
    patience = 3 if np.isfinite(gradients).any() else dataset.space.width + 3
    for descent in descents.promising(patience)[: None if len(aim.units) == 1 and least_gain is None else 1]:
        first = costs[np.isfinite(costs)][:10]
        least = least_gain or LEAST_GAIN * abs(np.quantile(first, 0.2) - costs[descent.centre])
        if fit := FitSoFar.of(dataset, descent.centre):
            least = least_gain or LEAST_MISFIT_GAIN + LEAST_MISFIT_SHARE * fit.scale * (1 - 1 / fit.excess)
            if descents.has_stalled(descent, least):
                continue
        ball = _trust_region(dataset, descent)
        subproblem = Subproblem(surrogate, Surrogate(dataset, surrogate.spec, ball), region, aim, ball)
        points = subproblem.next_point(least, bool(dataset.feasible[descent.centre]))
        if len(points) and lacks_slopes(dataset, len(dataset.x)):
            points = _sidestep(points[0], ball, dataset, region, rng)
        if fit and len(points) and descent is not descents.best and descents.owner(points[0]) is descents.best:
            continue  # it would only find the same fit again
        if len(points) and cdist(points, dataset.x, "chebyshev").min() > SAME_POINT:
            return points
    return dataset.x[:0]


def _trust_region(dataset: Dataset, descent: Descent) -> Ball:
    """The descent's ball. It is widened towards the nearer trials, up to the first radius.

    On ripples or mesh noise steps fail by chance, and the radius alone would shrink until no slope could be seen.
    """
    centre, width = dataset.x[descent.centre].clip(0, 1), dataset.space.width
    distances = np.sort(np.linalg.norm(dataset.x[dataset.done] - centre, axis=1))
    reach = min(distances[min(int(NEAR_SHARE * len(distances)), NEAR_PER_COLUMN * width)], FIRST_RADIUS * width**0.5)
    return Ball(centre, max(descent.radius, Boldness.of(dataset).reach * reach))


def _sidestep(point: Array, ball: Ball, dataset: Dataset, region: Region, rng: np.random.Generator) -> Array:
    """The point, moved at right angles to all the trials so far, so that its run also shows a new slope."""
    free, both = region.space.continuous, np.tile(point, (2, 1))
    unseen = null_space((dataset.x[~dataset.crashed] - ball.centre)[:, free])
    direction = unseen @ rng.standard_normal(unseen.shape[1])
    length = 2 / 3 * min(FIRST_RADIUS * np.sqrt(free.sum()), ball.radius)
    both[:, free] += np.outer([1, -1], length * direction / np.linalg.norm(direction))
    return region.repaired(both[[np.abs(both - both.clip(0, 1)).sum(axis=1).argmin()]])


@dataclass(frozen=True)
class Aim:
    """The cost of a local move: the largest of (sign · objective − origin) / unit over the objectives.

    On a Pareto front that is a weighted Chebyshev scalarization, whose optimum is where the front meets the diagonal
    through the `origins`.
    """

    origins: Array
    units: Array

    @classmethod
    def of(cls, dataset: Dataset, rng: np.random.Generator, spanning: Array | None = None) -> Self:
        """For a front, the one of a few random aims that lies farthest from the designs that it has.

        The aims cover the front of the `spanning` rows, which are the feasible ones by default.
        """
        count, all_costs = len(dataset.problem.optimized), _costs(dataset)
        is_known, own = np.isfinite(all_costs).all(axis=1), dataset.feasible if dataset.feasible.any() else dataset.done
        if count == 1 or not (own := own & is_known).any():
            return cls(np.zeros(count), np.ones(count))
        front = non_dominated(costs := all_costs[own if spanning is None else own | (spanning & is_known)])
        units = np.select(
            [np.ptp(front, axis=0) > 0, np.ptp(costs, axis=0) > 0], [np.ptp(front, axis=0), np.ptp(costs, axis=0)], 1.0
        )
        places = (non_dominated(all_costs[own]) - front.min(axis=0)) / units
        aims = _BEYOND_THE_ENDS * (rng.dirichlet(np.ones(count), _AIMS) - 1 / count)
        farthest = cdist(aims, places - places.mean(axis=1, keepdims=True)).min(axis=1).argmax()
        return cls(front.min(axis=0) + units * aims[farthest], units)

    def costs(self, dataset: Dataset) -> tuple[Array, Array]:
        """Each row's cost, and its gradient, with NaN where either is unknown."""
        scaled, unknown = (_costs(dataset) - self.origins) / self.units, np.full(dataset.x.shape, np.nan)
        gradients = np.array([dataset.gradients.get(each.name, unknown) for each in dataset.problem.optimized])
        worst = scaled.argmax(axis=1)
        return scaled.max(axis=1), gradients[worst, np.arange(len(worst))] / self.units[worst, None]


def _costs(dataset: Dataset) -> Array:
    return np.column_stack([each.sign * dataset.columns[each.name] for each in dataset.problem.optimized]).clip(
        -1e300, 1e300
    )


class Effort(NamedTuple):
    """When SLSQP ends: after so many `steps`, at a `tolerance`, or at its first iterate past so many `evaluations`."""

    steps: int
    tolerance: float
    evaluations: float = math.inf


FULL_EFFORT = Effort(50, 1e-6)


class _SpentError(Exception):
    """Ends SLSQP, which has no limit of its own on evaluations. Its argument is the last iterate."""


class _Solution(NamedTuple):
    """A point, how much it lowers the cost, and how much of the centre's breach of the limits it leaves."""

    point: Array
    gain: float
    breach: float


class Subproblem:
    """The least cost within a ball, under the limits. Each worst case is taken apart into its smooth branches.

    A *piece* is one branch of a cost or limit, as (side · value − level) / unit. It holds a model's confidence by
    moving the outputs the way that hurts it most, as the first-order reliability method does. The pieces come
    from the `local` models, and SLSQP solves on them. It also keeps the `margins` positive.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        local: Surrogate,
        region: Region,
        aim: Aim,
        ball: Ball,
        effort: Effort = FULL_EFFORT,
        margins: Sequence[Expression] = (),
    ) -> None:
        dataset, self._region, self._ball, self._effort = surrogate.dataset, region, ball, effort
        self._shortest = Boldness.of(dataset).short * ball.radius
        wanted = [
            (Expression.of_name(each.name), each.sign, origin, unit, 0.0)
            for each, origin, unit in zip(dataset.problem.optimized, aim.origins, aim.units, strict=True)
        ]
        for each in dataset.outcome_constraints:
            levels = [(side, level) for side, level in ((1, each.high), (-1, -each.low)) if np.isfinite(level)]
            wanted += [(each.quantity, side, level, 1.0, local.sigmas(each)) for side, level in levels]
        wanted += [(each, -1, 0.0, 1.0, 0.0) for each in margins]
        formulas = [local.formula(quantity) for quantity, *_ in wanted]
        branches = [formula.branches(side) for formula, (_, side, *_) in zip(formulas, wanted, strict=True)]
        counts = list(map(len, branches))
        self._sides, self._levels, self._units, self._sigmas = np.repeat(
            [each[1:] for each in wanted], counts, axis=0
        ).T
        self._is_cost = np.repeat(np.arange(len(wanted)) < len(aim.units), counts)
        model = local.model_of(local.together(formulas, [each for own in branches for each in own]))
        self._sides *= model.sign
        pending = dataset.x[dataset.pending & (cdist(dataset.x, [ball.centre])[:, 0] < 2 * ball.radius)]
        self._is_crowded, self._composite = len(pending) > 0, model.kriging_believer(pending).composite
        is_near = cdist(dataset.x, [ball.centre])[:, 0] < _CRASH_RADII * ball.radius
        self._crashes = surrogate.crash_model if (dataset.crashed & is_near).sum() >= 2 else None
        self._directions = self._composite.worst_directions(ball, self._sides)
        knows_slopes = dataset.problem.is_calibration and not lacks_slopes(dataset, len(dataset.x))
        self._residuals = Residuals(local, ball.centre, dataset.x[:0]) if knows_slopes else None
        self._misfit: Callable[[Array], tuple[float, Array]] | None = None

    def next_point(self, least_gain: float, is_feasible: bool) -> Array:
        """The step as (1, width), or (0, width) if even hopeful models promise less than `least_gain` and no repair."""
        if self._residuals and is_feasible and not self._is_crowded and self._residuals.linear_gain() < least_gain / 2:
            return self._ball.centre[None][:0]  # at the least misfit, SLSQP would take hundreds of steps to say so
        hopeful = np.where(self._sigmas < SURE_SIGMAS, -HOPEFUL_SIGMAS, self._sigmas)
        beside_others = np.where(self._is_cost, -CROWDED_SIGMAS, self._sigmas)
        found = self._solve_whole(beside_others if self._is_crowded else self._sigmas)
        is_short = np.linalg.norm(found.point - self._ball.centre) < self._shortest
        if is_feasible and (is_short or found.gain <= least_gain) and not self._residuals:
            found = self._solve_whole(hopeful)
        is_worthless = found.gain <= least_gain if is_feasible else found.breach > 0.99
        if self._residuals and not is_worthless and not self._is_crowded:
            self._misfit = self._residuals.discounted(found.point - self._ball.centre)
            discounted = self._solve_whole(self._sigmas)
            found = discounted if np.abs(discounted.point - self._ball.centre).max() > SAME_POINT else found
        return self._region.repaired(found.point[None])[: 0 if is_worthless else 1]

    def best_point(self, cost_sigmas: float) -> Array:
        """The solution as (1 or 0, width), whatever it promises, if the cost comes out so many deviations high."""
        return self._region.repaired(self._solve_whole(np.where(self._is_cost, cost_sigmas, self._sigmas)).point[None])

    def _solve_whole(self, sigmas: Array) -> _Solution:
        """Whole numbers are first taken as real. The real parameters then make up for their rounding."""
        space, centre = self._region.space, self._ball.centre
        found = self._solve(centre, space.ordered, sigmas)
        if (space.ordered & ~space.real).any():
            return self._solve(np.where(space.real, centre, space.snap(found.point[None])[0]), space.real, sigmas)
        return found

    def _pieces(self, u: Array, sigmas: Array) -> tuple[Array, Callable[[], Array]]:
        """The pieces' values (pieces,) at one point. Crashes are one more limit.

        Their gradients come on request, since a line search needs none.
        """
        values, pullback = np.zeros(1), None
        if len(sigmas) > 1 or not self._misfit:
            copies = np.tile(u, (len(sigmas), 1))
            outcomes, pullback = self._composite.outcomes(copies, (sigmas[:, None] * self._directions)[None])
            values = (self._sides * outcomes[0].diagonal() - self._levels) / self._units
        if self._misfit:
            values[0], misfit_gradient = self._misfit(u)
        if self._crashes:
            mean, _, crash_pullback = self._crashes.latent.moments(u[None])
            values = np.append(values, mean)

        def gradients() -> Array:
            rows = pullback(np.diag(self._sides / self._units)[None]) if pullback else np.zeros((1, len(u)))
            if self._misfit:
                rows[0] = misfit_gradient
            if self._crashes:
                rows = np.vstack([rows, crash_pullback(np.ones((1, 1)), np.zeros((1, 1)))])
            return np.asarray(rows * self._region.space.active(u[None]))

        return np.nan_to_num(values, nan=1e300).clip(-1e300, 1e300), gradients

    def _solve(self, start: Array, free: Array, sigmas: Array) -> _Solution:
        """The best point that differs from `start` in the `free` columns, by SLSQP.

        Its variables are the step in units of the radius, a bound on the costs, and a slack that the limits share. So
        where they cannot all hold, the step breaks them least.
        """
        region, (centre, radius, _), count = self._region, self._ball, int(free.sum())
        at_centre, gradients = self._pieces(centre, 0 * sigmas)
        is_cost = np.pad(self._is_cost, (0, len(at_centre) - len(sigmas)))
        leading = int(np.where(is_cost, at_centre, -np.inf).argmax())
        units = radius * np.hypot.reduce(np.abs(gradients()), axis=1)
        units = np.where(units > 0, units, np.abs(at_centre) + 1e-100)
        units, offsets = np.where(is_cost, units[leading], units), is_cost * at_centre[leading]
        bounding = np.column_stack([is_cost, ~is_cost]).astype(float)

        def point(variables: Array) -> Array:
            u = start.copy()
            u[free] += radius * variables[:count]
            return u.clip(0, 1)

        @lru_cache(maxsize=1)
        def scaled(step: bytes) -> tuple[Array, Callable[[], Array]]:
            """Taking the arcsinh tames an output that spans decades."""
            values, gradients = self._pieces(point(np.frombuffer(step)), sigmas)
            values = (values - offsets) / units + _CLEARANCE * ~is_cost
            return np.arcsinh(values), lambda: radius * gradients()[:, free] / (units * np.hypot(1, values))[:, None]

        def margins(variables: Array) -> Array:
            step = variables[:count]
            return np.append(bounding @ variables[count:] - scaled(step.tobytes())[0], 1 - step @ step)

        def slopes(variables: Array) -> Array:
            if scaled.cache_info().misses > self._effort.evaluations:
                raise _SpentError(variables.copy())
            step = variables[:count]
            return np.vstack([np.hstack([-scaled(step.tobytes())[1](), bounding]), np.r_[-2 * step, 0, 0]])

        prices, variables = np.r_[np.zeros(count), 1, _SLACK_PRICE], np.zeros(count + 2)
        at_start = scaled(variables[:count].tobytes())[0]
        variables[count:] = at_start[is_cost].max(), at_start[~is_cost].max(initial=0)
        if count:
            bounds = [*zip(-start[free] / radius, (1 - start[free]) / radius, strict=True), (None, None), (0, None)]
            constraints = [
                {"type": "ineq", "fun": margins, "jac": slopes},
                *region.for_slsqp(point, start, free, radius, 2),
            ]
            options = {"maxiter": self._effort.steps, "ftol": self._effort.tolerance}
            solver = {"method": "SLSQP", "constraints": constraints, "options": options}
            try:
                with np.errstate(over="ignore", invalid="ignore"):  # on a degenerate model its iterates may diverge
                    found = minimize(prices.dot, variables, jac=lambda _: prices, bounds=bounds, **solver).x
            except _SpentError as spent:
                (found,) = spent.args
            variables = np.nan_to_num(found)
        step = variables[:count] / max(1.0, float(np.linalg.norm(variables[:count])))
        values, breach = scaled(step.tobytes())[0], np.arcsinh(at_centre / units)[~is_cost].max(initial=0)
        gain = -np.sinh(values[is_cost].max().clip(None, 100)) * units[leading]
        return _Solution(
            point(step), float(gain), float(values[~is_cost].max(initial=0) / breach) if breach > 0 else 0.0
        )

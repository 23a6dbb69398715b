"""Statistics of a model under a normal scatter of the parameters, by quasi-Monte Carlo.

A *cloud* is a weighted sample of the parts that are made to one design. Its deviates are fixed, so a statistic is a
smooth function of the design. A statistic's *error* is how far it would move if the model were one standard deviation
off at every point of the cloud, each in the direction that hurts.
"""

import ast
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from bocli.engine.arrays import Array, in_blocks, sobol_uniform
from bocli.engine.space.encoding import Scale
from bocli.engine.space.rules import Rules, as_constraint
from bocli.engine.surrogate.dataset import Dataset
from bocli.engine.surrogate.model import Model
from bocli.engine.surrogate.surrogate import Surrogate
from bocli.expressions.expansion import Statistic
from bocli.expressions.expression import Expression
from bocli.problem.constraints import EQUALITY_TOLERANCE, Constraint
from bocli.problem.parameters import Choice
from bocli.problem.problem import Tolerance

_POINTS_AT_ONCE = 1024
_MOST_PAIRS_OF_DRAWS = 8
_NUDGE = 1e-7
_LEAST_SHARE = 1e-3  # of its value, to which a parameter on a log scale can fall

_PILOT_SIGMAS, _LONGEST_SHIFT = 2.0, 6.0
_FEWEST_FOR_A_LIMIT = 16
_LEAST_RISK = 0.003  # of the nearest limit's, for a limit to get points of its own
_WIDE_INDEX = 3.0
_BANDWIDTH = 1.0  # over the root of the cloud's size
_SMOOTH_BANDWIDTH = 0.3
_TIE, _FARTHEST = 40.0, 1e3  # in bandwidths
_BISECTIONS = 32

_logsumexp = np.logaddexp.reduce  # SciPy's takes several times as long on a small cloud


@lru_cache(maxsize=16)
def sobol_normals(count: int, size: int) -> Array:
    """Fixed standard normal deviates (count, size)."""
    return np.asarray(ndtri(sobol_uniform(count, size).clip(1e-9, 1 - 1e-9)))


@lru_cache(maxsize=16)
def _balanced_normals(count: int, size: int) -> Array:
    """Deviates in opposite pairs, whose covariance is as near the identity as their number allows."""
    left, _, right = np.linalg.svd(sobol_normals(count // 2, size), full_matrices=False)
    half = left @ right
    half /= np.sqrt(np.mean(half**2, axis=0))
    return np.vstack([half, -half])


class Scattering:
    """Turns designs into the encoded points of the parts that are made to them. `columns` are those that scatter."""

    def __init__(self, dataset: Dataset, scatter: Mapping[str, Tolerance]) -> None:
        self._space, ranges = (
            dataset.space,
            [each for each in dataset.problem.parameters if not isinstance(each, Choice)],
        )
        self._scattering = [(each, Scale(each), scatter[each.name]) for each in ranges if each.name in scatter]
        self.columns = {axis.name: where for axis, where in dataset.space.columns if axis.name in scatter}

    def points(self, u: Array, normals: Array) -> Array:
        """The points (m · n, width) that lie `normals` (m or 1, n, columns) deviations from the designs (m, width)."""
        points = u[:, None].repeat(normals.shape[1], axis=1)
        for index, (parameter, scale, sd) in enumerate(self._scattering):
            column = self.columns[parameter.name].start
            values = scale.from_unit(u[:, [column]])
            made = values + sd.size * (np.abs(values) if sd.relative else 1.0) * normals[..., index]
            points[..., column] = scale.to_unit(np.maximum(made, _LEAST_SHARE * values) if parameter.log else made)
        return self._space.canonical(points.reshape(-1, u.shape[1]))

    def pulled_back(self, u: Array, normals: Array, gradients: Array) -> Array:
        """The gradient by the designs, from those by their points."""
        rates = (self.points(u + _NUDGE * self._space.ordered, normals) - self.points(u, normals)) / _NUDGE
        return np.asarray((gradients * rates).reshape(len(u), -1, u.shape[1]).sum(axis=1))


class Estimate(NamedTuple):
    """A statistic's `value` and `error` (m,) at some designs, and the pullback of weights on both to the designs.

    `influence` (m · n, parts) has its derivative by each part at each of the clouds' `points`.
    """

    value: Array
    error: Array
    pullback: Callable[[Array, Array], Array]
    points: Array
    influence: Array


class _Cloud:
    """The `values` and `deviations` (m, n, parts) that a model gives at the points around some designs."""

    def __init__(self, model: Model, scattering: Scattering, u: Array, normals: Array) -> None:
        self._scattering, self._u, self._normals, self._sign = scattering, u, normals, model.sign
        self._points = scattering.points(u, normals)
        sources = len(model.formula.outputs) + len(model.composite.corrections)
        count = 2 * min(max(sources, 1), _MOST_PAIRS_OF_DRAWS)
        draws, self._pulls = zip(
            *(replace(each, count=count).draws(self._points) for each in model.samples), strict=True
        )
        drawn = self._sign * np.vstack(draws).reshape(-1, len(u), normals.shape[1], len(model.formula.quantities))
        is_known = np.isfinite(drawn)
        self.has_value, drawn = is_known.any(axis=0), np.where(is_known, drawn, 0.0).clip(-1e150, 1e150)
        self._shares = is_known / is_known.sum(axis=0).clip(1)
        self.values = (self._shares * drawn).sum(axis=0)
        self._offsets = drawn - self.values
        self.deviations = np.sqrt((self._shares * self._offsets**2).sum(axis=0))

    def estimate(self, value: Array, by_values: Array, by_deviations: Array | float = 0.0) -> Estimate:
        """The estimate of a statistic that has these derivatives by the values and the deviations."""

        def pullback(on_value: Array, on_error: Array) -> Array:
            on_values = on_value[:, None, None] * by_values
            on_deviations = on_value[:, None, None] * by_deviations + on_error[:, None, None] * np.abs(by_values)
            on_draws = self._shares * (on_values + on_deviations * self._offsets / self.deviations.clip(1e-300))
            by_sample = self._sign * on_draws.reshape(len(self._pulls), -1, len(self._points), on_draws.shape[-1])
            on_points = np.sum([pull(each) for pull, each in zip(self._pulls, by_sample, strict=True)], axis=0)
            return self._scattering.pulled_back(self._u, self._normals, on_points)

        error = (np.abs(by_values) * self.deviations).sum(axis=(1, 2))
        return Estimate(value, error, pullback, self._points, by_values.reshape(len(self._points), -1))


class Estimator(ABC):
    """One statistic as a function of the design. `model` has the quantities that it is made of, which are its *parts*.

    A cloud's `size` is a power of two, from 32 up.
    """

    def __init__(self, model: Model, scattering: Scattering) -> None:
        self.model, self._scattering, self._least_share = model, scattering, 0.0

    @property
    def unit(self) -> float:
        """A typical difference between its values."""
        return float(self.model.spreads.max())

    def believing(self, u: Array) -> Self:
        """The estimator whose model believes its own mean at these points."""
        other = copy(self)
        other.model = self.model.kriging_believer(u)
        return other

    def smoothed(self) -> Self:
        """The estimator with a wide bandwidth. That is biased where a limit bends, but its gradient can be followed."""
        other = copy(self)
        other._least_share = _SMOOTH_BANDWIDTH
        return other

    @abstractmethod
    def at(self, u: Array, size: int) -> Estimate: ...

    def values(self, u: Array, size: int) -> Array:
        """The values and the errors (2, m) at any number of designs."""
        return np.hstack([self.at(block, size)[:2] for block in in_blocks(u, max(_POINTS_AT_ONCE // size, 1))])


class Moment(Estimator):
    """The mean or the standard deviation of the only part, over the points where it has a value."""

    def __init__(self, model: Model, scattering: Scattering, is_spread: bool) -> None:
        super().__init__(model, scattering)
        self._is_spread = is_spread

    def at(self, u: Array, size: int) -> Estimate:
        cloud = _Cloud(self.model, self._scattering, u, _balanced_normals(size, len(self._scattering.columns))[None])
        weights = cloud.has_value / cloud.has_value.sum(axis=1, keepdims=True).clip(1)
        value = mean = (weights * cloud.values).sum(axis=1, keepdims=True)
        if self._is_spread:
            value = np.sqrt((weights * (cloud.values - mean) ** 2).sum(axis=1, keepdims=True))
            # Where the model is flat, its error may hide a spread as large as itself.
            weights = weights * np.divide(cloud.values - mean, value, out=np.ones(weights.shape), where=value > 0)
        return cloud.estimate(np.where(cloud.has_value.any(axis=(1, 2)), value.ravel(), np.nan), weights)


class _Tail(Estimator):
    """A statistic that hangs on the few points where a part, which is a *margin*, falls below 0.

    Half of the cloud is drawn around the likeliest such point of the nearest limits, a quarter as the parts are made,
    and a quarter more widely. That is importance sampling, as the manual of the R package mistral gives it under FORM,
    but from a mixture. The last of the scatter is not drawn, but taken through the margin's slope. So the count of
    points that fail has a gradient, and the model's own variance simply adds to that of this *bandwidth*.
    """

    def _pilot(self, u: Array) -> tuple[Array, Array, Array]:
        """Each margin (m, parts), its gradient (m, parts, columns) by the deviates, and a slope that has its bend."""
        steps = _PILOT_SIGMAS * np.eye(len(self._scattering.columns))
        points = self._scattering.points(u, np.vstack([0 * steps[:1], steps, -steps])[None])
        values = self.model.sign * self.model.composite.means(points).reshape(len(u), 2 * len(steps) + 1, -1)
        values = values.clip(-1e150, 1e150).transpose(0, 2, 1)
        up, down = np.split(np.nan_to_num(values[..., 1:] - values[..., :1]) / _PILOT_SIGMAS, 2, axis=2)
        return np.nan_to_num(values[..., 0]), (up - down) / 2, np.sqrt((up**2 + down**2).sum(axis=2) / 2)

    def _cloud(
        self, u: Array, margins: Array, gradients: Array, slopes: Array, size: int
    ) -> tuple[_Cloud, Array, Array]:
        """The cloud, its points' log weights (m, n), and the bandwidth (m, n, parts) of each margin there."""
        normals, log_weights = _mixture(margins, gradients, size)
        share = max(_BANDWIDTH / math.sqrt(size), self._least_share)
        cloud = _Cloud(self.model, self._scattering, u, normals * math.sqrt(1 - share**2))
        widths = np.hypot(np.hypot(share * slopes, self.model.composite.least_deviations)[:, None], cloud.deviations)
        return cloud, log_weights, widths


def _mixture(margins: Array, gradients: Array, size: int) -> tuple[Array, Array]:
    """Deviates (m, size, columns) and their log weights, for margins (m, parts) that have these gradients."""
    (designs, parts, columns), lengths = gradients.shape, np.linalg.norm(gradients, axis=2).clip(1e-150)
    count = min(max(2 ** math.ceil(math.log2(parts)), 2), size // _FEWEST_FOR_A_LIMIT)
    indexes, rows = margins / lengths, np.arange(designs)[:, None]
    risks = log_ndtr(-np.abs(indexes).clip(None, _FARTHEST))
    relevant = (risks >= risks.max(axis=1, keepdims=True) + math.log(_LEAST_RISK)).sum(axis=1, keepdims=True)
    ranks = np.arange(2 * count) % count * relevant.clip(1, count) // count
    nearest = np.argsort(np.abs(indexes), axis=1, kind="stable")[rows, ranks]
    directions = (gradients / lengths[..., None])[rows, nearest]
    distances = indexes[rows, nearest].clip(-_LONGEST_SHIFT, _LONGEST_SHIFT) * (np.arange(2 * count) < count)
    shifts = -distances[..., None] * directions
    scales = np.repeat([1.0, 1.0, 1.0, math.sqrt(1 + _WIDE_INDEX**2 / columns)], count // 2)
    # A reflection lays each block's first coordinate along its direction, where evenness counts most.
    mirrors = np.eye(columns)[0] + np.where(directions[..., :1] < 0, -directions, directions)
    mirrors = (mirrors / np.linalg.norm(mirrors, axis=2, keepdims=True))[:, :, None]
    blocks = sobol_normals(size, columns).reshape(2 * count, -1, columns)
    blocks = blocks - 2 * (blocks * mirrors).sum(axis=3, keepdims=True) * mirrors
    normals = (shifts[:, :, None] + scales[:, None, None] * blocks).reshape(designs, size, columns)
    squares = (normals**2).sum(axis=2)
    apart = squares[..., None] - 2 * normals @ shifts.transpose(0, 2, 1) + (shifts**2).sum(axis=2)[:, None]
    log_weights = -squares / 2 - _logsumexp(-apart / (2 * scales**2) - columns * np.log(scales), axis=2)
    return normals, log_weights - _logsumexp(log_weights, axis=1, keepdims=True)


class Chance(_Tail):
    """The reliability index Φ⁻¹(p), for the chance p that all the constraints hold. Unlike p, it never levels off.

    A constraint whose quantity has no value is broken.
    """

    unit = 1.0

    def __init__(
        self, surrogate: Surrogate, scattering: Scattering, constraints: Sequence[Constraint], calibrate: bool = False
    ) -> None:
        dataset = surrogate.dataset
        self._rules, parts, self._sides = Rules(dataset.problem, constraints), list[list[Expression]](), list[int]()
        for comparison in self._rules.comparisons:
            formula = dataset.formula(_margin(comparison, dataset))
            self._sides.append(-1 if len(formula.branches(-1)) > 1 else 1)
            parts.append(formula.branches(self._sides[-1]))
        self._ends = list(pairwise(accumulate(map(len, parts), initial=0)))
        self._ties = np.repeat(
            [-_TIE if each.strict else _TIE for each in self._rules.comparisons], list(map(len, parts))
        )
        formula = dataset.formula(*(each for own in parts for each in own))
        super().__init__(surrogate.model_of(formula, calibrate), scattering)

    def at(self, u: Array, size: int) -> Estimate:
        cloud, log_weights, widths = self._cloud(u, *self._pilot(u), size)
        margins = cloud.values + self._ties * self.model.composite.least_deviations
        scores = np.where(cloud.has_value, margins / widths, -_FARTHEST).clip(-_FARTHEST, _FARTHEST)
        is_deciding = self._deciding(scores.reshape(-1, scores.shape[2])).reshape(scores.shape)
        deciding = (scores * is_deciding).sum(axis=2)
        holds, fails = (_logsumexp(log_weights + log_ndtr(side * deciding), axis=1) for side in (1, -1))
        index = np.where(holds < fails, 1, -1) * ndtri_exp(np.minimum(holds, fails))
        densities = np.exp(log_weights + (index[:, None] ** 2 - deciding**2) / 2)
        by_values = densities[..., None] * (is_deciding & cloud.has_value) / widths
        return cloud.estimate(index, by_values, -by_values * scores * cloud.deviations / widths)

    def margins(self, design: Array, index: float) -> list[Expression]:
        """The parts that have to be positive, each less `index` times the deviation that it has near this design."""
        one_broken = 1 - 2 * np.eye(len(self._ties))
        is_needed, slopes = (one_broken * self._deciding(one_broken)).sum(axis=1) < 0, self._pilot(design[None])[2][0]
        return [
            Expression.of_tree(ast.BinOp(part.tree, ast.Sub(), ast.Constant(index * slope)))
            for part, slope, needed in zip(self.model.formula.quantities, slopes.tolist(), is_needed, strict=True)
            if needed
        ]

    def _deciding(self, scores: Array) -> Array:
        """A mask (points, parts) of the one margin that decides at each point whether all the constraints hold."""
        pairs = zip(self._ends, self._sides, strict=True)
        leading = np.column_stack(
            [start + (side * scores[:, start:end]).argmax(axis=1) for (start, end), side in pairs]
        )
        comparisons = self._rules.deciding(np.take_along_axis(scores, leading, axis=1))
        return np.asarray(np.take_along_axis(leading, comparisons[:, None], axis=1) == np.arange(scores.shape[1]))


def _margin(comparison: Constraint, dataset: Dataset) -> Expression:
    """How far a comparison is from being broken. An equality has no such distance, and gets ½ or −½."""
    (quantity,), low, high = dataset.formula(comparison.quantity).quantities, comparison.low, comparison.high
    if not math.isfinite(low):
        return Expression.of_tree(ast.BinOp(ast.Constant(high), ast.Sub(), quantity.tree))
    margin: ast.expr = ast.BinOp(quantity.tree, ast.Sub(), ast.Constant(low))
    if comparison.equality:
        tolerance = ast.Constant(EQUALITY_TOLERANCE * max(abs(low), 1))
        holds = ast.Compare(ast.Call(ast.Name("abs"), [margin], []), [ast.LtE()], [tolerance])
        margin = ast.BinOp(holds, ast.Sub(), ast.Constant(0.5))
    return Expression.of_tree(margin)


class Quantile(_Tail):
    """The value that a quantity stays below with the chance `share`: the limit that would give just that chance."""

    def __init__(self, surrogate: Surrogate, scattering: Scattering, quantity: Expression, share: float) -> None:
        self._side, self._risk = (1 if share >= 0.5 else -1), min(share, 1 - share)
        branches = surrogate.dataset.formula(quantity).branches(self._side)
        margins = (Expression.of_tree(ast.BinOp(ast.Constant(-self._side), ast.Mult(), each.tree)) for each in branches)
        super().__init__(surrogate.model_of(surrogate.dataset.formula(*margins)), scattering)

    def at(self, u: Array, size: int) -> Estimate:
        margins, gradients, slopes = self._pilot(u)
        guess = (-ndtri(self._risk) * slopes - margins).max(axis=1, keepdims=True)
        cloud, log_weights, widths = self._cloud(u, margins + guess, gradients, slopes, size)
        weights = np.exp(log_weights) * cloud.has_value.all(axis=2)
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-300)
        low = (-cloud.values - _LONGEST_SHIFT * widths).min(axis=(1, 2), keepdims=True)
        high = (-cloud.values + _LONGEST_SHIFT * widths).max(axis=(1, 2), keepdims=True)
        for _ in range(_BISECTIONS):
            limit = (low + high) / 2
            scores = (cloud.values + limit) / widths
            is_low = (weights * ndtr(-scores.min(axis=2))).sum(axis=1)[:, None, None] > self._risk
            low, high = np.where(is_low, (limit, high), (low, limit))
        is_deciding = (scores.argmin(axis=2)[..., None] == np.arange(scores.shape[2])) & (weights[..., None] > 0)
        logs = np.where(is_deciding, np.log(weights.clip(1e-300))[..., None] - scores**2 / 2 - np.log(widths), -1e300)
        by_values = -self._side * np.exp(logs - _logsumexp(logs, axis=(1, 2), keepdims=True))
        value = np.where(weights.any(axis=1), self._side * limit.ravel(), np.nan)
        return cloud.estimate(value, by_values, -by_values * scores * cloud.deviations / widths)


def estimator_of(surrogate: Surrogate, scattering: Scattering, statistic: Statistic) -> Estimator:
    if statistic.kind == "chance":
        return Chance(surrogate, scattering, [as_constraint(statistic.argument)])
    if statistic.kind == "quantile":
        return Quantile(surrogate, scattering, statistic.argument, statistic.share)
    model = surrogate.model_of(surrogate.dataset.formula(statistic.argument))
    return Moment(model, scattering, is_spread=statistic.kind == "spread")

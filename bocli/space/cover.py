"""Branch and prune: boxes that cover the feasible region, from bisection and interval arithmetic.

A box is dropped only where the constraints are false throughout it. So a complete cover with no box proves that no
point is allowed, and one with few points lists all that may be.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bocli.arrays import Array
from bocli.problem.columns import ColumnArithmetic
from bocli.problem.evaluation import Evaluator
from bocli.problem.expression import Expression
from bocli.space.encoding import Axis, DiscreteAxis, OneHotAxis, Space
from bocli.space.projection import Projector
from bocli.space.rules import names_behind

_FINEST = 2.0**-24  # a real parameter is not split below this share of its range
_MOST_SPLITS = 400
_BEAM = 1000
_SLACK = 1e-8  # of a margin's typical size; more than rounding, and than the tolerance of an equality
_RISING = ("sum", "mean", "min", "max", "sqrt", "exp", "log", "log10", "floor", "ceil")


@dataclass(frozen=True)
class Cover:
    """Boxes from `low` to `high`, each (boxes, parameters): value numbers if discrete, else unit coordinates.

    A `complete` cover holds every allowed point. Any other is a random selection of small boxes that may hold some.
    """

    space: Space
    low: Array
    high: Array
    complete: bool

    @property
    def _sizes(self) -> Array:
        """How many values each box has of each parameter."""
        discrete = np.array([isinstance(axis, DiscreteAxis) for axis in self.space.axes])
        return np.where(discrete, self.high - self.low + 1, np.where(self.high > self.low, np.inf, 1.0))

    def points(self, most: int) -> Array | None:
        """Every point of a complete cover, encoded, unless there are more than `most`."""
        with np.errstate(over="ignore"):
            if not self.complete or self._sizes.prod(axis=1).sum() > most:
                return None
        sizes = self._sizes.astype(np.int64)
        counts = sizes.prod(axis=1)
        boxes = np.repeat(np.arange(len(counts)), counts)
        numbers = np.arange(len(boxes)) - (np.cumsum(counts) - counts)[boxes]
        strides = np.cumprod(sizes, axis=1) // sizes
        return self._encoded(self.low[boxes] + numbers[:, None] // strides[boxes] % sizes[boxes])

    def random(self, count: int, rng: np.random.Generator) -> Array:
        """Encoded points, each from a random box."""
        boxes = rng.integers(len(self.low), size=count) if len(self.low) else np.empty(0, dtype=int)
        low, high, sizes = self.low[boxes], self.high[boxes], self._sizes[boxes]
        uniform = rng.random(low.shape)
        finite = np.isfinite(sizes)
        return self._encoded(low + np.where(finite, np.floor(uniform * (high - low + 1)), uniform * (high - low)))

    def _encoded(self, coordinates: Array) -> Array:
        columns = [_columns(axis, each) for axis, each in zip(self.space.axes, coordinates.T, strict=True)]
        return self.space.canonical(np.hstack(columns))


def cover(region: Projector, effort: int) -> Cover:
    """Bisects the parameters that the constraints and conditions depend on, the widest first.

    `effort` limits the number of boxes times the size of the problem. Past it, only a random beam is followed.
    """
    problem, space = region.problem, region.space
    expressions = [
        *(each.quantity for each in region.constraints),
        *(each.when for each in problem.conditions.values()),
    ]
    deciding = names_behind(problem, expressions)
    discrete = np.array([isinstance(axis, DiscreteAxis) for axis in space.axes])
    spans = np.array([axis.count - 1 if isinstance(axis, DiscreteAxis) else 1 for axis in space.axes], dtype=float)
    # Nothing is known of a choice until it is a single one, so choices are split first.
    weights = [(axis.name in deciding) * (1e9 if isinstance(axis, OneHotAxis) else 1) for axis in space.axes]
    most, complete, rng = effort // (len(space.axes) + len(region.constraints)), True, np.random.default_rng(0)
    low, high = _pruned(region, deciding, np.zeros((1, len(spans))), spans[None].copy())
    for _ in range(_MOST_SPLITS):
        widths = np.where(high - low > _FINEST, high - low, 0) * weights / np.maximum(spans, 1)
        rows = np.flatnonzero(widths.any(axis=1))
        if not len(rows):
            break
        axes = widths[rows].argmax(axis=1)
        middles = (low[rows, axes] + high[rows, axes]) / 2
        upper_low, upper_high = low[rows], high[rows]
        upper_low[np.arange(len(rows)), axes] = np.where(discrete[axes], np.floor(middles) + 1, middles)
        high[rows, axes] = np.where(discrete[axes], np.floor(middles), middles)
        low, high = _pruned(region, deciding, np.vstack([low, upper_low]), np.vstack([high, upper_high]))
        if len(low) > most:
            most, complete = min(most, _BEAM), False
            kept = rng.choice(len(low), most, replace=False)
            low, high = low[kept], high[kept]
    return Cover(space, low, high, complete)


def _columns(axis: Axis, coordinates: Array) -> Array:
    return axis.at(coordinates) if isinstance(axis, DiscreteAxis) else coordinates[:, None]


def _pruned(region: Projector, names: set[str], low: Array, high: Array) -> tuple[Array, Array]:
    """The boxes that may hold an allowed point. A parameter that is inactive throughout one keeps one value."""
    problem, arithmetic, values = region.problem, _IntervalArithmetic(), dict[str, _Interval]()
    for axis, *ends in zip(region.space.axes, low.T, high.T, strict=True):
        values[axis.name] = _Interval(*(axis.values(_columns(axis, each)) for each in ends))
        if isinstance(axis, OneHotAxis):
            values[axis.name] = _exact_where(ends[0] == ends[1], values[axis.name].low)
    indexes = {name: index for index, name in enumerate(values)}
    for name in (*problem.condition_order, *(name for name in problem.derived if name in names)):
        if name in problem.derived:
            values[name] = arithmetic.bounds(problem.derived[name], values)
        else:
            active, index = arithmetic.bounds(problem.conditions[name].when, values), indexes[name]
            high[:, index] = np.where((active.low == 0) & (active.high == 0), low[:, index], high[:, index])
            values[name] = arithmetic.select(active, values[name], _lifted(problem.conditions[name].otherwise))
    is_false = np.zeros((len(low), len(region.rules.comparisons)))
    for index, (comparison, spread) in enumerate(zip(region.rules.comparisons, region.spreads, strict=True)):
        least, greatest = (np.asarray(each, dtype=float) for each in arithmetic.bounds(comparison.quantity, values))
        slack = _SLACK * max(spread, abs(comparison.low) if comparison.equality else 0)
        with np.errstate(invalid="ignore"):  # an infinite value against a missing bound
            gap = np.maximum(comparison.low - greatest, least - comparison.high)
        is_false[:, index] = gap >= 0 if comparison.strict else gap > slack
    kept = ~(region.rules.cheapest_branch(is_false) & (is_false > 0)).any(axis=1)
    return low[kept], high[kept]


class _Interval(NamedTuple):
    """Bounds over each box. They are equal where the value is known exactly, and `high` is NaN where nothing is."""

    low: Any
    high: Any


def _lifted(value: Any) -> _Interval:
    return value if isinstance(value, _Interval) else _Interval(value, value)


def _exact_where(is_known: Any, value: Any) -> _Interval:
    value = np.asarray(value)
    return _Interval(value, np.where(is_known, value.astype(object) if value.dtype.kind == "U" else value, np.nan))


class _IntervalArithmetic:
    """Bounds on sums, products and monotonic functions. Anything else is known only where its operands are.

    Rounding is monotonic, so bounds that are computed in floating point hold for results that are.
    """

    def bounds(self, expression: Expression, values: Mapping[str, _Interval]) -> _Interval:
        with np.errstate(all="ignore"):
            try:
                return _lifted(Evaluator(self, values).value(expression.tree))
            except (TypeError, ValueError, ArithmeticError):
                return _Interval(np.nan, np.nan)

    def operate(self, operation: ast.AST, *operands: Any) -> _Interval:
        intervals = list(map(_lifted, operands))
        is_monotonic: Any = isinstance(operation, ast.Add | ast.Sub | ast.Mult | ast.USub)  # in each operand
        if isinstance(operation, ast.Div):
            is_monotonic = np.multiply(*intervals[1]) > 0
        elif isinstance(operation, ast.Pow):
            is_monotonic = intervals[0].low > 0
        return self._bounded(
            lambda *each: ColumnArithmetic().operate(operation, *each), intervals, is_monotonic, product(*intervals)
        )

    def call(self, function: str, *arguments: Any) -> _Interval:
        intervals = list(map(_lifted, arguments))
        is_rising = function in _RISING and (function != "log" or len(arguments) == 1)
        return self._bounded(
            lambda *each: ColumnArithmetic().call(function, *each), intervals, is_rising, zip(*intervals, strict=True)
        )

    def _bounded(
        self, function: Callable[..., Any], intervals: list[_Interval], is_monotonic: Any, corners: Any
    ) -> _Interval:
        """Where the function is monotonic, its extremes are among those at the `corners`."""
        is_known = reduce(np.logical_and, (np.asarray(each.low == each.high) for each in intervals))
        if not np.any(is_monotonic):
            return _exact_where(is_known, function(*(each.low for each in intervals)))
        ends = [np.asarray(function(*each), dtype=float) for each in corners]
        return _Interval(reduce(np.minimum, ends), np.where(is_known | is_monotonic, reduce(np.maximum, ends), np.nan))

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> _Interval:
        return self.select(_lifted(condition), _lifted(if_true()), _lifted(if_false()))

    def select(self, test: _Interval, yes: _Interval, no: _Interval) -> _Interval:
        low, high = (np.where(test.low, *ends) for ends in zip(yes, no, strict=True))
        return _Interval(low, _exact_where(test.low == test.high, high).high)

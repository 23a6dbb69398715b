"""The data set: all that the engine knows of a study, as arrays with one row per trial."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bocli.engine.arrays import Array
from bocli.engine.space.encoding import Space
from bocli.engine.surrogate.curves import Curves
from bocli.engine.surrogate.formula import Formula, takes_as_flag
from bocli.expressions.expression import Expression
from bocli.problem.given import derivative_name
from bocli.problem.parameters import Real, Stepped
from bocli.problem.problem import Problem

_LARGEST_DRAWN = 1e30

Quantity = str | Expression
"""An output or derived value by name, or the expression that a constraint bounds."""


def as_expression(quantity: Quantity) -> Expression:
    return Expression.of_name(quantity) if isinstance(quantity, str) else quantity


@dataclass(frozen=True)
class Observations:
    """The training data of one quantity: its values `y` (n,) at the encoded points `x` (n, width).

    `rows` are their indexes in the data set. `error_bars` (n,) are the values' own standard deviations, or 0.
    `gradients` (n, width) are by the encoded columns, with NaN for a derivative that is unknown. `noise` is the
    standard deviation that the config gives this quantity, if it does. `sign` is −1 for an objective that is maximized.
    """

    name: str
    rows: Array
    x: Array
    y: Array
    error_bars: Array
    gradients: Array
    noise: float | None = None
    sign: int = 1

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, indexes: Array) -> "Observations":
        arrays = {name: getattr(self, name)[indexes] for name in ("rows", "x", "y", "error_bars", "gradients")}
        return replace(self, **arrays)

    @property
    def costs(self) -> Array:
        """The values, signed so that lower is better. Adding zero turns −0.0 into 0.0, which has other bytes."""
        return np.asarray((self.sign * self.y).clip(-1e300, 1e300) + 0.0)

    @property
    def deviations(self) -> Array:
        """All that is known of each value's standard deviation."""
        return np.asarray(np.hypot(self.error_bars, self.noise or 0.0))

    @cached_property
    def known_derivatives(self) -> tuple[Array, Array]:
        """Masks of the rows and columns whose derivatives are used: the largest block in which all are known."""
        known = np.isfinite(self.gradients)
        if not known.any():
            return np.zeros(len(self), dtype=bool), np.zeros(self.x.shape[1], dtype=bool)
        patterns = np.unique(known, axis=0)
        rows = [known[:, pattern].all(axis=1) for pattern in patterns]
        largest = int(np.argmax([each.sum() * pattern.sum() for each, pattern in zip(rows, patterns, strict=True)]))
        return np.asarray(rows[largest]), patterns[largest]


class Correction(Protocol):
    """What is uncertain about one quantity's values, once coarse results have been corrected to the last level."""

    def deviation(self, u: Array) -> Array:
        """The standard deviation of the correction at each point."""

    def covariance(self, u: Array) -> Array:
        """Its covariance among the points."""

    def left_out(self, u: Array) -> tuple[Array, Array]:
        """How the correction would change without each design's own last-level run, and its deviation then."""


@dataclass(frozen=True)
class OutcomeConstraint:
    """`low <= quantity <= high`: all the constraints on one quantity that is known only after a run."""

    quantity: Expression
    low: float
    high: float


@dataclass(frozen=True)
class Progress:
    """How far the study is: the budget that it has `spent`, and how many trials were `designed` without a model.

    `starts` are the numbers of the trials at the config's start points.
    """

    spent: int
    designed: int
    starts: tuple[int, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """A table with a row for each trial whose point can be encoded, in the order of the trial numbers `ids`.

    `x` is (n, width), and every other array is (n,). `columns` holds each quantity's values, with NaN where a row has
    none, and `error_bars` their standard deviations, with 0 where none is given. A model is trained on the rows that
    have a value, whatever their state. The boolean masks give that state: `done` rows gave a result, whole or partial,
    `crashed` ones failed, and `pending` ones have no result yet. A rejected or dropped row is none of these. Only a
    `feasible` row can be the best.

    `gradients` is empty unless a trial has one, and then holds an (n, width) array for each quantity. It leaves out
    the gradients of the outputs in `contradictions`, which says what is wrong with each. The designs of the
    `repeatable` trials may be proposed again, since their results do not stand. The `searched` rows were proposed by a
    model. In a study with levels, `coarse` marks the rows whose values have been corrected to the last level, and
    `correction` gives the uncertainty of that by a quantity's name. The formulas of `by_level` depend on the level.
    The `problem` has no curves, and `curves` says which of its outputs stand for them.
    """

    problem: Problem
    space: Space
    progress: Progress
    ids: Array
    x: Array
    columns: Mapping[str, Array]
    error_bars: Mapping[str, Array]
    done: Array
    crashed: Array
    pending: Array
    feasible: Array
    searched: Array
    coarse: Array
    correction: Callable[[str], Correction] | None = None
    gradients: Mapping[str, Array] = field(default_factory=dict)
    contradictions: Mapping[str, str] = field(default_factory=dict)
    repeatable: frozenset[int] = frozenset()
    by_level: frozenset[str] = frozenset()
    curves: Curves = field(default_factory=Curves)

    def observations(self, quantity: Quantity) -> Observations:
        name = as_expression(quantity).text
        rows = np.flatnonzero(np.isfinite(self.columns[name]))
        x, y, error_bars = self.x[rows], self.columns[name][rows], self.error_bars[name][rows]
        gradients = self.gradients[name][rows] if self.gradients else np.broadcast_to(np.nan, x.shape)
        sign = next((each.sign for each in self.problem.objectives if each.name == name), 1)
        return Observations(name, rows, x, y, error_bars, gradients, stated_noise(self.problem, name), sign)

    def select(self, rows: Array) -> "Dataset":
        """The data set with only these rows."""
        arrays = ("ids", "x", "done", "crashed", "pending", "feasible", "searched", "coarse")
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            error_bars={name: column[rows] for name, column in self.error_bars.items()},
            gradients={name: each[rows] for name, each in self.gradients.items()},
            **{name: getattr(self, name)[rows] for name in arrays},
        )

    def formula(self, *quantities: Quantity) -> Formula:
        return Formula(self.problem, self.space, list(map(as_expression, quantities)), self.whole)

    @cached_property
    def whole(self) -> frozenset[str]:
        """The quantities that cannot be modelled from their parts.

        A row may have the value without its parts, as in a table of ratios, or the noise may be stated for the value.
        Its formula may name the level, take an output for a flag, or give values so large that draws would overflow.
        """
        whole, problem = set(self.by_level), self.problem
        for quantity in quantities_of(problem):
            name, column = quantity.text, self.columns[quantity.text]
            expression, has_value = problem.derived.get(name, quantity), np.isfinite(column)
            parts = [each for each in expression.mentions if each in problem.measured and each != name]
            lacks_parts = any(np.isnan(self.columns[each][has_value]).any() for each in parts if each in self.columns)
            is_unfit = takes_as_flag(expression, parts) or (np.abs(column[has_value]) > _LARGEST_DRAWN).any()
            is_misfit = problem.match is not None and name == problem.match.name  # its residuals are always needed
            if parts and has_value.any() and not is_misfit and (lacks_parts or is_unfit or problem.noise.get(name)):
                whole.add(name)
        return frozenset(whole)

    @cached_property
    def output_names(self) -> list[str]:
        """The names that can be predicted: the objectives, then every other measured number that has a value."""
        names = (name for name in predictable_names(self.problem) if name not in self.curves.hidden)
        return [name for name in names if self.observations(name)]

    @cached_property
    def outcome_constraints(self) -> list[OutcomeConstraint]:
        """One for each constrained quantity that has a value, with the tightest of its bounds."""
        merged: dict[str, OutcomeConstraint] = {}
        for constraint in self.problem.constraints:
            if constraint.on_outputs:
                earlier = merged.get(constraint.quantity.text, constraint)
                low, high = max(earlier.low, constraint.low), min(earlier.high, constraint.high)
                merged[constraint.quantity.text] = OutcomeConstraint(constraint.quantity, low, high)
        return [each for name, each in merged.items() if np.isfinite(self.columns[name]).any()]

    @cached_property
    def ranking(self) -> tuple[Array, Array]:
        """The feasible points and their costs, best first. A cost is the first objective times its sign."""
        objective = self.problem.optimized[0]
        costs = (objective.sign * self.columns[objective.name][self.feasible]).clip(-1e300, 1e300)
        order = np.argsort(costs, kind="stable")
        return self.x[self.feasible][order], costs[order]


def stated_noise(problem: Problem, name: str) -> float | None:
    """The standard deviation that is stated for a name. It is 0 for a value that is derived from exact ones alone."""
    if name in problem.noise:
        stated = problem.noise[name]
        return None if isinstance(stated, str) else stated
    if problem.noise and name in problem.derived:
        inputs = problem.measured.intersection(problem.derived[name].mentions)
        if all(stated_noise(problem, each) == 0 for each in inputs):
            return 0.0
    return None


def predictable_names(problem: Problem) -> list[str]:
    """The objectives, the outputs, and the values that are derived from outputs."""
    derived = [name for name in problem.derived if name in problem.measured]
    return list(dict.fromkeys([*(objective.name for objective in problem.objectives), *problem.outputs, *derived]))


def quantities_of(problem: Problem) -> list[Expression]:
    """All that has a column: what can be predicted or is constrained, and what that is measured from."""
    named = [*map(Expression.of_name, predictable_names(problem))]
    named += [each.quantity for each in problem.constraints if each.on_outputs]
    inputs = problem.with_inputs(name for each in named for name in each.mentions) & problem.measured
    return list(dict.fromkeys([*named, *map(Expression.of_name, sorted(inputs))]))


def encoded_gradients(
    dataset: Dataset, results: Sequence[Mapping[str, float | str]], given: Sequence[Mapping[str, float]]
) -> dict[str, Array]:
    """Each column's gradients as (rows, width), from the derivatives that each row was given. The rest are NaN."""
    problem = dataset.problem
    ranges = {each.name: each for each in problem.parameters if isinstance(each, Real | Stepped)}
    columns = [where.start for axis, where in dataset.space.columns if axis.name in ranges]
    gradients = {name: np.full(dataset.x.shape, np.nan) for name in dataset.columns}
    for row, values in enumerate(results):
        if given[row] and values.keys() >= ranges.keys():
            rates = np.array([_per_unit(parameter, float(values[name])) for name, parameter in ranges.items()])
            inactive = np.isin(list(ranges), list(problem.inactive(values)))
            for output in values.keys() & problem.outputs:
                slopes = np.array([given[row].get(derivative_name(output, name), np.nan) for name in ranges])
                gradients[output][row, columns] = np.where(inactive & np.isfinite(slopes).any(), 0.0, slopes * rates)
    return gradients


def _per_unit(parameter: Real | Stepped, value: float) -> float:
    """The derivative of a parameter by its encoded column."""
    return value * math.log(parameter.top / parameter.low) if parameter.log else parameter.top - parameter.low


def with_formulas(
    dataset: Dataset, columns: Mapping[str, Array], gradients: Mapping[str, Array], rows: Array
) -> Dataset:
    """The data set with other values and gradients of its outputs, from which those of each formula follow.

    A formula's values change only in the masked `rows`. If there are any, one that is modelled whole is left as it is.
    """
    columns, gradients = dict(columns), dict(gradients)
    for quantity in quantities_of(dataset.problem):
        formula = dataset.formula(quantity)
        if formula.is_bare and not rows.any():
            formula = Formula(dataset.problem, dataset.space, [quantity])
        if formula.outputs and not formula.is_bare:
            values, pullback = formula.evaluate(dataset.x, {name: columns[name] for name in formula.outputs})
            if quantity.text not in dataset.whole:
                columns[quantity.text] = np.where(
                    rows & np.isfinite(columns[quantity.text]), values[:, 0], columns[quantity.text]
                )
            if gradients:
                total, by_output = pullback(np.ones(values.shape))
                for name, factor in by_output.items():  # a factor of zero hides an unknown gradient
                    total += np.where(factor[:, None], factor[:, None] * gradients[name], 0.0)
                gradients[quantity.text] = np.where(np.isfinite(total + values), total, np.nan)
    return replace(dataset, columns=columns, gradients=gradients)

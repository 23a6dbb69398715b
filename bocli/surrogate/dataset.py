"""The data set: all that the engine knows of a study, as arrays with one row per trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bocli.arrays import Array
from bocli.problem.expression import Expression
from bocli.problem.problem import Problem
from bocli.space.encoding import Space

Quantity = str | Expression
"""Something that is modelled: an output or derived value by name, or the expression that a constraint bounds."""


def quantity_name(quantity: Quantity) -> str:
    return quantity if isinstance(quantity, str) else quantity.text


@dataclass(frozen=True)
class Observations:
    """The training data of one quantity: its values `y` (n,) at the encoded points `x` (n, width).

    `rows` are their indexes in the data set. `error_bars` (n,) are the values' own standard deviations, or 0.
    `noise` is the standard deviation that the config gives this quantity by name, if it does. `gradients` (n, width)
    are by the encoded columns, with NaN for a derivative that is unknown.
    """

    rows: Array
    x: Array
    y: Array
    error_bars: Array
    gradients: Array
    noise: float | None = None

    def __len__(self) -> int:
        return len(self.rows)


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
    `repeatable` trials may be proposed again, since their results do not stand.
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
    gradients: Mapping[str, Array] = field(default_factory=dict)
    contradictions: Mapping[str, str] = field(default_factory=dict)
    repeatable: frozenset[int] = frozenset()

    def observations(self, quantity: Quantity) -> Observations:
        name = quantity_name(quantity)
        rows = np.flatnonzero(np.isfinite(self.columns[name]))
        noise = stated_noise(self.problem, name)
        x = self.x[rows]
        gradients = self.gradients[name][rows] if self.gradients else np.broadcast_to(np.nan, x.shape)
        return Observations(rows, x, self.columns[name][rows], self.error_bars[name][rows], gradients, noise)

    def select(self, rows: Array) -> "Dataset":
        """The data set with only these rows."""
        return replace(
            self,
            ids=self.ids[rows],
            x=self.x[rows],
            columns={name: column[rows] for name, column in self.columns.items()},
            error_bars={name: column[rows] for name, column in self.error_bars.items()},
            gradients={name: each[rows] for name, each in self.gradients.items()},
            done=self.done[rows],
            crashed=self.crashed[rows],
            pending=self.pending[rows],
            feasible=self.feasible[rows],
        )

    @cached_property
    def output_names(self) -> list[str]:
        """The names that can be predicted: the objectives, then every other measured number that has a value."""
        return [name for name in predictable_names(self.problem) if self.observations(name)]

    @cached_property
    def outcome_constraints(self) -> list[OutcomeConstraint]:
        """One for each constrained quantity that has a value, with the tightest of its bounds."""
        merged: dict[Expression, OutcomeConstraint] = {}
        for constraint in self.problem.constraints:
            if constraint.on_outputs:
                earlier = merged.get(constraint.quantity, constraint)
                low, high = max(earlier.low, constraint.low), min(earlier.high, constraint.high)
                merged[constraint.quantity] = OutcomeConstraint(constraint.quantity, low, high)
        return [each for each in merged.values() if self.observations(each.quantity)]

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

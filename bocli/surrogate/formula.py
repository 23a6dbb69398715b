"""An objective as the known formula of its cases' outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bocli.arrays import Array
from bocli.problem.expression import Expression
from bocli.space.encoding import Space
from bocli.surrogate.dataset import Dataset


@dataclass(frozen=True)
class Formula:
    """The cost as a function of the point and of some `outputs`. The last of the derived `steps` is the objective."""

    space: Space
    outputs: tuple[str, ...]
    steps: Mapping[str, Expression]
    sign: int

    @classmethod
    def of(cls, dataset: Dataset) -> Self | None:
        """The formula of a study's only objective, or None unless that is derived from outputs of several cases."""
        problem = dataset.problem
        if len(problem.objectives) != 1 or not problem.optimized:
            return None
        (objective,) = problem.optimized
        names = problem.with_inputs([objective.name])
        of_cases = {element for name in problem.per_case for element in problem.vectors[name]}
        outputs = tuple(name for name in problem.outputs if name in names)
        if len(of_cases.intersection(outputs)) < 2 or "seconds" in names:
            return None
        steps = {name: expression for name, expression in problem.derived.items() if name in names}
        return cls(dataset.space, outputs, steps, objective.sign)

    @cached_property
    def columns(self) -> list[int]:
        """The encoded columns of the real parameters that the formula itself names."""
        named = {name for expression in self.steps.values() for name in expression.mentions}
        is_named = np.array([axis.name in named for axis in self.space.axes])[self.space.parameter_of]
        return list(np.flatnonzero(is_named & self.space.real))

    def costs(self, u: Array, values: Array) -> Array:
        """The costs (..., m) at the points u (m, width), if the outputs have the `values` (outputs, ..., m)."""
        columns = {**self.space.values(u), **dict(zip(self.outputs, values, strict=True))}
        for name, expression in self.steps.items():
            columns[name] = objective = expression.evaluate_columns(columns)
        return np.broadcast_to(self.sign * np.asarray(objective, dtype=float), values.shape[1:])

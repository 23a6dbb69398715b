"""The feasible region: the part of the box that the parameter constraints allow."""

import ast
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from bocli.arrays import Array
from bocli.problem.constraints import Constraint
from bocli.problem.expression import Expression
from bocli.problem.problem import Problem
from bocli.space.encoding import Decoded, Space
from bocli.space.projection import Projector
from bocli.space.rules import as_constraint
from bocli.space.sampling import Sampler

_MOST_REPAIRED_NEIGHBOURS = 24
_CLEARANCE = 1e-7  # inside a constraint, so that rounding a point cannot push it out


class Region(Projector):
    """The encoded points that meet `constraints`, which by default are all the problem's parameter constraints."""

    def __init__(self, problem: Problem, space: Space, constraints: Sequence[Constraint] | None = None) -> None:
        super().__init__(problem, space, problem.parameter_constraints if constraints is None else constraints)
        self.seeds: Array = np.empty((0, space.width))
        self._sampler = Sampler(self)

    def seeded(self, u: Array) -> Self:
        """The same region, whose samples also spread from these encoded points. They need not be allowed."""
        region = copy(self)
        region.seeds = np.vstack([self.seeds, u[np.isfinite(u).all(axis=1)]])
        return region

    def holding(self, values: Decoded) -> "Region":
        """The slice in which these parameters have these values. Its points are encoded as this region's are.

        A conditional parameter's value may need it to be active, or inactive. That becomes a further constraint.
        """
        constraints = list(self.constraints)
        for parameter in self.problem.parameters:
            name, condition = parameter.name, self.problem.conditions.get(parameter.name)
            if condition is None or name not in values:
                continue
            active = as_constraint(condition.when)
            if values[name] != condition.otherwise:
                constraints.append(replace(active, text=f"{name} is active (when: {active.text})"))
            elif not parameter.contains(values[name]):
                inactive = as_constraint(Expression.of_tree(ast.UnaryOp(ast.Not(), condition.when.tree)))
                constraints.append(replace(inactive, text=f"{name} is inactive (when: {active.text})"))
        return Region(self.problem, self.space.holding(values), constraints).seeded(self.seeds)

    def allows(self, point: Decoded) -> bool:
        """Whether the constraints hold for exactly these values."""
        values = self.problem.derive(point) if self.constraints else {}
        return all(constraint.holds(values) for constraint in self.constraints)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Up to `count` allowed points, spread evenly."""
        return self._sampler.sample(count, rng, self.seeds)

    def candidates(self, count: int, rng: np.random.Generator) -> Array:
        """Every allowed point if they are few, and otherwise a sample."""
        return self.sample(count, rng) if self._sampler.listed is None else self._sampler.listed

    def for_slsqp(
        self, placed: Callable[[Array], Array], start: Array, free: Array, unit: float, further: int = 0
    ) -> list[dict[str, object]]:
        """The constraints that the `free` columns can change at `start`, in the form that SciPy's SLSQP takes.

        `placed` makes a point of the variables, which are those columns in this `unit`, and then `further` others.
        """

        def constraint(kind: str, rows: Array, clearance: float) -> dict[str, object]:
            return {
                "type": kind,
                "fun": lambda variables: (self.margins(placed(variables)[None])[0, rows] - clearance) / unit,
                "jac": lambda variables: np.pad(
                    self.slopes(placed(variables)[None], free)[0, rows], ((0, 0), (0, further))
                ),
            }

        movable = self.slopes(start[None], free)[0].any(axis=1) if self.constraints else self.equalities
        kinds = ("eq", movable & self.equalities, 0.0), ("ineq", movable & ~self.equalities, _CLEARANCE)
        return [constraint(*each) for each in kinds if each[1].any()]

    def neighbours(self, point: Array) -> Array:
        """Allowed points that differ from one in a discrete parameter, and in others as far as the constraints need."""
        others = self.space.neighbours(point)
        if not self.constraints or not len(others):
            return self.space.canonical(others)
        outside = self.violations(others) > 0
        broken = others[outside]
        # Repairs are slow, so only those of the shortest moves are made.
        broken = broken[np.argsort(np.abs(broken - point).max(axis=1), kind="stable")[:_MOST_REPAIRED_NEIGHBOURS]]
        pushed = self.project(broken, self.space.ordered, pinned=broken != point)
        return np.vstack([self.space.canonical(others[~outside]), self.repaired(pushed)])

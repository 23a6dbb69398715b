"""The encoding of a whole problem, in which a parameter's value may depend on those of the others."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from bocli.arrays import Array
from bocli.problem.parameters import Choice, Parameter, Real
from bocli.problem.problem import Problem
from bocli.problem.rounding import within_constraints
from bocli.space.encoding import Axis, Decoded, HeldAxis, RealAxis, Space
from bocli.space.rules import exact_values


def space_of(problem: Problem) -> Space:
    """The encoding of a problem's parameters."""
    return ConditionalSpace(problem) if problem.conditions else ProblemSpace(problem)


class ProblemSpace(Space):
    """Where decoding rounds a real parameter to its format, it does so to the side that keeps the constraints."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.parameters, exact_values(problem))
        self._problem = problem

    def decode(self, u: Array) -> Decoded:
        point = self._problem.canonical(super().decode(u))
        real = {axis.name for axis in self.axes if isinstance(axis, RealAxis)}
        if not any(isinstance(each, Real) and each.grid and each.name in real for each in self._problem.parameters):
            return point
        return within_constraints(self._problem, point, held=point.keys() - real)


class ConditionalSpace(ProblemSpace):
    """An inactive parameter has one fixed coordinate, so points that differ only in such parameters coincide.

    That coordinate is the one of the allowed value nearest to `otherwise`, which itself may have no place on the axis.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._stand_ins = {
            each.name: _nearest(each, problem.conditions[each.name].otherwise)
            for each in problem.parameters
            if each.name in problem.conditions
        }

    def _held(self, axis: Axis, value: Any) -> HeldAxis:
        if axis.name in self._stand_ins and value == self._problem.conditions[axis.name].otherwise:
            return HeldAxis(axis, value, axis.encode([self._stand_ins[axis.name]])[0])
        return super()._held(axis, value)

    def encode(self, points: Sequence[Mapping[str, Any]]) -> Array:
        return super().encode(
            [{**point, **{name: self._stand_ins[name] for name in self._problem.inactive(point)}} for point in points]
        )

    def values(self, u: Array, names: Collection[str] | None = None) -> dict[str, Any]:
        return self._problem.canonical_columns(super().values(u))

    def active(self, u: Array) -> Array:
        inactive, result = self._problem.inactive_columns(super().values(u)), super().active(u)
        for axis, columns in self.columns:
            if axis.name in inactive:
                result[inactive[axis.name], columns] = False
        return result

    def canonical(self, u: Array) -> Array:
        inactive, result = self._problem.inactive_columns(super().values(u)), u.copy()
        for axis, columns in self.columns:
            if axis.name in inactive:
                result[inactive[axis.name], columns] = axis.encode([self._stand_ins[axis.name]])
        return result

    def every_point(self) -> Array:
        return np.unique(self.canonical(super().every_point()), axis=0)


def _nearest(parameter: Parameter, value: Any) -> Any:
    if isinstance(parameter, Choice):
        return value if parameter.contains(value) else parameter.choices[0]
    return parameter.nearest(float(value))

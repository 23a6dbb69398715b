"""The feasible region: the part of the box that the conditions and constraints allow, and why it has no new point."""

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from bocli.engine.arrays import Array, in_blocks
from bocli.engine.space.encoding import Axis, Decoded, HeldAxis, RealAxis, Space
from bocli.engine.space.rules import Projector, as_constraint, exact_values, names_behind
from bocli.engine.space.sampling import Sampler, cover
from bocli.errors import InputError, SpaceExhaustedError
from bocli.expressions.expression import Expression
from bocli.problem.constraints import Constraint
from bocli.problem.parameters import Choice, Parameter, Real
from bocli.problem.points import within_constraints
from bocli.problem.problem import Problem
from bocli.values import format_value

_MOST_REPAIRED_NEIGHBOURS = 24
_CLEARANCE = 1e-7  # inside a constraint, so that rounding a point cannot push it out
_VIOLATION_TOLERANCE = 1e-6

SAME_POINT = 1e-9
_EFFORT = 3_000_000
_MOST_TO_CHECK = 200_000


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

    def contains(self, u: Array) -> Array:
        """A mask of the encoded points that are within the bounds and meet the constraints, but for rounding."""
        in_box = (np.abs(u - 0.5) <= 0.5 + SAME_POINT).all(axis=1)
        return np.asarray(in_box & (self.violations(u) < _VIOLATION_TOLERANCE) if self.constraints else in_box)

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


def require_points(region: Region) -> None:
    """Raises InputError if no allowed point is found, naming the first constraint that leaves none."""
    if _has_points(region):
        return
    constraints = region.constraints

    def leave_none(some: Sequence[Constraint]) -> bool:
        return not _has_points(Region(region.problem, region.space, some).seeded(region.seeds))

    # Bisection, since each test that fails takes a while, and a constraint on a vector has many parts.
    fine, count = 0, len(constraints)
    while count - fine > 1:
        middle = (fine + count) // 2
        fine, count = (fine, middle) if leave_none(constraints[:middle]) else (middle, count)
    *earlier, culprit = constraints[:count]
    if earlier and leave_none([culprit]):
        earlier = []
    named = f"the constraint '{culprit.text}'"
    if earlier:
        named += " together with " + ", ".join(f"'{each.text}'" for each in earlier)
    proved = _remaining(Region(region.problem, region.space, [*earlier, culprit]), region.seeds[:0]) is not None
    held = _held(region)
    remedy = "Hold other values, or fewer parameters" if held else "Widen the bounds or loosen the constraint"
    if proved:
        message = f"no point{held} within the parameters' bounds and steps meets {named}. {remedy}."
    else:
        message = f"no point{held} was found that meets {named}, though one may exist. {remedy}."
        message += "" if held else " If you know such a point, give it under `start`."
    behind = names_behind(region.problem, [each.quantity for each in (*earlier, culprit)])
    parameters = (each for each in region.problem.parameters if each.name in behind)
    if formatted := [each.name for each in parameters if isinstance(each, Real) and each.grid]:
        message += f" Only values of {formatted[0]} that its placeholder's format holds count, so more digits may help."
    raise InputError(message, culprit.where)


def remaining_point(region: Region, taken: Array) -> Decoded:
    """An allowed point that is not among the encoded `taken` ones, from an exhaustive search.

    Raises InputError if the region has no point at all, and otherwise SpaceExhaustedError if there is no new one.
    """
    remaining = _remaining(region, taken)
    if remaining is not None and (point := next(remaining, None)) is not None:
        return point
    require_points(region)
    if remaining is None:
        raise SpaceExhaustedError(
            f"no new allowed point{_held(region)} was found, though more may exist. If you know one, add it as a trial."
        )
    raise SpaceExhaustedError(f"every allowed point{_held(region) or ' of the search space'} has been tried.")


def all_tried(region: Region, taken: Array) -> bool:
    """Whether it is proved that every allowed point is among the encoded `taken` ones."""
    if is_new(region.candidates(300, np.random.default_rng(0)), taken).any():
        return False
    remaining = _remaining(region, taken)
    return remaining is not None and next(remaining, None) is None


def _remaining(region: Region, taken: Array) -> Iterator[Decoded] | None:
    """All the allowed points that are not taken, or None if they cannot be listed."""
    points = cover(region, _EFFORT).points(_MOST_TO_CHECK)
    return None if points is None else _allowed(region, points[is_new(points, taken)])


def is_new(points: Array, taken: Array) -> Array:
    """A mask of the encoded points that differ from every taken one by more than rounding."""
    if not len(points) or not len(taken):
        return np.ones(len(points), dtype=bool)
    return np.concatenate([cdist(block, taken, "chebyshev").min(axis=1) > SAME_POINT for block in in_blocks(points)])


def _allowed(region: Region, points: Iterable[Array]) -> Iterator[Decoded]:
    """The points that meet the constraints with the rounded values that a solver would get."""
    return filter(region.allows, map(region.space.decode, points))


def _has_points(region: Region) -> bool:
    def any_allowed(points: Array) -> bool:
        return next(_allowed(region, points), None) is not None

    if any_allowed(region.space.snap(region.seeds)) or any_allowed(region.candidates(300, np.random.default_rng(0))):
        return True
    remaining = None if region.space.real.any() else _remaining(region, region.seeds[:0])
    return remaining is not None and next(remaining, None) is not None


def _held(region: Region) -> str:
    """The held values as a phrase, such as " with a = 1, b = 2", or nothing."""
    held = ", ".join(f"{name} = {format_value(value)}" for name, value in region.space.held.items())
    return f" with {held}" if held else ""

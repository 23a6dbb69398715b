"""The margins of the parameter constraints at encoded points, and projection onto them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bocli.arrays import Array, in_blocks
from bocli.problem.constraints import Constraint
from bocli.problem.problem import Problem
from bocli.space.encoding import Space
from bocli.space.rules import Rules, names_behind

_NUDGE = 1e-7
# Points are kept this far inside, in units of a margin's spread, so that rounding to 12 digits cannot push them out.
_CLEARANCE = 1e-9
_TOLERANCE = 1e-11
_MOST_DESCENTS, _MOST_DESCENT_STEPS = 30, 8


class Projector:
    """Tests encoded points against `constraints`, and moves them to where those hold.

    There is a margin for each comparison in the constraints. It is at least zero where an inequality holds, and zero
    where an equality holds. A `branch` is a mask (points, comparisons) of those that each point is to meet.
    """

    def __init__(self, problem: Problem, space: Space, constraints: Sequence[Constraint]) -> None:
        self.problem, self.space, self.constraints = problem, space, tuple(constraints)
        self.rules = Rules(problem, constraints)
        self.equalities = np.array([each.equality for each in self.rules.comparisons], dtype=bool)
        self._strict = np.array([each.strict for each in self.rules.comparisons], dtype=bool)
        self._names = names_behind(problem, [each.quantity for each in constraints])
        self.constrained = np.array([axis.name in self._names for axis in space.axes])[space.parameter_of]

    def _raw_margins(self, u: Array) -> Array:
        columns = self.space.values(u, self._names)
        for name, expression in self.problem.derived.items():
            if name in self._names:
                columns[name] = expression.evaluate_columns(columns)
        margins = np.empty((len(u), len(self.equalities)))
        for index, comparison in enumerate(self.rules.comparisons):
            quantity = comparison.quantity.evaluate_columns(columns)
            margins[:, index] = quantity - comparison.low if comparison.low > -np.inf else comparison.high - quantity
        return np.where(np.isfinite(margins), margins, np.nan)

    @cached_property
    def spreads(self) -> Array:
        """A typical size of each margin. It is the lower quartile, since a margin may span many decades."""
        sizes = np.abs(self._raw_margins(self.space.random(256, np.random.default_rng(0))))
        return np.array([np.quantile(size[size > 0], 0.25) if (size > 0).any() else 1.0 for size in sizes.T])

    def _scaled_margins(self, u: Array) -> Array:
        margins = self._raw_margins(u) / self.spreads
        return np.where(np.isnan(margins), -1e6, margins)

    def _shortfalls(self, margins: Array) -> Array:
        missed = np.where(self.equalities, np.abs(margins), np.where(self._strict, 2 * _TOLERANCE, 0.0) - margins)
        return np.where(missed > _TOLERANCE, missed, 0)

    def shortfalls(self, u: Array) -> Array:
        """By how much each point misses each comparison, as (points, comparisons)."""
        return self._shortfalls(self._scaled_margins(u))

    def nearest_branch(self, u: Array) -> Array:
        if not self.rules.has_alternatives:
            return np.ones((len(u), len(self.equalities)), dtype=bool)
        return self.rules.cheapest_branch(self.shortfalls(u))

    def margins(self, u: Array) -> Array:
        """The margins as (points, comparisons), in units of their spreads. One that has no value is far below zero.

        A comparison outside a point's nearest branch counts as met.
        """
        margins = self._scaled_margins(u)
        if not self.rules.has_alternatives:
            return margins
        branch = self.rules.cheapest_branch(self._shortfalls(margins))
        return np.where(branch, margins, np.where(self.equalities, 0.0, 1.0))

    def slopes(self, u: Array, free: Array) -> Array:
        """The gradients of `margins`, as (points, comparisons, free columns)."""
        return np.asarray(self._linearized(u, free)[1] * self.nearest_branch(u)[:, :, None])

    def _linearized(self, u: Array, free: Array) -> tuple[Array, Array]:
        """Every margin and its gradient, by one-sided differences into the box."""
        steps = np.where(u[:, free] > 0.5, -_NUDGE, _NUDGE)
        nudged = u[:, None, :] + steps[:, :, None] * np.eye(self.space.width)[free]
        both = self._scaled_margins(np.vstack([u, nudged.reshape(-1, self.space.width)]))
        margins, there = both[: len(u)], both[len(u) :].reshape(*steps.shape, len(self.equalities))
        return margins, ((there - margins[:, None]) / steps[:, :, None]).transpose(0, 2, 1)

    def violations(self, u: Array, required: Array | None = None) -> Array:
        """The sum of each point's shortfalls on its nearest branch and any `required` one. It is zero in the region."""
        shortfalls = self.shortfalls(u)
        branch = self.rules.cheapest_branch(shortfalls)
        return np.asarray((shortfalls * (branch if required is None else branch | required)).sum(axis=1))

    def inside(self, u: Array) -> Array:
        """Those of the points that are in the region, in their canonical encoding."""
        u = self.space.canonical(u)
        return u[self.violations(u) == 0] if self.constraints and len(u) else u

    def repaired(self, u: Array, branch: Array | None = None) -> Array:
        """The points, each moved to an allowed one on its `branch`, by default the nearest. Failures are dropped."""
        u = self.space.snap(u)
        if not self.constraints or not len(u):
            return self.space.canonical(u)
        u = self.space.snap(self.project(u, self.space.ordered, branch))
        if not self.constrained[~self.space.real].any():
            return self.inside(u)
        u = self.project(u, self.space.real, branch)
        stuck = np.flatnonzero(self.violations(u) > 0)[:_MOST_DESCENTS]
        if not len(stuck):
            return self.space.canonical(u)
        u[stuck] = self.project(self._descend(u[stuck]), self.space.real)
        return self.inside(u)

    def project(self, u: Array, free: Array, branch: Array | None = None, pinned: Array | None = None) -> Array:
        """The points with their `free` columns moved onto the comparisons of their `branch`, where possible.

        `pinned` is a mask of the shape of `u`, of further coordinates that may not move.
        """
        free = free & self.constrained
        if not len(u) or not free.any():
            return u
        branch = self.nearest_branch(u) if branch is None else branch
        pinned = np.zeros(u.shape, dtype=bool) if pinned is None else pinned
        blocks = in_blocks(np.arange(len(u)), max(8, 8000 // free.sum()))
        return np.vstack([self._newton(u[rows], free, branch[rows], pinned[rows][:, free]) for rows in blocks])

    def _newton(self, u: Array, free: Array, branch: Array, pinned: Array) -> Array:
        """Least-norm Newton steps onto the comparisons that each point breaks.

        A comparison stays active while the point is near it, and a column that has reached a bound stays there.
        """
        active, rows = branch & self.equalities, np.arange(len(u))
        for _ in range(25):
            margins = self._scaled_margins(u[rows])
            missed = np.where(self.equalities, np.abs(margins) > _TOLERANCE / 10, self._shortfalls(margins) > 0)
            going = (missed & branch[rows]).any(axis=1)
            rows, margins = rows[going], margins[going]
            if not len(rows):
                break
            active[rows] = branch[rows] & (self.equalities | (margins < np.where(active[rows], 1e-3, _TOLERANCE)))
            slopes = self._linearized(u[rows], free)[1] * active[rows][:, :, None] * ~pinned[rows][:, None, :]
            step = _least_norm(slopes, (np.where(self.equalities, 0, _CLEARANCE) - margins) * active[rows])
            lengths = np.abs(step).max(axis=1)
            moved = u[np.ix_(rows, free)] + step / np.maximum(2 * lengths, 1)[:, None]  # at most half the box
            pinned[rows] |= (moved < 0) | (moved > 1)
            u[np.ix_(rows, free)] = moved.clip(0, 1)
            rows = rows[lengths > 0]
        return u

    def _descend(self, u: Array) -> Array:
        """The points after moving one discrete parameter at a time to an adjacent value, while that helps."""
        rows = np.arange(len(u))
        for _ in range(_MOST_DESCENT_STEPS):
            if not len(rows):
                break
            options = self.space.adjacent(u[rows], self.constrained)
            violations = self.violations(options.reshape(-1, self.space.width)).reshape(len(rows), -1)
            best = violations.argmin(axis=1)
            u[rows] = options[np.arange(len(rows)), best]
            rows = rows[(best > 0) & (violations.min(axis=1) > 0)]
        return u


def _least_norm(slopes: Array, wanted: Array) -> Array:
    """For each point, the shortest step that changes the margins by `wanted`: Jᵀ (J Jᵀ + εI)⁻¹ wanted.

    The rows of J are scaled to unit length, so that one ε suits them all. It allows for rows that repeat.
    """
    lengths = np.linalg.norm(slopes, axis=2)
    scales = np.divide(1.0, lengths, out=np.zeros_like(lengths), where=lengths > 1e-12)
    rows = slopes * scales[:, :, None]
    gram = rows @ rows.transpose(0, 2, 1) + 1e-10 * np.eye(slopes.shape[1])
    return np.asarray((rows.transpose(0, 2, 1) @ np.linalg.solve(gram, (wanted * scales)[:, :, None]))[:, :, 0])

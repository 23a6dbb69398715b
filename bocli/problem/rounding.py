"""Whole points with only values that their formats hold, within the constraints on parameters."""

import math
from collections.abc import Collection, Iterator
from itertools import product

from bocli.problem.expression import EvaluationError
from bocli.problem.parameters import Choice, Real, format_value, is_number, rounded
from bocli.problem.problem import Problem
from bocli.problem.standing import why_not_allowed
from bocli.trial import Point, Value

_MOST_MOVES = 50


def as_run(problem: Problem, point: Point) -> Point:
    """A typed point as the solver gets it, for a problem from `held_to_formats`. Rounding it again changes nothing.

    Rounding takes no value out of its bounds. Raises EvaluationError if it cannot keep an allowed point allowed.
    """
    inactive, result = problem.inactive(point), dict(point)
    for each in problem.parameters:
        value = point.get(each.name)
        if not isinstance(each, Choice) and each.grid and is_number(value):
            is_inside = isinstance(each, Real) and each.contains(value)
            nearest = each.nearest(value) if is_inside else rounded(each.grid.nearest(value))
            result[each.name] = value if nearest == value else nearest
    if result == point:
        return point
    result = problem.canonical(result | inactive)
    if why_not_allowed(problem, point):
        return result
    result = within_constraints(problem, result)
    if reason := why_not_allowed(problem, result):
        name = next(name for name in result if result[name] != point[name])
        raise EvaluationError(
            f"a placeholder's format rounds {name} to {format_value(result[name])}, and then the design "
            + reason.removesuffix(".")
        )
    return result


def within_constraints(problem: Problem, point: Point, held: Collection[str] = ()) -> dict[str, Value]:
    """The rounded point, moved by single places of its formats for as long as that brings it nearer to being allowed.

    The `held` parameters do not move.
    """
    best, least = dict(point), _shortfall(problem, point)
    movable = [each for each in problem.parameters if isinstance(each, Real) and each.name not in held]
    for _ in range(_MOST_MOVES):
        if not least:
            break
        options = ((_shortfall(problem, each), each) for each in _neighbours(problem, best, movable))
        shortfall, moved = min(options, key=lambda option: option[0], default=(least, best))
        if shortfall >= least:
            break
        best, least = moved, shortfall
    return best


def _neighbours(problem: Problem, point: Point, movable: list[Real]) -> Iterator[dict[str, Value]]:
    for each, direction in product(movable, (1, -1)):
        if each.grid and each.contains(point[each.name]):
            value = float(point[each.name])
            moved = each.nearest(value + direction * float(each.grid.spacing(value)))
            yield problem.canonical({**point, each.name: moved})


def _shortfall(problem: Problem, point: Point) -> float:
    """How far the point is from meeting the constraints on parameters. It is 0 only if it meets them."""
    values = problem.derive(point) if problem.parameter_constraints else {}
    return sum(math.ulp(0) - each.margin(values) for each in problem.parameter_constraints if not each.holds(values))

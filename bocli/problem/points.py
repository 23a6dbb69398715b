"""Whole points: parsing one, the checks that it may be run or predicted at, and its digits as the solver gets them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

from bocli.errors import InputError, did_you_mean
from bocli.expressions.evaluation import EvaluationError
from bocli.problem.given import by_parameter, parse_value
from bocli.problem.parameters import Choice, Parameter, Real, describe
from bocli.problem.problem import Problem
from bocli.reading.numbers import POINT, Notation
from bocli.values import Point, Value, format_value, is_number, rounded, rounded_within

LACKS_A_CELL = "{first} has no value. Fill it in, or give it `was: VALUE` in the config."
"""The message for a trial's row that has no value for a parameter, as `parse_point` takes it in `lacking`."""

_FARTHEST = 1e6

_MOST_MOVES = 50


def to_solver_digits(parameter: Parameter, value: Value) -> Value:
    """The value with the 12 digits that the solver gets. Rounding takes no value out of its bounds."""
    if not isinstance(value, float):
        return value
    if isinstance(parameter, Choice) or not parameter.contains(value):
        return rounded(value)
    return rounded_within(value, parameter.low, parameter.high)


def parse_point(
    problem: Problem,
    given: Mapping[str, object],
    defaults: Point | None = None,
    *,
    lacking: str = "{first} has no value.",
    is_record: bool = False,
    notations: Mapping[str, Notation] | None = None,
) -> dict[str, Value]:
    """The whole point that a user gives, as text or Python values by parameter. Raises InputError without a place.

    It may lie outside the bounds: `why_not_allowed` says whether it may run, and `check_predictable` whether a model
    can take it. An inactive parameter keeps a value that it is given, until `Problem.canonical`, and needs none.
    In a record, such as a table's row, it may also have one that cannot be read, such as `n/a`.
    `lacking` is the message for the parameters with neither a value nor a default: their `names`, or the `first`.
    """
    point: dict[str, Value] = {}
    faults: dict[str, InputError] = {}
    for parameter in problem.parameters:
        if (name := parameter.name) in given:
            try:
                point[name] = parse_value(parameter, given[name], notations.get(name, POINT) if notations else POINT)
            except InputError as error:
                if not is_record or name not in problem.conditions:
                    raise
                faults[name] = error
        elif defaults and name in defaults:
            point[name] = defaults[name]
    if len(point) == len(problem.parameters):
        return point
    point = problem.inactive(point) | point
    if absent := [name for name in problem.parameter_names if name not in point]:
        names = _with_whole_vectors(problem, absent)
        raise faults.get(absent[0]) or InputError(
            lacking.format(names=", ".join(names), first=absent[0] if is_record else names[0])
        )
    return {name: point[name] for name in problem.parameter_names}


def _with_whole_vectors(problem: Problem, names: Sequence[str]) -> list[str]:
    """The names, with a vector's own in the place of all its elements."""
    whole = {vector: elements for vector, elements in problem.vectors.items() if set(elements).issubset(names)}
    owners = {element: vector for vector, elements in whole.items() for element in elements}
    return list(dict.fromkeys(owners.get(name, name) for name in names))


def to_run(problem: Problem, point: Point) -> dict[str, Value]:
    """The point with each inactive parameter at its `otherwise`, and with the 12 digits that the solver gets."""
    rounded_point = {each.name: to_solver_digits(each, point[each.name]) for each in problem.parameters}
    return problem.canonical(rounded_point)


def design_key(problem: Problem, point: Point) -> tuple[str, ...]:
    """What two points have in common if today's config would run them alike."""
    return tuple(map(format_value, to_run(problem, point).values()))


def inactive_notes(problem: Problem, points: Sequence[Point], typed: Collection[str] | None = None) -> list[str]:
    """A sentence for each inactive parameter to which some of the points give another value than the one it gets.

    Only the `typed` names count, and by default all.
    """
    ignored: dict[str, list[int]] = {}
    for row, point in enumerate(points if problem.conditions else ()):
        for name, otherwise in problem.inactive(point).items():
            if (typed is None or name in typed) and format_value(point.get(name, otherwise)) != format_value(otherwise):
                ignored.setdefault(name, []).append(row)
    notes = []
    for name, (first, *more) in ignored.items():
        condition, given = problem.conditions[name], format_value(points[first][name])
        which = f"point {first + 1}{f' and {len(more):,} more' if more else ''}" if points[1:] else "this design"
        notes.append(
            f"{name} is inactive in {which} (when: {condition.when.text}), so it is "
            f"{format_value(condition.otherwise)} there and not {given}."
        )
    return notes


def held_values(problem: Problem, given: Mapping[str, object]) -> dict[str, Value]:
    """The values at which a suggestion is to hold some parameters, by element, from text or Python values.

    Raises InputError for an unknown name, or a value that its parameter cannot have.
    """
    values = by_parameter(problem, given)
    return {
        each.name: _held_value(problem, each, parse_value(each, values[each.name]))
        for each in problem.parameters
        if each.name in values
    }


def _held_value(problem: Problem, parameter: Parameter, value: Value) -> Value:
    if parameter.contains(value):
        return value if isinstance(parameter, Choice) else parameter.nearest(float(value))
    if (condition := problem.conditions.get(parameter.name)) and value == condition.otherwise:
        return condition.otherwise
    text = format_value(value)[:60]
    hint = did_you_mean(text, parameter.by_spelling) if isinstance(parameter, Choice) and not parameter.ordered else ""
    raise InputError(f"{parameter.name} cannot be held at {text}: it takes {describe(parameter)}.{hint}")


def why_not_allowed(problem: Problem, point: Point) -> str:
    """Why the point may not be run, in words that follow "this design", or "" if it may."""
    inactive = problem.inactive(point)
    for each in problem.parameters:
        if each.name not in inactive and not each.contains(point[each.name]):
            return f"has {each.name} = {format_value(point[each.name])}, but it must be {describe(each)}."
    values = problem.derive(point)
    broken = [constraint.text for constraint in problem.parameter_constraints if not constraint.holds(values)]
    return f"breaks the constraint '{broken[0]}'." if broken else ""


def check_predictable(problem: Problem, point: Point) -> None:
    """Raises InputError where an active parameter's value has no place on a model's axis. It may be out of bounds."""
    inactive = problem.inactive(point)
    for parameter in problem.parameters:
        if parameter.name not in inactive:
            _check_on_axis(parameter, point[parameter.name])


def _check_on_axis(parameter: Parameter, value: Value) -> None:
    if (ends := parameter.ends) is None:
        if not parameter.contains(value):
            hint = did_you_mean(format_value(value), parameter.by_spelling) if isinstance(parameter, Choice) else ""
            raise InputError(f"{parameter.name}: {format_value(value)[:60]!r} is not {describe(parameter)}.{hint}")
    elif not isinstance(parameter, Choice) and parameter.log:
        if float(value) <= 0:
            raise InputError(f"{parameter.name} has a log scale, so it must be above 0, not {format_value(value)}.")
    elif abs(float(value) - ends[0]) > _FARTHEST * (ends[1] - ends[0] or 1):
        raise InputError(f"{parameter.name}: {format_value(value)} is too far from {describe(parameter)} to predict.")


def outside_warnings(problem: Problem, points: Sequence[Point]) -> Iterator[str]:
    """A line for each parameter that some points take beyond its bounds."""
    for parameter in problem.parameters:
        if (ends := parameter.ends) is None:
            continue
        values = [float(point[parameter.name]) for point in points]
        rows = [
            row for row, value in enumerate(values) if not (ends[0] <= value <= ends[1] or parameter.contains(value))
        ]
        if parameter.name in problem.conditions:
            rows = [row for row in rows if parameter.name not in problem.inactive(points[row])]
        if rows:
            more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            which = f" (point {rows[0] + 1}{more})" if len(points) > 1 else ""
            yield (
                f"{parameter.name} = {format_value(values[rows[0]])}{which} is outside the bounds, "
                f"{format_value(ends[0])} to {format_value(ends[1])}. The prediction there is an extrapolation."
            )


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

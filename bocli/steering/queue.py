"""Queueing designs, which the driver runs before it proposes any of its own."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bocli.errors import InputError
from bocli.problem.expression import EvaluationError
from bocli.problem.parameters import Choice, Parameter, format_value
from bocli.problem.problem import Problem
from bocli.problem.rounding import as_run
from bocli.problem.standing import why_not_allowed
from bocli.problem.values import to_solver_digits
from bocli.study import Study
from bocli.trial import Point, Status, Trial, Value

MOST_POINTS = 10_000


@dataclass
class Queued:
    """What `queue` did. `trials` are the new ones, and `rounded` the parameters whose values a format has changed.

    It left out `twice` points for repeating an earlier one, and others for being the trials `present`. Some new trials
    run the designs of the `repeated` ones again.
    """

    trials: list[Trial] = field(default_factory=list)
    rounded: list[str] = field(default_factory=list)
    twice: int = 0
    present: list[int] = field(default_factory=list)
    repeated: list[int] = field(default_factory=list)


def queue(study: Study, points: Sequence[Point], file: str = "", only_new: bool = False) -> Queued:
    """Add a pending trial for each design that is not pending yet or, with `only_new`, not in the study at all.

    Raises InputError, and adds none, if one may not be run. `file` is the table that the points came from.
    """
    problem = study.search_problem
    if len(points) > MOST_POINTS:
        raise InputError(f"at most {MOST_POINTS:,} designs can be queued at once, not {len(points):,}.", file)
    typed = [_whole(problem, point) for point in points]
    runs = [
        _runnable(problem, point, f"point {number}" if file else "this design", file)
        for number, point in enumerate(typed, 1)
    ]
    designs = {_key(problem, point): point for point in runs}
    rounded = {name: None for one, run in zip(typed, runs, strict=True) for name in run if run[name] != one[name]}
    queued = Queued(rounded=list(rounded), twice=len(runs) - len(designs))
    with study.editing() as history:
        earlier = {_key(problem, each.parameters): each for each in (*history, *history.having(Status.PENDING))}
        numbers = itertools.count(study.next_number(history))
        for key, point in designs.items():
            if (same := earlier.get(key)) and (only_new or same.status is Status.PENDING):
                queued.present.append(same.id)
                continue
            if same:
                queued.repeated.append(same.id)
            history.put(trial := Trial(next(numbers), Status.PENDING, point, problem.outputs_of(point, {}, None)))
            queued.trials.append(trial)
    return queued


def _runnable(problem: Problem, point: Point, called: str, file: str = "") -> Point:
    """The point as its formats round it. Raises InputError if it may not be run."""
    if reason := why_not_allowed(problem, point):
        raise InputError(f"{called} {reason} Nothing was queued.", file)
    try:
        return as_run(problem, point)
    except EvaluationError as error:
        raise InputError(f"{called} cannot be run: {error}. Nothing was queued.", file) from None


def _key(problem: Problem, point: Point) -> tuple[str, ...]:
    """What two points have in common if they are the same run."""
    return tuple(map(format_value, _whole(problem, point).values()))


def sweep(problem: Problem, centre: Point, count: int) -> tuple[list[Point], int]:
    """The designs that vary each parameter of `centre` in turn, and how many more the constraints rule out."""
    centre = _runnable(problem, _whole(problem, centre), "this design")
    fixed = {*problem.inactive(centre), *([problem.fidelity.name] if problem.fidelity else [])}
    points: dict[tuple[Value, ...], Point] = {}
    for parameter in (each for each in problem.parameters if each.name not in fixed):
        for value in _spread(parameter, count):
            point = _with_active_values(problem, {**centre, parameter.name: value})
            points.setdefault(tuple(point.values()), point)
    allowed = [point for point in points.values() if problem.allows(point)]
    return allowed, len(points) - len(allowed)


def _spread(parameter: Parameter, count: int) -> Iterator[Value]:
    """Values from one end of the range to the other, evenly on the parameter's scale."""
    for position in (index / (count - 1) for index in range(count)):
        if isinstance(parameter, Choice):
            choices = sorted(parameter.choices, key=float) if parameter.ordered else parameter.choices
            yield choices[round(position * (len(choices) - 1))]
        else:
            yield parameter.nearest(parameter.value_at(position))


def _with_active_values(problem: Problem, point: Point) -> Point:
    """The point in which a parameter that has just become active, at an `otherwise` outside its range, is within it."""
    point, inactive = _whole(problem, point), problem.inactive(point)
    outside = (each for each in problem.parameters if each.name not in inactive and not each.contains(point[each.name]))
    return problem.canonical({**point, **{each.name: next(_spread(each, 2)) for each in outside}})


def _whole(problem: Problem, point: Point) -> Point:
    """The point with its level, each inactive parameter at its `otherwise`, and no more than 12 digits."""
    whole = problem.canonical(problem.with_level(point))
    return {each.name: to_solver_digits(each, whole[each.name]) for each in problem.parameters}

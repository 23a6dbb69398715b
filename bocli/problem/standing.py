"""How a trial stands against the bounds, the constraints and the other trials."""

import math
from collections.abc import Iterable

from bocli.problem.constraints import Constraint
from bocli.problem.parameters import Choice, Parameter
from bocli.problem.problem import Estimates, Problem
from bocli.trial import Origin, Status, Trial
from bocli.values import Point, is_number

_AT_BOUND = 1e-3


def at_bounds(problem: Problem, point: Point) -> dict[str, str]:
    """`min` or `max` for each active parameter within a thousandth of its range from that bound."""
    inactive = problem.inactive(point)
    sides = {each.name: _side(each, point) for each in problem.parameters if each.name not in inactive}
    return {name: side for name, side in sides.items() if side}


def _side(parameter: Parameter, point: Point) -> str:
    if isinstance(parameter, Choice) or not parameter.contains(point[parameter.name]):
        return ""
    position = parameter.position(float(point[parameter.name]))
    if position <= _AT_BOUND:
        return "min"
    return "max" if position >= 1 - _AT_BOUND else ""


def leaders(problem: Problem, trials: Iterable[Trial], count: int, estimates: Estimates) -> list[Trial]:
    """The `count` best feasible trials, best first.

    With several objectives the front comes first, from its most balanced design on; then the front of the rest.
    """
    rest = [trial for trial in trials if problem.competes(trial, estimates)] if problem.optimized else []
    if len(problem.optimized) == 1:
        return sorted(rest, key=lambda trial: problem.rank(trial, estimates))[:count]
    found: list[Trial] = []
    while rest and len(found) < count:
        found += _by_balance(problem, problem.best(rest, estimates), estimates)
        taken = {trial.id for trial in found}
        rest = [trial for trial in rest if trial.id not in taken]
    return found[:count]


def _by_balance(problem: Problem, front: list[Trial], estimates: Estimates) -> list[Trial]:
    """A front in the order of the distance from its ideal point, with each objective in units of its extent."""
    costs = {trial.id: problem.costs(trial, estimates) for trial in front}
    ends = [(min(column), max(column)) for column in zip(*costs.values(), strict=True)]

    def distance(trial: Trial) -> float:
        pairs = zip(costs[trial.id], ends, strict=True)
        return math.hypot(*((cost - low) / (high - low or 1) for cost, (low, high) in pairs))

    return sorted(front, key=distance)


def start_trial(problem: Problem, trials: Iterable[Trial]) -> Trial | None:
    """The first start point that has ended at the last level: the design that the study set out to beat.

    A full run of it takes its place. An outdated result is nothing to compare with.
    """
    by_number = {trial.id: trial for trial in trials if trial.status.ended and trial.status is not Status.DROPPED}
    starts = (each for each in by_number.values() if each.origin is Origin.START)
    if (start := next((each for each in starts if not problem.is_coarse(each.parameters)), None)) is None:
        return None
    while start.doubt and start.doubt.repeated_by in by_number:
        start = by_number[start.doubt.repeated_by]
    return start if start.stands else None


def nearest_miss(problem: Problem, trials: Iterable[Trial]) -> Trial | None:
    """The done last-level trial within the bounds that breaks the constraints least, each in units of its spread."""
    done = [trial for trial in trials if problem.is_final(trial) and problem.contains(trial.parameters)]
    rows = [(trial, problem.values(trial)) for trial in done]
    rows = [(trial, values) for trial, values in rows if all(is_number(values.get(name)) for name in problem.needed)]
    spreads = {constraint: _spread(constraint, (values for _, values in rows)) for constraint in problem.constraints}

    def miss(values: Point) -> float:
        return sum(
            -constraint.margin(values) / spread
            for constraint, spread in spreads.items()
            if not constraint.holds(values)
        )

    return min(rows, key=lambda row: miss(row[1]))[0] if rows else None


def _spread(constraint: Constraint, rows: Iterable[Point]) -> float:
    margins = [margin for margin in map(constraint.margin, rows) if math.isfinite(margin)]
    spread = max(margins, default=0) - min(margins, default=0)
    return spread if spread > 0 else 1.0

"""How long a search has gone without an improvement."""

from collections.abc import Sequence
from dataclasses import replace

from bocli.problem.budget import charged
from bocli.problem.problem import Estimates, Problem, Tolerance
from bocli.trial import Grade, History, Origin, Trial


def trials_without_gain(problem: Problem, history: History, estimates: Estimates, min_gain: Tolerance) -> list[Trial]:
    """The model's proposals since the last gain. The initial design does not try to improve, so it does not count."""
    history, estimates = _with_checks_in_place(history, estimates)
    if min_gain.size:
        latest = _last_gain(problem, history, estimates, min_gain)
    else:
        latest = max((trial.id for trial in problem.best(history, estimates)), default=None)
    if latest is None:
        return []
    return [trial for trial in charged(history) if trial.id > latest and trial.origin is Origin.MODEL]


def _with_checks_in_place(history: History, estimates: Estimates) -> tuple[History, Estimates]:
    """The history in which a check has the number of the trial that it confirms, since it is no new gain."""
    moved, numbers = History(history), {}
    for trial in history:
        doubt = trial.doubt
        check = (
            moved.get(doubt.repeated_by) if doubt and doubt.repeated_by and doubt.grade is Grade.UNCONFIRMED else None
        )
        if check and check.origin is Origin.CHECK:
            moved.remove(check.id)
            moved.put(replace(check, id=trial.id, origin=trial.origin))
            numbers[check.id] = trial.id
    means = {numbers.get(number, number): each for number, each in estimates.means.items()}
    unsure = {numbers.get(number, number): each for number, each in estimates.unsure.items()}
    return moved, Estimates(means, unsure)


def _last_gain(problem: Problem, history: History, estimates: Estimates, min_gain: Tolerance) -> int | None:
    """The last trial that beat each earlier such trial by `min_gain` in some objective. So small gains add up."""

    def gains_on(costs: Sequence[float], earlier: Sequence[float]) -> bool:
        return any(new < old and old - new >= min_gain.at(old) for new, old in zip(costs, earlier, strict=True))

    marks: list[tuple[float, ...]] = []
    latest = None
    for trial in history:
        if problem.best([trial], estimates):
            costs = problem.costs(trial, estimates)
            if all(gains_on(costs, mark) for mark in reversed(marks)):
                marks.append(costs)
                latest = trial.id
    return latest

"""What trials cost. Every count of a study's budget comes from here."""

import math
from collections.abc import Collection, Iterable, Sequence

from bocli.problem.levels import level_costs
from bocli.problem.problem import Problem
from bocli.trial import Origin, Status, Trial


def costs_budget(trial: Trial) -> bool:
    """Whether the trial counts against the budget, or will once it ends. A check does not."""
    return trial.origin not in (Origin.IMPORT, Origin.CHECK) and trial.status not in (Status.REJECTED, Status.DROPPED)


def charged(trials: Iterable[Trial]) -> list[Trial]:
    """The ended trials that count against the budget."""
    return [trial for trial in trials if trial.status.ended and costs_budget(trial)]


def budget_spent(problem: Problem, trials: Iterable[Trial], unfinished: bool = False) -> float:
    """The budget that the ended trials have spent. With `unfinished`, those that have yet to end count too."""
    everything = list(trials)
    counted = [trial for trial in everything if costs_budget(trial) and (unfinished or trial.status.ended)]
    return cost_of(problem, counted, everything)


def cost_of(problem: Problem, trials: Collection[Trial], history: Iterable[Trial]) -> float:
    """The cost of some trials of the history: their number or, with levels, their worth in runs at the last one.

    A level that is no longer listed counts as the cheapest.
    """
    if (fidelity := problem.fidelity) is None:
        return len(trials)
    costs = level_costs(fidelity, history)
    return round(math.fsum(costs[fidelity.index(trial.parameters[fidelity.name]) or 0] for trial in trials), 9)


def solver_seconds(trials: Iterable[Trial]) -> float:
    """The sum of the times of the study's own runs, whatever came of them."""
    return math.fsum(trial.seconds or 0 for trial in trials if trial.origin is not Origin.IMPORT)


def runs_left(problem: Problem, trials: Sequence[Trial], budget: int | None, solver_time: float | None) -> float:
    """How many runs at the last level can be paid for after these trials, the unfinished ones included.

    A study with levels ends on a run at the last level. So after a coarse trial the result is at least 1, unless the
    study is overspent by a whole run and has already had a last-level one. Estimated costs can cause such overspending.
    """
    left = math.inf if budget is None else budget - budget_spent(problem, trials, unfinished=True)
    if solver_time is not None:
        left = min(left, _runs_within(solver_time, problem, trials))
    coarse = [problem.is_coarse(trial.parameters) for trial in trials if costs_budget(trial)]
    is_owed = coarse and coarse[-1] and (left > -1 or all(coarse))
    return max(left, 1) if is_owed else left


def _runs_within(solver_time: float, problem: Problem, trials: Sequence[Trial]) -> float:
    """How many more runs at the last level fit in the time, by the mean so far. Without levels the last may overrun."""
    seconds = solver_time - solver_seconds(trials)
    timed = [trial for trial in trials if trial.status is Status.DONE and trial.seconds]
    if not timed:
        return math.inf if seconds > 0 else 0
    seconds_per_run = math.fsum(trial.seconds or 0 for trial in timed) / cost_of(problem, timed, trials)
    runs = seconds / seconds_per_run - cost_of(problem, [each for each in trials if not each.status.ended], trials)
    return runs if problem.fidelity else math.ceil(runs)

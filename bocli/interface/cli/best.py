"""`bocli best`: the best trial or the front, and what speaks against it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import click

from bocli.errors import BocliError
from bocli.interface.cli import command, notify
from bocli.interface.cli.arguments import with_study
from bocli.interface.cli.by_hand import trial_json
from bocli.interface.cli.terminal import status_word, table
from bocli.problem.budget import at_last_level
from bocli.problem.parameters import value_text
from bocli.problem.problem import AS_OBSERVED, Estimates, Problem
from bocli.problem.standing import at_bounds, leaders, nearest_miss, start_trial
from bocli.study.study import Study
from bocli.trial import History, Status, Trial
from bocli.values import format_value
from bocli.wording import change, near_path, printable, short, trial_numbers


@command("best")
@with_study
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="List the N best feasible trials.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of trials.")
def best_command(study: Study, top: int | None, as_json: bool) -> None:

    problem, history = study.config.problem, study.read()
    for line in study.config_changes():
        notify(line)
    estimates = study.estimates(history)
    best = leaders(problem, history, top, estimates) if top else problem.best(history, estimates)
    if as_json:
        click.echo(json.dumps([best_json(study, trial, estimates) for trial in best], indent=2))
    if not problem.optimized and history.having(Status.DONE):
        click.echo("\n".join(learnt_lines(study, history)), err=as_json)
    elif not best:
        raise BocliError(printable("\n".join(why_none(study, history, estimates))))
    elif not as_json:
        lines = top_lines if top else best_lines
        click.echo(printable("\n".join(lines(study, history, best, estimates))))
    for line in outlier_warnings(study, history, best):
        notify(line)


def best_json(study: Study, trial: Trial, estimates: Estimates) -> dict[str, Any]:
    problem, folder = study.config.problem, study.trial_folder(trial.id)
    return trial_json(problem, trial) | {
        "folder": str(folder) if folder.is_dir() else None,
        "margins": {
            constraint.text: constraint.margin(problem.values(trial))
            for constraint in problem.constraints
            if not constraint.logical
        },
        "at_bounds": at_bounds(problem, trial.parameters),
        "model_means": dict(estimates.of(trial)),
        "confirmed": trial.doubt is None,
    }


def best_lines(study: Study, history: History, best: Sequence[Trial], estimates: Estimates) -> Iterator[str]:
    problem = study.config.problem
    if len(problem.optimized) > 1:
        yield f"Pareto front: {len(best)} of {len(history.having(Status.DONE))} done trials"
        yield from table([_row(study, trial, estimates) for trial in best])
    else:
        yield f"Best: trial {best[0].id}" + (" (unconfirmed)" if best[0].doubt else "")
        yield from _trial_lines(study, best[0], estimates)
    yield from _closing_lines(study, history, best, estimates)


def top_lines(study: Study, history: History, top: Sequence[Trial], estimates: Estimates) -> Iterator[str]:
    problem = study.config.problem
    rows = [_row(study, trial, estimates) for trial in top]
    order = ""
    if len(problem.optimized) > 1:
        front = {trial.id for trial in problem.best(history, estimates)}
        order = ", the most balanced of the front first"
        for trial, row in zip(top, rows, strict=True):
            row.insert(1, ("front", "yes" if trial.id in front else "no"))
    feasible = sum(problem.is_feasible(each) for each in history if each.id not in estimates.unsure)
    yield f"The best {len(top)} of {feasible} feasible trials{order}:"
    yield from table(rows)
    yield from _closing_lines(study, history, top, estimates)


def outlier_warnings(study: Study, history: History, best: Sequence[Trial]) -> Iterator[str]:
    """A warning for each objective in which the best of these trials is too good to be true."""
    if not best:
        return
    from bocli.engine.analysis.accuracy import outlier  # loads NumPy and SciPy

    problem, surrogate = study.config.problem, study.surrogate(history, thrifty=True)
    for index, objective in enumerate(problem.optimized):
        leader = min(best, key=lambda trial: problem.costs(trial)[index])
        if found := outlier(surrogate, objective, leader.id):
            yield (
                f"Warning: trial {leader.id} disagrees with its neighbours. Its {objective.name} is "
                f"{short(found.value)}, where the nearest ({trial_numbers(found.neighbours)}) have {short(found.low)} "
                f"to {short(found.high)}. Check that it converged; if not, set its status to failed in trials.csv."
            )


def _start_line(problem: Problem, start: Trial, best: Trial, estimates: Estimates) -> str:
    """The start's results, and with one objective how the best trial compares."""
    if start.id == best.id:
        return f"Start: trial {start.id}, which no trial has beaten."
    before, after = ({**problem.values(each), **estimates.of(each)} for each in (start, best))
    known = [each.name for each in problem.optimized if each.name in before and start.status is Status.DONE]
    word = status_word(problem, start)
    line = f"Start: trial {start.id}" + ("" if word == "done" else f" ({word})")
    line += "".join(f", {name} = {short(before[name])}" for name in known) + "."
    if known and len(problem.optimized) == 1:
        line += f" The best is {change(before[known[0]], after[known[0]]) or 'no different'}."
    return line


def _closing_lines(study: Study, history: History, best: Sequence[Trial], estimates: Estimates) -> Iterator[str]:
    problem = study.config.problem
    yield from _doubt_lines(best, is_front=len(problem.optimized) > 1)
    if start := start_trial(problem, history):
        yield _start_line(problem, start, best[0], estimates)
    if passed := _passed_over(problem, history, estimates):
        yield passed
    if estimates.means:
        yield "\nThe results are noisy, so trials are ranked by the model's mean."
        feasible = [trial for trial in history if problem.is_feasible(trial)]
        for index, objective in enumerate(problem.optimized):
            top = min(feasible, key=lambda trial: problem.costs(trial)[index])
            value = format_value(problem.values(top)[objective.name])
            yield f"Best observed {objective.name}: {value}, in trial {top.id}"


def _passed_over(problem: Problem, history: History, estimates: Estimates) -> str:
    """Why the trial that looks best is not, if noise in a constraint is the reason."""
    lucky = [each for each in problem.best(history, Estimates(estimates.means)) if each.id in estimates.unsure]
    if not lucky:
        return ""
    number = lucky[0].id
    return f"Trial {number} meets the limit on {estimates.unsure[number]} only within its noise, so it cannot be best."


def _doubt_lines(trials: Sequence[Trial], is_front: bool) -> Iterator[str]:
    by_reason: dict[str, list[int]] = {}
    for trial in trials:
        if trial.doubt:
            by_reason.setdefault(trial.doubt.reason, []).append(trial.id)
    for reason, numbers in by_reason.items():
        yield f"Unconfirmed: {trial_numbers(numbers)} {reason}."
    if any(trial.doubt for trial in trials[:1]) or (is_front and by_reason):
        yield "`bocli run` ends with a full run of the best design, and `bocli eval --from TRIAL` makes one of any."


def learnt_lines(study: Study, history: History) -> Iterator[str]:
    surrogate = study.surrogate(history)
    for objective in study.config.problem.objectives:
        error = surrogate.loo_rmse(objective.name)
        accuracy = "too few trials to tell its error" if error is None else f"leave-one-out RMSE {short(error)}"
        yield f"{objective.name} is being learnt from {len(history.having(Status.DONE))} done trials: {accuracy}."
    yield "No trial is best, since nothing is optimized. Use the model with `bocli predict` or `bocli report`."


def why_none(study: Study, history: History, estimates: Estimates) -> Iterator[str]:
    if not history.having(Status.DONE):
        yield "no trial is done yet. Get results with `bocli run`, `bocli tell` or `bocli import`."
    elif not at_last_level(study.config.problem, history).having(Status.DONE):
        yield "no trial is done at the last level yet, and only such a trial can be best. Go on with `bocli run`."
    elif not any(map(study.config.problem.is_final, history)):
        doubt = next(trial.doubt for trial in reversed(history.having(Status.DONE)) if trial.doubt)
        yield f"no result stands, since the latest done trial {doubt.reason}. Go on with `bocli run`."
    elif passed := _passed_over(study.config.problem, history, estimates):
        yield f"no trial is surely feasible. {passed} Go on with `bocli run`."
    elif (miss := nearest_miss(study.config.problem, history)) is None:
        yield "no trial is feasible: none is within today's bounds with a value for each objective and constraint."
    else:
        yield f"no trial is feasible. The nearest miss is trial {miss.id}:"
        yield from _trial_lines(study, miss, AS_OBSERVED)


def _row(study: Study, trial: Trial, estimates: Estimates) -> list[tuple[str, str]]:
    """Each cell with its heading."""
    problem, folder = study.config.problem, study.trial_folder(trial.id)
    values, sides = (
        problem.values(trial),
        {name: f" ({side})" for name, side in at_bounds(problem, trial.parameters).items()},
    )
    constraints = [constraint for constraint in problem.constraints if not (constraint.logical or constraint.equality)]
    noisy = [each.name for each in problem.optimized if any(each.name in means for means in estimates.means.values())]
    means = {**values, **estimates.of(trial)}
    return [
        ("trial", f"{trial.id}{' (unconfirmed)' if trial.doubt else ''}"),
        *((each.name, short(values[each.name])) for each in problem.objectives),
        *((f"mean {name}", short(means[name])) for name in noisy),
        *((name, short(value) + sides.get(name, "")) for name, value in problem.labelled(trial.parameters).items()),
        *((f"margin({constraint.text})", short(constraint.margin(values))) for constraint in constraints),
        ("folder", near_path(folder) if folder.is_dir() else ""),
    ]


def _trial_lines(study: Study, trial: Trial, estimates: Estimates) -> Iterator[str]:
    problem, folder = study.config.problem, study.trial_folder(trial.id)
    values, means = problem.values(trial), estimates.of(trial)
    remarks = {name: f"at its {side}" for name, side in at_bounds(problem, trial.parameters).items()}
    for each in problem.objectives:
        mean = f"; model's mean {short(means[each.name])}" if each.name in means else ""
        remarks[each.name] = f"{each.goal}{mean}"
    remarks |= dict.fromkeys(problem.inactive(trial.parameters), "inactive")
    # Lists of constants and the cases' constants only repeat the config.
    given = {name for elements in problem.vectors.values() for name in elements if name in problem.constants}
    results = (name for name in trial.outputs if name not in given)
    for name in dict.fromkeys((*(each.name for each in problem.objectives), *trial.parameters, *results)):
        text = value_text(next((each for each in problem.parameters if each.name == name), None), values[name])
        yield f"  {name} = {text}" + (f"  ({remarks[name]})" if name in remarks else "")
    yield from _margin_lines(problem, trial)
    if folder.is_dir():
        yield f"  folder: {near_path(folder)}"


def _margin_lines(problem: Problem, trial: Trial) -> Iterator[str]:
    values = problem.values(trial)
    for constraint in problem.constraints:
        holds, margin = constraint.holds(values), constraint.margin(values)
        if constraint.logical or (holds and constraint.equality):
            yield f"  {constraint.text}: {'holds' if holds else 'broken'}"
        else:
            yield f"  {constraint.text}: {'margin' if holds else 'missed by'} {short(abs(margin))}"

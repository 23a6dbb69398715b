"""Queueing, dropping and retrying trials from outside the driver. Each changes all that it is given, or none."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from bocli.errors import InputError, did_you_mean
from bocli.execution.driver.signals import end_jobs_in
from bocli.execution.trial.attempt import Resume
from bocli.execution.trial.folders import is_emptied
from bocli.execution.trial.rewind import changed_values, earliest_to_repeat, lost_files
from bocli.execution.trial.trial_run import TrialRun
from bocli.expressions.evaluation import EvaluationError
from bocli.problem.parameters import Choice, Parameter
from bocli.problem.points import as_run, design_key, to_run, why_not_allowed
from bocli.problem.problem import Problem
from bocli.study.study import Study
from bocli.study.verdict import as_pending
from bocli.trial import History, Origin, Status, Trial
from bocli.values import Point, Value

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
    typed = [to_run(problem, point) for point in points]
    runs = [
        _runnable(problem, point, f"point {number}" if file else "this design", file)
        for number, point in enumerate(typed, 1)
    ]
    designs = {design_key(problem, point): point for point in runs}
    rounded = {name: None for one, run in zip(typed, runs, strict=True) for name in run if run[name] != one[name]}
    queued = Queued(rounded=list(rounded), twice=len(runs) - len(designs))
    with study.editing() as history:
        earlier = {design_key(problem, each.parameters): each for each in (*history, *history.having(Status.PENDING))}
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


def sweep(problem: Problem, centre: Point, count: int) -> tuple[list[Point], int]:
    """The designs that vary each parameter of `centre` in turn, and how many more the constraints rule out."""
    centre = _runnable(problem, to_run(problem, centre), "this design")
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
    point, inactive = to_run(problem, point), problem.inactive(point)
    outside = (each for each in problem.parameters if each.name not in inactive and not each.contains(point[each.name]))
    return problem.canonical({**point, **{each.name: next(_spread(each, 2)) for each in outside}})


def drop(study: Study, numbers: Sequence[int]) -> None:
    """Give the trials the status `dropped`, and end their jobs. The rows come first, so that no driver starts more."""
    with study.editing() as history:
        trials = [_existing(history, number) for number in numbers]
        for trial in trials:
            if trial.status.ended and trial.status is not Status.DROPPED:
                raise InputError(f"trial {trial.id} is already {trial.status}. Nothing was stopped.")
            if trial.status is Status.RUNNING and _has_finished(study, trial):
                raise InputError(f"trial {trial.id} has finished, and `bocli run` will record it. Nothing was stopped.")
        for trial in (each for each in trials if each.status is not Status.DROPPED):
            seconds = _seconds_so_far(study, trial)
            history.put(
                replace(trial, status=Status.DROPPED, seconds=seconds, note="stopped by the user", setup=study.setup)
            )
        # They are listed under the lock, since a retry could start new jobs in these folders straight afterwards.
        jobs = [job for trial in trials if (found := _find(study, trial)) for job in found.jobs.values()]
    end_jobs_in(jobs)


def retry(study: Study, numbers: Sequence[int] | None, stage: str | None) -> tuple[list[int], Path | None]:
    """Queue the trials again, or with None all that failed. With a `stage`, the work of the earlier ones is kept.

    Returns their numbers, and the backup of the results that this gives up, if there are any.
    """
    stages = [each.name for each in study.config.simulator.written_stages]
    if stage is not None and (not stage or stage not in stages):
        known = f" The stages are {', '.join(stages)}." if stages[0] else " This config has no stages."
        raise InputError(f"there is no stage '{stage}'.{did_you_mean(stage, stages) or known}")
    with study.editing() as history:
        failed = [trial for trial in history.having(Status.FAILED) if trial.origin is not Origin.IMPORT]
        trials = failed if numbers is None else [_existing(history, number) for number in numbers]
        found = {trial.id: _find(study, trial) for trial in trials}
        for trial in trials:
            if reason := _why_no_retry(study, trial, found[trial.id], None if stage == stages[0] else stage):
                raise InputError(f"trial {trial.id} {reason} Nothing was queued.")
        backup = study.back_up() if any(trial.status in (Status.DONE, Status.PARTIAL) for trial in trials) else None
        for trial in trials:
            if earlier := found[trial.id]:
                earlier.attempt.request_resume(Resume(stage, forced=True) if stage else _plain_retry(study, trial))
            origin = Origin.USER if trial.origin is Origin.IMPORT else trial.origin  # a run costs budget
            history.put(replace(as_pending(trial, study.config.problem), origin=origin))
    return [trial.id for trial in trials], backup


def _plain_retry(study: Study, trial: Trial) -> Resume:
    """A trial that has finished some of its cases runs only the others. Any other runs whole."""
    problem, stages = study.config.problem, study.config.simulator.stages
    own = [name for name in problem.declared_outputs if name in problem.per_case]
    finished = [case for case in problem.cases if all(problem.name_in(case, name) in trial.outputs for name in own)]
    if 0 < len(finished) < len(problem.cases):
        return Resume(next(each.name for each in stages if each.case), forced=False)
    return Resume(stages[0].name, forced=True)


def _why_no_retry(study: Study, trial: Trial, earlier: TrialRun | None, stage: str | None) -> str:
    """`stage` is the one to go on from, if the work of others is to be kept."""
    if trial.status is Status.RUNNING:
        return f"is running. End it first, with `bocli stop CONFIG {trial.id}`."
    if not study.config.problem.allows(trial.parameters):
        return "breaks one of today's constraints."
    if stage is None:
        return ""
    if earlier is None or is_emptied(earlier.attempt.folder):
        return "no longer has the files of its earlier stages. Retry it without --stage."
    attempt = earlier.attempt
    for run in (each for each in attempt.runs if each.stage.name == stage):
        if lost := lost_files(attempt, run):
            first = earliest_to_repeat(attempt, run).stage.name
            return f"no longer has {lost[0]} as it was before {stage}, which has rewritten it. Use --stage {first}."
        for kept in run.earlier:
            if changed := changed_values(attempt, kept, study.setups):
                return f"ran {kept.stage.name} with another {changed[0]} than today's. Use --stage {kept.stage.name}."
    return ""


def _existing(history: History, number: int) -> Trial:
    if (trial := history.get(number)) is None:
        raise InputError(f"there is no trial {number}.")
    return trial


def _find(study: Study, trial: Trial) -> TrialRun | None:
    found = TrialRun.find(trial.id, study.trial_folder(trial.id), study.config)
    return found if found and found.attempt.is_at(trial) else None


def _has_finished(study: Study, trial: Trial) -> bool:
    """Whether every run of the trial has come to its own end, so that dropping it would lose a result."""
    if (found := _find(study, trial)) is None:
        return False
    records = [job.record() if job else None for job in map(found.attempt.job, found.attempt.runs)]
    return all(record and record.ending == "exited" for record in records)


def _seconds_so_far(study: Study, trial: Trial) -> float | None:
    """The time that the runs of a running trial have taken, without any wait in a queue."""
    if trial.status is not Status.RUNNING or (active := _find(study, trial)) is None:
        return None
    seconds = active.outcome.seconds or 0.0
    for job in active.jobs.values():
        if record := job.record():
            seconds += record.seconds
        elif started := job.started():
            seconds += max((datetime.now(UTC) - started).total_seconds(), 0.0)
    return round(seconds, 1)

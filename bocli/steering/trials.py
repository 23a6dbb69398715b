"""Dropping trials, and queueing them again. Each changes all the trials that it is given, or none."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from bocli.driver.rows import as_pending
from bocli.driver.stop import end_jobs_in
from bocli.errors import InputError, did_you_mean
from bocli.simulation.attempt import Resume
from bocli.simulation.folders import is_emptied
from bocli.simulation.rewind import changed_values, earliest_to_repeat, lost_files
from bocli.simulation.trial_run import TrialRun
from bocli.study import Study
from bocli.trial import History, Origin, Status, Trial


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

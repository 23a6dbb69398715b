"""Reading finished trials' outputs again, by today's config."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from bocli.config.settings import FailurePattern, Output
from bocli.config.sharing import Sharing, is_shared_by_cases, sharing_of
from bocli.errors import InputError
from bocli.problem.expression import EvaluationError
from bocli.problem.gradients import derivative_names
from bocli.problem.parameters import is_number
from bocli.simulation.attempt import Attempt, recorded_failure
from bocli.simulation.gradients import read_gradients
from bocli.simulation.judge import (
    bad_ending,
    bad_results,
    by_column,
    error_bars,
    estimated_outputs,
    settled_flag,
    watched_failure,
)
from bocli.simulation.outcome import FROM_READING, FailureKind, Outcome
from bocli.simulation.outputs.faults import FaultKind
from bocli.simulation.outputs.files import WHOLE
from bocli.simulation.outputs.read import read_outputs
from bocli.simulation.plan import Run
from bocli.simulation.run_folders import paths_in
from bocli.study import Study
from bocli.trial import Status, Trial, error_bar_name

# Version 1.0 stored the kind of a failure only as the form of its note.
_STORED_READING_FAILURE = re.compile(
    r"fail_if|exit code \d|[^:]* has no value:|\S+ is missing$"
    r"|[^:]* (?:is (?:missing|not a number|not finite|ambiguous)|has too few values): "
)


@dataclass
class Rereading:
    """`lacking` has, by output, the done trials whose files do not hold it."""

    changes: list[tuple[Trial, Trial]] = field(default_factory=list)
    read: int = 0
    without_files: list[int] = field(default_factory=list)
    lacking: dict[str, list[int]] = field(default_factory=dict)
    backup: Path | None = None


def reread(study: Study) -> Rereading:
    """Read the finished trials' outputs again, and record the changes.

    The files are read outside the lock, since that is slow. A row that someone changes meanwhile is left as it is.
    """
    result = Rereading()
    study.adopt_config()
    for trial in study.read().having(Status.DONE, Status.FAILED, Status.PARTIAL, Status.REJECTED):
        if (again := _read_again(trial, study)) is None:
            result.without_files.append(trial.id)
            continue
        result.read += 1
        for name in study.config.problem.outputs:
            if again.status is Status.DONE and name not in again.outputs:
                result.lacking.setdefault(name, []).append(trial.id)
        if again != trial:
            result.changes.append((trial, again))
    with study.editing() as history:
        result.changes = [(old, new) for old, new in result.changes if history.get(old.id) == old]
        if result.changes:
            result.backup = study.back_up()
        for _, new in result.changes:
            history.put(new)
    return result


def differences(old: Trial, new: Trial) -> Iterator[str]:
    if (old.status, old.note) != (new.status, new.note):
        yield f"{old.status} -> {new.status}" + (f" ({new.note})" if new.note else "")
    for name in dict.fromkeys((*old.outputs, *new.outputs)):
        if old.outputs.get(name) != new.outputs.get(name):
            yield f"{name}: {old.outputs.get(name, 'empty')} -> {new.outputs.get(name, 'empty')}"
    if changed := sum(old.gradients.get(name) != new.gradients.get(name) for name in {*old.gradients, *new.gradients}):
        yield f"{changed} of its derivatives changed"


@dataclass(frozen=True)
class _Reread:
    """One run, read again.

    `faulty` are the outputs that its files do not give. `is_whole` says that every file that decides its outcome is
    still there to be read. `regraded` are the outputs whose stored gradients give way to what the files hold.
    """

    outcome: Outcome
    faulty: set[str]
    is_whole: bool
    ended_well: bool
    regraded: Collection[str] = ()


def _read_again(trial: Trial, study: Study) -> Trial | None:
    """The row by today's config, or None if its folder holds none of its results."""
    launched = Attempt.find(trial.id, study.trial_folder(trial.id), study.config)
    if launched is None or not launched.is_at(trial) or trial.seconds is None:  # with no time, it was told
        return None
    parameters = launched.launch.parameters | dict(trial.parameters)
    attempt = replace(launched, config=study.config, launch=replace(launched.launch, parameters=parameters))
    runs = [each for run in attempt.runs if (each := _read_run(attempt, run, trial))]
    if not runs:
        return None
    outcome = Outcome.combined(each.outcome for each in runs)
    if outcome.error_bars and trial.status is Status.DONE:  # it was pruned, and its final result was told
        return None
    kept = {name: value for name in study.config.problem.outputs if is_number(value := trial.outputs.get(name))}
    faulty = {name for each in runs for name in each.faulty}
    outputs = {name: value for name, value in kept.items() if name not in faulty} | dict(outcome.outputs)
    if outcome.miscount:
        raise InputError(f"{outcome.miscount} That is in trial {trial.id}. Nothing was changed.")
    regraded = {name for each in runs for name in each.regraded}
    owners = derivative_names(study.config.problem) if trial.gradients else {}
    gradients = {name: value for name, value in trial.gradients.items() if owners.get(name) not in regraded}
    verdict = study.verdict(replace(trial, gradients=gradients), replace(outcome, outputs=outputs))
    if trial.status in (Status.PARTIAL, Status.REJECTED) or not all(each.ended_well for each in runs):
        stands = True
    elif trial.status is Status.DONE:
        # It ran whole, so a value that it lacks, or a `require` that it breaks, only makes it infeasible.
        stands = verdict.failure is None or verdict.failure.kind is FailureKind.MISSING_VALUE
    else:
        is_whole = len(runs) == len(attempt.runs) and all(each.is_whole for each in runs)
        stands = not is_whole or not _failed_by_reading(trial, attempt)
    if stands:
        bars = {name: trial.outputs[name] for name in map(error_bar_name, outputs) if name in trial.outputs}
        return replace(verdict.trial, status=trial.status, note=trial.note, outputs={**verdict.trial.outputs, **bars})
    attempt.save_verdict(verdict.failure)
    return verdict.trial


def _read_run(attempt: Attempt, run: Run, trial: Trial) -> _Reread | None:
    job, earlier = attempt.job(run), attempt.outcome(run)
    if job is None or (record := job.record()) is None or record.ending == "terminated":
        return None
    if earlier and earlier.failure and earlier.failure.kind.transient:
        return None
    directory = attempt.directory(run, job)
    later = _written_later(attempt, run)
    hidden = dict.fromkeys(later, WHOLE)
    directory = replace(
        directory,
        older={**directory.older, **hidden},
        older_than_trial={**(directory.older_than_trial or {}), **hidden},
    )

    def is_own(reader: Output | FailurePattern) -> bool:
        """A file that trials or cases share holds the results of the latest one."""
        is_trials = sharing_of(reader.file, run.stage, attempt.config) in (Sharing.NOBODY, Sharing.OTHER_STUDIES)
        return is_trials and not is_shared_by_cases(reader.file, run.stage, attempt.config)

    def has_file(output: Output) -> bool:
        try:
            return is_own(output) and bool(directory.seen_by(output).fresh(output.file))
        except EvaluationError:  # its name has a placeholder that this run had no value for
            return False

    readable = list(filter(has_file, run.stage.outputs))
    if run.stage.outputs and not readable:
        return None
    patterns = [each for each in run.stage.failure_rules if isinstance(each, FailurePattern)]
    checkable = list(filter(is_own, patterns))
    outputs = read_outputs(readable, directory)
    problem, case = attempt.config.problem, run.stage.case
    faulty = {problem.name_in(case, name) for name in outputs.read_faults}
    for name, fault in list(outputs.read_faults.items()):
        is_new = problem.name_in(case, name) not in trial.outputs
        if trial.status is Status.DONE and fault.kind is FaultKind.MISSING and is_new:
            del outputs.read_faults[name]  # the solver was not asked for a new output then
    ending = watched_failure(job) or bad_ending(record, job, run)
    failure = ending or bad_results(outputs, checkable, directory, estimated_outputs(run, job, problem))
    entries = [] if failure or error_bars(job) else [each for each in run.stage.gradients if has_file(each.source)]
    found = read_gradients(entries, case, directory, problem)
    regraded = [problem.name_in(case, each.source.name) for each in entries]
    if run.stage.gives_only_gradients:
        ending = failure = None
    outcome = Outcome(
        outputs=by_column(outputs, run, problem),
        failure=failure.within(run.stage) if failure else None,
        settled=settled_flag(run, job),
        error_bars=error_bars(job),
        remarks=earlier.remarks if earlier else (),
        gradients=found.derivatives,
        miscount=found.miscount,
    )
    is_whole = len(readable) == len(run.stage.outputs) and len(checkable) == len(patterns)
    return _Reread(outcome, faulty, is_whole, ended_well=ending is None, regraded=regraded)


def _written_later(attempt: Attempt, run: Run) -> set[Path]:
    """The files in the run's folder that a later stage has made or changed, and so are not this run's results."""
    later = [each for each in attempt.runs if run in each.earlier and each.stage.case == run.stage.case]
    jobs = [(each, job) for each in later if (job := attempt.job(each))]
    if not jobs:
        return set()
    folder = attempt.folder_of(run).resolve()
    present = {folder / path for path in paths_in(folder)}
    return {path for each, job in jobs for path in present.difference(attempt.directory(each, job).older)}


def _failed_by_reading(trial: Trial, attempt: Attempt) -> bool:
    if attempt.has_verdict:
        failure = recorded_failure(attempt.folder, trial)
        return failure is not None and failure.kind in FROM_READING
    return _STORED_READING_FAILURE.match(trial.note) is not None

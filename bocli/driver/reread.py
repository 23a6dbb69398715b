"""Reading finished trials' outputs again, by today's config."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from bocli.config.settings import FailurePattern
from bocli.driver.rows import ran_at
from bocli.execution import folders
from bocli.execution.job import Job
from bocli.execution.outputs.read import read_outputs
from bocli.execution.runner import Runner, is_shared
from bocli.execution.verdict import bad_ending, unfit_results, workplace_after
from bocli.problem.parameters import is_number
from bocli.study import Study
from bocli.trial import Status, Trial

# Failures that come of reading; one from a scheduler or typed in by a user stays, whatever the files say.
_READING_FAULTS = ("fail_if", " is missing", " is not ", " is ambiguous", " has too few", " has no value", "exit code")


@dataclass
class Rereading:
    changes: list[tuple[Trial, Trial]] = field(default_factory=list)
    read: int = 0
    without_files: list[int] = field(default_factory=list)
    backup: Path | None = None


def reread(study: Study) -> Rereading:
    """The files are read outside the lock, which is slow; a row that someone changes meanwhile stands."""
    result, runner = Rereading(), Runner(study.config, study.folder)
    study.adopt_config()
    for trial in study.read().having(Status.DONE, Status.FAILED):
        if (again := _read_again(trial, study, runner)) is None:
            result.without_files.append(trial.id)
            continue
        result.read += 1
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


def _read_again(trial: Trial, study: Study, runner: Runner) -> Trial | None:
    config, job = study.config, Job.find(study.trial_folder(trial.id))
    if job is None or (record := job.record()) is None or record.ending == "terminated" or not ran_at(job, trial):
        return None
    place, emptied = workplace_after(job, trial, runner), folders.was_emptied(job.folder)
    # A file that all trials share holds the latest one's results, and a deleted file says nothing against a trial.
    gone = {
        output.name
        for output in config.simulator.outputs
        if is_shared(output.file, config)
        or (not place.fresh(output.file) and (emptied or output.name in trial.outputs))
    }
    if gone and len(gone) == len(config.simulator.outputs):
        return None
    outputs = read_outputs((each for each in config.simulator.outputs if each.name not in gone), place)
    kept = {name: value for name, value in trial.outputs.items() if name in gone and is_number(value)}
    patterns = [each for each in config.simulator.fail_if if isinstance(each, FailurePattern)]
    simulator = replace(config.simulator, fail_if=tuple(each for each in patterns if not is_shared(each.file, config)))
    ending = bad_ending(record, job, simulator)
    again = study.conclude(trial, {**kept, **outputs.values}, ending or unfit_results(outputs, simulator, place))
    unsure = gone or len(simulator.fail_if) < len(patterns)
    if trial.status is Status.FAILED:
        stands = ending or unsure or not any(fault in trial.note for fault in _READING_FAULTS)
    else:
        stands = ending or any(again.note.startswith(f"{name} ") for name in (*gone, *config.problem.derived) if gone)
    return replace(again, status=trial.status, note=trial.note) if stands else again

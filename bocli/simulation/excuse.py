"""Whether a finished job must run again, because something other than the design decided its result."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bocli.execution.job import ExitRecord, Job
from bocli.simulation.attempt import Attempt
from bocli.simulation.error_line import NO_ROOM
from bocli.simulation.outcome import NOT_STARTED, Failure, FailureKind
from bocli.simulation.plan import Run
from bocli.simulation.read_run import Reading
from bocli.trial import Shortcut


def excuse(
    attempt: Attempt, run: Run, job: Job, record: ExitRecord, reading: Reading, had_company: Callable[[], bool]
) -> Failure | None:
    """The job's transient failure, if it has one. `had_company` says whether another trial ran at the same time."""
    if record.overwritten and had_company():
        names = ", ".join(os.path.relpath(path, job.spec.workdir) for path in record.overwritten[:5])
        return Failure(FailureKind.SHARED_FOLDER, "it shared a file with another trial", names)
    if record.cut_short and Shortcut.SETTLE in reading.outcome.shortcuts and attempt.after(run):
        return Failure(FailureKind.CUT_SHORT, "TERM gave its solver no time to write the files for the next stage")
    return _untrusted_files(attempt, job, record, reading) or _excused_failure(reading, record, run)


def _untrusted_files(attempt: Attempt, job: Job, record: ExitRecord, reading: Reading) -> Failure | None:
    """Why the files that were read may not be those that this run wrote."""
    if record.altered:
        return Failure(FailureKind.LINK_ALTERED, "a linked file changed", ", ".join(record.altered[:5]))
    outside = [path for path in reading.files if not path.resolve().is_relative_to(attempt.folder.resolve())]
    if not all(_is_as_left(path, record) for path in outside):
        return Failure(FailureKind.OVERWRITTEN, "its results were overwritten before they were recorded")
    if not job.was_moved():
        return None
    # A solver that writes by the old path leaves a file that is cut short, if any. The supervisor has seen the file at
    # the old path only if the move came after the run's end.
    cut_short = attempt.launch.uses_trial_dir and not all(_is_as_left(path, record) for path in reading.files)
    return Failure(FailureKind.MOVED, "its folder was moved") if reading.failure or cut_short else None


def _is_as_left(path: Path, record: ExitRecord) -> bool:
    """Whether the file is as the supervisor saw it when the command ended."""
    status = path.stat()
    return (status.st_mtime_ns, status.st_size) in record.written.values()


def _excused_failure(reading: Reading, record: ExitRecord, run: Run) -> Failure | None:
    """The failure as a transient one, if a full disk or an exit code says that the design is not to blame."""
    failure = reading.failure
    if failure and failure.kind is FailureKind.SCHEDULER_LIMIT:
        return None
    solver_says_full = failure is not None and NO_ROOM.search(failure.solver_line) is not None
    if solver_says_full or (record.disk_full and (failure or reading.files)):
        return Failure(FailureKind.DISK_FULL, "the disk was full")
    if failure is None or failure.kind is not FailureKind.EXIT_CODE:
        return None
    if record.code in run.stage.retry.exit_codes:
        return replace(failure, kind=FailureKind.RETRY_CODE)
    return replace(failure, kind=FailureKind.COMMAND_NOT_FOUND) if record.code in NOT_STARTED else None

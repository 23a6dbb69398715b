"""Transient failures, which are no fault of the design: finding them, trying again, and giving up."""

import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bocli.curve import Curve
from bocli.execution.job import ExitRecord, Job
from bocli.execution.trial.attempt import Attempt, Run
from bocli.execution.trial.folders import NO_ROOM
from bocli.execution.trial.read_run import Reading
from bocli.study.verdict import NOT_STARTED, Failure, FailureKind
from bocli.trial import Shortcut

MOST_CUT_OFFS = 5
LONGEST_DELAY = 300
KEEP_GOING_HINT = "If these are real crashes of the design, use `bocli run --keep-going`."


def excuse(
    attempt: Attempt, run: Run, job: Job, record: ExitRecord, reading: Reading, had_company: Callable[[], bool]
) -> Failure | None:
    """The job's transient failure, if it has one. `had_company` says whether another trial ran at the same time."""
    if record.overwritten and had_company():
        names = ", ".join(os.path.relpath(path, job.spec.workdir) for path in record.overwritten[:5])
        return Failure(FailureKind.SHARED_FOLDER, "it shared a file with another trial", names)
    if record.cut_short and Shortcut.SETTLE in reading.outcome.shortcuts and attempt.after(run):
        reason = "TERM gave its solver no time to write the files for the next stage"
        return Failure(FailureKind.CUT_SHORT, reason, "Give `watch` a `stop_with`.")
    for name, value in reading.outcome.outputs.items() if Shortcut.SETTLE in reading.outcome.shortcuts else ():
        if isinstance(value, Curve) and value.gap(attempt.config.problem.grids[name]):
            return Failure(FailureKind.CUT_SHORT, f"that cut off the curve {name}", "Remove `settle`.")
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


def retry_delay(number: int) -> int:
    """The seconds before a run's retry of this number, from 1."""
    return int(min(2 ** (number - 1), LONGEST_DELAY))


class Retries:
    """Counts each run's transient failures within one `bocli run`. `obstacle`, once set, is why the study stops."""

    def __init__(self) -> None:
        self.obstacle = ""
        self._retries: Counter[tuple[int, str]] = Counter()
        self._cut_offs: Counter[tuple[int, str]] = Counter()
        self._due: dict[int, float] = {}

    def is_due(self, number: int) -> bool:
        """Whether the trial has waited long enough since its last retry code."""
        return time.monotonic() >= self._due.get(number, 0)

    def count(self, number: int, run: Run, job: Job, failure: Failure) -> str:
        """Take note of a transient failure, and return a line that tells the user what follows."""
        key = (number, run.name)
        pending = f"\n  See {job.folder}\nTrial {number} is pending again and does not count."
        match failure.kind:
            case FailureKind.STOPPED:
                return f"Trial {number} was stopped, and is pending again."
            case FailureKind.WARM_START:
                return f"Trial {number} failed after a warm start: {failure.note}. It will run once more from cold."
            case FailureKind.RETRY_CODE if self._retries[key] < run.stage.retry.times:
                self._retries[key] += 1
                delay = retry_delay(self._retries[key])
                self._due[number] = time.monotonic() + delay
                retry = f"Retry {self._retries[key]} of {run.stage.retry.times} in {delay} s."
                return f"Trial {number}: {failure.note}. {retry}"
            case FailureKind.RETRY_CODE:
                self.obstacle = (
                    f"trial {number} used up its {run.stage.retry.times} retries.\n  {failure.note}{pending} "
                    "Run again once the cause is gone."
                )
            case FailureKind.CUT_SHORT:
                return f"Trial {number} settled, but {failure.reason}. It will run in full. {failure.detail}"
            case FailureKind.SHARED_FOLDER:
                self.obstacle = (
                    f"trials that ran at the same time overwrote {failure.detail} in the config's folder, so each may "
                    "have run another's design. They are pending again and do not count. Give each trial a folder of "
                    "its own with `template`, put {{trial}} in that file's name, or set `parallel: 1`."
                )
            case FailureKind.LINK_ALTERED:
                self.obstacle = (
                    f"a linked file changed while trial {number} ran: {failure.detail}{pending} "
                    "Restore the file and, if the solver writes to it, take it out of `link`."
                )
            case FailureKind.COMMAND_NOT_FOUND:
                self.obstacle = (
                    f"the command could not be run.\n  {failure.note}\n  Step: {failure.step}{pending} "
                    f"Put it right and run again. {KEEP_GOING_HINT}"
                )
            case _:
                return self._count_cut_off(key, job, failure)
        return f"Trial {number} hit a problem. Starting nothing new."

    def _count_cut_off(self, key: tuple[int, str], job: Job, failure: Failure) -> str:
        """A preemption is ordinary on some clusters, so it may happen any number of times."""
        if failure.kind is not FailureKind.PREEMPTED:
            self._cut_offs[key] += 1
        if self._cut_offs[key] >= MOST_CUT_OFFS:
            self.obstacle = (
                f"trial {key[0]} was cut off {MOST_CUT_OFFS} times: {failure.note}. See {job.file('supervisor.log')}. "
                "It is pending, and does not count; to skip it, set its status to failed in trials.csv."
            )
        return f"Trial {key[0]} was cut off: {failure.note}. It will run again."

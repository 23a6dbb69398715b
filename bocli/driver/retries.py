"""Transient failures, which are no fault of the design: when to try again, and when to give up."""

import time
from collections import Counter

from bocli.execution.job import Job
from bocli.simulation.outcome import Failure, FailureKind
from bocli.simulation.plan import Run

MOST_CUT_OFFS = 5
LONGEST_DELAY = 300
KEEP_GOING_HINT = "If these are real crashes of the design, use `bocli run --keep-going`."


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
                return f"Trial {number} settled, but {failure.reason}. It will run in full. Give `watch` a `stop_with`."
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

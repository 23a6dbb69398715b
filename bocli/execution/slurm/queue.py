"""The user's jobs in Slurm's queue."""

import math
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bocli.execution.job import Job
from bocli.execution.slurm.commands import call, complaint

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 30.0
_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
# Each field has no fixed width, and ends with a bar.
_FORMAT = "--Format=JobID:|,Name:|,State:|,Reason:|,PreemptTime:|,StartTime:|,EndTime:|,WorkDir:"


@dataclass(frozen=True)
class Entry:
    """One job in the queue. `control` is its working directory: the control folder's path at launch.

    `started` is the time of its latest start, and `ended_at` that of its end, actual or expected, if they are known.
    """

    id: str
    name: str
    state: str
    reason: str
    preempted: bool
    control: Path
    started: float | None = None
    ended_at: float | None = None

    @property
    def token(self) -> str:
        return self.name.rpartition("-")[2]

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def revoked(self) -> bool:
        """Whether another cluster of a federation has taken the job. This entry then says nothing of its progress."""
        return self.state == "REVOKED"


class Queue:
    """The user's bocli jobs by token, from one `squeue` call that is made less often while nothing changes."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.error = ""  # why the last call failed
        self.as_of = -math.inf  # when the last successful call began
        self._asked, self._pause = -math.inf, FIRST_PAUSE

    @property
    def was_read(self) -> bool:
        return self.as_of > -math.inf

    def expect_change(self) -> None:
        """Ask again soon, unless the controller is in trouble."""
        if not self.error:
            self._pause = FIRST_PAUSE

    def refresh(self, now: bool = False) -> None:
        """Read the queue again, if the pause is over or `now` is true."""
        start = time.monotonic()
        if not now and start < self._asked + self._pause:
            return
        answer = call(
            ["squeue", f"--user={os.getuid()}", "--all", "--federation", "--noheader", "--states=all", _FORMAT]
        )
        self._asked, self._pause = time.monotonic(), min(self._pause * 1.5, LONGEST_PAUSE)
        self.error = complaint(answer) if answer.returncode else ""
        if not self.error:
            self.entries, self.as_of = _parse(answer.stdout), start


def job_name(job: Job) -> str:
    return f"bocli-{job.folder.name}-{job.spec.token}"


def parse_time(text: str) -> float | None:
    """A time that Slurm has printed, in seconds since the epoch. None for `N/A`, or for a site's own format."""
    with suppress(ValueError):
        return datetime.fromisoformat(text).timestamp()
    return None


def _parse(output: str) -> dict[str, Entry]:
    entries = []
    for line in output.splitlines():
        fields = line.split("|", 7)
        if len(fields) == 8 and fields[1].startswith("bocli-"):
            number, name, state, reason, preempt_time, start_time, end_time, workdir = fields
            preempted, started, ended_at = preempt_time[:4].isdigit(), parse_time(start_time), parse_time(end_time)
            entries.append(Entry(number, name, state, reason, preempted, Path(workdir), started, ended_at))
    # A job may be listed twice. The last entry counts, so the order is: revoked, ended, live.
    revoked = [entry for entry in entries if entry.revoked]
    ended = [entry for entry in entries if entry.ended]
    live = [entry for entry in entries if not entry.revoked and not entry.ended]
    return {entry.token: entry for entry in (*revoked, *ended, *live)}

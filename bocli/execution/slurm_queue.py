"""Slurm's commands, the user's jobs in its queue, and the state of a job by its entry there and its files."""

import math
import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bocli.errors import BocliError
from bocli.execution.job import Job, Phase, State, state_from_record

CALL_SECONDS = 120.0
Answer = subprocess.CompletedProcess[str]

# These would hide jobs, change the format of times, make sbatch wait for its job, or submit an array of jobs.
_IGNORED_PREFIXES = ("SQUEUE_", "SCANCEL_")
_IGNORED = {"SLURM_TIME_FORMAT", "SBATCH_WAIT", "SBATCH_ARRAY_INX"}
# Inside a job, these describe that job. A job that inherited them would hand them to its own srun as options.
_OUTER_JOB_PREFIXES = ("SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_")
_CLIENT_SETTINGS = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS", "SLURM_MPI_TYPE"}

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

JOB_IDS = "slurm-ids"
"""The file in the control folder to which the batch script adds its job's id."""

# The endings that fail a job, and those that are no fault of its own.
_FAILURES = {
    "TIMEOUT": "Slurm's time limit: raise --time in the executor's options",
    "DEADLINE": "Slurm's deadline: the job could not end before its --deadline",
    "OUT_OF_MEMORY": "out of memory in Slurm: raise --mem in the executor's options",
}
_INTERRUPTIONS = {
    "NODE_FAIL": "its node failed",
    "BOOT_FAIL": "its node failed to boot",
    "CANCELLED": "its job was cancelled",
}
_PREEMPTED = State(Phase.CUT_OFF, "it was preempted", preempted=True)
# What slurmstepd leaves in the job's log, for when the queue has forgotten the job.
_LOGGED = {
    "TIMEOUT": "DUE TO TIME LIMIT",
    "OUT_OF_MEMORY": "oom.kill|[Ee]xceeded (?:job )?memory limit",
    "PREEMPTED": "DUE TO PREEMPTION",
    "NODE_FAIL": "DUE TO NODE FAILURE",
}
_JOB_STOPPED = re.compile(r"\*\*\* JOB \S+ ON \S+ CANCELLED AT (\S+)")
_STEP_STOPPED = re.compile(r"\*\*\* STEP (\d+)\S* ON \S+ CANCELLED AT \S+ DUE TO .*")
_LOG_TAIL_BYTES = 1 << 20
# Slurm signals a job's steps a moment before it logs the job's end, and a supervisor outlives its script only briefly.
_SIGNAL_LEAD_SECONDS, _LONGEST_WIND_DOWN_SECONDS = 5.0, 120.0
_NEVER_STARTS = re.compile(r"Partition(Config|TimeLimit)|BadConstraints|Invalid(Account|QOS)|.*PerJob.*")


def call(command: list[str], script: str = "", folder: str | None = None) -> Answer:
    """Run a command with `script` as its input, in a session of its own so that Ctrl-C does not reach it."""
    try:
        return subprocess.run(
            command,
            input=script,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            env={name: value for name, value in os.environ.items() if _is_passed_on(name)},
            cwd=folder,
            timeout=CALL_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired as error:
        so_far = (error.stderr or b"").decode(errors="replace")
        return subprocess.CompletedProcess(command, 1, "", f"{so_far}{command[0]} timed out")
    except FileNotFoundError:
        raise BocliError(f"{command[0]} is not on the PATH. Run bocli on a cluster's login node.") from None


def complaint(answer: Answer) -> str:
    """What a failed command said, on one line."""
    return " ".join(answer.stderr.split()) or f"{answer.args[0]} ended with code {answer.returncode}"


def _is_passed_on(name: str) -> bool:
    if name in _IGNORED or name.startswith(_IGNORED_PREFIXES):
        return False
    if "SLURM_JOB_ID" in os.environ and name.startswith(_OUTER_JOB_PREFIXES):
        return name in _CLIENT_SETTINGS
    return True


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


def has_ended(job: Job, entry: Entry | None) -> bool:
    """Whether the job is over, given a reading of the queue that is newer than its submission."""
    if entry and entry.revoked:
        was_withdrawn = job.file("claim").exists() and job.started() is None
        return was_withdrawn or job.record() is not None
    return entry is None or entry.ended


def live_state(job: Job, entry: Entry | None) -> State:
    """The state of a job that has not ended."""
    if job.started() or (entry and entry.state != "PENDING" and not entry.revoked):
        return State(Phase.RUNNING)
    reason = "" if entry is None or entry.reason == "None" else entry.reason
    if _NEVER_STARTS.fullmatch(reason):
        reason += ": it cannot start as it is; `bocli stop`, and change the executor's options"
    elif reason == "PartitionNodeLimit":
        reason += ": it waits for nodes that are down or drained, or asks for more than the partition allows"
    return State(Phase.QUEUED, reason)


def final_state(job: Job, entry: Entry | None) -> State:
    """The state of a job that has ended.

    Slurm's ending overrules the exit code, since a solver may stop early on Slurm's signal and exit with 0.
    """
    if entry and _is_stale(job, entry):
        entry = None
    ending = _ending(job, entry)
    # This comes first because a job that outlasts its GraceTime is ended as if by its time limit.
    if _was_chosen_for_preemption(job, entry):
        return _PREEMPTED
    if ending != "OUT_OF_MEMORY" and _had_finished(job):
        return State(Phase.FINISHED)
    if ending == "PREEMPTED":
        return _PREEMPTED
    if ending in _FAILURES:
        return State(Phase.FINISHED, failure=_FAILURES[ending])
    if ending in _INTERRUPTIONS:
        return State(Phase.CUT_OFF, _INTERRUPTIONS[ending])
    cause = f"its job ended as {entry.state} ({entry.reason})" if entry else "its job is not in the queue"
    return state_from_record(job, cause)


def _was_chosen_for_preemption(job: Job, entry: Entry | None) -> bool:
    """Whether Slurm set the job's PreemptTime, as it does when it signals the job's steps and a GraceTime begins."""
    return (entry is not None and entry.preempted) or job.file("preempted").exists()


def _is_stale(job: Job, entry: Entry) -> bool:
    """Whether the entry started or ended after the script had exited, so that its state says nothing of the run.

    A controller that has crashed may start a finished job again, which does nothing. Or it believes that the job still
    runs, until it finds the job missing from its node and ends it as NODE_FAIL, or until its time is up.
    """
    if (exited := _exit_time(job)) is None:
        return False
    if entry.started is not None and entry.started > exited:
        return True
    # NODE_FAIL may come as soon as the controller is back. Other endings leave room for a node whose clock is behind.
    margin = _SIGNAL_LEAD_SECONDS if entry.state == "NODE_FAIL" else _LONGEST_WIND_DOWN_SECONDS
    return entry.ended and entry.ended_at is not None and entry.ended_at > exited + margin


def _had_finished(job: Job) -> bool:
    """Whether the script had exited well before Slurm stopped the job.

    The log has the node's local time. A gap longer than any supervisor takes may be another time zone.
    """
    exited, line = _exit_time(job), _JOB_STOPPED.search(job.supervisor_log())
    if exited is None or line is None or _stopped_steps(job, None):
        return False
    stopped = parse_time(line[1])
    return stopped is not None and _SIGNAL_LEAD_SECONDS < stopped - exited < _LONGEST_WIND_DOWN_SECONDS


def _exit_time(job: Job) -> float | None:
    """When the job's script exited by itself, in seconds since the epoch, if that is known."""
    record = job.record()
    return record.ended if record and record.ending == "exited" else None


def _ending(job: Job, entry: Entry | None) -> str:
    """Slurm's word for how the job ended, by the queue or by the job's logs."""
    if entry and entry.state in _FAILURES:
        return entry.state
    log = job.supervisor_log()
    if entry is None or not entry.ended:
        log += _stopped_steps(job, entry)
    for state, pattern in _LOGGED.items():
        if re.search(pattern, log):
            return state
    if entry and entry.reason == "TimeLimit":
        return "TIMEOUT"
    if entry and entry.state in (*_INTERRUPTIONS, "PREEMPTED"):
        return entry.state
    return "CANCELLED" if _JOB_STOPPED.search(log) else ""


def _stopped_steps(job: Job, entry: Entry | None) -> str:
    """Slurm's lines on the steps that it stopped, from the command's logs.

    A script that exits at once leaves no other trace. The lines of an earlier job in the same logs are left out.
    """
    ids, tails = {entry.id} if entry else set(), []
    with suppress(OSError):
        ids.update(job.file(JOB_IDS).read_text().split())
    for name in job.spec.logs:
        with suppress(OSError), (job.folder / name).open("rb") as stream:
            stream.seek(max(stream.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
            tails.append(stream.read().decode(errors="replace"))
    return "\n".join(line[0] for line in _STEP_STOPPED.finditer("\n".join(tails)) if line[1] in ids or not ids)

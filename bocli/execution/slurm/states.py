"""A job's state, from its entry in the queue and the files in its control folder."""

import os
import re
from contextlib import suppress

from bocli.execution.executor import Phase, State, state_from_record
from bocli.execution.job import Job
from bocli.execution.slurm.queue import Entry, parse_time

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

"""The executor for Slurm. A job lives while the queue has a job of its name, whatever its id."""

import math
import os
import re
import shlex
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bocli.errors import BocliError, InputError
from bocli.execution.job import Job, Phase, QueueFull, State, holds_job, was_launched_for
from bocli.execution.slurm_queue import (
    FIRST_PAUSE,
    JOB_IDS,
    Entry,
    Queue,
    call,
    complaint,
    final_state,
    has_ended,
    job_name,
    live_state,
)
from bocli.storage.locks import LockError

__all__ = ["SlurmExecutor"]

# sbatch exits with 1 whatever went wrong, so only its text tells these cases apart.
_NO_ANSWER = re.compile(
    r"timed out|Unable to contact|Zero Bytes|Connection re|temporarily|standby mode|Transport endpoint|"
    r"Communication .* failure|Unexpected (missing socket|message)",
    re.IGNORECASE,
)
_QUEUE_FULL = re.compile(r"(Max|Grp)Submit|rate limit|unable to accept job|job queue full|MaxJobCount", re.IGNORECASE)
# This message covers every accounting limit. A line before it may name the limit, such as QOSMaxCpuPerJobLimit.
_ANY_LIMIT = "job submit limit"
_NAMED_LIMIT = re.compile(r"\b(QOS|Assoc|Max)[A-Z]\w+")

CANCEL_SECONDS = 90.0
# A network file system may hide a new exit record for this long.
RECORD_LAG_SECONDS = 60.0
# A job that the queue still lists this long after its script's end is judged by the logs alone.
LINGER_SECONDS = 60.0
# A supervisor ends its job within this time of its folder's deletion.
STRAY_SECONDS = 10.0


def check(options: Sequence[str]) -> list[str]:
    """Try the options without submitting a job. Returns warnings, and raises InputError if Slurm refuses them."""
    answer = call(["sbatch", *_arguments(options), "--test-only"], "#!/bin/bash\ntrue\n")
    if answer.returncode == 0:
        return []
    if _is_queue_full(answer.stderr):
        return [f"Slurm takes no more jobs for now, so the executor's options are unchecked: {complaint(answer)}"]
    if _NO_ANSWER.search(answer.stderr):
        return [f"Slurm does not answer, so the executor's options are unchecked: {complaint(answer)}"]
    raise InputError(f"Slurm refuses the executor's options: {complaint(answer)}")


def submit(job: Job, options: Sequence[str]) -> None:
    """Submit the job. If sbatch gets no answer or is killed, the job may exist all the same, and the queue decides."""
    log = _literal_pattern(str(job.file("supervisor.log")))
    ours = [f"--job-name={job_name(job)}", f"--chdir={job.file('')}", f"--output={log}", f"--error={log}"]
    ours += ["--open-mode=append", "--no-requeue"]
    answer = call(["sbatch", *_arguments(options), *ours], _batch_script(job), job.spec.workdir)
    if answer.returncode <= 0:
        return
    if _is_queue_full(answer.stderr):
        if job.revoke():
            raise QueueFull(f"Slurm takes no more jobs for now: {complaint(answer)}")
    elif not _NO_ANSWER.search(answer.stderr) and job.revoke():
        raise BocliError(f"Slurm refuses the job: {complaint(answer)}")


def _is_queue_full(error: str) -> bool:
    return bool(_QUEUE_FULL.search(error)) or (_ANY_LIMIT in error and not _NAMED_LIMIT.search(error))


def _literal_pattern(path: str) -> str:
    """The filename pattern of sbatch(1) that stands for exactly this path. Any backslash turns off the % symbols."""
    if "\\" in path:
        return path.replace("\\", "\\\\")
    return path.replace("%", "%%")


def _batch_script(job: Job) -> str:
    # srun inherits sbatch's --export through SLURM_EXPORT_ENV. With NONE, the job's `env` would not reach its tasks.
    return (
        "#!/bin/bash\n"
        "export SLURM_EXPORT_ENV=ALL\n"
        "unset SRUN_EXPORT_ENV SLURM_TIME_FORMAT ${!SQUEUE_*}\n"
        f"export BOCLI_SUPERVISOR_SQUEUE={shlex.quote(shutil.which('squeue') or 'squeue')}\n"
        f"{{ echo $SLURM_JOB_ID >> {shlex.quote(str(job.file(JOB_IDS)))}; }} 2>/dev/null\n"
        f"exec {shlex.join(job.supervisor_command())}\n"
    )


def _arguments(options: Sequence[str]) -> list[str]:
    """The options as sbatch's arguments, without --wait. Raises InputError for any that picks another cluster."""
    words = [word for option in options for word in _words(option)]
    elsewhere = [word for word in words if re.fullmatch(r"--clusters?(=.*)?|-M.*", word)]
    if os.environ.get("SBATCH_CLUSTERS", "") not in ("", os.environ.get("SLURM_CLUSTERS")):
        elsewhere.append("the variable SBATCH_CLUSTERS")
    if elsewhere:
        raise InputError(
            f"{elsewhere[0]} may send jobs to a cluster where bocli cannot follow them. "
            "Remove it, and run bocli on a login node of the cluster that is to run the jobs."
        )
    return [word for word in words if word not in ("--wait", "-W")]


def _words(option: str) -> list[str]:
    """The arguments in one option: `--mem 4G` is two, and `--comment=a b` is one."""
    return shlex.split(option) if re.fullmatch(r"--?[\w-]+ [^'\"\\]*", option) else [option]


class SlurmExecutor:
    """Runs jobs with `sbatch`, and follows them all through one shared reading of the queue."""

    def __init__(self) -> None:
        self._queue = Queue()
        self._known_since: dict[Job, float] = {}  # only a later reading of the queue can show that the job has ended
        self._claim_seen: dict[Job, float] = {}
        self._record_seen: dict[Job, float] = {}
        self._displaced_since: dict[str, float] = {}  # by token

    def check(self, options: Sequence[str] = ()) -> list[str]:
        return check(options)

    def launch(self, job: Job) -> None:
        submit(job, job.spec.options)
        self._known_since[job] = time.monotonic()
        self._queue.expect_change()

    def poll(self, jobs: Sequence[Job]) -> list[State]:
        for job in jobs:
            self._known_since.setdefault(job, time.monotonic() if self._queue.was_read else -math.inf)
        self._queue.refresh()
        return [self._state(job) for job in jobs]

    def release(self, job: Job) -> bool:
        """Whether a job that was cut off is surely over.

        A late submission may have started since the queue was read. Its claim shows that, and so does the next reading.
        """
        entry = self._entry(job)
        if job.revoke() or job.is_copy() or job.record() is not None:
            return True
        node_failed = entry is not None and entry.state == "NODE_FAIL"
        with suppress(OSError, LockError):  # a controller that crashed may have forgotten a job that still runs
            if not node_failed and job.is_locked("solver.lock"):
                return False
        if entry and entry.state != "COMPLETED" and not entry.revoked:
            return True
        if job not in self._claim_seen:
            self._claim_seen[job] = time.monotonic()
            self._queue.expect_change()
        lag = RECORD_LAG_SECONDS if entry and job.started() else 0
        return self._queue.as_of > self._claim_seen[job] + lag

    def cancel(self, jobs: Sequence[Job]) -> None:
        jobs = [job for job in jobs if not job.is_copy()]
        for job in jobs:
            with suppress(OSError):
                job.revoke()
        cancelled: set[str] = set()
        deadline = time.monotonic() + CANCEL_SECONDS
        while jobs and time.monotonic() < deadline:
            self._queue.refresh(now=True)
            if self._queue.error:
                raise BocliError(f"the jobs are not cancelled: {self._queue.error}. Try `bocli stop` again later.")
            unfinished = (job for job in jobs if job.record() is None)  # cancelling would void a finished job's result
            to_cancel = {entry.id for job in unfinished if (entry := self._entry(job)) and not entry.ended} - cancelled
            if to_cancel and call(["scancel", *sorted(to_cancel)]).returncode == 0:
                cancelled |= to_cancel
            if all(has_ended(job, self._entry(job)) for job in jobs):
                break
            time.sleep(FIRST_PAUSE)
        self._queue.expect_change()

    def end_strays(self, folder: Path) -> bool:
        """End the folder's strays. The queue is read only the first time, and while there may be one.

        From here a deleted folder looks like a moved one. A job that has not started could find neither, and is
        cancelled. A running job's supervisor can tell, and ends the job if the folder was deleted; so a job that still
        runs after STRAY_SECONDS was moved.
        """
        if shutil.which("squeue") is None:
            return True
        if not self._queue.was_read:
            self._queue.refresh()
            if not self._queue.was_read:
                return False
        deadline = time.monotonic() + STRAY_SECONDS + 3 * FIRST_PAUSE
        while self._possible_strays(folder):
            self._queue.refresh(now=True)
            if self._queue.error or time.monotonic() > deadline:
                return False
            strays = self._possible_strays(folder)
            if waiting := [entry.id for entry in strays if entry.state == "PENDING"]:
                call(["scancel", "--state=PENDING", *waiting])
            if strays:
                time.sleep(FIRST_PAUSE)
        return True

    def _possible_strays(self, folder: Path) -> list[Entry]:
        """The folder's live jobs whose control folder is not where it was, and is not known to have moved."""
        live = [entry for entry in self._queue.entries.values() if not entry.ended]
        if not any(was_launched_for(entry.control, folder) for entry in live):
            return []
        strays = []
        for entry in live:  # the clocks of all displaced jobs start together, so that a study waits only once
            if holds_job(entry.control, entry.token):
                continue
            since = self._displaced_since.setdefault(entry.token, time.monotonic())
            has_moved = entry.state not in ("PENDING", "COMPLETING") and self._queue.as_of > since + STRAY_SECONDS
            if was_launched_for(entry.control, folder) and not has_moved:
                strays.append(entry)
        return strays

    def _entry(self, job: Job) -> Entry | None:
        return None if job.is_copy() else self._queue.entries.get(job.spec.token)

    def _lingers(self, job: Job, entry: Entry | None, succeeded: bool) -> bool:
        """Whether a job whose script has ended is taking so long to leave the queue that its ending is not awaited.

        A controller that crashed may list it as running or pending again, and take half an hour to notice. A job that
        hangs in COMPLETING is still awaited if its script failed, since the state that follows may give the cause.
        """
        if entry is None or (entry.state in ("COMPLETING", "STAGE_OUT") and not succeeded):
            return False
        return self._queue.as_of > self._record_seen.setdefault(job, time.monotonic()) + LINGER_SECONDS

    def _state(self, job: Job) -> State:
        record, entry = job.record(), self._entry(job)
        succeeded = record is not None and record.ending == "exited" and record.code in job.spec.ok_exit_codes
        if (succeeded and self._queue.error) or (record and self._lingers(job, entry, succeeded)):
            return final_state(job, entry)
        if self._queue.error:
            return State(Phase.UNKNOWN, f"Slurm does not answer ({self._queue.error})")
        if self._queue.as_of > self._known_since[job] and has_ended(job, entry):
            return final_state(job, entry)
        if record:  # only the queue can say whether a limit caused this ending
            self._queue.expect_change()
        return live_state(job, entry)

"""The executor for this machine, and all the executors as one.

A local job lives while its supervisor holds its lock; no recorded process id is trusted.
"""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from bocli.errors import BocliError
from bocli.execution.job import Executor, Job, Phase, State, holds_job, state_from_record, was_launched_for
from bocli.execution.slurm import SlurmExecutor
from bocli.storage import locks

CANCEL_SECONDS = 20.0
# A job's processes are found by environment variables whose names are these prefixes and the job's token.
SUPERVISOR_TAG = "BOCLI_SUPERVISOR_"  # on the supervisor alone
SOLVER_TAG = "BOCLI_TRIAL_"  # on all that the supervisor starts
CONTROL_TAG = "BOCLI_CONTROL_"  # on both; its value is the control folder's path at launch


def find_strays(folder: Path, supervisor_tag: str, control_tag: str) -> set[str]:
    """The tokens of the live jobs that were launched for `folder` or a folder inside it, and have lost their own.

    A supervisor's working directory is its control folder, wherever that has moved. A solver whose supervisor is dead
    can give no result any more, so for it the path at launch decides.
    """
    launched_in: dict[str, Path] = {}
    supervisors: dict[str, psutil.Process] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, ValueError):
            for name, value in process.environ().items():
                if name.startswith(control_tag):
                    launched_in[name.removeprefix(control_tag)] = Path(value)
                elif name.startswith(supervisor_tag):
                    supervisors[name.removeprefix(supervisor_tag)] = process
    return {
        token
        for token, control in launched_in.items()
        if was_launched_for(control, folder)
        and not holds_job(control, token)
        and not (token in supervisors and _has_moved(supervisors[token], token))
    }


def _has_moved(supervisor: psutil.Process, token: str) -> bool:
    with suppress(psutil.Error, OSError):
        return holds_job(Path(supervisor.cwd()), token)
    return False


class LocalExecutor:
    """The executor for this machine. psutil is slow to import, so the methods that need it import it themselves."""

    def __init__(self) -> None:
        self._children: dict[Job, subprocess.Popen[bytes]] = {}

    def check(self, options: Sequence[str] = ()) -> list[str]:
        if shutil.which("bash") is None:
            raise BocliError("commands run under bash, which is not on the PATH. Install it.")
        return []

    def launch(self, job: Job) -> None:
        """Start a supervisor. It inherits a lock that is already held, so a live job is never seen without it."""
        tags = {SUPERVISOR_TAG + job.spec.token: "1", CONTROL_TAG + job.spec.token: str(job.file(""))}
        with job.file("supervisor.lock").open("wb") as lock, job.file("supervisor.log").open("wb") as log:
            locks.acquire(lock)
            self._children[job] = subprocess.Popen(
                [*job.supervisor_command(), str(lock.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **tags},
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )

    def poll(self, jobs: Sequence[Job]) -> list[State]:
        cause = "its supervisor was ended, as by a reboot"
        return [State(Phase.RUNNING) if self._is_alive(job) else state_from_record(job, cause) for job in jobs]

    def release(self, job: Job) -> bool:
        """End a solver that outlived its supervisor: it has no timeout and no log, and its end would go unrecorded."""
        from bocli.execution.processes import end_all

        if job.is_copy():
            return True
        if job.record() is None:
            end_all(SOLVER_TAG + job.spec.token)
        return not job.is_locked("solver.lock")

    def cancel(self, jobs: Sequence[Job]) -> None:
        from bocli.execution.processes import send, tagged

        jobs = [job for job in jobs if not job.is_copy()]
        send(tagged({SUPERVISOR_TAG + job.spec.token for job in jobs}), signal.SIGTERM, signal.SIGCONT)
        deadline = time.monotonic() + CANCEL_SECONDS + len(jobs) / 2
        while (jobs := [job for job in jobs if self._is_alive(job)]) and time.monotonic() < deadline:
            time.sleep(0.02)

    def end_strays(self, folder: Path) -> bool:
        from bocli.execution.processes import end_all

        strays = find_strays(folder, SUPERVISOR_TAG, CONTROL_TAG)
        for token in strays:
            end_all(SUPERVISOR_TAG + token, SOLVER_TAG + token)
        return not strays or not find_strays(folder, SUPERVISOR_TAG, CONTROL_TAG)

    def _is_alive(self, job: Job) -> bool:
        child = self._children.get(job)
        if child is None:
            # A copy that was made with hard links shares the original's lock.
            return job.is_locked("supervisor.lock") and not job.is_copy()
        if child.poll() is not None:
            del self._children[job]
        return child.returncode is None


class Dispatcher:
    """Passes each call of the `Executor` protocol on to the executor of the job."""

    def __init__(self) -> None:
        self._executors: dict[str, Executor] = {"local": LocalExecutor(), "slurm": SlurmExecutor()}

    def check(self, executor: str, options: Sequence[str]) -> list[str]:
        return self._executors[executor].check(options)

    def launch(self, job: Job) -> None:
        self._executors[job.spec.executor].launch(job)

    def poll(self, jobs: Iterable[Job]) -> dict[Job, State]:
        groups = self._by_executor(jobs)
        return {job: state for executor, own in groups for job, state in zip(own, executor.poll(own), strict=True)}

    def release(self, job: Job) -> bool:
        return self._executors[job.spec.executor].release(job)

    def cancel(self, jobs: Iterable[Job]) -> None:
        for executor, own in self._by_executor(jobs):
            executor.cancel(own)

    def end_strays(self, executors: Iterable[str], folder: Path) -> bool:
        """End the jobs that were launched for a folder that has since been deleted. Returns whether none is left."""
        ended = [self._executors[name].end_strays(folder) for name in {"local", *executors}]
        return all(ended)

    def _by_executor(self, jobs: Iterable[Job]) -> Iterator[tuple[Executor, list[Job]]]:
        groups: dict[str, list[Job]] = {}
        for job in jobs:
            groups.setdefault(job.spec.executor, []).append(job)
        return ((self._executors[name], own) for name, own in groups.items())

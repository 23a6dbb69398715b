"""A job: one run of a shell script, as its control folder records it, and the interface of a place where jobs run.

The driver and the supervisor share only these files of the control folder:

    job.json                  the JobSpec, written before the launch
    identity                  an empty file, by whose inode the folder is told from a copy
    claim/                    made by whoever comes first: the supervisor, or a driver that revokes the job
    claim/taken/              made by the supervisor, when it starts the script
    supervisor.lock           locked while a local job's supervisor lives
    solver.lock               locked while the supervisor or the script lives
    supervisor.log            the supervisor's own errors, and Slurm's messages
    step                      the number of the latest step, written by the script
    before.json               the files that were there when the script started
    preempted                 made by the supervisor if Slurm had chosen the job for preemption
    end.json                  an EndRequest, written by a driver that watches the job
    asked, signalled          made by the supervisor when it takes that request up, and when it sends TERM for it
    exit.json                 the ExitRecord
"""

import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Protocol, Self

from bocli.errors import BocliError
from bocli.setup.scripts import CONTROL, LOGS
from bocli.storage import locks, upgrade
from bocli.storage.files import load, read_json, save


@dataclass(frozen=True)
class Identity:
    """The inodes of a control folder and of one `file` in it, and that file's change time."""

    file: str
    inodes: list[int]
    ctime_ns: int

    @classmethod
    def of(cls, file: Path) -> Self:
        status = file.stat()
        return cls(file.name, [file.parent.stat().st_ino, status.st_ino], status.st_ctime_ns)


@dataclass(frozen=True)
class JobSpec:
    """What a job is to run, and how."""

    token: str  # unique to this job
    executor: str
    folder: str  # the absolute path of the job's folder at launch
    steps: list[str]  # the steps as the config has them, for messages
    script: str
    workdir: str
    env: dict[str, str]  # in each value, $NAME stands for a variable and $$ for a dollar sign
    timeout: float | None
    watched: list[str]  # globs of result files, relative to `workdir` or absolute
    guarded: list[str]  # files that the script must not change
    logs: list[str] = field(default_factory=lambda: list(LOGS))  # the names of stdout and stderr in the job's folder
    options: list[str] = field(default_factory=list)  # for sbatch
    ok_exit_codes: list[int] = field(default_factory=lambda: [0])
    shared: dict[str, bool] = field(default_factory=dict)  # for `witness.SharedFiles`
    identity: Identity | None = None
    is_upgraded: bool = False  # an earlier release launched it


@dataclass(frozen=True)
class ExitRecord:
    """How a job's script ended.

    In `older` and `written`, a file in the job's folder is named `../NAME`, and any other by its absolute real path.
    """

    ending: Literal["exited", "timeout", "terminated"]
    code: int
    started: float
    seconds: float  # without the time for which the job was suspended
    ended: float | None = None  # when the script ended, in seconds since the epoch; None in an older record
    step: int = 1
    disk_full: bool = False  # whether the disk was seen to be full, during the run or at its end
    older: dict[str, int] = field(default_factory=dict)  # how many of a file's first bytes were there before the run
    written: dict[str, tuple[int, int]] = field(default_factory=dict)  # each watched file's (mtime_ns, size) at exit
    altered: list[str] = field(default_factory=list)  # guarded files that changed
    overwritten: list[str] = field(default_factory=list)  # shared files that were overwritten
    unfinished: str = ""  # the program that was still at work in the background when the script had ended
    cut_short: bool = False  # whether the TERM of an early end gave the solver no chance to finish its files


class EndReason(StrEnum):
    FAILED = "failed"
    SETTLED = "settled"
    PRUNED = "pruned"


@dataclass(frozen=True)
class EndRequest:
    """Asks the supervisor to end the job early: by running `script`, if there is one, or else by TERM.

    The other fields are for the driver that reads the job, which may not be the one that asked.
    """

    reason: EndReason
    text: str
    detail: str = ""
    script: str = ""
    error_bars: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Job:
    """A job in `folder`. Several jobs may use one folder in turn, each with a `control` folder of its own in it."""

    folder: Path
    spec: JobSpec
    control: str = CONTROL

    @classmethod
    def create(cls, folder: Path, spec: JobSpec, control: str = CONTROL, mode: int | None = None) -> Self:
        """Write a new job. `mode` is that of its spec's file, which holds the command and its environment."""
        (folder / control).mkdir(exist_ok=True)
        (marker := folder / control / "identity").touch()
        job = cls(folder, replace(spec, identity=Identity.of(marker)), control)
        save(job.file("job.json"), job.spec, mode)
        return job

    @classmethod
    def find(cls, folder: Path, control: str = CONTROL) -> Self | None:
        """The job in a folder, or None if there is none."""
        spec = load(JobSpec, folder / control / "job.json", upgrade.job_spec)
        return cls(folder, spec, control) if spec else None

    def discard(self) -> None:
        """Delete the records of a job that the scheduler refused, so that another can take its place."""
        self.file("job.json").unlink()
        shutil.rmtree(self.file("claim"), ignore_errors=True)

    def file(self, name: str) -> Path:
        return self.folder.joinpath(self.control, name)

    def was_moved(self) -> bool:
        """Whether the folder is at another place than the one that the job was launched for."""
        return Path(self.spec.folder).resolve() != self.folder.resolve()

    def is_copy(self) -> bool:
        """Whether the folder is a copy of the one that was launched, so that no live process belongs to it.

        A move within a file system keeps the inodes and the change time, and a copy keeps neither. Either one proves
        the original, because some network file systems renumber their inodes, and `chmod` sets the change time. A move
        to another file system is a copy; its exit record counts all the same.
        """
        if (then := self.spec.identity) is None:
            return self.was_moved() and holds_job(Path(self.spec.folder, self.control), self.spec.token)
        try:
            now = Identity.of(self.file(then.file))
        except FileNotFoundError:
            return False
        return now.inodes != then.inodes and now.ctime_ns != then.ctime_ns

    def record(self) -> ExitRecord | None:
        """The exit record, or None if the supervisor has not written one."""
        return load(ExitRecord, self.file("exit.json"), upgrade.exit_record)

    def before(self) -> dict[Path, tuple[int, int, str]] | None:
        """The size, time and mark of each file that was there when the script started, or None if it has not."""
        stored = read_json(self.file("before.json"))
        return None if stored is None else {self.path_of(name): tuple(each) for name, each in stored.items()}

    def path_of(self, name: str) -> Path:
        """The real path of a file that a record names."""
        return self._real_folder / name.removeprefix("../")

    @cached_property
    def _real_folder(self) -> Path:
        return self.folder.resolve()

    def started(self) -> datetime | None:
        """When a supervisor started the job, or None if none has."""
        with suppress(FileNotFoundError):
            return datetime.fromtimestamp(self.file("claim/taken").stat().st_mtime, UTC)
        return None

    def request_end(self, request: EndRequest) -> None:
        save(self.file("end.json"), request)

    def end_request(self) -> EndRequest | None:
        return load(EndRequest, self.file("end.json"))

    def early_end(self) -> EndRequest | None:
        """The request that ended the job. One that came too late counts only if it says that the job had failed."""
        request = self.end_request()
        return request if request and (request.reason is EndReason.FAILED or self.file("asked").exists()) else None

    def was_signalled(self) -> bool:
        """Whether the supervisor sent TERM for a request, so that the exit code means nothing."""
        return self.file("signalled").exists()

    def is_locked(self, name: str) -> bool:
        return locks.is_locked(self.file(name))

    def revoke(self) -> bool:
        """Claim the job, so that no supervisor can start it any more. False if it was claimed already."""
        try:
            self.file("claim").mkdir()
        except FileExistsError:
            return False
        except FileNotFoundError:
            pass
        return True

    def supervisor_log(self) -> str:
        with suppress(FileNotFoundError):
            return self.file("supervisor.log").read_text(errors="replace")
        return ""

    def supervisor_command(self) -> list[str]:
        """The command line. The supervisor is imported, since a script would be compiled anew for each job."""
        psutil = find_spec("psutil")
        assert psutil and psutil.origin
        program = "import sys; sys.path.append(sys.argv.pop(1)); import supervisor; supervisor.main()"
        arguments = (Path(__file__).parent, self.file(""), self.spec.token, Path(psutil.origin).parents[1])
        return [sys.executable, "-I", "-S", "-c", program, *map(str, arguments)]


def holds_job(control: Path, token: str) -> bool:
    """Whether this is the control folder of the job with this token."""
    job = Job.find(control.parent, control.name)
    return job is not None and job.spec.token == token


def was_launched_for(control: Path, folder: Path) -> bool:
    """Whether a control folder's path is inside `folder`, by whichever symbolic links each was reached."""
    return control.is_relative_to(folder) or control.resolve().is_relative_to(folder.resolve())


class QueueFull(BocliError):
    """The scheduler takes no more jobs for now. The job surely does not exist; a new one may be launched later."""


class Phase(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    UNKNOWN = "unknown"
    FINISHED = "finished"
    CUT_OFF = "cut off"

    @property
    def live(self) -> bool:
        return self not in (Phase.FINISHED, Phase.CUT_OFF)


@dataclass(frozen=True)
class State:
    """What is known of a job at one moment."""

    phase: Phase
    detail: str = ""  # why the job waits, or why it was cut off
    failure: str = ""  # the scheduler's limit that a finished job broke
    preempted: bool = False  # whether it was cut off to make room for another job


class Executor(Protocol):
    def check(self, options: Sequence[str] = ()) -> list[str]:
        """Returns warnings, and raises BocliError if no job with these options could be launched."""

    def launch(self, job: Job) -> None:
        """Start or submit the job. Raises BocliError, such as QueueFull, only if the job surely does not exist."""

    def poll(self, jobs: Sequence[Job]) -> list[State]:
        """The state of each job. It changes nothing, so that any process may ask."""

    def release(self, job: Job) -> bool:
        """End what is left of a job that was cut off. Returns whether nothing of it runs, or ever will."""

    def cancel(self, jobs: Sequence[Job]) -> None:
        """End the jobs, and wait a while for them to be gone."""

    def end_strays(self, folder: Path) -> bool:
        """End the strays of a folder, and return whether it is certain that none runs.

        A stray is a job that was launched for this absolute path, or one inside it, and whose control folder has since
        been deleted. It could write into a new folder of the same path. A job whose folder was moved is no stray.
        """


def state_from_record(job: Job, cause: str) -> State:
    """The state of a job that is known to have ended; `cause` says why, if it was cut off.

    Ask first whether the job lives. In the other order, it could write its record and end between the two questions.
    """
    record = job.record()
    if record is None:
        return State(Phase.CUT_OFF, _explained(cause, job.supervisor_log()))
    return State(Phase.CUT_OFF, cause) if record.ending == "terminated" else State(Phase.FINISHED)


def _explained(cause: str, log: str) -> str:
    """Why a job left no record: the error that its supervisor logged, or else `cause`."""
    lines = [line.strip() for line in log.splitlines() if line.strip() and "slurmstepd" not in line]
    if not lines:
        return cause
    if "Traceback (most recent call last):" in lines:
        return f"its supervisor crashed: {lines[-1]}"
    return f"its supervisor left no record, and its log ends with: {lines[-1]}"  # as when a node has no Python

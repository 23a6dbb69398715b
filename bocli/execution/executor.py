"""What the driver asks of the place where trials run."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from bocli.execution.job import Job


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
    """`detail` is why a job waits or was cut off. `failure` is the scheduler's verdict against a finished one."""

    phase: Phase
    detail: str = ""
    failure: str = ""


class Executor(Protocol):
    def check(self) -> list[str]:
        """Raises where no trial could be launched; returns warnings."""

    def launch(self, job: Job) -> None:
        """Raises BocliError only if the job surely does not exist."""

    def poll(self, jobs: Sequence[Job]) -> list[State]:
        """Changes nothing, so that any process may ask."""

    def release(self, job: Job) -> bool:
        """Whether it is now certain that nothing of a job that was cut off runs, or ever will."""

    def cancel(self, jobs: Sequence[Job]) -> None:
        """End the jobs, and wait a while for them to be gone."""


def state_from_record(job: Job, cause: str) -> State:
    """For a job that is known to be alive no more. That must be asked first: the other order races."""
    record = job.record()
    return State(Phase.CUT_OFF, cause) if record is None or record.ending == "terminated" else State(Phase.FINISHED)

"""The state of a study and its jobs, whether or not a driver lives. Looking changes nothing."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from bocli.config.settings import Config
from bocli.driver.progress import UsualTimes, failures_by_reason, seconds_left
from bocli.errors import BocliError
from bocli.execution.dispatch import Dispatcher
from bocli.execution.executor import Phase, State
from bocli.execution.job import Job
from bocli.problem.budget import budget_spent, charged
from bocli.simulation.error_line import last_log_line
from bocli.simulation.plan import Run
from bocli.simulation.trial_run import TrialRun
from bocli.storage.locks import Holder
from bocli.study import Study
from bocli.trial import OPTIONAL_STATUSES, Origin, Status, Trial

OVERDUE_FACTOR, OVERDUE_SECONDS = 3.0, 1.0
_PLAN = ".driver.json"
_MOST_TELLING_FIRST = (Phase.RUNNING, Phase.QUEUED, Phase.UNKNOWN, Phase.CUT_OFF, Phase.FINISHED)


@dataclass(frozen=True)
class RunningJob:
    """A job that no driver has read yet. `usual_seconds` is the median time of its run in recent trials."""

    run: Run
    job: Job
    state: State
    started: datetime | None
    seconds: float | None
    usual_seconds: float | None = None

    @property
    def is_overdue(self) -> bool:
        if self.state.phase is not Phase.RUNNING or self.usual_seconds is None:
            return False
        return (self.seconds or 0) > max(OVERDUE_FACTOR * self.usual_seconds, OVERDUE_SECONDS)

    def last_line(self) -> str:
        """The last line of the log that was written last, or "" if there is none yet."""
        return last_log_line(self.job.folder, self.started) if self.started else ""


@dataclass(frozen=True)
class RunningTrial:
    """A row that says `running`, and what has really become of it."""

    trial: Trial
    state: State
    started: datetime | None = None
    seconds: float | None = None
    jobs: tuple[RunningJob, ...] = ()


@dataclass(frozen=True)
class Overview:
    """In `counts`, a row that says `running` is `pending` if it was cut off, and `uncollected` if it has finished."""

    driver: Holder | None
    budget: int | None
    spent: float
    imported: int
    counts: dict[str, int]
    running: list[RunningTrial]
    seconds_left: float | None
    failures: list[tuple[str, list[int]]]
    best: list[Trial]

    @classmethod
    def of(cls, study: Study) -> Self:
        history, driver = study.read(), study.driver.holder()
        config = as_driven(study) if driver else study.config
        running = running_trials(study, history.having(Status.RUNNING), driver is not None)
        counts = Counter(trial.status.value for trial in history if trial.status is not Status.RUNNING)
        counted_as = {Phase.FINISHED: "uncollected", Phase.CUT_OFF: "pending"}
        counts.update(counted_as.get(each.state.phase, "running") for each in running)
        ended, starts = charged(history), [each.started for each in running if each.state.phase is Phase.RUNNING]
        optional = [status.value for status in OPTIONAL_STATUSES if counts[status]]
        return cls(
            driver=driver,
            budget=config.budget,
            spent=budget_spent(config.problem, history),
            imported=sum(trial.origin is Origin.IMPORT for trial in history),
            counts={
                name: counts[name]
                for name in ("done", "failed", *optional, "running", "uncollected", "pending", "asked")
            },
            running=running,
            seconds_left=seconds_left(config, ended, starts),
            failures=failures_by_reason(history),
            best=study.config.problem.best(history),
        )


def announce(study: Study) -> None:
    """Record the driver's budget and number of workers for `status`, since its flags may differ from the config."""
    (study.folder / _PLAN).write_text(json.dumps([study.config.budget, study.config.parallel]))


def as_driven(study: Study) -> Config:
    """The config with the live driver's budget and number of workers."""
    with suppress(OSError, ValueError):
        budget, parallel = json.loads((study.folder / _PLAN).read_text())
        return replace(study.config, budget=budget, parallel=parallel)
    return study.config


def running_trials(study: Study, rows: list[Trial], driven: bool) -> list[RunningTrial]:
    """What has become of these `running` rows. `driven` says that a driver lives."""
    found = (TrialRun.find(row.id, study.trial_folder(row.id), study.config) for row in rows)
    active = {each.number: each for each in found if each}
    states = _poll([job for each in active.values() for job in each.jobs.values()])
    usual = UsualTimes(study)
    unfilled = State(Phase.QUEUED, "its folder is being filled") if driven else State(Phase.CUT_OFF, "it never started")
    return [
        _running_trial(row, active[row.id], states, driven, usual) if row.id in active else RunningTrial(row, unfilled)
        for row in rows
    ]


def _poll(jobs: list[Job]) -> dict[Job, State]:
    try:
        return Dispatcher().poll(jobs)
    except BocliError as error:  # a cluster's study, seen from a machine without Slurm
        return {job: State(Phase.FINISHED) if job.record() else State(Phase.UNKNOWN, str(error)) for job in jobs}


def _running_trial(
    row: Trial, active: TrialRun, states: Mapping[Job, State], driven: bool, usual: UsualTimes
) -> RunningTrial:
    jobs = [_running_job(run, job, states[job], usual.of(row, run)) for run, job in active.jobs.items()]
    if not jobs:
        waiting = State(Phase.QUEUED, "it waits for its turn") if driven else State(Phase.CUT_OFF, "it has no job")
        return RunningTrial(row, State(Phase.FINISHED) if active.is_over else waiting, seconds=active.outcome.seconds)
    telling = min(jobs, key=lambda job: _MOST_TELLING_FIRST.index(job.state.phase))
    return RunningTrial(row, telling.state, active.outcome.started or telling.started, telling.seconds, tuple(jobs))


def _running_job(run: Run, job: Job, state: State, usual_seconds: float | None) -> RunningJob:
    started, record = job.started(), job.record()
    so_far = (datetime.now(UTC) - started).total_seconds() if started and state.phase.live else None
    return RunningJob(run, job, state, started, record.seconds if record else so_far, usual_seconds)

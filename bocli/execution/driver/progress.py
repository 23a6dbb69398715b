"""How far a study has come: its jobs, the time left and the advice on more runs, whether or not a driver lives.

The driver stores its latest advice in the study, so that `status` usually has only to read it. NumPy loads only when
advice has to be computed.
"""

import hashlib
import json
import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from statistics import median

from bocli.config.settings import Config
from bocli.errors import BocliError
from bocli.execution.executors import Dispatcher
from bocli.execution.job import Job, Phase, State
from bocli.execution.trial.attempt import Attempt, Run
from bocli.execution.trial.folders import last_log_line
from bocli.execution.trial.trial_run import TrialRun
from bocli.problem.budget import budget_spent, charged, cost_of, solver_seconds
from bocli.storage.files import write_atomically
from bocli.study.study import Study
from bocli.trial import OPTIONAL_STATUSES, History, Status, Trial
from bocli.values import Value, format_value

RECENT_TRIALS = 20

OVERDUE_FACTOR, OVERDUE_SECONDS = 3.0, 1.0
_PLAN = ".driver.json"
_MOST_TELLING_FIRST = (Phase.RUNNING, Phase.QUEUED, Phase.UNKNOWN, Phase.CUT_OFF, Phase.FINISHED)

FEWEST_TO_JUDGE = 10
_MOST_FOR_STATUS = 200  # trials; with more, the fits would keep `status` for several seconds
_SHARE_OF_TIME = 0.02
_FILE = ".advice.json"


def seconds_left(config: Config, ended: list[Trial], starts: Iterable[datetime | None]) -> float | None:
    """The time until the budget is spent, going by recent trials. `starts` are those of the running trials."""
    if config.budget is None:
        return None
    remaining = config.budget - budget_spent(config.problem, ended)
    timed = [trial for trial in ended[-RECENT_TRIALS:] if trial.seconds is not None]
    if remaining < 1:
        return 0.0
    if not timed:
        return None
    ages = [(datetime.now(UTC) - start).total_seconds() for start in starts if start]
    typical = max(
        solver_seconds(timed) / cost_of(config.problem, timed, ended), min(ages, default=0)
    )  # trials may have become slower
    rests = [max(typical - age, 0) for age in ages]
    waiting = max(remaining - len(rests), 0)
    workers = min(max(config.parallel, len(rests)), remaining)
    return max((math.fsum(rests) + waiting * typical) / workers, *rests, typical if waiting else 0)


class UsualTimes:
    """The median time of each run in the latest done trials at the same level."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._medians: dict[tuple[Value | None, str], float | None] = {}

    def of(self, trial: Trial, run: Run) -> float | None:
        level = self._level(trial)
        if (level, run.name) not in self._medians:
            done = [each for each in self._study.read().having(Status.DONE) if self._level(each) == level]
            times = [seconds for each in done[-RECENT_TRIALS:] if (seconds := self._seconds(each, run)) is not None]
            self._medians[level, run.name] = median(times) if times else None
        return self._medians[level, run.name]

    def _level(self, trial: Trial) -> Value | None:
        fidelity = self._study.config.problem.fidelity
        return trial.parameters[fidelity.name] if fidelity else None

    def _seconds(self, trial: Trial, run: Run) -> float | None:
        if not run.name:
            return trial.seconds
        attempt = Attempt.find(trial.id, self._study.trial_folder(trial.id), self._study.config)
        outcome = attempt.outcome(run) if attempt else None
        return outcome.seconds if outcome else None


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


class Overview:
    """A study's `standing`, as observed, with its `driver`, if one lives, and its `running` trials."""

    def __init__(self, study: Study) -> None:
        self.standing, self.driver = study.standing(as_observed=True), study.driver.holder()
        self.config = as_driven(study) if self.driver else study.config
        self.running = running_trials(study, self.standing.history.having(Status.RUNNING), self.driver is not None)

    @property
    def counts(self) -> dict[str, int]:
        """A row that says `running` counts as `pending` if it was cut off, and as `uncollected` if it has finished."""
        counts = Counter({each.value: count for each, count in self.standing.statuses.items()})
        counted_as = {Phase.FINISHED: "uncollected", Phase.CUT_OFF: "pending"}
        counts["running"] = 0
        counts.update(counted_as.get(each.state.phase, "running") for each in self.running)
        optional = [status.value for status in OPTIONAL_STATUSES if counts[status]]
        names = ("done", "failed", *optional, "running", "uncollected", "pending", "asked")
        return {name: counts[name] for name in names}

    @property
    def seconds_left(self) -> float | None:
        starts = [each.started for each in self.running if each.state.phase is Phase.RUNNING]
        return seconds_left(self.config, charged(self.standing.history), starts)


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


class Adviser:
    """Keeps a driver's stored advice current, with at most a fiftieth of the driver's time."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._due = time.monotonic() + 0.5 / _SHARE_OF_TIME

    def refresh(self) -> None:
        if (began := time.monotonic()) >= self._due:
            self.advise()
            self._due = began + (time.monotonic() - began) / _SHARE_OF_TIME

    def advise(self) -> str:
        """The advice for the study as it stands, which is stored too. It is "" while it is too early."""
        history = self._study.read()
        if advice := _stored(self._study, history, outdated=False) or _computed(self._study, history):
            record = {"advice": advice, "config": _config_key(self._study), "results": _results_key(history)}
            with suppress(BocliError):  # a full disk must not end the study for the sake of advice
                write_atomically(self._study.folder / _FILE, json.dumps(record).encode(), durable=False)
        return advice


def quick_advice(study: Study, driven: bool) -> str:
    """The advice, if it can be had quickly. That of a live driver may be a few trials old."""
    history = study.read()
    if (stored := _stored(study, history, outdated=driven)) or driven or len(history) > _MOST_FOR_STATUS:
        return stored
    return _computed(study, history)


def _computed(study: Study, history: History) -> str:
    if len(history.having(Status.DONE, Status.PARTIAL)) < FEWEST_TO_JUDGE:
        return ""
    from bocli.engine.analysis.advice import advise
    from bocli.engine.analysis.findings import Findings

    return advise(Findings(study.config, history, study.seed)).line


def _stored(study: Study, history: History, outdated: bool) -> str:
    """The stored advice, if it is for this config and, unless it may be `outdated`, for these results."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((study.folder / _FILE).read_bytes())
        if record["config"] == _config_key(study) and (outdated or record["results"] == _results_key(history)):
            return str(record["advice"])
    return ""


def _config_key(study: Study) -> str:
    return hashlib.sha256(study.config.source).hexdigest()


def _results_key(history: History) -> str:
    """A digest of the ended trials, to as many digits as survive a round trip through trials.csv."""
    rows = [
        [trial.id, trial.status, trial.stands, {name: format_value(value) for name, value in values.items()}]
        for trial in history
        if trial.status.ended and (values := {**trial.parameters, **trial.outputs})
    ]
    return hashlib.sha256(json.dumps(rows, sort_keys=True).encode()).hexdigest()

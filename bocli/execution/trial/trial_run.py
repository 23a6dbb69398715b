"""The owner of a trial in progress. `run` schedules many of these, and `eval` and `check --run` poll one.

A TrialRun knows its folder, and nothing of trials.csv. Each step is on disk before the next begins, so that another
process can `find` it and go on.
"""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from bocli.config.settings import SLOT, Config, FailurePattern
from bocli.execution.executors import Dispatcher
from bocli.execution.job import ExitRecord, Job, Phase, QueueFull, State
from bocli.execution.trial import folders
from bocli.execution.trial.attempt import Attempt, Run, Setback
from bocli.execution.trial.claims import FileInUseError, claiming
from bocli.execution.trial.prepare import Preparer, run_values
from bocli.execution.trial.read_run import Reading, read_run
from bocli.execution.trial.result_files import absent_files
from bocli.execution.trial.rewind import earliest_to_repeat, ran_alike, standing_runs, undo
from bocli.execution.trial.transient import excuse
from bocli.execution.trial.warm_start import NoWarmStart, WarmSource, source_in
from bocli.execution.trial.watch import Monitor, probes_of
from bocli.expressions.evaluation import EvaluationError
from bocli.problem.setups import differing
from bocli.problem.trust import Use
from bocli.study.verdict import Failure, FailureKind, Outcome, Verdict, conclude, failures_so_far, is_decided
from bocli.trial import Shortcut, Status, Trial
from bocli.values import Value

# A scheduler goes on counting a job against a submit limit for a while after it has ended.
_QUEUE_GRACE_SECONDS = 60.0
_QUEUE_PAUSE_SECONDS = 30.0
LATE_FILE_SECONDS = 60.0
"""How long a network file system may hide a file that another node has written."""

_SETBACKS = {FailureKind.WARM_START: Shortcut.WARM, FailureKind.CUT_SHORT: Shortcut.SETTLE}


class Guide:
    """What a trial takes from the other trials. This one is for a trial that has none, and runs in full."""

    def use(self, trial: "TrialRun", shortcut: Shortcut) -> Use:
        return Use.NEVER

    def warm_sources(self, trial: "TrialRun", within: float | None) -> Iterable[Attempt]:
        """The trials that it may start from, nearest first."""
        return ()

    def to_beat(self, trial: "TrialRun") -> float | None:
        """The cost of the best trial."""
        return None

    def units(self) -> Mapping[str, str]:
        """The unit in which the solver has printed each output."""
        return {}

    def had_company(self, trial: "TrialRun", record: ExitRecord) -> bool:
        """Whether another trial ran at some time during this job."""
        return False


@dataclass
class Site:
    """What the trials of one command share.

    With `keeps_attempts`, what is undone goes to the study's `attempts/`. With `keeps_going`, a command that is not
    found fails its trial. The two times are for backing off from a full queue.
    """

    preparer: Preparer
    guide: Guide = field(default_factory=Guide)
    keeps_attempts: bool = False
    keeps_going: bool = False
    dispatcher: Dispatcher = field(default_factory=Dispatcher)
    last_end: float = -math.inf
    next_submission: float = -math.inf

    @property
    def aside(self) -> Path | None:
        return self.preparer.study if self.keeps_attempts else None


@dataclass(frozen=True)
class Ended:
    """A job that has been read. `reading` is None if it did not finish."""

    run: Run
    job: Job
    outcome: Outcome
    reading: Reading | None = None


class TrialRun:
    """A trial in progress, with the job or the outcome of each run that has started.

    `jobs` are those that have not been read yet. `interrupted` are the runs whose last job failed transiently, and
    `waiting` says why the next run could not start.
    """

    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.waiting = attempt, ""
        self.jobs: dict[Run, Job] = {}
        self.outcomes: dict[Run, Outcome] = {}
        self.interrupted: set[Run] = set()
        self._is_spoilt = attempt.has_outdated_paths()  # no further run can use the folder
        self._is_decided = False
        self._monitors: dict[Job, Monitor | None] = {}
        self._slots: dict[Job, Value | None] = {}
        self._cancelled: set[Job] = set()
        self._finished_at: dict[Job, float] = {}
        for run in attempt.runs:
            if outcome := attempt.outcome(run):
                self._put(run, outcome)
            elif job := attempt.job(run):
                self.jobs[run] = job

    @classmethod
    def find(cls, number: int, folder: Path, today: Config) -> Self | None:
        """The trial as its folder has it, or None if that holds none."""
        return cls(attempt) if (attempt := Attempt.find(number, folder, today)) else None

    @classmethod
    def open(cls, row: Trial, folder: Path, site: Site, earlier: "TrialRun | None" = None) -> Self:
        """Fill a clean folder. Where a placeholder has no value, the trial that is returned has already failed.

        A shortcut that has spoilt the unfinished `earlier` attempt is not taken again.
        """
        setbacks = earlier.attempt.launch.setbacks if earlier and earlier.interrupted else []
        try:
            return cls(site.preparer.prepare(row, folder, setbacks))
        except EvaluationError as error:
            trial = cls(site.preparer.attempt(row, folder))
            trial._put(trial.attempt.runs[0], _unfilled(error, trial.attempt.runs[0]))
            return trial

    def rewind(self, row: Trial, site: Site) -> Self | None:
        """The trial under today's config, with all runs undone that must be repeated. None if that is all of them.

        Every step can be repeated, so a driver may die within this.
        """
        earlier, preparer, request = self.attempt, site.preparer, self.attempt.resume_request()
        if not earlier.is_at(row) or folders.is_emptied(earlier.folder) or (earlier.has_verdict and request is None):
            return None
        preparer.follow_setup()
        today, setups = preparer.attempt(row, earlier.folder), preparer.setups
        if not (kept := standing_runs(earlier, today, request, setups, site.guide.units())):
            return None
        for run in reversed(earlier.runs):
            if run.name not in kept:
                undo(earlier, run, site.aside)
        standing = [run for run in today.runs if run.name in kept]
        for run in standing:
            today.save_outcome(run, kept[run.name])
        old = setups[earlier.launch.setup]
        values_differ = not today.config.problem.derived.keys().isdisjoint(setups.today.changes_since(old))
        try:
            edited = differing(old.template, setups.today.template)
            preparer.refill(today, standing, edited, with_texts=values_differ or earlier.has_outdated_paths())
        except EvaluationError:
            return None
        unproven = [
            run.name for run in standing if run.name in earlier.launch.kept or not ran_alike(earlier, run, setups)
        ]
        setbacks = [each for each in earlier.launch.setbacks if request is None or each.run in kept]
        today = replace(today, launch=replace(today.launch, kept=unproven, setbacks=setbacks))
        today.save()
        today.reopen()
        return type(self)(today)

    @property
    def number(self) -> int:
        return self.attempt.number

    @property
    def ready(self) -> list[Run]:
        """The runs that can start now."""
        if self._is_decided:
            return []
        waiting = (run for run in self.attempt.runs if run not in self.jobs and run not in self.outcomes)
        return [run for run in waiting if run.after is None or run.after in self.outcomes]

    @property
    def must_restart(self) -> bool:
        """Whether it must begin anew, since its folder is spoilt or it was interrupted with nothing to keep."""
        return self._is_spoilt or bool(self.interrupted and not self.jobs and not self.outcomes)

    @property
    def is_over(self) -> bool:
        return not self.jobs and not self.ready

    @property
    def is_watched(self) -> bool:
        return any(self._monitors.values())

    @property
    def outcome(self) -> Outcome:
        """The combined outcome of the runs that have ended."""
        return Outcome.combined(self.outcomes[run] for run in self.attempt.runs if run in self.outcomes)

    @property
    def slots(self) -> list[Value | None]:
        """The numbers of the local workers that have its jobs."""
        for run, job in self.jobs.items():
            if job not in self._slots:
                start = self.attempt.start(run)
                self._slots[job] = start.values.get(SLOT) if start else None
        return [self._slots[job] for job in self.jobs.values()]

    def is_awaited_by(self, row: Trial | None) -> bool:
        """Whether the row still says `running` at this attempt's point, which a user may have edited."""
        return row is not None and row.status is Status.RUNNING and self.attempt.is_at(row)

    def start_next(self, site: Site, slot: int = 0, live_jobs: int = 0) -> bool:
        """Launch the first run that is ready, or else go back to the run that must precede it.

        Returns False if it must wait. Raises BocliError if it cannot be launched.
        """
        attempt, run = self.attempt, self.ready[0]
        if run.stage.executor.type != "local" and time.monotonic() < site.next_submission:
            return False
        if (first := earliest_to_repeat(attempt, run)) is not run:
            self._go_back_to(first, site)
            return True
        undo(attempt, run, site.aside)
        warm = self._warm_source(run, site.guide)
        try:
            with claiming(attempt, run, run_values(run, slot, warm), site.preparer.study, site.dispatcher):
                job = site.preparer.job(attempt, run, slot, warm)
                site.dispatcher.launch(job)
        except EvaluationError as error:
            self._put(run, _unfilled(error, run))
        except FileInUseError as error:
            self.waiting = str(error)
            return False
        except QueueFull as error:
            job.discard()
            now, self.waiting = time.monotonic(), str(error)
            if not live_jobs and now > site.last_end + _QUEUE_GRACE_SECONDS:
                raise
            site.next_submission = now + (2 if now < site.last_end + _QUEUE_PAUSE_SECONDS else _QUEUE_PAUSE_SECONDS)
            return False
        else:
            self.jobs[run] = job
        self.interrupted.discard(run)
        self.waiting = ""
        return True

    def _go_back_to(self, first: Run, site: Site) -> None:
        if first.after is None and not first.stage.case:
            self._is_spoilt = True
            return
        for run in reversed([first, *self.attempt.after(first)]):
            undo(self.attempt, run, site.aside)
            self.outcomes.pop(run, None)
            self.interrupted.discard(run)

    def _use(self, run: Run, shortcut: Shortcut, guide: Guide) -> Use:
        if any((each.run, each.shortcut) == (run.name, shortcut) for each in self.attempt.launch.setbacks):
            return Use.NEVER
        if shortcut is Shortcut.PRUNE and guide.use(self, Shortcut.WARM) is Use.ON_TRIAL:
            start = self.attempt.start(run)
            if start and start.source:  # the check of the warm start needs its result
                return Use.NEVER
        return guide.use(self, shortcut)

    def _warm_source(self, run: Run, guide: Guide) -> WarmSource | None:
        if (settings := run.stage.warm_start) and self._use(run, Shortcut.WARM, guide) is not Use.NEVER:
            for earlier in guide.warm_sources(self, settings.within):
                with suppress(NoWarmStart):
                    return source_in(earlier, run, settings, self.attempt.launch.own_files)
        return None

    def poll(self, states: Mapping[Job, State], site: Site) -> Iterator[Ended]:
        """Read each job that has ended, and watch the others."""
        for run, job in list(self.jobs.items()):
            state = states[job]
            if state.phase is Phase.CUT_OFF and site.dispatcher.release(job):
                state = site.dispatcher.poll([job])[job]  # it may have finished after all
            elif state.phase is not Phase.FINISHED:
                self._watch(run, job, site.guide)
                continue
            if state.phase is not Phase.FINISHED or not self._awaits_its_files(job):
                yield self._collect(run, job, state, site)

    def _awaits_its_files(self, job: Job) -> bool:
        """Whether a result that the job has written on another node is yet to be seen here, for a bounded time."""
        if job.spec.executor == "local" or (record := job.record()) is None or job.was_moved():
            return False
        sizes = ((job.path_of(name), size) for name, (_, size) in record.written.items())
        is_late = any(not path.exists() or path.stat().st_size < size for path, size in sizes)
        return is_late and time.monotonic() < self._finished_at.setdefault(job, time.monotonic()) + LATE_FILE_SECONDS

    def _watch(self, run: Run, job: Job, guide: Guide) -> None:
        """Read what is new in a watched job's files, and ask it to end once its `watch` says so."""
        if run.stage.watch is None or job.spec.is_upgraded:
            return
        with suppress(EvaluationError):
            if job not in self._monitors and (before := job.before()) is not None:
                directory = replace(
                    self.attempt.directory(run),
                    older={path: size for path, (size, _, _) in before.items()},
                    older_marks={path: mark for path, (_, _, mark) in before.items()},
                )
                problem = self.attempt.config.problem
                self._monitors[job] = None if job.end_request() else Monitor(run.stage, problem, directory, job)
            if (monitor := self._monitors.get(job)) and (
                request := monitor.check(
                    self.outcome.outputs, lambda each: self._use(run, each, guide), lambda: guide.to_beat(self)
                )
            ):
                job.request_end(request)
                self._monitors[job] = None

    def _collect(self, run: Run, job: Job, state: State, site: Site) -> Ended:
        record, reading = job.record(), None
        if state.phase is Phase.FINISHED and record:
            reading = read_run(
                self.attempt, run, job, record, self.outcome.units | dict(site.guide.units()), state.failure
            )
            outcome = self._reviewed(run, job, record, reading, site)
        elif state.phase is Phase.FINISHED and state.failure:
            reason, _, detail = state.failure.partition(": ")
            outcome = Outcome(
                failure=Failure(FailureKind.SCHEDULER_LIMIT, reason, detail).within(run.stage), started=job.started()
            )
        elif job in self._cancelled:
            outcome = Outcome.failed(FailureKind.STOPPED, "it was stopped", run.stage)
        else:
            kind = FailureKind.PREEMPTED if state.preempted else FailureKind.CUT_OFF
            outcome = Outcome.failed(kind, state.detail or "its record has gone", run.stage)
        if record is None:  # its folder may have been deleted
            site.dispatcher.end_strays([job.spec.executor], self.attempt.folder)
        if job.file("").is_dir():
            self._note_setback(run, outcome)
            self.attempt.save_outcome(run, outcome)
        else:
            self._is_spoilt = True
        self._put(run, outcome)
        self._monitors.pop(job, None)
        site.last_end, site.next_submission = time.monotonic(), -math.inf
        return Ended(run, job, outcome, reading)

    def _reviewed(self, run: Run, job: Job, record: ExitRecord, reading: Reading, site: Site) -> Outcome:
        """A finished run's outcome. Its failure is transient if it has an excuse, or came after a warm start."""
        attempt, outcome = self.attempt, reading.outcome
        transient = excuse(attempt, run, job, record, reading, lambda: site.guide.had_company(self, record))
        if transient and transient.kind is FailureKind.COMMAND_NOT_FOUND and site.keeps_going:
            transient = None
        if transient is None and Shortcut.WARM in outcome.shortcuts:
            so_far = Outcome.combined([*(self.outcomes[each] for each in run.earlier), outcome])
            failures = failures_so_far(attempt.config, attempt.launch.parameters, so_far)
            transient = replace(failures[0], kind=FailureKind.WARM_START) if failures else None
        if transient:
            return replace(
                outcome, failure=transient if transient.stage or transient.case else transient.within(run.stage)
            )
        for setback in (each for each in attempt.launch.setbacks if each.run == run.name):
            is_warm = setback.shortcut is Shortcut.WARM
            remark = (
                "ran from cold after a warm start failed"
                if is_warm
                else "ran in full, as settling had cut its files short"
            )
            seconds = round((outcome.seconds or 0) + setback.seconds, 4)
            outcome = replace(outcome, seconds=seconds, remarks=[f"{run.name} {remark}".strip(), *outcome.remarks])
        return replace(outcome, warnings={**outcome.warnings, **dict(self._warnings(run, reading))})

    def _warnings(self, run: Run, reading: Reading) -> Iterator[tuple[str, str]]:
        """What a run that worked shows to be idle in the config."""
        if reading.failure or reading.outcome.error_bars:
            return
        patterns = [each for each in run.stage.failure_rules if isinstance(each, FailurePattern)]
        later = [each for other in self.attempt.after(run) for each in other.stage.failure_rules]
        yield from ((line, line) for line in absent_files([e for e in patterns if e not in later], reading.directory))
        if run.stage.warm_start:
            try:
                source_in(self.attempt, run, run.stage.warm_start, self.attempt.launch.own_files)
            except NoWarmStart as error:
                yield "warm_start", f"no warm start can come from this run, since {error}."

    def _note_setback(self, run: Run, outcome: Outcome) -> None:
        shortcut = _SETBACKS.get(outcome.failure.kind) if outcome.failure else None
        if (
            shortcut
            and (setback := Setback(run.name, shortcut, outcome.seconds or 0)) not in self.attempt.launch.setbacks
        ):
            self.attempt.launch.setbacks.append(setback)
            self.attempt.save()

    def _put(self, run: Run, outcome: Outcome) -> None:
        """Take the outcome of a run's job. After a transient failure, the run is to be repeated."""
        self.jobs.pop(run, None)
        if outcome.failure and outcome.failure.kind.transient:
            self.interrupted.add(run)
        else:
            self.outcomes[run] = outcome
            self._is_decided = is_decided(self.attempt.config, self.attempt.launch.parameters, self.outcome)

    def jobs_to_cancel(self) -> list[Job]:
        """The jobs that have not been cancelled yet. They now count as stopped, and not as cut off."""
        jobs = [job for job in self.jobs.values() if job not in self._cancelled]
        self._cancelled.update(jobs)
        return jobs

    def verdict(self, row: Trial) -> Verdict:
        """The verdict on the trial, by the config that it was launched with."""
        launch, outcome = self.attempt.launch, self.outcome
        verdict = conclude(
            self.attempt.config, replace(row, parameters=launch.parameters | dict(row.parameters)), outcome
        )
        words: set[str] = {*outcome.shortcuts, *([Shortcut.KEPT] if launch.kept else [])}
        words.update(each.shortcut.failed for each in launch.setbacks if each.shortcut is Shortcut.SETTLE)
        notes = [verdict.trial.note]
        for run in (each for each in self.outcomes if each.stage.watch):
            for probe in probes_of(job) if (job := self.attempt.job(run)) else ():
                word, remark = probe.result(self.attempt.config.problem, verdict.trial, self.outcomes[run])
                words.update(filter(None, [word]))
                notes += [f"{run.name} {remark}".strip()] if remark and not verdict.failure else []
        note = "; ".join(filter(None, notes))
        return replace(
            verdict, trial=replace(verdict.trial, note=note, setup=launch.setup, shortcuts=tuple(sorted(words)))
        )


def cancel(trials: Iterable[TrialRun], dispatcher: Dispatcher) -> None:
    """End the jobs of these trials, all at once."""
    if jobs := [job for trial in trials for job in trial.jobs_to_cancel()]:
        dispatcher.cancel(jobs)


def _unfilled(error: EvaluationError, run: Run) -> Outcome:
    failure = Failure(FailureKind.NO_PLACEHOLDER_VALUE, "a placeholder cannot be filled", str(error))
    return Outcome(failure=failure.within(run.stage))

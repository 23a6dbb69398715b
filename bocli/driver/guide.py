"""What a study tells each of its trials: which shortcuts it may take, and what the other trials have shown."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from bocli.execution.job import ExitRecord
from bocli.problem.trust import Use
from bocli.simulation.attempt import Attempt
from bocli.simulation.trial_run import Guide, TrialRun
from bocli.simulation.warm_start import nearest_first
from bocli.study import Study
from bocli.trial import History, Origin, Shortcut, Status, Trial


class StudyGuide(Guide):
    def __init__(self, study: Study) -> None:
        self._study = study
        self._best: tuple[History | None, float | None] = None, None
        self._units: tuple[int, Mapping[str, str]] = 0, {}

    def use(self, trial: TrialRun, shortcut: Shortcut) -> Use:
        """A check runs in full. So does a trial that was launched under another setup, since no proof is about that."""
        row, setups = self._study.read().get(trial.number), self._study.setups
        number = trial.attempt.launch.setup
        is_todays = setups.is_current(number) and setups[number].shortcuts == setups.today.shortcuts
        return self._study.trust.use(shortcut) if row and row.origin is not Origin.CHECK and is_todays else Use.NEVER

    def warm_sources(self, trial: TrialRun, within: float | None) -> Iterator[Attempt]:
        """Only trials of today's setup, since another's files may bring its mesh or its boundary conditions."""
        problem, point = trial.attempt.config.problem, trial.attempt.launch.parameters
        for row in nearest_first(problem, point, self._current(), within):
            if (earlier := self._find(row)) and earlier.is_at(row):
                yield earlier

    def to_beat(self, trial: TrialRun) -> float | None:
        """A coarse run has none to beat, since the levels differ by an offset."""
        problem = trial.attempt.config.problem
        if problem.is_coarse(trial.attempt.launch.parameters):
            return None
        if (history := self._study.read()) is not self._best[0]:
            best = self._study.config.problem.best(self._current())
            self._best = history, self._study.config.problem.rank(best[0])[0] if best else None
        return self._best[1]

    def units(self) -> Mapping[str, str]:
        """Those of the first trial of today's setup that has any."""
        if self._units[0] != self._study.setup:
            ran = (self._find(row) for row in self._current() if row.origin is not Origin.IMPORT)
            if not (units := next(filter(None, (each.outcome_so_far().units for each in ran if each)), {})):
                return {}
            self._units = self._study.setup, units
        return self._units[1]

    def had_company(self, trial: TrialRun, record: ExitRecord) -> bool:
        began = datetime.fromtimestamp(record.started, UTC)
        ended = began + timedelta(seconds=record.seconds)
        for row in (each for each in self._study.read() if each.id != trial.number):
            if row.status in (Status.RUNNING, Status.PENDING):  # it may just have been sent back for the same reason
                other = self._find(row)
                jobs = filter(None, map(other.job, other.runs)) if other else ()
                spans = [(job.started(), each.seconds if (each := job.record()) else None) for job in jobs]
            else:
                spans = [(row.started, row.seconds or 0)]
            if any(
                start and start < ended and (length is None or start + timedelta(seconds=length) > began)
                for start, length in spans
            ):
                return True
        return False

    def _current(self) -> list[Trial]:
        done = self._study.read().having(Status.DONE)
        return [row for row in done if row.stands and self._study.setups.is_current(row.setup)]

    def _find(self, row: Trial) -> Attempt | None:
        return Attempt.find(row.id, self._study.trial_folder(row.id), self._study.config)

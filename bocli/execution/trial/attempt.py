"""The runs that make up a trial, and their records in its folder.

The folder keeps the config that the trial was launched with. Its runs are started and read by that config, whatever
has happened to the user's file since.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

from bocli.config.load import load_config
from bocli.config.settings import Config, Stage
from bocli.curve import Curve
from bocli.errors import InputError
from bocli.execution.job import Job
from bocli.execution.trial.result_files import WorkingDirectory
from bocli.execution.witness import WHOLE
from bocli.problem.placeholders import solver_values
from bocli.setup.scripts import CONTROL, LOGS, config_dir
from bocli.storage import upgrade
from bocli.storage.files import load, save, save_curves, write_atomically
from bocli.study.verdict import Failure, Outcome
from bocli.trial import Shortcut, Status, Trial
from bocli.values import Value, format_value

# The trial's records, in its hidden folder, and each run's, in that of its job.
_LAUNCH, _CONFIG, _VERDICTS, _RESUME = "trial.json", "config.yaml", "verdict.json", "resume.json"
_START, _OUTCOME = "start.json", "outcome.json"


@dataclass(frozen=True, eq=False)
class Run:
    """One job of a trial: a stage, for one case or for all. It starts when the run that it comes `after` has ended."""

    stage: Stage
    after: "Run | None" = None

    @property
    def name(self) -> str:
        return self.stage.label

    @property
    def control(self) -> str:
        """The name of the hidden folder with the records of its job."""
        return f"{CONTROL}-{self.stage.name}" if self.stage.name else CONTROL

    @property
    def logs(self) -> tuple[str, str]:
        """The names of its stdout and stderr."""
        prefix = f"{self.stage.name}." if self.stage.name else ""
        return prefix + LOGS[0], prefix + LOGS[1]

    @property
    def opens_folder(self) -> bool:
        """Whether it is the first run in its folder, which is the trial's or its case's."""
        return self.after is None or self.after.stage.case != self.stage.case

    @property
    def earlier(self) -> list["Run"]:
        """The runs that have ended when it starts, in their order."""
        return [*self.after.earlier, self.after] if self.after else []


def plan(config: Config) -> tuple[Run, ...]:
    """A trial's runs: the stages that the cases share, and then each case's."""
    runs = []
    latest: dict[str | None, Run] = {}
    for stage in config.simulator.stages:
        latest[stage.case] = Run(stage, latest.get(stage.case) or latest.get(None))
        runs.append(latest[stage.case])
    return tuple(runs)


@dataclass(frozen=True)
class Setback:
    """A run that a shortcut spoilt after so many `seconds`. It is repeated without that shortcut."""

    run: str
    shortcut: Shortcut
    seconds: float


@dataclass(frozen=True)
class Launch:
    """What a trial was launched with.

    `folder` is where the trial's folder was then. `uses_trial_dir` says that the solver was given that path, and
    `files_name_config_dir` that a filled file has the config's. `late` has, by path, the stages before which a template
    file is filled, if that cannot be done at the start. `own_files` are the template's files in which something of this
    design is filled in. `setup` is the number of its setup, and the runs in `kept` are from before an edit.
    """

    parameters: dict[str, Value]
    config_dir: str
    uses_trial_dir: bool = False
    late: dict[str, list[str]] = field(default_factory=dict)
    folder: str = ""
    files_name_config_dir: bool = False
    own_files: list[str] = field(default_factory=list)
    setup: int = 1
    kept: list[str] = field(default_factory=list)
    setbacks: list[Setback] = field(default_factory=list)


@dataclass(frozen=True)
class RunStart:
    """What a run started with.

    `values` are those of `slot` and `warm`. `paths` were in its folder already, and `placed` are the files that bocli
    then put there. `source` is the trial whose files it got as a warm start.
    """

    values: dict[str, Value]
    paths: list[str]
    source: int | None = None
    placed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Resume:
    """A request to run a trial again from `stage` on.

    If it is `forced`, that holds for every case, and the earlier stages stand although the setup may have changed.
    """

    stage: str
    forced: bool


@dataclass(frozen=True)
class Verdicts:
    """All that bocli has ever made of a trial, by which its own word is told from a user's edit of the row.

    In `failures`, None stands for a verdict that was no failure. `readings` has the values that `reread` has given each
    output. The record only grows, so it can be written before the row.
    """

    failures: list[Failure | None] = field(default_factory=list)
    readings: dict[str, list[float]] = field(default_factory=dict)

    def failure_of(self, trial: Trial) -> Failure | None:
        """The failure that the row's note stands for, if it is one of bocli's."""
        return next(
            (each for each in reversed(self.failures) if each and each.note.split() == trial.note.split()), None
        )


@dataclass(frozen=True, eq=False)
class Attempt:
    """A trial's folder, which is absolute, with the `config` that the trial was launched with."""

    number: int
    folder: Path
    config: Config
    launch: Launch

    @classmethod
    def find(cls, number: int, folder: Path, today: Config) -> Self | None:
        """The attempt in a folder. None if there is no folder, or its driver died while filling it."""
        launch = load(Launch, folder / CONTROL / _LAUNCH, upgrade.launch)
        return cls(number, folder, _launched_config(folder, today), launch) if launch else None

    def save(self) -> None:
        """Record the launch. This comes last when a folder is filled, so that it marks a folder that is whole."""
        (self.folder / CONTROL).mkdir(exist_ok=True)
        write_atomically(self.folder / CONTROL / _CONFIG, self.config.source, durable=False, mode=self.config.mode)
        save(self.folder / CONTROL / _LAUNCH, self.launch)

    @cached_property
    def runs(self) -> tuple[Run, ...]:
        return plan(self.config)

    def after(self, run: Run) -> list[Run]:
        """The runs that go on from this one's work, in their order."""
        return [each for each in self.runs if run.name in (earlier.name for earlier in each.earlier)]

    def is_at(self, trial: Trial) -> bool:
        """Whether the row still has this attempt's point. The config may have gained or lost a parameter since."""
        launched = self.launch.parameters
        shared = (name for name in trial.parameters if name in launched)
        return all(format_value(launched[name]) == format_value(trial.parameters[name]) for name in shared)

    def folder_of(self, run: Run) -> Path:
        """The folder with the run's logs and records."""
        return self.folder / run.stage.case if run.stage.case else self.folder

    @property
    def unfilled(self) -> Path:
        """The folder that keeps the template's late files as they were at the launch."""
        return self.folder / CONTROL / "late"

    def job(self, run: Run) -> Job | None:
        return Job.find(self.folder_of(run), run.control)

    def directory(self, run: Run, job: Job | None = None) -> WorkingDirectory:
        """Where the run works, and the values of its placeholders. With its `job`, as that was launched and ended."""
        folder, beside_config = self.folder_of(run), self.launch.config_dir
        if not os.path.isdir(beside_config):  # the config was moved, along with its study
            beside_config = str(config_dir(self.config))
        names: dict[str, Value] = {"trial": self.number, "trial_dir": str(self.folder), "config_dir": beside_config}
        measured = self.outcome_so_far(run.earlier).outputs
        start = self.start(run)
        values = solver_values(self.config.problem, {**self.launch.parameters, **measured}) | names
        in_own_folder = job.spec.workdir == job.spec.folder if job else self.config.simulator.runs_in_trial_folder
        return WorkingDirectory(
            folder if in_own_folder else Path(beside_config),
            folder / run.logs[0],
            values | (start.values if start else {}),
            older=self._older(run) if job else {},
            older_than_trial=self._older_than_trial(run) if job and run.after else None,
            was_cut_off=bool(job and job.was_signalled()),
            stderr=folder / run.logs[1],
        )

    def _older(self, run: Run, copied_to: Path | None = None) -> dict[Path, int]:
        """How many of each file's first bytes predate a finished run. The paths are in its folder, or in a copy."""
        job = self.job(run)
        if job is None or (record := job.record()) is None:
            return {}
        folder = (copied_to or job.folder).resolve()
        return {folder / name.removeprefix("../"): count for name, count in record.older.items()}

    def _older_than_trial(self, run: Run) -> dict[Path, int]:
        """The same for the run and its earlier stages together. A file that bocli placed for a run starts anew."""
        folder = self.folder_of(run)
        older = self._older(run.earlier[0], folder)
        for each in (*run.earlier[1:], run):
            start = self.start(each)
            older |= {folder.resolve() / name: WHOLE for name in (start.placed if start else ())}
            older = {path: min(count, older.get(path, 0)) for path, count in self._older(each, folder).items()}
        return older

    def has_outdated_paths(self) -> bool:
        """Whether the study has moved since the launch, while the trial's files may name its old place."""
        launch = self.launch
        has_moved = bool(launch.folder) and Path(launch.folder).resolve() != self.folder.resolve()
        return has_moved and (launch.uses_trial_dir or launch.files_name_config_dir)

    def start(self, run: Run) -> RunStart | None:
        return load(RunStart, self.folder_of(run) / run.control / _START, upgrade.run_start)

    def save_start(self, run: Run, start: RunStart) -> None:
        (self.folder_of(run) / run.control).mkdir(exist_ok=True)
        save(self.folder_of(run) / run.control / _START, start)

    def outcome(self, run: Run) -> Outcome | None:
        """What the run gave, once a driver has read it. If a curve of that is lost, the run is yet to be read."""
        control = self.folder_of(run) / run.control
        if (outcome := load(Outcome, control / _OUTCOME, upgrade.outcome)) is None:
            return None
        names = {name: value for name, value in outcome.outputs.items() if isinstance(value, str)}
        curves = {name: curve for name, value in names.items() if (curve := Curve.load(control, value))}
        return replace(outcome, outputs={**outcome.outputs, **curves}) if len(curves) == len(names) else None

    def outcome_so_far(self, runs: Iterable[Run] | None = None) -> Outcome:
        """What these runs, by default all, have given together."""
        return Outcome.combined(filter(None, map(self.outcome, self.runs if runs is None else runs)))

    def save_outcome(self, run: Run, outcome: Outcome) -> None:
        control = self.folder_of(run) / run.control
        save_curves(control, outcome.outputs.values(), mode=None, durable=False)
        save(control / _OUTCOME, outcome)

    def add_verdict(self, row: Trial, failure: Failure | None, readings: dict[str, float] | None = None) -> None:
        """Record a verdict, before the row that was `row` until now gets it."""
        earlier = verdicts_in(self.folder, row) or Verdicts([None] if row.status is Status.DONE else [])
        added = {name: [*earlier.readings.get(name, ()), value] for name, value in (readings or {}).items()}
        (self.folder / CONTROL).mkdir(parents=True, exist_ok=True)
        save(self.folder / CONTROL / _VERDICTS, Verdicts([*earlier.failures, failure], earlier.readings | added))

    @property
    def has_verdict(self) -> bool:
        return (self.folder / CONTROL / _VERDICTS).exists()

    def resume_request(self) -> Resume | None:
        return load(Resume, self.folder / CONTROL / _RESUME)

    def request_resume(self, request: Resume) -> None:
        save(self.folder / CONTROL / _RESUME, request)

    def reopen(self) -> None:
        """Forget the verdict and any request to resume, once the runs that are to be repeated have been undone."""
        for name in (_VERDICTS, _RESUME):
            (self.folder / CONTROL / name).unlink(missing_ok=True)

    def under(self, config: Config, row: Trial) -> Self:
        """The attempt as another config would read it."""
        launch = replace(self.launch, parameters=self.launch.parameters | dict(row.parameters))
        return replace(self, config=config, launch=launch)


def verdicts_in(folder: Path, row: Trial) -> Verdicts | None:
    return load(Verdicts, folder / CONTROL / _VERDICTS, lambda path: upgrade.verdicts(path, row))


def recorded_failure(folder: Path, row: Trial) -> Failure | None:
    """The failure that bocli found in this trial's folder, if the row still says so."""
    verdicts = verdicts_in(folder, row)
    return verdicts.failure_of(row) if verdicts else None


def is_read(job: Job) -> bool:
    """Whether a driver has taken the job's results."""
    return job.file(_OUTCOME).exists()


def _launched_config(folder: Path, today: Config) -> Config:
    with suppress(FileNotFoundError, InputError):
        if today.path and (source := (folder / CONTROL / _CONFIG).read_bytes()) not in (today.source, b""):
            return _earlier_config(today.path, source)
    return today


@lru_cache(maxsize=8)
def _earlier_config(path: Path, source: bytes) -> Config:
    return load_config(path, source)

"""One attempt at a trial, as its folder records it.

The folder keeps the config that the trial was launched with. Its runs are started and read by that config, whatever
has happened to the user's file since.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

from bocli.config.load import load_config
from bocli.config.settings import Config
from bocli.errors import InputError
from bocli.execution.job import CONTROL, Job
from bocli.problem.parameters import format_value
from bocli.simulation.outcome import Failure, FailureKind, Outcome
from bocli.simulation.outputs.files import WHOLE, WorkingDirectory
from bocli.simulation.plan import Run, plan
from bocli.simulation.template import Version
from bocli.storage.files import write_atomically
from bocli.trial import Trial, Value

# The trial's records, in its hidden folder, and each run's, in that of its job.
_LAUNCH, _CONFIG, _VERDICT, _RESUME = "trial.json", "config.yaml", "verdict.json", "resume.json"
_START, _OUTCOME = "start.json", "outcome.json"


@dataclass(frozen=True)
class Launch:
    """What a trial was launched with.

    `folder` is where the trial's folder was then. `uses_trial_dir` says that the solver was given that path, and
    `files_name_config_dir` that a filled file has the config's. `late` has, by path, the stages before which a template
    file is filled, if that cannot be done at the start.
    """

    parameters: dict[str, Value]
    config_dir: str
    template: Version = field(default_factory=dict)
    uses_trial_dir: bool = False
    late: dict[str, list[str]] = field(default_factory=dict)
    folder: str = ""
    files_name_config_dir: bool = False


@dataclass(frozen=True)
class RunStart:
    """What a run started with.

    `values` are those of `slot` and `warm`. `paths` were in its folder already, and `inherited` are the files among
    them that earlier stages wrote. `source` is the trial whose files it got as a warm start.
    """

    values: dict[str, Value]
    paths: list[str]
    source: int | None = None
    inherited: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Resume:
    """A request to run a trial again from `stage` on. If `forced`, the earlier stages stand whatever has changed."""

    stage: str
    forced: bool


@dataclass(frozen=True, eq=False)
class Attempt:
    """`folder` is absolute, and `config` is the one that the trial was launched with."""

    number: int
    folder: Path
    config: Config
    launch: Launch

    @classmethod
    def find(cls, number: int, folder: Path, today: Config) -> Self | None:
        """The attempt in a folder. None if there is no folder, or its driver died while filling it."""
        if stored := _read_json(folder / CONTROL / _LAUNCH):
            return cls(number, folder, _launched_config(folder, today), Launch(**stored))
        if job := Job.find(folder):  # launched by version 1.0, which kept no config
            uses_trial_dir = any(job.spec.folder in text for text in (*job.spec.watched, *job.spec.env.values()))
            return cls(number, folder, today, Launch(dict(job.spec.parameters), config_dir(today), {}, uses_trial_dir))
        return None

    def save(self) -> None:
        """Record the launch. This comes last when a folder is filled, so that it marks a folder that is whole."""
        (self.folder / CONTROL).mkdir(exist_ok=True)
        (self.folder / CONTROL / _CONFIG).write_bytes(self.config.source)
        _write_json(self.folder / CONTROL / _LAUNCH, asdict(self.launch))

    @cached_property
    def runs(self) -> tuple[Run, ...]:
        return plan(self.config)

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
        """Where the run works, and the values of its placeholders. With its `job`, as that was launched."""
        folder, beside_config = self.folder_of(run), self.launch.config_dir
        if not Path(beside_config).is_dir():  # the config was moved, along with its study
            beside_config = config_dir(self.config)
        names: dict[str, Value] = {"trial": self.number, "trial_dir": str(self.folder), "config_dir": beside_config}
        measured = Outcome.combined(filter(None, map(self.outcome, run.earlier))).outputs
        start = self.start(run)
        values = (
            self.config.problem.derive({**self.launch.parameters, **measured}) | names | (start.values if start else {})
        )
        in_own_folder = job.spec.workdir == job.spec.folder if job else self.config.simulator.runs_in_trial_folder
        record = job.record() if job else None
        stale = {folder.resolve() / path.removeprefix("../") for path in record.stale} if record else set()
        workdir = folder if in_own_folder else Path(beside_config)
        inherited = stale.intersection(map(folder.resolve().joinpath, start.inherited if start else ()))
        was_cut_off = bool(job and job.was_signalled())
        older, of_trial = dict.fromkeys(stale, WHOLE), dict.fromkeys(stale - inherited, WHOLE)
        return WorkingDirectory(workdir, folder / run.logs[0], values, older, of_trial, was_cut_off)

    def has_outdated_paths(self) -> bool:
        """Whether the study has moved since the launch, while the trial's files may name its old place."""
        launch = self.launch
        has_moved = bool(launch.folder) and Path(launch.folder).resolve() != self.folder.resolve()
        return has_moved and (launch.uses_trial_dir or launch.files_name_config_dir)

    def start(self, run: Run) -> RunStart | None:
        stored = _read_json(self.folder_of(run) / run.control / _START)
        return RunStart(**stored) if stored else None

    def save_start(self, run: Run, start: RunStart) -> None:
        (self.folder_of(run) / run.control).mkdir(exist_ok=True)
        _write_json(self.folder_of(run) / run.control / _START, asdict(start))

    def outcome(self, run: Run) -> Outcome | None:
        """What the run gave, once a driver has read it."""
        if (stored := _read_json(self.folder_of(run) / run.control / _OUTCOME)) is None:
            return None
        started = stored["started"] and datetime.fromisoformat(stored["started"])
        return Outcome(**stored | {"failure": _failure(stored["failure"]), "started": started})

    def save_outcome(self, run: Run, outcome: Outcome) -> None:
        started = outcome.started and outcome.started.isoformat()
        _write_json(self.folder_of(run) / run.control / _OUTCOME, asdict(outcome) | {"started": started})

    def save_verdict(self, failure: Failure | None) -> None:
        """Record how bocli judged the trial, by which its own failures are later told from those that a user typed."""
        (self.folder / CONTROL).mkdir(parents=True, exist_ok=True)
        _write_json(self.folder / CONTROL / _VERDICT, {"failure": failure and asdict(failure)})

    @property
    def has_verdict(self) -> bool:
        return (self.folder / CONTROL / _VERDICT).exists()

    def resume_request(self) -> Resume | None:
        stored = _read_json(self.folder / CONTROL / _RESUME)
        return Resume(**stored) if stored else None

    def request_resume(self, request: Resume) -> None:
        _write_json(self.folder / CONTROL / _RESUME, asdict(request))

    def reopen(self) -> None:
        """Forget the verdict and any request to resume, once the runs that are to be repeated have been undone."""
        for name in (_VERDICT, _RESUME):
            (self.folder / CONTROL / name).unlink(missing_ok=True)


def recorded_failure(folder: Path, trial: Trial) -> Failure | None:
    """The failure that bocli found in this trial's folder, if the row still says so."""
    stored = _read_json(folder / CONTROL / _VERDICT)
    failure = _failure(stored["failure"]) if stored else None
    return failure if failure and failure.note.split() == trial.note.split() else None


def is_read(job: Job) -> bool:
    """Whether a driver has taken the job's results."""
    return job.file(_OUTCOME).exists()


def config_dir(config: Config) -> str:
    return str((config.path.parent if config.path else Path()).resolve())


def _launched_config(folder: Path, today: Config) -> Config:
    with suppress(FileNotFoundError, InputError):
        if today.path and (source := (folder / CONTROL / _CONFIG).read_bytes()) not in (today.source, b""):
            return _earlier_config(today.path, source)
    return today


@lru_cache(maxsize=8)
def _earlier_config(path: Path, source: bytes) -> Config:
    return load_config(path, source)


def _failure(stored: dict[str, Any] | None) -> Failure | None:
    return Failure(**stored | {"kind": FailureKind(stored["kind"])}) if stored else None


def _read_json(path: Path) -> Any:
    """None for a file that is absent, or that a loss of power left empty."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return json.loads(path.read_bytes())
    return None


def _write_json(path: Path, data: object) -> None:
    write_atomically(path, json.dumps(data, indent=1).encode(), durable=False)

"""What a config says once its names are resolved and its stages bound, and the questions that are asked of it."""

import ast
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from bocli.config.schema import NO_RETRY, ExecutorSettings, Keep, Retry, SearchSettings, Stop, WarmStart
from bocli.errors import InputError, did_you_mean
from bocli.expressions.evaluation import BOOLEANS, CONSTANTS, EvaluationError
from bocli.expressions.expression import Expression
from bocli.problem.constraints import Constraint
from bocli.problem.placeholders import TRIAL_NAMES, Placeholder, Text
from bocli.problem.problem import Problem, Tolerance
from bocli.reading.entries import Query
from bocli.values import Point

SLOT, WARM = "slot", "warm"
_RUN_NAMES = {
    SLOT: "slot numbers the local workers, so a run on Slurm has none.",
    WARM: "warm says whether a run has a warm start, so it needs `warm_start` in the stage that uses it.",
}
_TRIAL_FOLDER = "/study/trials/own"


@dataclass(frozen=True)
class Output(Query):
    """A query of a `file`, or of stdout. If it is `of_any_stage`, an earlier stage may have written that file."""

    file: Text | None = None
    of_any_stage: bool = False

    @property
    def is_narrowed(self) -> bool:
        return self.file is not None or super().is_narrowed


@dataclass(frozen=True)
class Gradient:
    """Where an output's gradient is read, with a value for each parameter in `of`. `where` is its config line."""

    source: Output
    of: tuple[str, ...]
    where: str = field(default="", compare=False)


@dataclass(frozen=True)
class FailurePattern:
    """A trial fails when `regex` matches in `file`, or in stdout or stderr."""

    regex: re.Pattern[str]
    file: Text | None = None


@dataclass(frozen=True)
class Watch:
    """The rules that end a run early. `settle` is by names in trials.csv, and `last` is its window and `prune`'s."""

    fail_if: tuple[FailurePattern | Expression, ...] = ()
    settle: Mapping[str, Tolerance] = field(default_factory=dict)
    prune: bool = False
    last: int = 0
    stop_with: Text | None = None


@dataclass(frozen=True)
class Stage:
    """How one command is run and read. A config with a plain `command` has one stage, with no name.

    A stage that runs per case is here once for each `case`, with its texts and expressions expanded for that case.
    Its `outputs` keep their declared names: `Problem.name_in` gives the column of each. Besides the parameters and
    constants, its placeholders may name `earlier_outputs`, and the `run_names` `slot` and `warm` where it has them.
    """

    name: str = ""
    case: str | None = None
    earlier_outputs: frozenset[str] = frozenset()
    run_names: frozenset[str] = frozenset()
    command: tuple[Text, ...] = ()
    env: Mapping[str, Text] = field(default_factory=dict)
    timeout: float | None = None
    ok_exit_codes: tuple[int, ...] = (0,)
    retry: Retry = NO_RETRY
    executor: ExecutorSettings = field(default_factory=ExecutorSettings)
    outputs: tuple[Output, ...] = ()
    fail_if: tuple[FailurePattern | Expression, ...] = ()
    require: tuple[Constraint, ...] = ()
    watch: Watch | None = None
    warm_start: WarmStart | None = None
    gradients: tuple[Gradient, ...] = ()

    @property
    def gives_only_gradients(self) -> bool:
        """Whether a trial can do without it."""
        return bool(self.gradients) and not self.outputs

    @property
    def known(self) -> frozenset[str]:
        """The names that have a value when it starts, and had none when the trial did."""
        return self.earlier_outputs | self.run_names

    @property
    def label(self) -> str:
        """Such as `solve`, `cruise` or `solve[cruise]`. The only stage of a plain trial has none."""
        return f"{self.name}[{self.case}]" if self.name and self.case else self.name or self.case or ""

    @property
    def failure_rules(self) -> tuple[FailurePattern | Expression, ...]:
        """All that fails a run once it has ended. The watch's rules count too, since nobody may have been watching."""
        return (*self.fail_if, *(self.watch.fail_if if self.watch else ()))

    @property
    def result_files(self) -> list[Text]:
        """The files that are read when its run has ended."""
        readers = (*self.outputs, *(each.source for each in self.gradients), *self.failure_rules)
        return [each.file for each in readers if isinstance(each, Output | FailurePattern) and each.file]


@dataclass(frozen=True)
class Simulator:
    """How one trial is run and read. The stages that all cases share come first, and then each case's in turn.

    `template_fault` says that the template or a linked path does not exist, and `fault` that no trial could run as
    it was meant to. Only commands that run trials raise them.
    """

    stages: tuple[Stage, ...] = (Stage(),)
    template: Path | None = None
    link: tuple[str, ...] = ()
    template_fault: InputError | None = None
    fault: InputError | None = None

    @property
    def has_command(self) -> bool:
        return bool(self.stages[0].command)

    @property
    def runs_in_trial_folder(self) -> bool:
        """Whether commands run in the trial's folder. A plain command with no template runs beside the config."""
        return bool(self.template or self.stages[0].name or self.stages[0].case)

    @property
    def tolerances(self) -> dict[str, Tolerance]:
        """The tolerance of each value that runs may settle by."""
        return {name: each for stage in self.stages if stage.watch for name, each in stage.watch.settle.items()}

    @property
    def written_stages(self) -> list[Stage]:
        """Each stage once, as the first case has it."""
        first_case = next((stage.case for stage in self.stages if stage.case), None)
        return [stage for stage in self.stages if stage.case in (None, first_case)]


@dataclass(frozen=True)
class Config:
    """A whole study's settings.

    `path` is None for a mapping. `was` holds the value that earlier trials had for a new parameter.
    `start_faults` holds the start points that the problem rules out, each an error unless it has already been run.
    Each of `warnings` starts with its file and line. `source` is the file as it was read.
    """

    problem: Problem
    path: Path | None = None
    simulator: Simulator = field(default_factory=Simulator)
    search: SearchSettings = field(default_factory=SearchSettings)
    start: tuple[Point, ...] = ()
    start_faults: tuple[tuple[Point, InputError], ...] = ()
    was: Point = field(default_factory=dict)
    budget: int | None = None
    stop: Stop = field(default_factory=Stop)
    parallel: int = 1
    keep: Keep = "all"
    images: tuple[str, ...] = ()
    seed: int | None = None
    warnings: tuple[str, ...] = ()
    source: bytes = field(default=b"", compare=False, repr=False)

    @property
    def mode(self) -> int | None:
        """The permissions of the file, which each copy of it gets, since it may hold secrets."""
        try:
            return self.path.stat().st_mode & 0o666 | 0o200 if self.path else None
        except OSError:
            return 0o600


class Sharing(Enum):
    """Who else may write a run's result file."""

    NOBODY = auto()
    """It is in the trial's own folder."""
    OTHER_STUDIES = auto()
    """It is outside, and named after the trial's number."""
    SOME_TRIALS = auto()
    """It is outside, and named after the design or the worker, which two trials may have in common."""
    ALL_TRIALS = auto()


def sharing_of(file: Text | None, stage: Stage, config: Config) -> Sharing:
    """Who else may write this result file of a stage. None stands for stdout."""
    if file is None or _sample_path(file, stage, config).startswith(_TRIAL_FOLDER):
        return Sharing.NOBODY
    names = {name for each in file.placeholders for name in each.expression.names}
    if "trial" in names:
        return Sharing.OTHER_STUDIES
    is_fixed = names <= {*config.problem.constants, "trial_dir", "config_dir"}
    return Sharing.ALL_TRIALS if is_fixed else Sharing.SOME_TRIALS


def is_shared_by_cases(file: Text | None, stage: Stage, config: Config) -> bool:
    """Whether another case of the same trial has a result file at this file's path."""
    if file is None or stage.case is None:
        return False
    path = _sample_path(file, stage, config)
    others = (each for each in config.simulator.stages if each.case not in (None, stage.case))
    return any(_sample_path(theirs, other, config) == path for other in others for theirs in other.result_files)


def check_parallel(config: Config) -> None:
    """Raises InputError if runs at the same time would read one file: those of all trials, or of one trial's cases."""
    if config.parallel == 1 or not config.simulator.has_command:
        return
    for stage in config.simulator.written_stages:
        for file in stage.result_files:
            if sharing_of(file, stage, config) is Sharing.ALL_TRIALS:
                raise InputError(
                    f"trials that run at once would share the file {file.source}. Write it in the folder of a "
                    "template, or put {{trial}} or {{trial_dir}} in the file's name."
                )
            if is_shared_by_cases(file, stage, config):
                raise InputError(
                    f"cases that run at once would share the file {file.source}. Write it in the case's folder, where "
                    "the command runs, or put {{case}} in the file's name."
                )


def _sample_path(file: Text, stage: Stage, config: Config) -> str:
    """The file's absolute path in a made-up study, with a stand-in for each value that differs between trials."""
    known = {**config.problem.constants, "trial_dir": _TRIAL_FOLDER, "config_dir": "/config"}

    def filled(placeholder: Placeholder) -> str:
        try:
            return placeholder.fill(known)
        except EvaluationError:
            return "-".join(placeholder.expression.names)

    folder = os.path.join(_TRIAL_FOLDER, stage.case or "") if config.simulator.runs_in_trial_folder else "/config"
    name = "".join(part if isinstance(part, str) else filled(part) for part in file.parts)
    return os.path.normpath(os.path.join(folder, name))


def check_placeholder(placeholder: Placeholder, problem: Problem) -> None:
    """Raises InputError, without a place, if the placeholder has an unknown name, a bad index or a bad format."""
    known = [*problem.placeholder_names, *TRIAL_NAMES]
    for name in problem.expander().references(placeholder.written or placeholder.expression):
        if name not in (*known, *problem.measured, *_RUN_NAMES, *CONSTANTS, *BOOLEANS):
            elements = {element for each in problem.vectors.values() for element in each}
            names = [each for each in known if each not in elements and each not in problem.declared_outputs]
            hint = did_you_mean(name, names) or f" The names are: {', '.join(names)}."
            raise InputError(f"the placeholder names '{name}', which is not a parameter or a derived name.{hint}")
    placeholder.expanded(problem.expander(next(iter(problem.cases), None)))
    if placeholder.format and not any(_formats(sample, placeholder.format) for sample in (1, 1.0, "a")):
        raise InputError(f"'{placeholder.format}' is not a format. Write it as in Python, such as .3f or 04d.")


def why_unknown(placeholder: Placeholder, problem: Problem, case: str | None, known: Collection[str]) -> str:
    """Why a stage cannot fill the placeholder, or "" if it can. `case` and `known` are the stage's."""
    if case is None and _differs_by_case(placeholder, problem):
        text = placeholder.expression.text
        return f"'{text}' has a value for each case, but this stage runs once for all. Give it `per_case: true`."
    for name in placeholder.expanded(problem.expander(case)).expression.mentions:
        if name in known:
            continue
        if name in problem.measured:
            hint = ""
            if name in problem.derived:
                needs = ", ".join(each for each in problem.derived[name].mentions if each in problem.measured)
                hint = f" It depends on {needs}; if that is meant as text, write \"'text'\"."
            return f"the placeholder names {name}, which is known only after the run that gives it.{hint}"
        if is_run_name(name, problem):
            return _RUN_NAMES[name]
    return ""


def is_run_name(name: str, problem: Problem) -> bool:
    """Whether it is one of the names that bocli gives a value for each run. A user's own name wins over those."""
    return name in _RUN_NAMES and name not in problem.placeholder_names and name not in problem.measured


def _differs_by_case(placeholder: Placeholder, problem: Problem) -> bool:
    if not problem.cases:
        return False
    own = placeholder.expanded(problem.expander(next(iter(problem.cases))))
    try:
        return ast.dump(placeholder.expanded(problem.expander()).expression.tree) != ast.dump(own.expression.tree)
    except InputError:  # such as a list of a case's constants
        return True


def _formats(sample: object, specification: str) -> bool:
    try:
        return not re.search(r"\d{5}", specification) and bool(format(sample, specification))
    except ValueError:
        return False

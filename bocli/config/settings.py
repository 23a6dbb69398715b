"""What a config says, once it is validated."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bocli.errors import InputError
from bocli.expressions.expression import Expression
from bocli.problem.constraints import Constraint
from bocli.problem.placeholders import Text
from bocli.problem.problem import Problem, Tolerance
from bocli.reading.entries import Query
from bocli.values import Point

Design = Literal["sobol", "lhs", "random", "grid"]
Inference = Literal["map", "ml", "metropolis", "slice"]
AcquisitionType = Literal["ei", "ucb", "pi", "thompson"]
KernelName = Literal["matern52", "matern32", "rbf", "exponential", "periodic", "linear"]
KernelFormula = tuple[tuple[KernelName, ...], ...]
"""A sum of products: `rbf * periodic + linear` is (("rbf", "periodic"), ("linear",))."""


@dataclass(frozen=True)
class AcquisitionSettings:
    """The acquisition function. `xi` is the least gain that counts for `ei` and `pi`, in the objective's units."""

    type: AcquisitionType = "ei"
    xi: float = 0.0
    kappa: float = 2.0


@dataclass(frozen=True)
class SearchSettings:
    """The keys under `search`. None stands for `auto`. A noise for each output is in `Problem.noise`."""

    design: Design = "sobol"
    design_size: int | None = None
    kernel: KernelFormula | None = None
    ard: bool = True
    inference: Inference = "map"
    noise: float | None = None
    acquisition: AcquisitionSettings = AcquisitionSettings()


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
class Retry:
    exit_codes: tuple[int, ...] = ()
    times: int = 2


@dataclass(frozen=True)
class ExecutorSettings:
    type: Literal["local", "slurm"] = "local"
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Watch:
    """The rules that end a run early. `settle` is by names in trials.csv, and `last` is its window and `prune`'s."""

    fail_if: tuple[FailurePattern | Expression, ...] = ()
    settle: Mapping[str, Tolerance] = field(default_factory=dict)
    prune: bool = False
    last: int = 0
    stop_with: Text | None = None


@dataclass(frozen=True)
class WarmStart:
    """`copy` has the target of each glob in an earlier run's folder. `within` is a distance in the unit cube."""

    copy: Mapping[str, str]
    within: float | None = None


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
    retry: Retry = Retry()
    executor: ExecutorSettings = ExecutorSettings()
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
class Stop:
    time: float | None = None
    target: float | None = None
    patience: int | None = None
    min_gain: Tolerance = field(default_factory=Tolerance)
    solver_time: float | None = None
    converged: bool = False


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
    search: SearchSettings = SearchSettings()
    start: tuple[Point, ...] = ()
    start_faults: tuple[tuple[Point, InputError], ...] = ()
    was: Point = field(default_factory=dict)
    budget: int | None = None
    stop: Stop = Stop()
    parallel: int = 1
    keep: Literal["all", "best"] = "all"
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

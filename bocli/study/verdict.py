"""What a trial's runs gave, the verdict on that, and its row, for `run`, `tell`, `import` and `reread` alike."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Self

from bocli.config.settings import Config, Stage
from bocli.curve import Curve, Result, is_result
from bocli.expressions.evaluation import EvaluationError
from bocli.expressions.expression import Expression
from bocli.problem.problem import SETTLED, Problem
from bocli.trial import Shortcut, Status, Trial, error_bar_name
from bocli.values import Point, Value


class FailureKind(StrEnum):
    """The kinds of failure."""

    EXIT_CODE = auto()
    TIMEOUT = auto()
    SCHEDULER_LIMIT = auto()
    UNFINISHED = auto()
    NO_PLACEHOLDER_VALUE = auto()
    FAIL_IF = auto()
    WATCH = auto()
    UNREADABLE_OUTPUT = auto()
    MISSING_VALUE = auto()
    INVALID_VALUE = auto()
    REPORTED = auto()

    CUT_OFF = auto()
    PREEMPTED = auto()
    STOPPED = auto()
    RETRY_CODE = auto()
    COMMAND_NOT_FOUND = auto()
    DISK_FULL = auto()
    LINK_ALTERED = auto()
    OVERWRITTEN = auto()
    MOVED = auto()
    SHARED_FOLDER = auto()
    WARM_START = auto()
    CUT_SHORT = auto()

    @property
    def transient(self) -> bool:
        """Whether the failure says nothing of the design, so that the run is repeated and not recorded."""
        return self in _TRANSIENT


_TRANSIENT = (
    FailureKind.CUT_OFF,
    FailureKind.PREEMPTED,
    FailureKind.STOPPED,
    FailureKind.RETRY_CODE,
    FailureKind.COMMAND_NOT_FOUND,
    FailureKind.DISK_FULL,
    FailureKind.LINK_ALTERED,
    FailureKind.OVERWRITTEN,
    FailureKind.MOVED,
    FailureKind.SHARED_FOLDER,
    FailureKind.WARM_START,
    FailureKind.CUT_SHORT,
)

NOT_STARTED = {126: "command not executable", 127: "command not found"}

FROM_READING = (
    FailureKind.EXIT_CODE,
    FailureKind.FAIL_IF,
    FailureKind.UNREADABLE_OUTPUT,
    FailureKind.MISSING_VALUE,
    FailureKind.INVALID_VALUE,
)
"""The failures that another config can undo. One from a scheduler or from a user stays, whatever the files say."""


@dataclass(frozen=True)
class Failure:
    """Why a run failed.

    `reason` is what runs that fail alike have in common, and `detail` what is particular to this one. `step` is the
    command's step that failed, and `solver_line` the line of the logs that best says what went wrong. `stage`
    and `case` say which run it was. `earlier_note` is that of a done trial which has failed on being read again.
    """

    kind: FailureKind
    reason: str
    detail: str = ""
    step: str = ""
    solver_line: str = ""
    stage: str = ""
    case: str | None = None
    earlier_note: str = ""

    def within(self, stage: Stage) -> Self:
        return replace(self, stage=stage.name, case=stage.case)

    @property
    def heading(self) -> str:
        """The reason, with the stage and the case where the trial has several."""
        places = [f"{word} {name}" for word, name in (("stage", self.stage), ("case", self.case)) if name]
        return f"{self.reason} ({', '.join(places)})" if places else self.reason

    @property
    def note(self) -> str:
        """The failure as trials.csv has it."""
        own = f"{self.heading}: {self.detail}" if self.detail else self.heading
        return f"{own}; {self.earlier_note}" if self.earlier_note else own


@dataclass(frozen=True)
class Outcome:
    """With a `failure`, `outputs` are those that could be read all the same. `warnings` are by output.

    `settled` says, for each run that could, whether it was ended for having settled. `steady` are the runs that
    were not, but whose values had settled by their end. `error_bars` are there, by output, if a run was pruned.
    `remarks` go into the note of a trial that does not fail. `units` are those that the solver printed, by output.

    `gradients` has the derivatives by column. `miscount` says that a gradient had the wrong number of values.
    """

    outputs: Mapping[str, float | str] = field(default_factory=dict)  # the only text is a `Curve`
    failure: Failure | None = None
    started: datetime | None = None
    seconds: float | None = None
    warnings: Mapping[str, str] = field(default_factory=dict)
    settled: Mapping[str, bool] = field(default_factory=dict)
    error_bars: Mapping[str, float] = field(default_factory=dict)
    remarks: Sequence[str] = ()
    gradients: Mapping[str, float] = field(default_factory=dict)
    miscount: str = ""
    steady: Sequence[str] = ()
    shortcuts: Sequence[Shortcut] = ()
    units: dict[str, str] = field(default_factory=dict)

    @classmethod
    def reported(cls, outputs: Mapping[str, Result], reason: str = "") -> Self:
        """A result that a user told or imported. With a `reason`, it is a failure."""
        return cls(outputs, Failure(FailureKind.REPORTED, reason) if reason else None)

    @classmethod
    def failed(cls, kind: FailureKind, reason: str, stage: Stage) -> Self:
        return cls(failure=Failure(kind, reason).within(stage))

    @classmethod
    def combined(cls, outcomes: Iterable["Outcome"]) -> Self:
        """A trial's runs as one: their outputs, the first failure, the earliest start and the sum of the times.

        The outputs of a case that failed are left out, since those that a failed trial keeps inform the models.
        """
        outcomes = list(outcomes)
        sound = [each for each in outcomes if not (each.failure and each.failure.case)]
        times = [each.seconds for each in outcomes if each.seconds is not None]
        return cls(
            outputs={name: value for each in sound for name, value in each.outputs.items()},
            failure=next((each.failure for each in outcomes if each.failure), None),
            started=min((each.started for each in outcomes if each.started), default=None),
            seconds=round(sum(times), 4) if times else None,
            warnings={name: text for each in outcomes for name, text in each.warnings.items()},
            settled={name: flag for each in outcomes for name, flag in each.settled.items()},
            error_bars={name: size for each in outcomes for name, size in each.error_bars.items()},
            remarks=[remark for each in outcomes for remark in each.remarks],
            gradients={name: value for each in sound for name, value in each.gradients.items()},
            miscount=next((each.miscount for each in outcomes if each.miscount), ""),
            steady=[name for each in outcomes for name in each.steady],
            shortcuts=[shortcut for each in outcomes for shortcut in each.shortcuts],
            units={name: unit for each in sound for name, unit in each.units.items()},
        )


@dataclass(frozen=True)
class Verdict:
    """A trial's ended row and, if it failed, why."""

    trial: Trial
    failure: Failure | None = None


def conclude(config: Config, trial: Trial, outcome: Outcome) -> Verdict:
    """The trial with its outputs and its status.

    It fails if a run failed, a value is not finite, a curve doubles back or stops short, or `fail_if` holds. Otherwise
    it is partial if a run was pruned, and rejected if a stage's `require` is broken. Otherwise it is done, unless a
    value that it needs is missing.
    """
    problem = config.problem
    results = {name: value if isinstance(value, str) else float(value) for name, value in outcome.outputs.items()}
    finite = {name: value for name, value in results.items() if not _flaw(problem, name, value)}
    seconds = trial.seconds if outcome.seconds is None else outcome.seconds
    settled = _settled(config, outcome)
    watched = _watch_values(problem, settled, outcome)
    outputs = problem.outputs_of(trial.parameters, finite, seconds) | watched
    trial = replace(trial, outputs=outputs, started=outcome.started or trial.started, seconds=seconds)
    trial = replace(trial, gradients={**trial.gradients, **outcome.gradients})
    values = problem.values(trial)
    failures = [*filter(None, [outcome.failure]), *_invalid(problem, results, is_pruned=bool(outcome.error_bars))]
    conditions = _failed_conditions(config, values, outcome)
    if outcome.error_bars:  # `fail_if` is only for the cases that claim to have converged
        pruned = _pruned_cases(config, outcome)
        conditions = (each for each in conditions if each.case and each.case not in pruned)
    failures += conditions
    if outcome.error_bars and not failures:
        return Verdict(replace(trial, status=Status.PARTIAL, note="; ".join(outcome.remarks)))
    if not failures and (rejection := _rejection(config, values)):
        return Verdict(replace(trial, status=Status.REJECTED, note=rejection))
    failure = next(iter(failures), None) or _not_computable(problem, values) or _missing(problem, values)
    if failure is None:
        return Verdict(replace(trial, status=Status.DONE, note="; ".join(outcome.remarks)))
    if failed_cases := {each.case for each in failures if each.case}:  # only the other cases inform their models
        spoilt = {problem.name_in(case, name) for case in failed_cases for name in problem.per_case}
        sound = {name: value for name, value in finite.items() if name not in spoilt}
        trial = replace(trial, outputs=problem.outputs_of(trial.parameters, sound, seconds))
    return Verdict(replace(trial, status=Status.FAILED, note=failure.note), failure)


def record(config: Config, trial: Trial, told: Outcome, status: Status = Status.DONE) -> Trial:
    """The row of a trial whose results come from outside, by `tell`, `add` or `import`.

    They join those that it has already, if it is partial, and may include `seconds`. With the `status` partial or
    rejected, it may lack outputs, but it is still judged by those that it has.
    """
    outputs = results_so_far(config.problem, trial) | dict(told.outputs)
    seconds = float(outputs.pop("seconds")) if "seconds" in outputs else trial.seconds
    verdict = conclude(config, replace(trial, seconds=seconds), replace(told, outputs=outputs))
    lacks_only = verdict.failure is not None and verdict.failure.kind is FailureKind.MISSING_VALUE
    if status in (Status.PARTIAL, Status.REJECTED) and (lacks_only or verdict.trial.status is Status.DONE):
        return replace(verdict.trial, status=status, note=trial.note)
    return verdict.trial


def is_decided(config: Config, point: Point, so_far: Outcome) -> bool:
    """Whether the runs that have ended already decide the trial, so that no other needs to start."""
    values = config.problem.derive({**point, **so_far.outputs})
    return bool(so_far.error_bars or failures_so_far(config, point, so_far) or _rejection(config, values))


def failures_so_far(config: Config, point: Point, so_far: Outcome) -> list[Failure]:
    """What fails a trial, as far as its runs that have ended can tell."""
    if so_far.failure or so_far.error_bars:
        return [so_far.failure] if so_far.failure else []
    problem = config.problem
    values = problem.derive({**point, **so_far.outputs})
    if failures := [
        *_invalid(problem, so_far.outputs, bool(so_far.error_bars)),
        *_failed_conditions(config, values, so_far),
    ]:
        return failures
    return [] if _rejection(config, values) else list(filter(None, [_not_computable(problem, values)]))


def _pruned_cases(config: Config, outcome: Outcome) -> set[str | None]:
    names = ((stage.case, each.name) for stage in config.simulator.stages for each in stage.outputs)
    return {case for case, name in names if config.problem.name_in(case, name) in outcome.error_bars}


def _settled(config: Config, outcome: Outcome) -> list[tuple[Stage, bool]]:
    """Each stage that can settle and has run, with whether it settled. One that was told or imported did not."""
    found = []
    for stage in config.simulator.stages if config.problem.settled else ():
        has_outputs = any(config.problem.name_in(stage.case, each.name) in outcome.outputs for each in stage.outputs)
        if stage.watch and stage.watch.settle and (has_outputs or stage.label in outcome.settled):
            found.append((stage, outcome.settled.get(stage.label, False)))
    return found


def _watch_values(problem: Problem, settled: list[tuple[Stage, bool]], outcome: Outcome) -> dict[str, Value]:
    """The trial's values of `Problem.watch_columns`. Of several stages in a row, it is enough that one settled."""
    values: dict[str, Value] = {error_bar_name(name): size for name, size in outcome.error_bars.items()}
    for stage, flag in settled:
        name = problem.name_in(stage.case, SETTLED)
        values[name] = values.get(name) or flag
    return {name: value for name, value in values.items() if name in problem.watch_columns}


def _flaw(problem: Problem, name: str, value: float | str) -> str:
    """Why a result cannot be recorded, in words that follow its name, or "" if it can."""
    if isinstance(value, Curve):
        return value.flaw(problem.grids[name])
    return "" if isinstance(value, str) or math.isfinite(value) else f"is {value}"


def _invalid(problem: Problem, results: Mapping[str, float | str], is_pruned: bool) -> Iterator[Failure]:
    for name, value in results.items():
        gap = value.gap(problem.grids[name]) if isinstance(value, Curve) and not is_pruned else ""
        if fault := _flaw(problem, name, value) or gap:
            reason, _, detail = fault.partition(": ")
            yield Failure(FailureKind.INVALID_VALUE, f"{name} {reason}", detail)


def _has_inputs(expression: Expression, problem: Problem, values: Mapping[str, Value]) -> bool:
    return all(name in values for name in expression.mentions if name in problem.measured)


def _failed_conditions(config: Config, values: Mapping[str, Value], outcome: Outcome) -> Iterator[Failure]:
    """A failure for each `fail_if` expression that holds, or that cannot be computed.

    Here `settled` is also true of a run whose values had settled when it ended by itself.
    """
    problem = config.problem
    settled = [(stage, flag or stage.label in outcome.steady) for stage, flag in _settled(config, outcome)]
    values = {**values, **_watch_values(problem, settled, outcome)}
    for stage in config.simulator.stages:
        own = {**values, **{problem.name_in(stage.case, SETTLED): flag for each, flag in settled if each is stage}}
        for condition in stage.failure_rules:
            if isinstance(condition, Expression) and _has_inputs(condition, problem, own):
                try:
                    if condition.evaluate(own):
                        yield _blamed(
                            Failure(FailureKind.FAIL_IF, f"fail_if: {condition.text}"), condition, stage, config
                        )
                except EvaluationError as error:
                    yield _blamed(Failure(FailureKind.INVALID_VALUE, str(error)), condition, stage, config)


def _not_computable(problem: Problem, values: Mapping[str, Value]) -> Failure | None:
    """The failure of the first derived name that has all its inputs, and no value."""
    for name, expression in problem.derived.items():
        if name not in values and _has_inputs(expression, problem, values):
            try:
                expression.evaluate(values)
            except EvaluationError as error:
                return Failure(FailureKind.INVALID_VALUE, str(error))
    return None


def _blamed(failure: Failure, condition: Expression, stage: Stage, config: Config) -> Failure:
    """The failure with its stage, and with its case unless the condition is the same for other cases."""
    others = (each for each in config.simulator.stages if each.case not in (None, stage.case))
    is_common = any(condition in each.failure_rules for each in others)
    return failure.within(replace(stage, case=None) if is_common else stage)


def _rejection(config: Config, values: Mapping[str, Value]) -> str:
    """The note of a trial that breaks a `require`, or "" if it breaks none of those whose inputs it has."""
    for stage in config.simulator.stages:
        for constraint in stage.require:
            if _has_inputs(constraint.quantity, config.problem, values) and not constraint.holds(values):
                return f"the stage {stage.name} requires {constraint.text}"
    return ""


def _missing(problem: Problem, values: Mapping[str, Value]) -> Failure | None:
    for name in problem.needed:
        if name not in values:
            return Failure(FailureKind.MISSING_VALUE, f"{name} is missing")
    return None


def results_so_far(problem: Problem, trial: Trial) -> dict[str, Result]:
    """The results of a partial trial that later ones may complete. A pruned run has none: its values are estimates."""
    if trial.status is not Status.PARTIAL or any(error_bar_name(name) in trial.outputs for name in problem.results):
        return {}
    unmeasured = problem.derived.keys() - problem.results
    return {name: each for name, each in trial.outputs.items() if name not in unmeasured and is_result(each)}


def as_pending(row: Trial, problem: Problem) -> Trial:
    """The row with its design alone, to be run again."""
    outputs = problem.outputs_of(row.parameters, {}, None)
    return Trial(row.id, Status.PENDING, row.parameters, outputs, row.origin)


def as_running(row: Trial, problem: Problem, setup: int) -> Trial:
    now = datetime.now(UTC).replace(microsecond=0)  # so that it equals what is read back
    return replace(as_pending(row, problem), status=Status.RUNNING, started=now, setup=setup)

"""What a run gave: its outputs and, if it failed, why. This is all that the rest of bocli learns of a job."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum, auto
from typing import Self

from bocli.config.settings import Stage
from bocli.trial import Shortcut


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

    outputs: Mapping[str, float] = field(default_factory=dict)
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
    def reported(cls, outputs: Mapping[str, float], reason: str = "") -> Self:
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

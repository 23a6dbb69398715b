"""The records that every layer shares."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from bocli.values import Point, Value

RESERVED_COLUMNS = ("trial", "status", "origin", "started", "seconds", "note")
SETUP, SHORTCUTS = PROVENANCE_COLUMNS = ("bocli_setup", "bocli_shortcuts")
"""The columns that say how a result was made. trials.csv has each only once some trial needs it."""


class Status(StrEnum):
    """A `partial` trial has only some results, or uncertain ones. A `rejected` one did not meet a stage's `require`,
    and a `dropped` one was stopped by the user. None of the three is a crash, and none can be best.
    """

    PENDING = "pending"
    ASKED = "asked"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    PARTIAL = "partial"
    REJECTED = "rejected"
    DROPPED = "dropped"

    @property
    def begun(self) -> bool:
        """Whether the trial is running or has ended, and so has a setup."""
        return self not in (Status.PENDING, Status.ASKED)

    @property
    def ended(self) -> bool:
        return self not in (Status.PENDING, Status.ASKED, Status.RUNNING)


OPTIONAL_STATUSES = (Status.PARTIAL, Status.REJECTED, Status.DROPPED)
"""The statuses that only some studies have. They are counted only where a trial has one."""


def error_bar_name(name: str) -> str:
    """The entry of a trial's outputs that holds the standard deviation of its value of `name`."""
    return f"sd({name})"


class Origin(StrEnum):
    START = "start"
    DESIGN = "design"
    MODEL = "model"
    USER = "user"
    IMPORT = "import"
    CHECK = "check"


class Shortcut(StrEnum):
    """A way in which a result may come short of a full run. `KEPT` is for a trial that ran partly before an edit."""

    WARM = "warm"
    SETTLE = "settled"
    PRUNE = "pruned"
    KEPT = "kept"

    @property
    def passed(self) -> str:
        """The word for a trial whose run went on past the shortcut, and bore it out."""
        return f"{self.name.lower()}-passed"

    @property
    def failed(self) -> str:
        return f"{self.name.lower()}-failed"

    @property
    def phrase(self) -> str:
        """What a trial that took it did."""
        phrases = {"warm": "had a warm start", "settled": "settled", "pruned": "was pruned"}
        return phrases.get(self, "ran partly before an edit")


class Grade(StrEnum):
    """What is known of a result that is no full run under today's setup. Only an unconfirmed one can be the best."""

    UNCONFIRMED = "unconfirmed"
    OUTDATED = "outdated"
    REFUTED = "refuted"


@dataclass(frozen=True)
class Doubt:
    """Why a trial's result only stands in for a full run. `reason` is in words that follow "it".

    `shift` is what the latest check added to the values of such a trial, and `repeated_by` the trial whose full run has
    taken this one's place. `family` is the number of its family of setups, unless that is today's. `handicap` is by how
    much it must lead in each objective to be worth another check.
    """

    grade: Grade
    reason: str
    shift: Mapping[str, float] = field(default_factory=dict)
    repeated_by: int | None = None
    family: int | None = None
    handicap: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Trial:
    """One evaluation. `outputs` holds the observed values and the derived ones; a missing value has no key.

    `gradients` holds the outputs' derivatives by the names of their columns, such as `d(drag)/d(u[0])`.
    `setup` is the number of the setup that it ran under, and `shortcuts` has a word for each that it took or tested.
    `doubt` is not stored: `problem.trust` finds it from the whole history.
    """

    id: int
    status: Status
    parameters: Point
    outputs: Mapping[str, Value] = field(default_factory=dict)
    origin: Origin = Origin.USER
    started: datetime | None = None
    seconds: float | None = None
    note: str = ""
    gradients: Mapping[str, float] = field(default_factory=dict)
    setup: int = 1
    shortcuts: tuple[str, ...] = ()
    doubt: Doubt | None = field(default=None, compare=False)

    @property
    def took(self) -> list[Shortcut]:
        """The shortcuts that its result comes from."""
        return [each for each in Shortcut if each in self.shortcuts] if self.shortcuts else []

    @property
    def is_repeated(self) -> bool:
        return self.doubt is not None and self.doubt.repeated_by is not None

    @property
    def stands(self) -> bool:
        """Whether its result is taken as it is: nothing speaks against it, and no full run has taken its place."""
        return self.doubt is None or (self.doubt.grade is Grade.UNCONFIRMED and not self.is_repeated)


class History:
    """Trials by number; iteration is in that order, whatever the order of insertion."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._trials = {trial.id: trial for trial in trials}
        self.last_id = max(self._trials, default=0)

    def put(self, trial: Trial) -> None:
        """Add a trial, or replace the one of its number."""
        self._trials[trial.id] = trial
        self.last_id = max(self.last_id, trial.id)

    def remove(self, number: int) -> None:
        del self._trials[number]
        self.last_id = max(self._trials, default=0)

    def get(self, number: int) -> Trial | None:
        return self._trials.get(number)

    def having(self, *statuses: Status) -> list[Trial]:
        return [trial for trial in self if trial.status in statuses]

    def __iter__(self) -> Iterator[Trial]:
        return (self._trials[number] for number in sorted(self._trials))

    def __len__(self) -> int:
        return len(self._trials)

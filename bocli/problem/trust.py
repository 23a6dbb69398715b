"""How far each result can be trusted, by whether two runs of one design have agreed.

The answer is a *full* run: from cold, to its end, at the last level and under today's setup. Any other result only
stands in for one. A *check* is a full run of a stand-in's design. Its result takes the stand-in's place, and the pair
shows whether the other results of that setup, or of that shortcut, still hold. All of this follows from the history.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from statistics import fmean

from bocli.problem.points import design_key
from bocli.problem.problem import Problem, Tolerance
from bocli.problem.setups import Setups
from bocli.trial import Doubt, Grade, History, Shortcut, Status, Trial
from bocli.values import Point, is_number

SHARE_OF_SPREAD, SHARE_OF_VALUE = 0.02, 1e-4
"""Two results agree within this share of the distance to other designs' results, or of their own size."""

PROOFS = {Shortcut.WARM: 1, Shortcut.SETTLE: 2, Shortcut.PRUNE: 2}
"""How many checks a shortcut must pass before it is used without one."""

Design = tuple[str, ...]


@dataclass(frozen=True)
class Pair:
    """A stand-in, and the trial that shows what it should have been.

    `shift` is the check's values minus the stand-in's. `disagreement` is empty if they agree.
    """

    stand_in: Trial
    check: Trial
    shift: dict[str, float]
    disagreement: str


@dataclass(frozen=True)
class Agreement:
    """Compares trials of a history.

    `tolerances` are those of `settle`, and `noise` is the standard deviation that is stated for the objectives.
    """

    problem: Problem
    history: History
    tolerances: Mapping[str, Tolerance]
    noise: float

    def pair(self, stand_in: Trial, check: Trial) -> Pair | None:
        """The comparison of two runs of one design, if both gave results. Their times need not agree."""
        if stand_in.status is not Status.DONE or check.status is not Status.DONE:
            return None
        problem = self.problem
        before, after = problem.values(stand_in), problem.shifted_values(check)
        names = [name for name in problem.needed if is_number(before.get(name)) and is_number(after.get(name))]
        shift = {name: float(after[name]) - float(before[name]) for name in names}
        for name in names:
            is_timed = "seconds" in problem.lacking((), [name])
            if not is_timed and abs(shift[name]) > self._allowance(name, stand_in, check):
                values = f"{before[name]:.6g} in trial {stand_in.id} and {after[name]:.6g} in trial {check.id}"
                return Pair(stand_in, check, shift, f"{name} is {values}, a full run of the same design")
        return Pair(stand_in, check, shift, "" if names else "they have no value in common")

    def _allowance(self, name: str, stand_in: Trial, check: Trial) -> float:
        """How far two results may differ and still agree. Later trials do not bear on it, so the verdict stays."""
        problem, values = self.problem, self.problem.values(stand_in)
        value, is_coarse = float(values[name]), problem.is_coarse(stand_in.parameters)
        others = (
            each.outputs.get(name)
            for each in self.history.having(Status.DONE)
            if each.id < check.id and each.id != stand_in.id
            if each.setup == stand_in.setup and problem.is_coarse(each.parameters) == is_coarse
        )
        distances = [abs(other - value) for other in others if is_number(other)]
        noise = problem.noise.get(name, self.noise if any(each.name == name for each in problem.objectives) else 0)
        noise = values.get(noise, 0) if isinstance(noise, str) else noise
        has_settled = Shortcut.SETTLE in (*stand_in.took, *check.took)
        return max(
            SHARE_OF_SPREAD * fmean(distances or [0]),
            SHARE_OF_VALUE * abs(value),
            3 * math.sqrt(2) * abs(float(noise)),  # three standard deviations of a difference
            2 * self.settling_error(name, values) if has_settled else 0,
        )

    def settling_error(self, name: str, values: Point) -> float:
        """How far a value moves when each of those that settle moves by its tolerance."""
        total = 0.0
        for settling, tolerance in self.tolerances.items():
            if is_number(value := values.get(settling)):
                moved = {settling: value + tolerance.at(value)}
                problem = self.problem.holding(moved) if settling in self.problem.derived else self.problem
                total += abs(float(problem.derive({**values, **moved}).get(name, values[name])) - float(values[name]))
        return total


class Use(Enum):
    """What a run does about a shortcut."""

    NEVER = auto()
    ON_TRIAL = auto()
    FREELY = auto()


class Trust:
    """The trust in each trial of a history. `history` has them all with their doubts.

    `refuted` says why each of today's shortcuts that has failed a check did so.
    """

    def __init__(
        self, problem: Problem, history: History, setups: Setups, tolerances: Mapping[str, Tolerance], noise: float = 0
    ) -> None:
        self.problem, self.setups = problem, setups
        self._agreement = Agreement(problem, history, tolerances, noise)
        self.history, self.refuted = history, dict[Shortcut, str]()
        self._proofs: dict[Shortcut, int] = defaultdict(int)
        self._doubts: dict[int, Doubt] = {}
        if any(trial.shortcuts or trial.doubt or not self.is_current(trial) for trial in history):
            self._assess()
            self.history = History(
                each if (doubt := self._doubts.get(each.id)) is each.doubt else replace(each, doubt=doubt)
                for each in history
            )

    def use(self, shortcut: Shortcut) -> Use:
        if shortcut in self.refuted:
            return Use.NEVER
        return Use.FREELY if self._proofs[shortcut] >= PROOFS[shortcut] else Use.ON_TRIAL

    @property
    def has_doubts(self) -> bool:
        return bool(self._doubts)

    def design_of(self, point: Point) -> Design:
        """What is equal for the points that today's config would run alike."""
        return design_key(self.problem, point)

    def is_current(self, trial: Trial) -> bool:
        """Whether the trial ran under a setup like today's, or has yet to run."""
        return not trial.status.begun or self.setups.is_current(trial.setup)

    def lacks_a_case(self, trial: Trial) -> bool:
        """Whether the trial is done, and cannot be ranked because a case has been added since."""
        has_all = self.setups.today.runs.keys() <= self.setups[trial.setup].runs.keys()
        return trial.status is Status.DONE and not has_all and bool(self.problem.lacking(self.problem.values(trial)))

    def has_todays_settings(self, trial: Trial, shortcut: Shortcut) -> bool:
        return self._settings(trial, shortcut) == self.setups.today.shortcuts.get(shortcut)

    def last_before_a_change(self) -> Trial | None:
        """The latest trial that ran, if the setup has changed since."""
        ran = [trial for trial in self.history if trial.status.begun and trial.status is not Status.DROPPED]
        return ran[-1] if ran and not self.is_current(ran[-1]) else None

    def setup_to_vouch_for(self) -> int | None:
        """The latest other setup, which a user may declare to be like today's unless a run has shown that it is not."""
        setups, begun = self.setups, [trial for trial in self.history if trial.status.begun]
        last = next((each for each in reversed(begun) if setups.changes_since(each.setup)), None)
        if last is None or self.is_current(last):
            return None
        family = setups.family(last.setup)
        checked = (each.doubt for each in begun if each.doubt and each.is_repeated)
        return None if any(each.family == family and each.grade is Grade.OUTDATED for each in checked) else last.setup

    def _assess(self) -> None:
        """Find each trial's doubt: first by its shortcuts, within its own family of setups, and then by its setup."""
        families: dict[int, list[Trial]] = defaultdict(list)
        for trial in self.history:
            if trial.status.ended and trial.status is not Status.DROPPED:
                families[self.setups.family(trial.setup)].append(trial)
        order = sorted(families, key=lambda head: (head != self.setups.number, -families[head][-1].id))
        references: dict[Design, tuple[Trial, bool]] = {}
        for head in order:
            trials = families[head]
            # Until a trial has run under today's setup, nothing speaks against the latest one's results.
            pairs = list(self._pairs_across(trials, references))
            holds = head == order[0] or (bool(pairs) and not any(pair.disagreement for pair in pairs))
            self._assess_shortcuts(trials, counts_today=holds)
            if head != self.setups.number:
                self._assess_setup(trials, holds, pairs[-1].shift if pairs else {}, references)
            for trial in sorted(trials, key=lambda each: (bool(each.took), -each.id)):
                references.setdefault(
                    self.design_of(trial.parameters), (replace(trial, doubt=self._doubts.get(trial.id)), holds)
                )

    def _pairs_across(self, trials: list[Trial], references: Mapping[Design, tuple[Trial, bool]]) -> Iterator[Pair]:
        """The designs that ran again under a later setup. A reference that is itself outdated confirms nothing."""
        full_first = {self.design_of(each.parameters): each for each in sorted(trials, key=lambda each: not each.took)}
        for design, (reference, holds) in reversed(list(references.items())):
            if design in full_first and (pair := self._agreement.pair(full_first[design], reference)):
                yield pair if holds else replace(pair, disagreement="it is outdated too")

    def _assess_setup(
        self, trials: list[Trial], holds: bool, shift: Mapping[str, float], later: Mapping[Design, tuple[Trial, bool]]
    ) -> None:
        changes = self.setups.changes_since(trials[-1].setup)
        reason = f"ran before a change of {', '.join(changes[:3])}" + (" and more" if changes[3:] else "")
        for trial in trials:
            own = self._doubts.get(trial.id, Doubt(Grade.UNCONFIRMED, ""))
            twin, twin_holds = later.get(self.design_of(trial.parameters), (None, False))
            self._doubts[trial.id] = Doubt(
                own.grade if holds or own.grade is Grade.REFUTED else Grade.OUTDATED,
                reason,
                {name: shift.get(name, 0) + own.shift.get(name, 0) for name in {*shift, *own.shift}},
                twin.id if twin and twin_holds and not twin.took else own.repeated_by,
                family=self.setups.family(trial.setup),
            )

    def _assess_shortcuts(self, trials: list[Trial], counts_today: bool) -> None:
        """Judge the shortcuts by these trials of one family. Other settings of a shortcut are judged afresh."""
        full = {
            self.design_of(each.parameters): each for each in trials if not each.took and not self.lacks_a_case(each)
        }
        twins = {each.id: twin for each in trials if each.took and (twin := full.get(self.design_of(each.parameters)))}
        pairs = [pair for each in trials if each.id in twins and (pair := self._agreement.pair(each, twins[each.id]))]
        pairs.sort(key=lambda pair: pair.check.id)
        evidence = [(pair.stand_in, each, pair.disagreement) for pair in pairs for each in pair.stand_in.took]
        for trial, each in ((trial, each) for trial in trials if trial.shortcuts for each in Shortcut):
            if each.failed in trial.shortcuts:
                evidence.append((trial, each, f"see the note of trial {trial.id}"))
            elif each.passed in trial.shortcuts:
                evidence.append((trial, each, ""))
        refuted = {(each, self._settings(trial, each)): why for trial, each, why in evidence if why}
        for trial, each, why in evidence if counts_today else ():
            if self.has_todays_settings(trial, each):
                self._proofs[each] += 1
                if why:
                    self.refuted.setdefault(each, why)
        # A check that fails may be about its own design alone, so it must not rule out the others.
        latest = pairs[-1] if pairs and not refuted else None
        handicap = self._handicap(latest.check) if latest else {}
        for trial in (each for each in trials if each.took):
            failed = [each for each in trial.took if (each, self._settings(trial, each)) in refuted]
            reason = " and ".join(each.phrase for each in failed or trial.took)
            self._doubts[trial.id] = Doubt(
                Grade.REFUTED if failed else Grade.UNCONFIRMED,
                f"{reason}, which has failed its check" if failed else reason,
                latest.shift if latest else {},
                twins[trial.id].id if trial.id in twins else None,
                handicap=handicap if latest and trial.id < latest.check.id else {},
            )

    def _handicap(self, check: Trial) -> dict[str, float]:
        """The lead over a check that is too small to count, by objective: the tolerance of `settle`.

        There is none unless the check can be the study's single answer.
        """
        problem = self.problem
        if len(problem.optimized) != 1 or not problem.is_feasible(check):
            return {}
        name = problem.optimized[0].name
        return {name: self._agreement.settling_error(name, problem.values(check))}

    def _settings(self, trial: Trial, shortcut: Shortcut) -> str | None:
        return self.setups[trial.setup].shortcuts.get(shortcut)

"""How far each result can be trusted, and which run would settle that.

The answer is a *full* run: from cold, to its end, at the last level and under today's setup. Any other result only
stands in for one. A *check* is a full run of a stand-in's design. Its result takes the stand-in's place, and the pair
shows whether the other results of that setup, or of that shortcut, still hold. All of this follows from the history.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from statistics import fmean

from bocli.problem.parameters import format_value, is_number
from bocli.problem.problem import Estimates, Problem, Tolerance
from bocli.problem.setups import Setups
from bocli.problem.standing import nearest_miss
from bocli.trial import Doubt, Grade, History, Origin, Point, Shortcut, Status, Trial

PROOFS = {Shortcut.WARM: 1, Shortcut.SETTLE: 2, Shortcut.PRUNE: 2}
"""How many checks a shortcut must pass before it is used without one."""

SHARE_OF_SPREAD, SHARE_OF_VALUE = 0.02, 1e-4
"""Two results agree within this share of the distance to other designs' results, or of their own size."""

MOST_FRUITLESS_CHECKS = 4
"""After this many checks in a row that gave no answer, no more are made: the setup may simply be broken."""

Design = tuple[str, ...]


class Use(Enum):
    """What a run does about a shortcut."""

    NEVER = auto()
    ON_TRIAL = auto()
    FREELY = auto()


@dataclass(frozen=True)
class Check:
    """A design to run in full, and why. If it `completes` the trial, only the cases that this lacks are run."""

    of: Trial
    reason: str
    completes: bool = False


@dataclass(frozen=True)
class _Pair:
    """A stand-in, and the trial that shows what it should have been. `shift` is the second's values minus its own."""

    stand_in: Trial
    check: Trial
    shift: dict[str, float]
    disagreement: str


class Trust:
    """The trust in each trial of a history. `history` has them all with their doubts.

    `tolerances` are those of `settle`, and `noise` is the standard deviation that is stated for the objectives.
    `refuted` says why each of today's shortcuts that has failed a check did so.
    """

    def __init__(
        self, problem: Problem, history: History, setups: Setups, tolerances: Mapping[str, Tolerance], noise: float = 0
    ) -> None:
        self._problem, self._setups, self._tolerances, self._noise = problem, setups, tolerances, noise
        self.history, self.refuted = history, dict[Shortcut, str]()
        self._proofs: dict[Shortcut, int] = defaultdict(int)
        self._doubts: dict[int, Doubt] = {}
        if any(trial.shortcuts or trial.doubt or not self._is_current(trial) for trial in history):
            self._assess()
            self.history = History(
                each if (doubt := self._doubts.get(each.id)) is each.doubt else replace(each, doubt=doubt)
                for each in history
            )

    def use(self, shortcut: Shortcut) -> Use:
        if shortcut in self.refuted:
            return Use.NEVER
        return Use.FREELY if self._proofs[shortcut] >= PROOFS[shortcut] else Use.ON_TRIAL

    def first_check(self) -> Check | None:
        """The check that comes before any other run: of a new case, of a changed setup, or of the first warm start."""
        if not self._doubts and not self._problem.cases:
            return None
        started = [trial for trial in self.history if _is_begun(trial)]
        cases = self._setups.today.runs.keys()
        if not any(cases <= self._setups[trial.setup].runs.keys() or trial.origin is Origin.CHECK for trial in started):
            done = (trial for trial in self.history.having(Status.DONE) if self._is_current(trial))
            if best := self._most_promising(filter(self._lacks_a_case, done)):
                return self._check_of(best)
        return self._check_of_setup() or self._check_of_warm_start()

    def last_check(self, estimates: Estimates) -> Check | None:
        """The check that a study owes before it ends, since its answer is not yet a full run."""
        problem, done = self._problem, self.history.having(Status.DONE)
        best = problem.best(self.history, estimates)
        if not problem.optimized or self._fruitless_checks(best) >= MOST_FRUITLESS_CHECKS + max(len(best) - 1, 0):
            return None
        if len(problem.optimized) > 1 and best:  # a harmless edit must not cost a run for each design of the front
            wanted = [trial for trial in best if trial.doubt and trial.took]
        elif best:
            contenders = [each for each in done if not each.is_repeated and not self._lacks_a_case(each)]
            leader = problem.best(map(_as_contender, contenders), estimates)[0]
            wanted = [trial for trial in done if trial.id == leader.id and trial.doubt] or [best[0]] * bool(
                best[0].doubt
            )
        else:
            wanted = self._without_an_answer(done)
        tried = self._tried()
        return next((self._check_of(each) for each in wanted if self._at_last_level(each) not in tried), None)

    def _without_an_answer(self, done: list[Trial]) -> list[Trial]:
        """The trial that promises an answer where there is none. A coarse one only does until the last level has run."""
        problem, tried = self._problem, self._tried()
        untried = [trial for trial in done if self._at_last_level(trial) not in tried]
        final = [each for each in untried if not problem.is_coarse(each.parameters)]
        stand_ins = [each for each in final if each.doubt or self._lacks_a_case(each)]
        if best := problem.best(map(self._estimated, stand_ins))[:1]:
            return [trial for trial in done if trial.id == best[0].id]
        if any(_is_begun(each) and not problem.is_coarse(each.parameters) for each in self.history):
            return []
        return list(filter(None, [self._most_promising(untried)]))

    def _check_of(self, trial: Trial) -> Check:
        if self._problem.is_coarse(trial.parameters) and not trial.doubt and not self._lacks_a_case(trial):
            return Check(replace(trial, parameters=self._final_point(trial)), "ran at a coarse level")
        if self._is_current(trial) and self._lacks_a_case(trial):
            return Check(trial, "lacks a case", completes=trial.origin is not Origin.IMPORT)
        return Check(trial, trial.doubt.reason if trial.doubt else "")

    def _check_of_setup(self) -> Check | None:
        """The best design of the latest other setup, unless one of its designs has been tried under today's."""
        others = [trial for trial in self.history.having(Status.DONE) if not self._is_current(trial)]
        if not others:
            return None
        family = self._setups.family(others[-1].setup)
        trials, tried = [each for each in others if self._setups.family(each.setup) == family], self._tried()
        checks = (each for each in self.history if each.origin is Origin.CHECK and self._is_current(each))
        if any(_design(trial.parameters) in tried for trial in trials) or any(
            each.id > others[-1].id for each in checks
        ):
            return None
        best = self._most_promising(trial for trial in trials if not trial.is_repeated)
        return self._check_of(best) if best else None

    def _check_of_warm_start(self) -> Check | None:
        """The first warm-started design. If its cold run fails, that shows nothing, and the next one is tried."""
        if self.use(Shortcut.WARM) is not Use.ON_TRIAL:
            return None
        settings, tried = self._setups.today.shortcuts.get(Shortcut.WARM), self._tried()
        warm = (each for each in self.history.having(Status.DONE) if Shortcut.WARM in each.took)
        own = [each for each in warm if self._is_current(each) and self._settings(each, Shortcut.WARM) == settings]
        is_under_way = any(each.origin is Origin.CHECK and not each.status.ended for each in self.history)
        untried = [each for each in own[:MOST_FRUITLESS_CHECKS] if _design(each.parameters) not in tried]
        untried = [each for each in untried if self._may_run(each.parameters) and not self._lacks_a_case(each)]
        return Check(untried[0], "is the first with a warm start") if untried and not is_under_way else None

    def _most_promising(self, trials: Iterable[Trial]) -> Trial | None:
        """The best of these done trials by their own values, or else the nearest miss, or else the newest."""
        problem = self._problem
        by_number = {trial.id: trial for trial in trials if self._may_run(trial.parameters)}
        final = [each for each in by_number.values() if not problem.is_coarse(each.parameters)]
        estimated = [
            replace(self._estimated(each), parameters=self._final_point(each)) for each in final or by_number.values()
        ]
        best = next(iter(problem.best(estimated)), None) or (problem.optimized and nearest_miss(problem, estimated))
        return by_number[(best or estimated[-1]).id] if estimated else None

    def _estimated(self, trial: Trial) -> Trial:
        """The trial as a contender, in which a case that it lacks has the mean of the others. Only for ranking."""
        problem, outputs = self._problem, dict(trial.outputs)
        if not self._lacks_a_case(trial):
            return _as_contender(trial)
        for names in (problem.vectors[name] for name in problem.declared_outputs if name in problem.per_case):
            if known := [float(outputs[name]) for name in names if name in outputs]:
                outputs = dict.fromkeys(names, fmean(known)) | outputs
        return _as_contender(replace(trial, outputs=problem.outputs_of(trial.parameters, outputs, trial.seconds)))

    def _tried(self) -> set[Design]:
        """The designs that a full run has been made of, or that have a check under way or stopped by the user."""
        return {
            _design(trial.parameters)
            for trial in self.history
            if (trial.origin is Origin.CHECK and not trial.status.ended)
            or (_is_begun(trial) and self._is_current(trial) and not trial.took and not self._lacks_a_case(trial))
        }

    def _fruitless_checks(self, best: Sequence[Trial]) -> int:
        """How many of the checks since the last other trial have not become the answer."""
        since = max((trial.id for trial in self.history if trial.origin is not Origin.CHECK), default=0)
        answers = {trial.id for trial in best}
        checks = (trial for trial in self.history if trial.id > since and self._is_current(trial))
        return sum(trial.status.ended and trial.id not in answers for trial in checks)

    def _assess(self) -> None:
        """Find each trial's doubt: first by its shortcuts, within its own family of setups, and then by its setup."""
        families: dict[int, list[Trial]] = defaultdict(list)
        for trial in self.history:
            if trial.status.ended and trial.status is not Status.DROPPED:
                families[self._setups.family(trial.setup)].append(trial)
        order = sorted(families, key=lambda head: (head != self._setups.number, -families[head][-1].id))
        references: dict[Design, tuple[Trial, bool]] = {}
        for head in order:
            trials = families[head]
            # Until a trial has run under today's setup, nothing speaks against the latest one's results.
            pairs = list(self._pairs_across(trials, references))
            holds = head == order[0] or (bool(pairs) and not any(pair.disagreement for pair in pairs))
            self._assess_shortcuts(trials, counts_today=holds)
            if head != self._setups.number:
                self._assess_setup(trials, holds, pairs[-1].shift if pairs else {}, references)
            for trial in sorted(trials, key=lambda each: (bool(each.took), -each.id)):
                references.setdefault(
                    _design(trial.parameters), (replace(trial, doubt=self._doubts.get(trial.id)), holds)
                )

    def _pairs_across(self, trials: list[Trial], references: Mapping[Design, tuple[Trial, bool]]) -> Iterator[_Pair]:
        """The designs that ran again under a later setup. A reference that is itself outdated confirms nothing."""
        full_first = {_design(each.parameters): each for each in sorted(trials, key=lambda each: not each.took)}
        for design, (reference, holds) in reversed(list(references.items())):
            if design in full_first and (pair := self._pair(full_first[design], reference)):
                yield pair if holds else replace(pair, disagreement="it is outdated too")

    def _assess_setup(
        self, trials: list[Trial], holds: bool, shift: Mapping[str, float], later: Mapping[Design, tuple[Trial, bool]]
    ) -> None:
        changes = self._setups.changes_since(trials[-1].setup)
        reason = f"ran before a change of {', '.join(changes[:3])}" + (" and more" if changes[3:] else "")
        for trial in trials:
            own = self._doubts.get(trial.id, Doubt(Grade.UNCONFIRMED, ""))
            twin, twin_holds = later.get(_design(trial.parameters), (None, False))
            self._doubts[trial.id] = Doubt(
                own.grade if holds or own.grade is Grade.REFUTED else Grade.OUTDATED,
                reason,
                {name: shift.get(name, 0) + own.shift.get(name, 0) for name in {*shift, *own.shift}},
                twin.id if twin and twin_holds and not twin.took else own.repeated_by,
                family=self._setups.family(trial.setup),
            )

    def _assess_shortcuts(self, trials: list[Trial], counts_today: bool) -> None:
        """Judge the shortcuts by these trials of one family. Other settings of a shortcut are judged afresh."""
        full = {_design(each.parameters): each for each in trials if not each.took and not self._lacks_a_case(each)}
        twins = {each.id: twin for each in trials if each.took and (twin := full.get(_design(each.parameters)))}
        pairs = [pair for each in trials if each.id in twins and (pair := self._pair(each, twins[each.id]))]
        pairs.sort(key=lambda pair: pair.check.id)
        evidence = [(pair.stand_in, each, pair.disagreement) for pair in pairs for each in pair.stand_in.took]
        for trial, each in ((trial, each) for trial in trials if trial.shortcuts for each in Shortcut):
            if each.passed in trial.shortcuts or each.failed in trial.shortcuts:
                evidence.append((trial, each, f"see the note of trial {trial.id}" * (each.failed in trial.shortcuts)))
        refuted = {(each, self._settings(trial, each)): why for trial, each, why in evidence if why}
        for trial, each, why in evidence if counts_today else ():
            if self._settings(trial, each) == self._setups.today.shortcuts.get(each):
                self._proofs[each] += 1
                self.refuted |= {each: why} if why and each not in self.refuted else {}
        for trial in (each for each in trials if each.took):
            failed = [each for each in trial.took if (each, self._settings(trial, each)) in refuted]
            reason = " and ".join(each.phrase for each in failed or trial.took)
            self._doubts[trial.id] = Doubt(
                Grade.REFUTED if failed else Grade.UNCONFIRMED,
                f"{reason}, which has failed its check" if failed else reason,
                pairs[-1].shift if pairs else {},
                twins[trial.id].id if trial.id in twins else None,
            )

    def _pair(self, stand_in: Trial, check: Trial) -> _Pair | None:
        """The comparison of two runs of one design, if both gave results."""
        if stand_in.status is not Status.DONE or check.status is not Status.DONE:
            return None
        problem = self._problem
        before, after = problem.values(stand_in), problem.shifted_values(check)
        names = [name for name in problem.needed if is_number(before.get(name)) and is_number(after.get(name))]
        shift = {name: float(after[name]) - float(before[name]) for name in names}
        timed = (name for name in names if "seconds" in problem.lacking((), [name]))
        for name in sorted(set(names).difference(timed), key=names.index):
            if abs(shift[name]) > self._allowance(name, stand_in, check):
                values = f"{before[name]:.6g} in trial {stand_in.id} and {after[name]:.6g} in trial {check.id}"
                return _Pair(stand_in, check, shift, f"{name} is {values}, a full run of the same design")
        return _Pair(stand_in, check, shift, "" if names else "they have no value in common")

    def _allowance(self, name: str, stand_in: Trial, check: Trial) -> float:
        """How far two results may differ and still agree. Later trials do not bear on it, so the verdict stays."""
        problem, values = self._problem, self._problem.values(stand_in)
        value, level = float(values[name]), problem.is_coarse(stand_in.parameters)
        earlier = (each for each in self.history.having(Status.DONE) if each.id < check.id and each.id != stand_in.id)
        alike = (
            each for each in earlier if each.setup == stand_in.setup and problem.is_coarse(each.parameters) == level
        )
        distances = [abs(other - value) for each in alike if is_number(other := each.outputs.get(name))]
        noise = problem.noise.get(name, self._noise if any(each.name == name for each in problem.objectives) else 0)
        noise = values.get(noise, 0) if isinstance(noise, str) else noise
        has_settled = Shortcut.SETTLE in (*stand_in.took, *check.took)
        return max(
            SHARE_OF_SPREAD * fmean(distances or [0]),
            SHARE_OF_VALUE * abs(value),
            3 * math.sqrt(2) * abs(float(noise)),
            2 * self._settling_error(name, values) if has_settled else 0,
        )

    def _settling_error(self, name: str, values: Point) -> float:
        """How far a value moves when each of those that settle moves by its tolerance."""
        total = 0.0
        for settling, tolerance in self._tolerances.items():
            if is_number(value := values.get(settling)):
                moved = {settling: value + tolerance.at(value)}
                problem = self._problem.holding(moved) if settling in self._problem.derived else self._problem
                total += abs(float(problem.derive({**values, **moved}).get(name, values[name])) - float(values[name]))
        return total

    def _settings(self, trial: Trial, shortcut: Shortcut) -> str | None:
        return self._setups[trial.setup].shortcuts.get(shortcut)

    def _is_current(self, trial: Trial) -> bool:
        return not _is_begun(trial) or self._setups.is_current(trial.setup)

    def _lacks_a_case(self, trial: Trial) -> bool:
        """Whether the trial is done, and cannot be ranked because a case has been added since."""
        has_all = self._setups.today.runs.keys() <= self._setups[trial.setup].runs.keys()
        return trial.status is Status.DONE and not has_all and bool(self._problem.lacking(self._problem.values(trial)))

    def _may_run(self, point: Point) -> bool:
        return self._problem.contains(point) and self._problem.allows(point)

    def _final_point(self, trial: Trial) -> Point:
        fidelity = self._problem.fidelity
        return {**trial.parameters, fidelity.name: fidelity.last} if fidelity else trial.parameters

    def _at_last_level(self, trial: Trial) -> Design:
        return _design(self._final_point(trial))


def _is_begun(trial: Trial) -> bool:
    return trial.status not in (Status.PENDING, Status.ASKED)


def _design(point: Point) -> Design:
    return tuple(format_value(point[name]) for name in sorted(point))


def _as_contender(trial: Trial) -> Trial:
    """The trial as if nothing but a check stood between it and being the answer."""
    return replace(trial, doubt=replace(trial.doubt, grade=Grade.UNCONFIRMED)) if trial.doubt else trial

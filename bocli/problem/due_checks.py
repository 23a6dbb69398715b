"""Which design must have a full run next, so that a shortcut is tested or the answer is confirmed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from bocli.problem.problem import Estimates
from bocli.problem.standing import nearest_miss
from bocli.problem.trust import Design, Trust, Use
from bocli.trial import Grade, Origin, Point, Shortcut, Status, Trial

MOST_FRUITLESS_CHECKS = 4
"""After this many checks in a row that gave no answer, no more are made: the setup may simply be broken."""


@dataclass(frozen=True)
class Check:
    """A design to run in full, and why. If it `completes` the trial, only the cases that this lacks are run."""

    of: Trial
    reason: str
    completes: bool = False


class DueChecks:
    """The checks that a history calls for."""

    def __init__(self, trust: Trust) -> None:
        self._trust, self._problem, self._setups, self._history = trust, trust.problem, trust.setups, trust.history
        self._done = trust.history.having(Status.DONE)

    def first(self) -> Check | None:
        """The check that comes before any other run: of a new case, of a changed setup, or of the first warm start."""
        if not self._trust.has_doubts and not self._problem.cases:
            return None
        return self._check_of_new_case() or self._check_of_setup() or self._check_of_warm_start()

    def last(self, estimates: Estimates) -> Check | None:
        """The check that a study owes before it ends, since its answer is not yet a full run."""
        problem = self._problem
        best = problem.best(self._history, estimates)
        if not problem.optimized or self._fruitless_checks(best) >= MOST_FRUITLESS_CHECKS + max(len(best) - 1, 0):
            return None
        if not best:
            wanted = self._without_an_answer()
        elif len(problem.optimized) > 1:  # a harmless edit must not cost a run for each design of the front
            wanted = [trial for trial in best if trial.doubt and trial.took]
        else:
            wanted = [trial for trial in (self._leader(estimates), best[0]) if trial.doubt][:1]
        return next((self._check_of(each) for each in wanted if not self._is_tried(each)), None)

    def _leader(self, estimates: Estimates) -> Trial:
        """The trial that would be best if every stand-in's value held."""
        contenders = (each for each in self._done if not each.is_repeated and not self._trust.lacks_a_case(each))
        return self._original(self._problem.best(map(_as_contender, contenders), estimates)[0])

    def _without_an_answer(self) -> list[Trial]:
        """The trial that promises an answer where there is none. A coarse one does until the last level has run."""
        problem = self._problem
        untried = [trial for trial in self._done if not self._is_tried(trial)]
        final = [each for each in untried if not problem.is_coarse(each.parameters)]
        stand_ins = [each for each in final if each.doubt or self._trust.lacks_a_case(each)]
        if best := problem.best(map(self._estimated, stand_ins)):
            return [self._original(best[0])]
        if any(each.status.begun and not problem.is_coarse(each.parameters) for each in self._history):
            return []
        coarse = self._most_promising(untried)
        return [coarse] if coarse else []

    def _check_of(self, trial: Trial) -> Check:
        lacks_a_case = self._trust.lacks_a_case(trial)
        if self._problem.is_coarse(trial.parameters) and not trial.doubt and not lacks_a_case:
            return Check(replace(trial, parameters=self._final_point(trial)), "ran at a coarse level")
        if self._trust.is_current(trial) and lacks_a_case:
            return Check(trial, "lacks a case", completes=trial.origin is not Origin.IMPORT)
        return Check(trial, trial.doubt.reason if trial.doubt else "")

    def _check_of_new_case(self) -> Check | None:
        """The best design that lacks a case, unless a trial has begun since that was added."""
        cases = self._setups.today.runs.keys()
        for trial in (each for each in self._history if each.status.begun):
            if cases <= self._setups[trial.setup].runs.keys() or trial.origin is Origin.CHECK:
                return None
        current = filter(self._trust.is_current, self._done)
        best = self._most_promising(filter(self._trust.lacks_a_case, current))
        return self._check_of(best) if best else None

    def _check_of_setup(self) -> Check | None:
        """The best design of the latest other setup, unless one of its designs has been tried under today's."""
        others = [trial for trial in self._done if not self._trust.is_current(trial)]
        if not others:
            return None
        latest = others[-1]
        trials = [each for each in others if self._setups.family(each.setup) == self._setups.family(latest.setup)]
        checks = (each for each in self._history if each.origin is Origin.CHECK and self._trust.is_current(each))
        is_checked = any(each.id > latest.id for each in checks)
        if is_checked or any(self._trust.design_of(trial.parameters) in self._tried for trial in trials):
            return None
        best = self._most_promising(trial for trial in trials if not trial.is_repeated)
        return self._check_of(best) if best else None

    def _check_of_warm_start(self) -> Check | None:
        """The first warm-started design. If its cold run fails, that shows nothing, and the next one is tried."""
        trust = self._trust
        is_under_way = any(each.origin is Origin.CHECK and not each.status.ended for each in self._history)
        if trust.use(Shortcut.WARM) is not Use.ON_TRIAL or is_under_way:
            return None
        warm = [each for each in self._done if Shortcut.WARM in each.took and trust.is_current(each)]
        for trial in [each for each in warm if trust.has_todays_settings(each, Shortcut.WARM)][:MOST_FRUITLESS_CHECKS]:
            point = trial.parameters
            if trust.design_of(point) not in self._tried and self._may_run(point) and not trust.lacks_a_case(trial):
                return Check(trial, "is the first with a warm start")
        return None

    def _most_promising(self, trials: Iterable[Trial]) -> Trial | None:
        """The best of these done trials by their own values, or else the nearest miss, or else the newest."""
        problem = self._problem
        allowed = [trial for trial in trials if self._may_run(trial.parameters)]
        final = [each for each in allowed if not problem.is_coarse(each.parameters)]
        estimated = [replace(self._estimated(each), parameters=self._final_point(each)) for each in final or allowed]
        if not estimated:
            return None
        best = next(iter(problem.best(estimated)), None) or (problem.optimized and nearest_miss(problem, estimated))
        return self._original(best or estimated[-1])

    def _estimated(self, trial: Trial) -> Trial:
        """The trial as a contender, in which a case that it lacks has the mean of the others. Only for ranking."""
        problem, outputs = self._problem, dict(trial.outputs)
        if not self._trust.lacks_a_case(trial):
            return _as_contender(trial)
        for names in (problem.vectors[name] for name in problem.declared_outputs if name in problem.per_case):
            if known := [float(outputs[name]) for name in names if name in outputs]:
                outputs = dict.fromkeys(names, fmean(known)) | outputs
        return _as_contender(replace(trial, outputs=problem.outputs_of(trial.parameters, outputs, trial.seconds)))

    def _original(self, contender: Trial) -> Trial:
        return next(trial for trial in self._done if trial.id == contender.id)

    @cached_property
    def _tried(self) -> set[Design]:
        """The designs that a full run has been made of, or that have a check under way or stopped by the user."""
        trust = self._trust
        return {
            trust.design_of(trial.parameters)
            for trial in self._history
            if (trial.origin is Origin.CHECK and not trial.status.ended)
            or (trial.status.begun and trust.is_current(trial) and not trial.took and not trust.lacks_a_case(trial))
        }

    def _is_tried(self, trial: Trial) -> bool:
        return self._trust.design_of(self._final_point(trial)) in self._tried

    def _fruitless_checks(self, best: Sequence[Trial]) -> int:
        """How many of the checks since the last other trial have not become the answer."""
        since = max((trial.id for trial in self._history if trial.origin is not Origin.CHECK), default=0)
        answers = {trial.id for trial in best}
        checks = (trial for trial in self._history if trial.id > since and self._trust.is_current(trial))
        return sum(trial.status.ended and trial.id not in answers for trial in checks)

    def _may_run(self, point: Point) -> bool:
        return self._problem.contains(point) and self._problem.allows(point)

    def _final_point(self, trial: Trial) -> Point:
        fidelity = self._problem.fidelity
        return {**trial.parameters, fidelity.name: fidelity.last} if fidelity else trial.parameters


def _as_contender(trial: Trial) -> Trial:
    """The trial as if nothing but a check stood between it and being the answer."""
    return replace(trial, doubt=replace(trial.doubt, grade=Grade.UNCONFIRMED)) if trial.doubt else trial

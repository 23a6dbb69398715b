"""The driver's checks: the full runs that confirm a result, and telling the user what they have shown."""

from dataclasses import replace

from bocli.driver.reread import differences, reread
from bocli.driver.rows import as_pending
from bocli.driver.workers import Workers
from bocli.problem.due_checks import Check, DueChecks
from bocli.problem.problem import AS_OBSERVED
from bocli.simulation.attempt import Attempt, Resume
from bocli.study import Study
from bocli.trial import Grade, History, Origin, Shortcut, Status, Trial

_KEYS = {Shortcut.WARM: "warm_start", Shortcut.SETTLE: "settle", Shortcut.PRUNE: "prune"}


class Checks:
    """Starts each check that is due. Checks come before other trials, and cost no budget."""

    def __init__(self, study: Study, workers: Workers) -> None:
        self._study, self._workers = study, workers
        self._seen: History | None = None
        self._none_due: tuple[History | None, bool] = None, False
        self._reread: set[int] = set()
        self._said: set[str] = set()
        self._reported = {trial.id for trial in study.read() if trial.status.ended}

    def review(self) -> None:
        """Read again each result that another config has read, and report on the checks that have ended."""
        study = self._study
        if (history := study.read()) is self._seen:
            return
        self._seen, setups = history, study.setups
        ended = [trial for trial in history if trial.status.ended and trial.id not in self._reread]
        if numbers := {trial.id for trial in ended if not setups.today.reads_like(setups[trial.setup])}:
            self._reread |= numbers
            for old, new in reread(study, numbers).changes:
                study.notify(f"Trial {old.id}, as today's config reads it: {'; '.join(differences(old, new))}.")
        for check in (each for each in ended if each.origin is Origin.CHECK and each.id not in self._reported):
            self._reported.add(check.id)
            self._report_on_setup(check)
        for shortcut, why in study.trust.refuted.items():
            if shortcut in _KEYS and (line := _refutation(shortcut, why)) not in self._said:
                self._said.add(line)
                study.notify(line)

    def _report_on_setup(self, check: Trial) -> None:
        for trial in reversed(list(self._study.read())):
            if trial.doubt and trial.doubt.repeated_by == check.id and trial.doubt.family is not None:
                if trial.doubt.grade is Grade.UNCONFIRMED:
                    verdict = f"gives the same values as trial {trial.id}, so the earlier results still count"
                else:
                    verdict = f"does not bear out trial {trial.id}. The earlier results now only guide the search"
                self._study.notify(f"Trial {check.id} {verdict}.")
                return

    def start(self, is_ending: bool, starts: float) -> bool:
        """Start a check, if one is due and a worker is free. Returns whether that was so.

        `starts` is how many more of the config's start points the budget pays for.
        """
        study, workers, history = self._study, self._workers, self._study.read()
        if workers.busy_count >= study.config.parallel:
            return False
        if pending := [row for row in workers.pending(history) if row.origin is Origin.CHECK]:
            return workers.start_trial(pending)
        is_last = is_ending and all(row.origin is Origin.CHECK for row in history.having(Status.RUNNING))
        if history is self._none_due[0] and is_last == self._none_due[1]:
            return False
        check = DueChecks(study.trust).first() or (self._last_check() if is_last else None)
        if check is None:
            self._none_due = history, is_last
            return False
        if check.completes and (attempt := Attempt.find(check.of.id, study.trial_folder(check.of.id), study.config)):
            return self._complete(check.of, attempt)
        if not is_ending and study.queue_start_point(starts):  # these keep their numbers
            return True
        self._add(check)
        return True

    def _last_check(self) -> Check | None:
        trust = self._study.trust
        estimates = (
            self._study.estimates(trust.history) if trust.has_doubts else AS_OBSERVED
        )  # else no model has to be fitted
        return DueChecks(trust).last(estimates)

    def _add(self, check: Check) -> None:
        with self._study.editing() as history:
            point = self._study.config.problem.canonical(check.of.parameters)
            row = Trial(self._study.next_number(history), Status.PENDING, point, origin=Origin.CHECK)
            history.put(as_pending(row, self._study.config.problem))
        self._study.notify(f"Trial {row.id} is a full run of the design of trial {check.of.id}, which {check.reason}.")

    def _complete(self, row: Trial, attempt: Attempt) -> bool:
        """Run the cases that a done trial lacks, in its own folder."""
        stage = next(each.name for each in self._study.config.simulator.stages if each.case)
        self._study.notify(f"Trial {row.id} lacks a case, which runs now. Its row is in {self._study.back_up()}.")
        attempt.request_resume(Resume(stage, forced=False))
        return self._workers.start_trial([replace(row, doubt=None)])


def _refutation(shortcut: Shortcut, why: str) -> str:
    return (
        f"Warning: `{_KEYS[shortcut]}` has failed its check: {why}. It is switched off until you change its settings, "
        "and none of its results can be the answer."
    )

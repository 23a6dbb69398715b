"""The loop of `bocli run`: ask and tell, plus workers. A resume is just its first tick."""

import time
from contextlib import suppress

from bocli.driver.checks import Checks
from bocli.driver.live_config import LiveConfig
from bocli.driver.signals import Signals
from bocli.driver.stopping import UNFINISHED_RULES, Ending, Rule, Rules
from bocli.driver.workers import SAVING_SECONDS, Workers
from bocli.errors import BocliError, SpaceExhaustedError
from bocli.storage.errors import UnreadableStudyError
from bocli.study import Study
from bocli.trial import Origin, Status

REPAIR_SECONDS = 30.0


def run(study: Study, workers: Workers, rules: Rules, signals: Signals, live: LiveConfig) -> Ending:
    """Tick until a stopping rule holds and no trial is in progress, and return that rule."""
    interrupted = Ending(Rule.INTERRUPTED, "interrupted")
    checks = Checks(study, workers)
    while not signals.abort:
        signals.begin_tick()
        live.follow()
        try:
            workers.collect(signals.finish)
            if workers.start_run(study.config.parallel):
                continue
            if not (obstacle := workers.obstacle or study.superseded()):
                checks.review()
            ending = Ending(Rule.OBSTACLE, "the study cannot go on") if obstacle else rules.ending(study.read())
            ending = interrupted if signals.finish else ending
            may_check = ending is None or ending.rule not in UNFINISHED_RULES
            if may_check and checks.start(ending is not None, rules.remaining(study.read()) - workers.trial_count):
                continue
            if (ending is None or ending.rule is Rule.BUDGET) and _add_a_trial(study, workers, rules, live, ending):
                continue
            if ending and not workers.trial_count:
                if obstacle:
                    raise BocliError(obstacle)
                if ending.rule is Rule.REJECTIONS:
                    advice = "Check that stage, narrow the bounds, or add a `start` that passes."
                    raise BocliError(f"{ending.text}. {advice}")
                rules.raise_false_start()
                return ending
            workers.show(ending)
            signals.wait(workers.is_watching)
        except UnreadableStudyError as error:
            _await_repair(error, study, workers, signals)
    workers.cancel()
    return interrupted


def _add_a_trial(study: Study, workers: Workers, rules: Rules, live: LiveConfig, ending: Ending | None) -> bool:
    """Take up a pending trial, or else ask for one, if a worker is free. Returns False if there is nothing to do."""
    history = study.read()
    if workers.busy_count >= study.config.parallel:
        return False
    if ending:
        return workers.start_trial([row for row in workers.pending(history) if rules.pays_for(row, history)])
    if workers.trial_count >= rules.remaining(history):
        return False
    # A row that a user has added may hold a value of a new parameter, which this driver would leave out.
    pending = [row for row in workers.pending(history) if not (live.has_other_parameters and row.origin is Origin.USER)]
    if pending:
        return workers.start_trial(pending)
    if rules.exhausted:
        return False
    try:
        study.ask(Status.PENDING, explore=rules.seems_converged(history))
    except SpaceExhaustedError as error:
        rules.exhausted = str(error)
    return True


def _await_repair(error: UnreadableStudyError, study: Study, workers: Workers, signals: Signals) -> None:
    """Wait for a user to make trials.csv readable again: while jobs run, and a little longer. Raises if nobody does."""
    study.notify(f"{error} Nothing is started or recorded until then.")
    deadline = time.monotonic() + REPAIR_SECONDS
    while not signals.finish and time.monotonic() < deadline:
        time.sleep(SAVING_SECONDS)
        with suppress(UnreadableStudyError):
            study.read()
            return
        if workers.has_live_job():
            deadline = time.monotonic() + REPAIR_SECONDS
    if not signals.abort:
        raise error

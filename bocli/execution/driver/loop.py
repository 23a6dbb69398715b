"""The loop of `bocli run`: ask and tell, plus workers and edits of the config. A resume is just its first tick."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bocli.config.document import Document
from bocli.config.load import load_config
from bocli.config.settings import Config, check_parallel
from bocli.errors import BocliError, InputError, SpaceExhaustedError
from bocli.execution.driver.checks import Checks
from bocli.execution.driver.dry_run import config_warnings
from bocli.execution.driver.progress import announce
from bocli.execution.driver.signals import Signals, listening
from bocli.execution.driver.stopping import UNFINISHED_RULES, Ending, Rule, Rules, require_an_end
from bocli.execution.driver.workers import SAVING_SECONDS, Listener, Workers, keep_best
from bocli.execution.trial.folders import disk_errors
from bocli.storage.files import UnreadableStudyError
from bocli.study.study import Study
from bocli.trial import Origin, Status

_FOLLOWED = ("budget", "parallel", "stop")

REPAIR_SECONDS = 30.0


class LiveConfig:
    """Gives the study each edit of `budget`, `parallel` and `stop`, but for those that `flags` have set.

    `has_other_parameters` says that the file now has parameters that the driver does not know.
    """

    def __init__(self, study: Study, flags: Collection[str]) -> None:
        self._study, self._flags = study, flags
        self._seen = self._last_read = study.config.source
        self.has_other_parameters = False

    def follow(self) -> None:
        """An edit counts once it is the same at two ticks in a row, since an editor may be half way through saving."""
        path = self._study.config.path
        if path is None:
            return
        with suppress(OSError):
            earlier, self._last_read = self._last_read, path.read_bytes()
            if self._last_read == earlier != self._seen:
                self._seen = earlier
                try:
                    self._apply(path, load_config(path, earlier))
                except InputError as error:
                    self._study.notify(f"Warning: {error} The driver goes on with the config as it was.")

    def _apply(self, path: Path, edited: Config) -> None:
        study, running = self._study, self._study.config
        changes = {key: getattr(edited, key) for key in _FOLLOWED if getattr(edited, key) != getattr(running, key)}
        before, now = (Document.read(path, each.source).root.plain() for each in (running, edited))
        keys = [key for key in before | now if before.get(key) != now.get(key)]
        self.has_other_parameters = edited.problem.parameters != running.problem.parameters
        if others := [key for key in keys if key not in _FOLLOWED]:
            study.notify(
                f"The config's {', '.join(others)} changed, which needs a restart. Until then the driver goes on as it "
                "was. To restart and leave the trials running, end the driver with `kill`, and run again."
            )
        if overruled := [key for key in keys if key in self._flags]:
            study.notify(f"The config's {' and '.join(overruled)} changed, but this driver's flag stands.")
        if followed := {key: value for key, value in changes.items() if key not in self._flags}:
            config = replace(running, **followed)
            check_parallel(config)
            require_an_end(config)
            study.reconfigure(config)
            announce(study)
            values = (
                f"{key} is now {value}" if isinstance(value, int) else f"{key} changed"
                for key, value in followed.items()
            )
            study.notify(f"Following the config: {', '.join(values)}.")


def run(study: Study, listener: Listener, keep_going: bool, same_setup: bool, flags: Collection[str]) -> Ending:
    """Drive the study until a rule ends it. `flags` are the config's keys that the command line has set."""
    rules, workers = Rules(study, keep_going), Workers(study, listener, keep_going)
    _ = workers.site.preparer.template, study.search_problem  # these raise what would spoil every trial
    for warning in config_warnings(study.config):
        study.notify(f"Warning: {warning}")
    if study.config.problem.parameter_constraints and not study.read():
        study.strategy.check()
    with disk_errors(study.folder), listening() as signals, study.driver.held(), listener.showing():
        study.adopt_config()
        _take_up_setup(study, same_setup)
        announce(study)
        ending = _tick_to_the_end(study, workers, rules, signals, LiveConfig(study, flags))
        keep_best(study)
    return ending


def _take_up_setup(study: Study, same_setup: bool) -> None:
    for line in study.setup_change():
        study.notify(line if same_setup else f"{line} If that is harmless, `--same-setup` keeps the earlier results.")
    if same_setup and study.declare_same_setup():
        study.notify("The earlier results stay valid.")
    elif same_setup:
        study.notify("--same-setup does nothing, since there is no new change that a check has not yet judged.")


def _tick_to_the_end(study: Study, workers: Workers, rules: Rules, signals: Signals, live: LiveConfig) -> Ending:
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

"""`run` is ask and tell, plus an executor. A resume is just the first tick."""

from bocli.driver.signals import Signals
from bocli.driver.stopping import Rules
from bocli.driver.workers import Workers
from bocli.errors import SpaceExhaustedError
from bocli.study import Study
from bocli.trial import Status

INTERRUPTED = "interrupted"


def run(study: Study, workers: Workers, rules: Rules, signals: Signals) -> str:
    """Tick until a stopping rule holds and no trial is left running; returns that rule."""
    exhausted = ""
    while True:
        workers.collect()
        if signals.abort:
            workers.cancel()
            return INTERRUPTED

        history = study.read()
        reason = INTERRUPTED if signals.finish else workers.obstacle or rules.reason(history)
        if not reason and workers.count < min(study.config.parallel, rules.remaining(history)):
            if pending := workers.pending(history):
                if workers.start_first_due(pending):
                    continue
            elif not exhausted:
                try:
                    study.ask(Status.PENDING)
                except SpaceExhaustedError as error:
                    exhausted = str(error)
                continue
            else:
                reason = exhausted

        if reason and not workers.count:
            workers.raise_obstacle()
            rules.raise_false_start()
            return reason
        workers.show(winding_down=reason)
        signals.wait()

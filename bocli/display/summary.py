"""A study's standing: at the close of a run, and for `bocli status`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from bocli.analysis.verdict import Advice, Recommendation
from bocli.display.best import best_lines, outlier_warnings, why_none
from bocli.display.levels import level_lines
from bocli.display.running import running_json, running_lines
from bocli.display.words import (
    DONE_WORDS,
    budget_amount,
    duration,
    failure_lines,
    near_path,
    short,
    standing,
    status_word,
)
from bocli.driver.outlook import Adviser, quick_advice
from bocli.driver.overview import Overview
from bocli.driver.progress import ModelErrors, failures_by_reason
from bocli.driver.stopping import LASTING_RULES, Ending, Rule
from bocli.problem.budget import solver_seconds
from bocli.simulation.attempt import recorded_failure
from bocli.simulation.outcome import FailureKind
from bocli.study import Study
from bocli.trial import OPTIONAL_STATUSES, Origin, Status

MOST_LISTED = 20
_ADVICE = {
    Recommendation.YES: "More runs are likely to pay.",
    Recommendation.PERHAPS: "More runs may pay.",
    Recommendation.NO: "More runs are unlikely to pay.",
    Recommendation.EXHAUSTED: "More runs cannot pay.",
}


def closing_lines(study: Study, ending: Ending, errors: ModelErrors) -> Iterator[str]:
    history = study.read()
    ended = [trial for trial in history if trial.status.ended and trial.origin is not Origin.IMPORT]
    words = Counter({"done": 0, "failed": 0})
    words.update(status_word(study.config.problem, trial) for trial in ended)
    order = (*DONE_WORDS, "failed", *OPTIONAL_STATUSES)
    counts = ", ".join(f"{words[word]} {word}" for word in order if word in words)
    seconds = sum(trial.seconds or 0 for trial in ended)
    yield f"Stopped: {ending.text.removesuffix('.')}. {counts}, in {duration(seconds)} of solver time."
    yield from level_lines(study)
    yield from _early_end_lines(study)
    yield from failure_lines(failures_by_reason(history))
    yield from _best_lines(study)
    for name, error in errors().items():
        yield f"Leave-one-out error of {name}: {short(error)}"
    if ending.rule is not Rule.INTERRUPTED and (outlook := Adviser(study).advise()):
        yield _advice_line(outlook)
    if pending := len(history.having(Status.PENDING)):
        advice = "Raise the budget" if ending.rule is Rule.BUDGET else "Run again"
        advice = "Change `stop` in the config" if ending.rule in LASTING_RULES else advice
        yield f"Pending: {pending}. {advice} to go on."


def _early_end_lines(study: Study) -> Iterator[str]:
    """The shortcuts that have failed their checks, and how many trials the config's `watch` has ended."""
    problem, history = study.config.problem, study.read()
    for shortcut, why in study.trust.refuted.items():
        yield f"Failed its check: a trial that {shortcut.phrase} cannot be the answer ({why})."
    if not any(stage.watch for stage in study.config.simulator.stages):
        return
    failures = (recorded_failure(study.trial_folder(trial.id), trial) for trial in history.having(Status.FAILED))
    counts = {
        "settled": sum(any(trial.outputs.get(name) for name in problem.settled) for trial in history),
        "pruned": sum(map(problem.was_pruned, history)),
        "failed": sum(failure is not None and failure.kind is FailureKind.WATCH for failure in failures),
    }
    yield f"Ended early: {', '.join(f'{count} {word}' for word, count in counts.items() if count) or 'none'}"


def _advice_line(advice: Advice) -> str:
    return " ".join([_ADVICE[advice.recommendation], *advice.reasons])


def _best_lines(study: Study) -> Iterator[str]:
    problem, history = study.config.problem, study.read()
    estimates = study.estimates(history)
    if best := problem.best(history, estimates):
        yield from best_lines(study, history, best, estimates)
        yield from outlier_warnings(study, history, best)
    elif problem.optimized and history.having(Status.DONE):
        reason, *nearest = why_none(study, history, estimates)
        yield from (reason[0].upper() + reason[1:], *nearest)


def status_lines(study: Study, overview: Overview) -> Iterator[str]:
    problem = study.config.problem
    done = Counter(status_word(problem, trial) for trial in study.read().having(Status.DONE))
    by_word = dict.fromkeys(DONE_WORDS, 0) | overview.counts | {word: done[word] for word in DONE_WORDS}
    counts = ", ".join(f"{count} {word}" for word, count in by_word.items() if count) or "none yet"
    finished = overview.budget is not None and overview.spent > overview.budget - 1
    yield f"Study:   {near_path(study.folder)}"
    idle = "none" if finished and not overview.running else "none; go on with `bocli run`"
    yield f"Driver:  {overview.driver or idle}"
    yield f"Trials:  {counts}" + (f" ({overview.imported} imported)" if overview.imported else "")
    left = f", about {duration(overview.seconds_left)} left" if overview.seconds_left else ""
    yield f"Budget:  {budget_amount(overview.spent)} of {overview.budget or 'no limit'} spent{left}"
    if limit := study.config.stop.solver_time:
        yield f"Solver:  {duration(solver_seconds(study.read()))} of {duration(limit)} used"
    if overview.counts["done"] and (best := standing(study.config.problem, overview.best)):
        may_be_noisy = overview.best and study.config.search.noise != 0
        yield f"So far:  {best}" + (", as observed" if may_be_noisy else "")
    yield from (f"Setup:   {line}" for line in study.setup_change())
    yield from _early_end_lines(study)
    if advice := quick_advice(study, driven=overview.driver is not None):
        yield f"Outlook: {_advice_line(advice)}"
    yield from level_lines(study)
    if overview.running:
        yield "In flight:"
        yield from (line for each in overview.running[:MOST_LISTED] for line in running_lines(problem, each))
    if len(overview.running) > MOST_LISTED:
        yield f"  and {len(overview.running) - MOST_LISTED} more"
    yield from failure_lines(overview.failures)


def status_json(overview: Overview) -> dict[str, Any]:
    return {
        "driver": overview.driver and {"pid": overview.driver.pid, "host": overview.driver.host},
        "budget": overview.budget,
        "spent": overview.spent,
        "counts": overview.counts,
        "seconds_left": overview.seconds_left,
        "in_flight": list(map(running_json, overview.running)),
        "failures": [{"reason": reason, "trials": numbers} for reason, numbers in overview.failures],
    }

"""`bocli queue`, `retry`, `stop` and `reread`: changing a study's course from outside its driver."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from bocli.errors import InputError
from bocli.execution.driver import steering
from bocli.execution.driver.progress import as_driven
from bocli.execution.driver.reread import differences, reread
from bocli.execution.driver.signals import end_driver, end_jobs
from bocli.execution.driver.steering import Queued, drop, retry
from bocli.execution.driver.stopping import LASTING_RULES, Rules
from bocli.execution.driver.workers import Workers
from bocli.execution.trial.folders import disk_errors
from bocli.interface.cli import command, echo, notify
from bocli.interface.cli.arguments import (
    find_trial,
    is_a_path,
    notify_of_inactive,
    open_study,
    parse_design,
    with_design,
    with_paths,
    with_study,
)
from bocli.interface.cli.run import LiveView
from bocli.problem.budget import budget_spent
from bocli.study.study import Study
from bocli.study.user_tables import read_points
from bocli.trial import Status
from bocli.wording import trial_numbers


@command("queue")
@with_study
@with_design
@click.option(
    "--sweep",
    type=click.IntRange(2, 1000),
    metavar="N",
    help="Vary each parameter in turn, over N values of its range.",
)
def queue_command(study: Study, source: str | None, words: tuple[str, ...], sweep: int | None) -> None:
    """In place of NAME=VALUE, give the path of a table with a column for each parameter."""
    problem = study.config.problem
    if is_a_path(words):
        if source or sweep:
            raise InputError("a table of points goes with neither --from nor --sweep.")
        points = read_points(problem, Path(words[0]), notify=notify)
        notify_of_inactive(problem, points)
        queued = steering.queue(study, points, words[0])
    elif sweep:
        points, ruled_out = steering.sweep(study.search_problem, parse_design(study, source, words).point, sweep)
        if not points:
            raise InputError("every design of this sweep breaks a constraint. Nothing was queued.")
        if ruled_out:
            notify(f"Left out {ruled_out} of the sweep's designs, which break a constraint.")
        queued = steering.queue(study, points, only_new=True)
    else:
        queued = steering.queue(study, [parse_design(study, source, words).point])
    notify(*_remarks(queued))
    numbers = [trial.id for trial in queued.trials]
    echo(*(_queued_lines(study, numbers) if numbers else ["Nothing was queued."]))


def _remarks(queued: Queued) -> Iterator[str]:
    """A line for each way in which the new trials differ from what was asked for, or repeat others."""
    if queued.rounded:
        yield f"Rounded {', '.join(queued.rounded)} to the digits that the placeholders' formats hold."
    if queued.twice:
        yield f"Left out {queued.twice} of the designs, as the same run is among those before."
    if queued.present:
        yield f"Left out what the study has already: {trial_numbers(queued.present)}."
    if queued.repeated:
        yield f"This runs the design of {trial_numbers(queued.repeated)} again, which only a noisy solver needs."


@command("retry")
@with_study
@click.argument("trials", nargs=-1, metavar="[TRIAL]...")
@click.option("--failed", is_flag=True, help="Every trial that failed.")
@click.option("--stage", metavar="STAGE", help="Keep the work of the stages before this one.")
def retry_command(study: Study, trials: tuple[str, ...], failed: bool, stage: str | None) -> None:
    if failed == bool(trials):
        raise InputError("give either the trials' numbers, or --failed.")
    given = None if failed else list(dict.fromkeys(find_trial(study, word).id for word in trials))
    numbers, backup = retry(study, given, stage)
    if backup:
        notify(f"The results that this replaces are in {backup}.")
    echo(*(_queued_lines(study, numbers) if numbers else ["No trial has failed."]))


def _queued_lines(study: Study, numbers: Sequence[int]) -> Iterator[str]:
    """Which trials are queued, and what it takes for them to run."""
    is_driven = study.driver.holder() is not None
    sequel = "The driver starts them as workers become free." if is_driven else "`bocli run` starts them."
    yield f"Queued {trial_numbers(numbers)}. {sequel if len(numbers) > 1 else sequel.replace('them', 'it')}"
    budget = (as_driven(study) if is_driven else study.config).budget
    needed = budget_spent(study.config.problem, study.read(), unfinished=True)
    if budget is not None and needed > budget:
        yield f"The budget of {budget} does not cover all that is queued. Raise it to {math.ceil(needed)}."
    stop = study.config.stop
    if stop.target is not None or stop.patience or stop.solver_time or stop.converged:
        ending = Rules(study, keep_going=True).ending(study.read())
        if ending and ending.rule in LASTING_RULES:
            yield f"But nothing starts until you change `stop` in the config, since {ending.text}."


@command("stop")
@with_paths
@click.argument("trials", nargs=-1, metavar="[TRIAL]...")
def stop_command(config: Path, folder: Path | None, trials: tuple[str, ...]) -> None:
    """With no TRIAL, the running trials go back to pending. A trial that is given is dropped: it costs no budget, is no
    crash, and is not proposed again.
    """
    if trials:
        _drop(open_study(config, folder), trials)
    else:
        _stop_all(config, folder)


def _drop(study: Study, words: tuple[str, ...]) -> None:
    numbers = list(dict.fromkeys(find_trial(study, word).id for word in words))
    drop(study, numbers)
    echo(f"Dropped {trial_numbers(numbers)}. `bocli retry` queues a dropped trial again.")


def _stop_all(config: Path, folder: Path | None) -> None:
    folder = (folder or config.with_suffix(".study")).absolute()
    if driver := end_driver(folder):
        echo(f"Ended the driver, {driver}.")
    try:
        study = open_study(config, folder)
        had_running_rows = _cancel(study)
    except InputError as error:
        if ended := end_jobs(folder):
            echo(f"Ended {ended} running jobs.")
        elif not driver:
            raise
        notify(f"Warning: {error} Once that is put right, `bocli run` brings trials.csv up to date.")
        return
    if without_row := end_jobs(folder):
        echo(f"Ended {without_row} running jobs whose rows had been edited or deleted.")
    if not (driver or had_running_rows or without_row):
        echo("Nothing is running.")
    elif pending := [trial.id for trial in study.read().having(Status.PENDING)]:
        echo(f"Pending for the next `bocli run`: {trial_numbers(pending)}.")


def _cancel(study: Study) -> bool:
    """End or collect the trial of each `running` row. Returns whether there was one."""
    if not study.read().having(Status.RUNNING):
        return False
    with disk_errors(study.folder), study.driver.held():
        Workers(study, LiveView(study)).cancel()
    return True


@command("reread")
@with_study
def reread_command(study: Study) -> None:
    if not study.read():
        echo("There are no trials to read.")
        return
    result = reread(study)
    for old, new in result.changes:
        echo(f"trial {old.id}: {'; '.join(differences(old, new))}")
    echo(f"Read {result.read} again, and changed {len(result.changes)}.")
    for name, numbers in result.lacking.items():
        echo(f"No {name} was found for {trial_numbers(numbers)}; `bocli check --run` shows how it is read.")
    for name, numbers in result.corrected.items():
        echo(f"Your own {name} stays in {trial_numbers(numbers)}. To have it read again, empty its cell.")
    if result.without_files:
        echo(f"Left as they are, for want of their own files: {trial_numbers(result.without_files)}.")
    if result.backup:
        echo(f"The file as it was before is {result.backup}.")

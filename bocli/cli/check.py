import shutil
import tempfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bocli import cli
from bocli.errors import BocliError, InputError

if TYPE_CHECKING:
    from bocli.simulation.prepare import Preparer
    from bocli.simulation.trial_run import Site
    from bocli.study import Study
    from bocli.trial import Point, Trial


@click.command("check")
@cli.with_study
@click.option("--run", "run", is_flag=True, help="Run one trial outside the study, and show where each output is read.")
@click.option("--gradients", is_flag=True, help="With --run: compare the gradients with finite differences.")
def command(study: "Study", run: bool, gradients: bool) -> None:
    """Validate the config, and show the filled command and files."""
    from bocli.display.preview import filled_lines, problem_lines
    from bocli.driver.config_warnings import config_warnings, executor_warnings
    from bocli.driver.dry_run import sample_trial
    from bocli.problem.expression import EvaluationError
    from bocli.simulation.prepare import Preparer
    from bocli.simulation.template import Template

    if gradients and not run:
        raise InputError("--gradients runs the solver, so it needs --run.")
    if gradients and not any(stage.gradients for stage in study.config.simulator.stages):
        raise InputError("the config has no `gradients` to check.", str(study.config.path))
    config, trial = study.config, sample_trial(study)
    preparer = Preparer(config, study.folder) if run or config.simulator.has_command else None
    template = preparer.template if preparer else Template.load(config, study.folder)
    _show(problem_lines(config))
    try:
        if preparer:
            _show(filled_lines(preparer.attempt(trial, study.trial_folder(trial.id)), template))
        for line in study.config_changes():
            cli.notify(line)
        for warning in (*config_warnings(config), *executor_warnings(config)):
            cli.notify(f"Warning: {warning}")
        if preparer and run:
            _dry_run(study, preparer, trial, gradients)
    except EvaluationError as error:
        raise InputError(f"a placeholder cannot be filled at this point: {error}.", str(config.path)) from None
    click.echo("\nThe config is valid" + (", and its trial works." if run else "."))


def _dry_run(study: "Study", preparer: "Preparer", trial: "Trial", check_gradients: bool) -> None:
    """The folder is beside the study, where a cluster's nodes can see it, and stays only if the trial fails."""
    from bocli.driver.dry_run import FirstOfAStudy
    from bocli.simulation.folders import disk_errors
    from bocli.simulation.template import DRY_RUN_PREFIX
    from bocli.simulation.trial_run import Guide, Site
    from bocli.trial import Status

    with disk_errors(study.folder.parent), study.running_outside():
        study.folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=DRY_RUN_PREFIX, dir=study.folder.parent))
        site = Site(preparer, Guide() if check_gradients else FirstOfAStudy())  # differences need full runs
        ended = run_and_show(trial, scratch / "trial", site)
        if check_gradients and ended.status is Status.DONE:
            _check_gradients(study, site, ended, scratch)
    shutil.rmtree(scratch, ignore_errors=True)
    if ended.status is Status.REJECTED:
        raise BocliError("the trial was rejected. To try every stage, add a `start` that passes.")


def _check_gradients(study: "Study", site: "Site", trial: "Trial", scratch: Path) -> None:
    """Raises BocliError unless the trial has all its gradients, and finite differences bear them out."""
    from bocli.display.gradients import comparison_lines
    from bocli.driver.dry_run import outputs_at
    from bocli.driver.finite_differences import Finding, compare
    from bocli.problem.gradients import derivative_name

    problem, numbers = study.config.problem, count(1)
    for stage in study.config.simulator.stages:
        for name, first in ((problem.name_in(stage.case, each.source.name), each.of[0]) for each in stage.gradients):
            if derivative_name(name, first) not in trial.gradients:
                raise BocliError(f"the trial gave no gradient of {name}. See {scratch / 'trial'}.")

    def run(point: "Point") -> "Point":
        if point == trial.parameters:
            return trial.outputs
        click.echo(f"Running nearby point {(number := next(numbers))}.")
        return outputs_at(point, trial.id, scratch / f"nearby-{number}", site)

    click.echo()
    comparisons = list(compare(problem, trial, run))
    _show(line for each in comparisons for line in comparison_lines(each))
    if wrong := [each.name for each in comparisons if each.finding not in (Finding.AGREES, Finding.TOO_FLAT)]:
        raise BocliError(f"the gradients of {', '.join(wrong)} fail the check. The runs are in {scratch}.")


def run_and_show(trial: "Trial", folder: Path, site: "Site") -> "Trial":
    """Run a trial outside the study, show its results, and return it. Raises BocliError if it fails."""
    from bocli.display.preview import result_lines, run_lines
    from bocli.display.words import failure_details
    from bocli.driver.dry_run import run_alone
    from bocli.trial import Shortcut, Status

    ended = run_alone(trial, folder, site, lambda owner, job: _show(run_lines(owner.attempt.config.problem, job)))
    verdict = ended.verdict(trial)
    _show(result_lines(ended.attempt.config.problem, verdict.trial))
    if Shortcut.SETTLE.failed in verdict.trial.shortcuts:
        _show([f"Warning: `settle` has failed its check, so a study would switch it off: {verdict.trial.note}."])
    if verdict.failure:
        raise BocliError("\n".join(["the trial failed.", *failure_details(verdict.failure, ended.attempt.folder)]))
    if ended.outcome.miscount:
        raise BocliError(ended.outcome.miscount)
    if verdict.trial.status is Status.REJECTED:
        _show([f"Rejected: {verdict.trial.note}."])
    return verdict.trial


def _show(lines: Iterable[str]) -> None:
    from bocli.display.words import printable

    for line in lines:
        click.echo(printable(line))

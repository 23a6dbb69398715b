"""One design, filled in or run in a folder of the user's, outside the study."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bocli.config.settings import Config
from bocli.errors import InputError
from bocli.problem.expression import EvaluationError
from bocli.problem.points import with_constants
from bocli.simulation.attempt import Attempt
from bocli.simulation.prepare import Preparer


def settable_constants(config: Config) -> list[str]:
    """The derived names that have one value in all trials."""
    return [name for name in config.problem.derived if name in config.problem.constants]


def config_for(config: Config, constants: Mapping[str, str]) -> Config:
    """The config with these constants as they were typed."""
    return replace(config, problem=with_constants(config.problem, constants))


def check_folder(folder: Path, config: Config, study: Path) -> None:
    """Raises InputError unless the folder is new or empty, and outside the template and the study's trials."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError("this is not an empty folder. Give -o a new one.", str(folder))
    template = config.simulator.template
    if template and folder.resolve().is_relative_to(template):
        raise InputError(
            "this folder is in the template, so every trial would get a copy. Choose another.", str(folder)
        )
    if folder.resolve().is_relative_to(study.resolve() / "trials"):
        raise InputError("this folder is among the study's trials. Choose another.", str(folder))


def fill_without_running(attempt: Attempt, preparer: Preparer) -> list[str]:
    """Make each case's folder and fill its files. Returns the runs whose files need an earlier stage's outputs."""
    unfilled = []
    for run in attempt.runs:
        try:
            preparer.fill_run(attempt, run, slot=0)
        except EvaluationError:
            unfilled.append(run.name)
    return unfilled

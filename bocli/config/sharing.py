"""Which result files are shared between trials, or between studies."""

import os
from enum import Enum, auto

from bocli.config.settings import Config, Stage
from bocli.errors import InputError
from bocli.expressions.evaluation import EvaluationError
from bocli.problem.placeholders import Placeholder, Text

_TRIAL_FOLDER = "/study/trials/own"


class Sharing(Enum):
    """Who else may write a run's result file."""

    NOBODY = auto()
    """It is in the trial's own folder."""
    OTHER_STUDIES = auto()
    """It is outside, and named after the trial's number."""
    SOME_TRIALS = auto()
    """It is outside, and named after the design or the worker, which two trials may have in common."""
    ALL_TRIALS = auto()


def sharing_of(file: Text | None, stage: Stage, config: Config) -> Sharing:
    """Who else may write this result file of a stage. None stands for stdout."""
    if file is None or _sample_path(file, stage, config).startswith(_TRIAL_FOLDER):
        return Sharing.NOBODY
    names = {name for each in file.placeholders for name in each.expression.names}
    if "trial" in names:
        return Sharing.OTHER_STUDIES
    is_fixed = names <= {*config.problem.constants, "trial_dir", "config_dir"}
    return Sharing.ALL_TRIALS if is_fixed else Sharing.SOME_TRIALS


def is_shared_by_cases(file: Text | None, stage: Stage, config: Config) -> bool:
    """Whether another case of the same trial has a result file at this file's path."""
    if file is None or stage.case is None:
        return False
    path = _sample_path(file, stage, config)
    others = (each for each in config.simulator.stages if each.case not in (None, stage.case))
    return any(_sample_path(theirs, other, config) == path for other in others for theirs in other.result_files)


def check_parallel(config: Config) -> None:
    """Raises InputError if runs at the same time would read one file: those of all trials, or of one trial's cases."""
    if config.parallel == 1 or not config.simulator.has_command:
        return
    for stage in config.simulator.written_stages:
        for file in stage.result_files:
            if sharing_of(file, stage, config) is Sharing.ALL_TRIALS:
                raise InputError(
                    f"trials that run at once would share the file {file.source}. Write it in the folder of a "
                    "template, or put {{trial}} or {{trial_dir}} in the file's name."
                )
            if is_shared_by_cases(file, stage, config):
                raise InputError(
                    f"cases that run at once would share the file {file.source}. Write it in the case's folder, where "
                    "the command runs, or put {{case}} in the file's name."
                )


def _sample_path(file: Text, stage: Stage, config: Config) -> str:
    """The file's absolute path in a made-up study, with a stand-in for each value that differs between trials."""
    known = {**config.problem.constants, "trial_dir": _TRIAL_FOLDER, "config_dir": "/config"}

    def filled(placeholder: Placeholder) -> str:
        try:
            return placeholder.fill(known)
        except EvaluationError:
            return "-".join(placeholder.expression.names)

    folder = os.path.join(_TRIAL_FOLDER, stage.case or "") if config.simulator.runs_in_trial_folder else "/config"
    name = "".join(part if isinstance(part, str) else filled(part) for part in file.parts)
    return os.path.normpath(os.path.join(folder, name))

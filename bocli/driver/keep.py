"""The config's `keep: best`."""

from contextlib import suppress
from pathlib import Path

from bocli.problem.expression import EvaluationError
from bocli.simulation import folders
from bocli.simulation.attempt import Attempt
from bocli.study import Study
from bocli.trial import Status


def keep_best(study: Study) -> None:
    """Empty the other trials' folders, if the config says so. The best observed and the best full run stay too."""
    config = study.config
    if config.keep != "best":
        return
    history = study.read()
    full = (trial for trial in history if trial.doubt is None)
    kept = {trial.id for trial in (*config.problem.best(history), *config.problem.best(full), *study.best())}
    warm_files = (name for stage in config.simulator.stages if stage.warm_start for name in stage.warm_start.copy)
    spared = [*config.images, *warm_files]
    for trial in history.having(Status.DONE, Status.PARTIAL):
        folder = study.trial_folder(trial.id)
        if (
            trial.id not in kept
            and not folders.is_emptied(folder)
            and (attempt := Attempt.find(trial.id, folder, config))
        ):
            folders.empty(folder, study.folder, spared, _result_files(attempt))


def _result_files(attempt: Attempt) -> list[Path]:
    """The files that `reread` needs."""
    paths = []
    for run in attempt.runs:
        with suppress(EvaluationError):
            paths += [path for file in run.stage.result_files for path in attempt.directory(run).matches(file)]
    return paths

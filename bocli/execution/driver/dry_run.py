"""One trial outside the study, for `eval` and `check --run`."""

import os
import shutil
import string
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from bocli.config.settings import Config
from bocli.errors import BocliError, InputError
from bocli.execution.driver.signals import listening
from bocli.execution.executors import Dispatcher
from bocli.execution.trial.attempt import Attempt
from bocli.execution.trial.prepare import Preparer
from bocli.execution.trial.transient import retry_delay
from bocli.execution.trial.trial_run import Ended, Guide, Site, TrialRun, cancel
from bocli.expressions.evaluation import EvaluationError
from bocli.expressions.expression import Expression
from bocli.problem.given import with_constants
from bocli.problem.parameters import Choice, Fidelity, Parameter
from bocli.problem.trust import Use
from bocli.study.study import Study
from bocli.study.verdict import FailureKind
from bocli.trial import History, Shortcut, Status, Trial
from bocli.values import Point, Value


class FirstOfAStudy(Guide):
    """The guide of a trial that runs as a study's first one would: with `settle` on trial."""

    def use(self, trial: TrialRun, shortcut: Shortcut) -> Use:
        return Use.ON_TRIAL


def sample_trial(study: Study) -> Trial:
    """A trial at the first start point, else the middle of the box, else a point that the constraints allow."""
    problem = study.search_problem
    if problem.parameter_constraints:
        study.strategy.check()
    if study.config.search.design == "grid" and not study.read():
        study.strategy.design.check(study.strategy.region.space)
    middle = problem.canonical({each.name: _middle(each) for each in problem.parameters})
    points: list[Point] = [*map(study.as_run, study.config.start), middle]
    point = next(filter(problem.allows, points), None) or study.propose(History(), 1)[0]
    return Trial(study.next_number(study.read()), Status.RUNNING, point)


def run_alone(
    row: Trial,
    folder: Path,
    site: Site,
    show: Callable[[TrialRun, Ended], None] = lambda *_: None,
    needs_gradients: bool = True,
) -> TrialRun:
    """Run a trial to its end, one run at a time, and `show` each when it has ended.

    No later driver would adopt a job, so any interruption cancels it. Raises BocliError if the trial cannot go on.
    """
    trial, retries, due = TrialRun.open(row, folder, site), Counter[str](), 0.0
    with listening() as signals:
        try:
            while trial.jobs or any(needs_gradients or not run.stage.gives_only_gradients for run in trial.ready):
                if signals.finish:
                    raise KeyboardInterrupt
                if trial.must_restart:
                    _clear(folder)
                    trial = TrialRun.open(row, folder, site, trial)
                elif not trial.jobs and time.monotonic() >= due:
                    if not trial.start_next(site):
                        raise BocliError(
                            f"this trial cannot run now: {trial.waiting}. Let the study finish, or stop it."
                        )
                    continue
                ended = list(trial.poll(site.dispatcher.poll(trial.jobs.values()), site))
                for each in ended:
                    show(trial, each)
                    due = time.monotonic() + _delay(each, retries)
                if not ended:
                    signals.wait(trial.is_watched)
        finally:
            cancel([trial], site.dispatcher)
            for job in trial.jobs.values():
                site.dispatcher.release(job)
    return trial


def _delay(ended: Ended, retries: Counter[str]) -> float:
    """How long to wait before the next run. Raises BocliError after a transient failure that a repeat will not mend."""
    failure, name = ended.outcome.failure, ended.run.name
    if failure is None or not failure.kind.transient or failure.kind is FailureKind.CUT_SHORT:
        return 0
    if failure.kind is not FailureKind.RETRY_CODE or retries[name] >= ended.run.stage.retry.times:
        raise BocliError(f"the trial failed: {failure.note}. See {ended.job.folder}.")
    retries[name] += 1
    return retry_delay(retries[name])


def _clear(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def outputs_at(point: Point, number: int, folder: Path, site: Site) -> Point:
    """The outputs of a trial that ends once only gradients are left. Raises BocliError if it has none."""
    row = Trial(number, Status.RUNNING, point)
    if (ended := run_alone(row, folder, site, needs_gradients=False).verdict(row).trial).status is not Status.DONE:
        raise BocliError(f"a nearby point gave no result: {ended.note}. See {folder}.")
    return ended.outputs


def _middle(parameter: Parameter) -> Value:
    if isinstance(parameter, Fidelity):
        return parameter.choices[0]
    if isinstance(parameter, Choice):
        return parameter.choices[len(parameter.choices) // 2 if parameter.ordered else 0]
    return parameter.nearest(parameter.value_at(0.5))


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


def config_warnings(config: Config) -> list[str]:
    warnings = (
        *config.warnings,
        *_variable_warnings(config),
        *_settle_warnings(config),
    )
    return list(dict.fromkeys(warnings))


def executor_warnings(config: Config) -> list[str]:
    """Ask each executor about its options. Raises BocliError where no job could be launched."""
    executors = dict.fromkeys(stage.executor for stage in config.simulator.stages)
    return [warning for each in executors for warning in Dispatcher().check(each.type, each.options)]


def _settle_warnings(config: Config) -> Iterator[str]:
    """A warning if runs can settle and no `fail_if` allows for that."""
    conditions = [each for stage in config.simulator.stages for each in stage.fail_if if isinstance(each, Expression)]
    if config.problem.settled and not any(set(each.mentions) & set(config.problem.settled) for each in conditions):
        yield (
            "no `fail_if` names `settled`, so a run that stops unconverged without having settled counts as done. "
            "Say which fail, as in `iterations >= 1000 and not settled`."
        )


def _variable_warnings(config: Config) -> Iterator[str]:
    """A warning for each variable in a value of `env` that is not set."""
    for stage in config.simulator.written_stages:
        for name, text in stage.env.items():
            literal = " ".join(part for part in text.parts if isinstance(part, str))
            if set(string.Template(literal).get_identifiers()).difference(os.environ, stage.env.keys() - {name}):
                yield f"env: {name} names a variable that is not set here, so it stays text. Write $$ for a plain $."

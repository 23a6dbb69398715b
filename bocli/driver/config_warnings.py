"""What is valid in a config, but seldom meant."""

import os
import string
from collections.abc import Iterator

from bocli.config.settings import Config
from bocli.execution.dispatch import Dispatcher
from bocli.problem.expression import Expression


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

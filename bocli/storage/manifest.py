"""study.json: the format's version, the seed, what the config was, and the setups that trials have run under."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from bocli.config.settings import Config
from bocli.errors import InputError
from bocli.problem.placeholders import mentions_of
from bocli.problem.problem import Problem
from bocli.problem.setups import Setups
from bocli.storage import upgrade
from bocli.storage.files import contents, parse, write_atomically
from bocli.storage.summary import Summary

FORMAT = 3


@dataclass(frozen=True)
class Manifest:
    """What study.json holds.

    A derived name is `held` when each trial keeps the value that it ran with, whatever today's formula gives.
    `setups` is None in a file of an earlier format.
    """

    seed: int
    config: Summary = field(default_factory=dict)
    held: tuple[str, ...] = ()
    setups: Setups | None = None

    @property
    def setup(self) -> int:
        """The number of the setup that last wrote to the study."""
        return self.setups.number if self.setups else 1

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """The manifest in a file, or None if there is no such file."""
        if (data := contents(path)) is None:
            return None
        try:
            stored = json.loads(data)
            if stored["format"] <= FORMAT:
                return parse(cls, upgrade.manifest(stored))
        except (ValueError, KeyError, TypeError, AttributeError):
            message = "the file is damaged. Restore it, or delete it: the trials stay, and a new seed is drawn."
            raise InputError(message, str(path)) from None
        message = f"this study has format {stored['format']}, from a later version of bocli. Upgrade bocli to use it."
        raise InputError(message, str(path))

    def write(self, path: Path, mode: int | None = None) -> None:
        write_atomically(path, json.dumps({"format": FORMAT, **asdict(self)}, indent=2).encode() + b"\n", mode=mode)

    def held_under(self, problem: Problem, inputs: Callable[[], Collection[str]]) -> tuple[str, ...]:
        """The held names under today's problem: former parameters, and solver inputs whose formula has changed.

        `inputs` gives the names that reach the solver. It reads the template, so it is called only if needed.
        """
        names = {*self.held, *self.config.get("parameters", {})}
        added = problem.derived.keys() - self.config.get("derived", problem.derived).keys()
        if changed := (self.outdated(problem) | added) - problem.measured - names:
            names |= changed.intersection(inputs())
        return tuple(name for name in problem.derived if name in names and name not in problem.measured)

    def outdated(self, problem: Problem) -> set[str]:
        """The derived names whose recorded values came from another formula than today's."""
        earlier, names = self.config.get("derived", {}), set[str]()
        for name, expression in problem.derived.items():
            if earlier.get(name, expression.text) != expression.text or names.intersection(expression.mentions):
                names.add(name)
        return names


def solver_inputs(config: Config, template_names: Collection[str]) -> set[str]:
    """The names that reach the solver: those in the template, the command and `env`, and all that they derive from."""
    texts = (text for stage in config.simulator.stages for text in (*stage.command, *stage.env.values()))
    names = mentions_of(each for text in texts for each in text.placeholders)
    for name in template_names:
        names.update(config.problem.vectors.get(name, [name]))
    return config.problem.with_inputs(names)

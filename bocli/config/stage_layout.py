"""Where the config writes each stage's keys. The problem needs this much of the stages before they can be built."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bocli.config.document import Document, KeyPath
from bocli.config.names import DeclaredOutput
from bocli.config.schema import (
    ConfigFile,
    FailureSection,
    GradientSection,
    OutputSection,
    RunSection,
    StageSection,
    WarmStartSection,
    WatchSection,
)
from bocli.errors import InputError
from bocli.expressions.expression import Expression
from bocli.problem.problem import SETTLED

_FILE_NAME = re.compile(r"\w[\w+-]{0,99}")


@dataclass(frozen=True)
class WrittenStage:
    """A stage's keys. Each of its sections comes with its path in the config, the top level first.

    `defaults` are for `env`, `timeout`, `ok_exit_codes`, `retry` and `executor`, where the top level is every stage's
    default. `own` are for the other keys, where the top level belongs to the last stage.
    """

    name: str
    per_case: bool
    defaults: tuple[tuple[KeyPath, RunSection], ...]
    own: tuple[tuple[KeyPath, RunSection], ...]

    def giving(self, key: str) -> tuple[KeyPath, RunSection]:
        """The section that decides a key with a default: the stage's if it gives the key, or else the top level."""
        return self.defaults[-1] if key in self.defaults[-1][1].model_fields_set else self.defaults[0]

    def outputs(self) -> Iterator[tuple[str, KeyPath, OutputSection | None]]:
        for path, section in reversed(self.own):
            yield from ((name, (*path, "outputs", name), each) for name, each in section.outputs.items())

    def gradients(self) -> Iterator[tuple[str, KeyPath, GradientSection]]:
        for path, section in reversed(self.own):
            yield from ((name, (*path, "gradients", name), each) for name, each in section.gradients.items())

    def fail_if(self) -> Iterator[tuple[KeyPath, FailureSection]]:
        for path, section in reversed(self.own):
            yield from (((*path, "fail_if", index), each) for index, each in enumerate(section.fail_if))

    def watch(self) -> tuple[KeyPath, WatchSection] | None:
        return next((((*path, "watch"), each.watch) for path, each in self.own if each.watch), None)

    def watch_fail_if(self) -> Iterator[tuple[KeyPath, FailureSection]]:
        if watch := self.watch():
            yield from (((*watch[0], "fail_if", index), each) for index, each in enumerate(watch[1].fail_if))

    def warm_start(self) -> tuple[KeyPath, WarmStartSection] | None:
        return next((((*path, "warm_start"), each.warm_start) for path, each in self.own if each.warm_start), None)

    def require(self) -> list[KeyPath]:
        path, section = self.defaults[-1]
        count = len(section.require) if isinstance(section, StageSection) else 0
        return [(*path, "require", index) for index in range(count)]


class StageLayout:
    """The config's stages as written. A config with a plain `command`, or none, has one stage with no name."""

    def __init__(self, file: ConfigFile, document: Document) -> None:
        self.document = document
        self.has_own_folders = bool(file.template is not None or file.stages or file.cases)
        top: tuple[tuple[KeyPath, RunSection], ...] = (((), file),)
        self.stages = list(self._named(file, top)) or [WrittenStage("", bool(file.cases), top, top)]

    def _named(self, file: ConfigFile, top: tuple[tuple[KeyPath, RunSection], ...]) -> Iterator[WrittenStage]:
        if file.stages and file.command:
            message = "there is both command and stages. Move the command into a stage."
            raise InputError(message, self.document.where("command"))
        per_case = not any(section.per_case for section in file.stages.values())
        for number, (name, section) in enumerate(file.stages.items(), 1):
            with self.document.at("stages", name):
                if not _FILE_NAME.fullmatch(name):
                    raise InputError(f"'{name}' cannot name a stage's logs. Use a word of letters, digits, _ and -.")
                if not section.command:
                    raise InputError(f"the stage {name} needs a command.")
                if section.per_case is False and per_case and file.cases:
                    raise InputError(
                        f"the stage {name} would run per case. Only the stages before the first that has "
                        "`per_case: true` run once for all cases."
                    )
            per_case = per_case or bool(section.per_case)
            both = (*top, (("stages", name), section))
            is_last = number == len(file.stages)
            for key in ("watch", "warm_start") if is_last else ():
                if getattr(file, key) and getattr(section, key):
                    message = f"the last stage has its own {key}, and the top level's belongs to it too. Keep one."
                    raise InputError(message, self.document.where(key))
            yield WrittenStage(name, per_case and bool(file.cases), both, both if is_last else both[1:])

    def declared_outputs(self) -> list[DeclaredOutput]:
        return [
            DeclaredOutput(name, path, stage.per_case) for stage in self.stages for name, path, _ in stage.outputs()
        ]

    def settled(self) -> DeclaredOutput | None:
        """The name that says whether a run was ended for having settled, if any stage can be."""
        settling = [(stage, watch[0]) for stage in self.stages if (watch := stage.watch()) and watch[1].settle]
        return DeclaredOutput(SETTLED, settling[-1][1], settling[-1][0].per_case) if settling else None

    @property
    def prunes(self) -> bool:
        return any(watch[1].prune for stage in self.stages if (watch := stage.watch()))

    def require_paths(self) -> list[KeyPath]:
        return [path for stage in self.stages for path in stage.require()]

    def conditions(self) -> dict[KeyPath, Expression]:
        """The entries of `fail_if` that are expressions, by their paths."""
        conditions = {}
        for path, entry in (each for stage in self.stages for each in (*stage.fail_if(), *stage.watch_fail_if())):
            if entry.model_fields_set not in ({"expression"}, {"regex"}, {"regex", "file"}):
                message = "an entry of fail_if is an expression, or {regex: ...} with an optional file."
                raise InputError(message, self.document.where(*path))
            if entry.regex is None:
                conditions[(*path, "expression")] = self.document.expression(*path, "expression")
        return conditions

"""Today's setup, as the config and the files on disk have it."""

import ast
import hashlib
import math
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bocli.config.settings import Config, FailurePattern, Output, Stage
from bocli.errors import BocliError, InputError
from bocli.execution.job import is_log_name
from bocli.problem.expression import Expression
from bocli.problem.placeholders import Placeholder
from bocli.problem.problem import Problem
from bocli.problem.setups import OUTPUT, Digests, Setup
from bocli.simulation.scripts import command_text, named_scripts, words_of
from bocli.simulation.template import late_stages, template_files
from bocli.simulation.template_text import TextFile
from bocli.storage.records import load, save
from bocli.storage.summary import describe_failure, describe_output, digest
from bocli.trial import Shortcut

_CACHED_FROM_BYTES = 1_000_000
_SETTLED_SECONDS = 3  # a file that is newer may change again within the resolution of its time
_CLOCK_TICK = 0.02  # by which a file's time may lag
_LEFTOVER = re.compile(r"nohup\.out|\.DS_Store|\..*\.sw.|.*~|\.?#.*|\.nfs[0-9a-f]+")  # of editors and file systems


@dataclass(frozen=True)
class _Contents:
    """What a file holds. `version` is its size, times and inode when it was read."""

    version: list[int]
    digest: str
    may_have_placeholders: bool


@dataclass(frozen=True)
class _Cache:
    files: dict[str, _Contents] = field(default_factory=dict)


class Surveyor:
    """Takes stock of a config's setup. It remembers the digests of large files, in the study once `save` is called."""

    def __init__(self, config: Config, study: Path) -> None:
        self._config, self._study, self._path = config, study, study / ".digests.json"
        self._saved = _Cache()
        with suppress(OSError, ValueError):
            self._saved = load(_Cache, self._path) or self._saved
        self._cache = _Cache(dict(self._saved.files))
        self._placeholders: dict[str, list[Placeholder]] = {}

    def save(self) -> None:
        if self._cache != self._saved:
            with suppress(BocliError):  # it only saves time
                save(self._path, self._cache)
                self._saved = _Cache(dict(self._cache.files))

    def setup(self, previous: Setup | None, latest_run: tuple[float, float] | None) -> Setup:
        """Today's setup. What cannot be seen from here, such as a template that was left behind, is as in `previous`.

        `latest_run` is when the latest done trial began and ended.
        """
        simulator = self._config.simulator
        if not simulator.has_command:
            return Setup()
        files = self.template(previous)
        runs: dict[str, dict[str, Digests]] = {"": {}}
        for stage in simulator.stages:
            before = previous.runs.get(stage.case or "", {}).get(stage.name, {}) if previous else {}
            inputs = self._inputs(stage, files or {}) | self._scripts(stage, before, latest_run)
            runs.setdefault(stage.case or "", {})[stage.name] = inputs if files is not None else before | inputs
        template = {name: each.digest for name, (_, each) in (files or {}).items()}
        if files is None and previous:
            template = previous.template
        return Setup(runs, template, _readers(self._config), _shortcuts(self._config))

    def template(self, previous: Setup | None = None) -> dict[str, tuple[Path, _Contents]] | None:
        """The template's files that are part of the setup, by name. None if it is absent."""
        simulator, found = self._config.simulator, {}
        if simulator.template_fault:
            return None
        with suppress(OSError):
            for name, path in template_files(self._config, self._study):
                if not is_log_name(path) and not _LEFTOVER.fullmatch(path.name):
                    with suppress(OSError):
                        found[name] = path, self._contents(path)
        if self._config.path and self._config.path.parent.resolve() == simulator.template:
            return {name: each for name, each in found.items() if self._is_input(name, *each, previous)}
        return found

    def template_names(self) -> set[str] | None:
        """The names that the template's placeholders mention, or None if it is absent."""
        if (files := self.template()) is None:
            return None
        placeholders = (each for name, file in files.items() for each in self._placeholders_in(name, *file))
        return {name for each in placeholders for name in each.expression.mentions}

    def _is_input(self, name: str, path: Path, contents: _Contents, previous: Setup | None) -> bool:
        """In a template that is the config's own folder, whether a file is an input, and not a report or a note."""
        if "/" in name or contents.may_have_placeholders:
            return True
        if previous and previous.runs:
            return name in previous.template or any(name in self._words(each) for each in self._config.simulator.stages)
        with suppress(OSError):
            if any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2)):
                return False
        return path.stat().st_size > 0

    def _words(self, stage: Stage) -> set[str]:
        return set(map(os.path.normpath, words_of(command_text(stage, self._config))))

    def _inputs(self, stage: Stage, files: dict[str, tuple[Path, _Contents]]) -> Digests:
        """The stage's command and `env`, and the formulas in those and in the files that it is the first to use.

        A file that no command names may be read by any stage, so the first one that gets it counts.
        """
        problem, of_stage = self._config.problem, f" of {stage.name}" if stage.name else ""
        inputs = {f"the command{of_stage}": digest("\0".join(step.source for step in stage.command))}
        inputs[f"the env{of_stage}"] = digest(repr(sorted((name, text.source) for name, text in stage.env.items())))
        placeholders = [each for text in (*stage.command, *stage.env.values()) for each in text.placeholders]
        chain = [each for each in self._config.simulator.stages if each.case in (None, stage.case or self._first_case)]
        for name, (path, contents) in files.items():
            with suppress(InputError):  # `run` and `check` name the slip
                if own := self._placeholders_in(name, path, contents):
                    late = late_stages(path, own, self._config)
                    users = [each for each in chain if each.name in late]
                    if (users or [each for each in chain if name in self._words(each)] or chain)[0] is stage:
                        placeholders += [each.expanded(problem.expander(stage.case)) for each in own]
        return inputs | _formulas(problem, (name for each in placeholders for name in each.expression.mentions))

    @property
    def _first_case(self) -> str | None:
        return next(iter(self._config.problem.cases), None)

    def _scripts(self, stage: Stage, before: Digests, latest_run: tuple[float, float] | None) -> Digests:
        """The scripts outside the template that the stage names.

        In the config's folder, an earlier step may write a script or build a program anew for each design. Such a file
        is no part of the setup, for as long as each run writes it.
        """
        found = {}
        for index, (name, path) in enumerate(named_scripts(stage, self._config).items()):
            label = f"the script {name}"
            try:
                modified = path.stat().st_mtime
                may_be_generated = index > 0 and not self._config.simulator.runs_in_trial_folder
                began, ended = latest_run if latest_run and may_be_generated else (math.inf, math.inf)
                is_recent = modified >= began - (1 if modified.is_integer() else _CLOCK_TICK)
                if not (is_recent and (modified <= ended or label not in before)):
                    found[label] = self._contents(path).digest
            except OSError:
                found |= {label: before[label]} if label in before else {}
        return found

    def _placeholders_in(self, name: str, path: Path, contents: _Contents) -> list[Placeholder]:
        is_linked = any(Path(name).is_relative_to(link) for link in self._config.simulator.link)
        if is_linked or not contents.may_have_placeholders:
            return []
        if contents.digest not in self._placeholders:
            self._placeholders[contents.digest] = []
            with suppress(InputError, OSError):
                self._placeholders[contents.digest] = TextFile(path, self._config.problem).placeholders()
        return self._placeholders[contents.digest]

    def _contents(self, path: Path) -> _Contents:
        status = path.stat()
        version = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        if (known := self._cache.files.get(str(path))) and known.version == version:
            return known
        hashed, has_braces, last = hashlib.sha256(), False, b""
        with path.open("rb") as stream:
            while piece := stream.read(1 << 20):
                hashed.update(piece)
                has_braces = has_braces or any(braces in last + piece for braces in (b"{{", b"{\0{"))
                last = piece[-2:]
        contents = _Contents(version, hashed.hexdigest()[:16], has_braces)
        if status.st_size >= _CACHED_FROM_BYTES and time.time() > status.st_ctime + _SETTLED_SECONDS:
            self._cache.files[str(path)] = contents
        return contents


def _formulas(problem: Problem, names: Iterable[str]) -> Digests:
    """The derived names among these, and all that they derive from."""
    used = set(names)
    for name, expression in reversed(list(problem.derived.items())):
        if name in used:
            used.update(expression.mentions)
    return {name: digest(_as_typed(each)) for name, each in problem.derived.items() if name in used}


def _as_typed(formula: Expression) -> str:
    """The formula with its vectors written out, and with its numbers' spellings, which reach the solver."""
    spellings = (node.kind for node in ast.walk(formula.tree) if isinstance(node, ast.Constant) and node.kind)
    return " ".join([ast.unparse(formula.tree), *spellings])


def reader_name(entry: Output | FailurePattern | Expression) -> str:
    """The name of an entry of `outputs` or `fail_if` among a setup's readers."""
    return OUTPUT + entry.name if isinstance(entry, Output) else f"fail_if {describe_failure(entry)}"


def _readers(config: Config) -> Digests:
    readers: Digests = {}
    for stage in config.simulator.written_stages:
        readers |= {reader_name(each): digest(describe_output(each)) for each in stage.outputs}
        readers |= dict.fromkeys(map(reader_name, stage.failure_rules), "")
        readers[f"ok_exit_codes {stage.name}".strip()] = " ".join(map(str, sorted(stage.ok_exit_codes)))
    return readers


def _shortcuts(config: Config) -> Digests:
    stages = config.simulator.written_stages
    watches = [(stage.name, stage.watch) for stage in stages if stage.watch]
    settings = {
        Shortcut.WARM: [(stage.name, stage.warm_start) for stage in stages if stage.warm_start],
        Shortcut.SETTLE: [
            (name, each.settle, each.last, each.stop_with and each.stop_with.source)
            for name, each in watches
            if each.settle
        ],
        Shortcut.PRUNE: [(name, each.last) for name, each in watches if each.prune],
    }
    return {shortcut.value: digest(repr(each)) for shortcut, each in settings.items() if each}

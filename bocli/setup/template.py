"""The files that each trial starts from: copied, linked, or filled in a piece at a time whatever their size."""

import os
import re
import shutil
import stat
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self, TextIO

from bocli.config.settings import SLOT, Config, check_placeholder, is_run_name, why_unknown
from bocli.errors import InputError
from bocli.expressions.expression import MAX_LENGTH
from bocli.problem.placeholders import Placeholder, Text, mentions_of
from bocli.problem.problem import Problem
from bocli.reading.text import stream_encoding
from bocli.setup.formats import Samples, check_width, held_to_formats, with_fields
from bocli.setup.scripts import CONTROL, LOGS
from bocli.values import Value

_PIECE = 1 << 20
_BINARY = re.compile(r"[\x00-\x06]")

DRY_RUN_PREFIX = "bocli-check-"

Version = dict[str, tuple[int, int]]
"""The time and size of each file of a template, by its path within it."""


@dataclass(frozen=True)
class TextFile:
    """A file that may have placeholders. They are filled for the whole trial or, with `case`, for that case."""

    path: Path
    problem: Problem
    case: str | None = None

    def placeholders(self) -> list[Placeholder]:
        """Those of the file, or none if it is binary. Raises InputError with the line of one that is malformed."""
        try:
            if any(_BINARY.search(piece) for _, piece in self._pieces()):
                return []
        except UnicodeError:
            return []
        return [
            replace(placeholder, line=first_line + placeholder.line - 1)
            for first_line, piece in self._pieces()
            for placeholder in self._parse(first_line, piece).placeholders
        ]

    def fill(self, target: Path, values: Mapping[str, Value]) -> None:
        """Write the filled file, with its other bytes as they are.

        Raises EvaluationError where a value is missing, or too wide for its field.
        """
        with self._open(target, "w") as file:
            for first_line, piece in self._pieces():
                file.write(self._expanded(self._parse(first_line, piece)).fill(values))

    def check_widths(self, problem: Problem) -> None:
        """Raises InputError, with its line, for a field that is too narrow for some value of `problem`'s search."""
        samples = Samples(problem)
        for case in problem.cases or [None]:
            for number, line in replace(self, case=case).placeholder_lines():
                for each in line.placeholders:
                    if each.is_field:
                        check_width(each, samples, f"{self.path}:{number}")

    def placeholder_lines(self) -> Iterator[tuple[int, Text]]:
        """Each line that has a placeholder, with its number."""
        for first_line, piece in self._pieces():
            for number, line in enumerate(piece.split("\n") if "{{" in piece else (), first_line):
                if "{{" in line and (text := self._parse(number, line)).placeholders:
                    yield number, self._expanded(text)

    def _expanded(self, text: Text) -> Text:
        return with_fields(text.expanded(self.problem.expander(self.case)))

    def _parse(self, first_line: int, piece: str) -> Text:
        if "{{" not in piece:
            return Text(piece, (piece,))
        try:
            return Text.parse(piece, self.problem.placeholder_names)
        except InputError:
            pass
        for number, line in enumerate(piece.split("\n"), first_line):
            try:
                Text.parse(line, self.problem.placeholder_names)
            except InputError as error:
                raise InputError(error.message, f"{self.path}:{number}") from None
        raise AssertionError("a placeholder does not span lines")

    def _pieces(self) -> Iterator[tuple[int, str]]:
        """The text, cut where no placeholder can be open, each piece with the number of its first line."""
        with self._open(self.path, "r") as file:
            line = 1
            while piece := file.read(_PIECE):
                while _may_be_open(piece) and (more := file.readline(_PIECE)):
                    piece += more
                yield line, piece
                line += piece.count("\n")

    def _open(self, path: Path, mode: Literal["r", "w"]) -> TextIO:
        return path.open(mode, encoding=stream_encoding(self.path), errors="surrogateescape", newline="")


def _may_be_open(piece: str) -> bool:
    """Whether a placeholder, or OpenFOAM's `${{`, may run on past the end of the piece."""
    last_line = piece[-2 * MAX_LENGTH :].rpartition("\n")[2]
    return not _BINARY.search(last_line) and ("{" in last_line or last_line.endswith("$"))


@dataclass(frozen=True)
class Template:
    """Each mapping is by the path within a trial's folder.

    `aliases` are the template's own symbolic links. `late` has the text files that cannot be filled when the trial
    starts, each with the stages before which it is filled.
    """

    version: Version = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    copied: dict[Path, Path] = field(default_factory=dict)
    linked: dict[Path, Path] = field(default_factory=dict)
    texts: dict[Path, TextFile] = field(default_factory=dict)
    placeholders: dict[Path, list[Placeholder]] = field(default_factory=dict)
    late: dict[Path, list[str]] = field(default_factory=dict)
    modes: dict[Path, int] = field(default_factory=dict)
    aliases: dict[Path, Path] = field(default_factory=dict)

    @classmethod
    def load(cls, config: Config, study: Path) -> Self:
        """Raises InputError, with file and line, for a placeholder that could not be filled."""
        if fault := config.simulator.template_fault or config.simulator.fault:
            raise fault
        try:
            template = cls(version_of(config, study))
            for name, source in _entries(config, study):
                template._add(name, source, config)
        except OSError as error:
            raise InputError(f"the template cannot be read: {error.strerror}.", str(error.filename)) from None
        return template

    def _add(self, name: Path, source: Path, config: Config) -> None:
        root = config.simulator.template or source
        if str(name) in config.problem.cases:
            raise InputError(f"the case {name} runs in a folder of this name. Rename one of them.", str(source))
        if source.is_symlink() and not source.exists():
            self.aliases[name] = source.readlink()
        elif _is_alias(source, root):
            self.aliases[name] = Path(os.path.relpath(source.resolve(), (root / name).parent))
        elif source.is_dir():
            self.folders.append(name)
        elif not source.is_file():
            return  # a pipe or a socket would block the copy
        elif _is_linked(name, config):
            self.linked[name] = source.resolve()
        else:
            self.modes[name] = stat.S_IMODE(source.stat().st_mode) | stat.S_IWUSR
            text = TextFile(source, config.problem)
            if placeholders := _checked_placeholders(text, config):
                self.texts[name], self.placeholders[name] = text, placeholders
                if stages := late_stages(source, placeholders, config):
                    self.late[name] = stages
            else:
                self.copied[name] = source

    def fill(self, folder: Path, values: Mapping[str, Value], unfilled: Path, keep: Container[str] = ()) -> None:
        """Write the template into `folder`, and its late files, as they are, into `unfilled`.

        A file in `keep` is left as it is, if it is there. Raises EvaluationError where a placeholder has no value.
        """
        for name in self.folders:
            (folder / name).mkdir(exist_ok=True)
        for name in (*self.modes, *self.linked, *self.aliases):
            target = (unfilled if name in self.late else folder) / name
            if name.as_posix() not in keep or not os.path.lexists(target):
                target.unlink(missing_ok=True)
                self._write(name, target, values)

    def _write(self, name: Path, target: Path, values: Mapping[str, Value]) -> None:
        if name not in self.modes:
            target.symlink_to(self.linked.get(name) or self.aliases[name])
            return
        if name in self.late:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.texts[name].path, target)
        elif name in self.texts:
            self.texts[name].fill(target, values)
        else:
            shutil.copyfile(self.copied[name], target)
            times = self.copied[name].stat()
            os.utime(target, ns=(times.st_atime_ns, times.st_mtime_ns))  # `make` goes by these
        target.chmod(self.modes[name])


def version_of(config: Config, study: Path) -> Version:
    """The template as it is on disk now."""
    statuses = ((name, source.stat()) for name, source in template_files(config, study))
    return {name: (status.st_mtime_ns, status.st_size) for name, status in statuses}


def template_files(config: Config, study: Path) -> Iterator[tuple[str, Path]]:
    """The regular files, but for Python's caches, which change by themselves."""
    for name, source in _entries(config, study):
        if source.is_file() and "__pycache__" not in name.parts:
            yield name.as_posix(), source


def template_links(config: Config, study: Path) -> Iterator[tuple[str, str]]:
    """The links to other folders of the template, each with its target."""
    for name, source in _entries(config, study):
        if (root := config.simulator.template) and source.is_dir() and _is_alias(source, root):
            yield name.as_posix(), source.resolve().relative_to(root).as_posix()


def _entries(config: Config, study: Path) -> Iterator[tuple[Path, Path]]:
    """Each file and folder of the template: its path within a trial's folder, and its source."""
    root = config.simulator.template
    if root is None:
        return
    if root.is_dir():
        yield from _walk(root, root, {study.resolve(), *([config.path.resolve()] if config.path else [])})
    else:
        yield Path(root.name), root


def _walk(folder: Path, root: Path, left_out: set[Path]) -> Iterator[tuple[Path, Path]]:
    for path in sorted(folder.iterdir()):
        is_study = (path / "study.json").is_file() and (path / "trials.csv").is_file()
        is_ours = path.name.startswith((DRY_RUN_PREFIX, CONTROL)) or (folder == root and path.name in (*LOGS, ".git"))
        real = Path(os.path.realpath(path))
        if is_study or is_ours or (real in left_out and not real.is_relative_to(root)) or path in left_out:
            continue
        yield path.relative_to(root), path
        if path.is_dir() and not _is_alias(path, root):
            yield from _walk(path, root, left_out | {real})


def _is_alias(path: Path, root: Path) -> bool:
    """Whether it is a link within the template, which stays a link. Others are copied: no trial writes through them."""
    return path.is_symlink() and path.resolve().is_relative_to(root)


def _is_linked(name: Path, config: Config) -> bool:
    return any(name.is_relative_to(link) for link in config.simulator.link)


def late_stages(path: Path, placeholders: list[Placeholder], config: Config) -> list[str]:
    """The stages before which a file is filled, or none if it is filled with the trial's folder.

    That is the first stage that knows all its names. Each run has a `slot` of its own, so a file that names it is
    filled again before every later stage.
    """
    problem, stages = config.problem, config.simulator.written_stages
    knowing = [
        stage
        for stage in stages
        if not any(why_unknown(each, problem, stage.case, stage.known) for each in placeholders)
    ]
    if not knowing:
        reasons = ((each, why_unknown(each, problem, stages[-1].case, stages[-1].known)) for each in placeholders)
        placeholder, reason = next(pair for pair in reasons if pair[1])
        raise _with_hint(InputError(reason), f"{path}:{placeholder.line}")
    if not any(why_unknown(each, problem, None, ()) for each in placeholders):
        return []
    names_slot = is_run_name(SLOT, problem) and SLOT in mentions_of(placeholders)
    return [stage.name for stage in (knowing if names_slot else knowing[:1])]


def _checked_placeholders(text: TextFile, config: Config) -> list[Placeholder]:
    try:
        placeholders = text.placeholders()
    except InputError as error:
        raise _with_hint(error, error.where) from None
    for placeholder in placeholders:
        try:
            check_placeholder(placeholder, config.problem)
        except InputError as error:
            raise _with_hint(error, f"{text.path}:{placeholder.line}") from None
    return placeholders


def _with_hint(error: InputError, where: str) -> InputError:
    return InputError(error.message + " For the braces themselves, write {{'{{'}}.", where)


def search_problem(config: Config, study: Path) -> Problem:
    """The problem with only values that the placeholders hold. Raises InputError where they cannot hold a design."""
    template = Template() if config.simulator.template_fault else Template.load(config, study)
    problem = held_to_formats(config.problem, all_placeholders(config, template))
    for text in template.texts.values():
        text.check_widths(problem)
    return problem


def all_placeholders(config: Config, template: Template) -> Iterator[tuple[str, Placeholder]]:
    """Each placeholder that reaches the solver, with the name of the place that it is in."""
    for stage in config.simulator.written_stages:
        for place, text in (*(("command", step) for step in stage.command), *stage.env.items()):
            yield from ((place, each) for each in text.placeholders)
    expander = config.problem.expander(config.simulator.written_stages[-1].case)
    for name, placeholders in template.placeholders.items():
        yield from ((str(name), each.expanded(expander)) for each in placeholders)

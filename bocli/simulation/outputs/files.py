"""Finds the files in a working directory that an output is read from."""

import glob
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from bocli.config.settings import FailurePattern, Output
from bocli.execution.witness import WHOLE
from bocli.problem.placeholders import Text
from bocli.simulation.outputs.restarts import TIME, first_file, is_restart
from bocli.trial import Value

_NUMERAL = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)")
_NUMBERING = re.compile(rf"[_.-]*{_NUMERAL.pattern}|^constant$")
_TIME_FOLDER = re.compile(rf"(?P<above>(?:.*/)?postProcessing/.+/)(?P<time>{TIME.pattern})/(?P<name>[^/]+)")
_LETTER_OR_SET = re.compile(r"\[!?\]?[^\]]*\]|[A-Za-z]")


@dataclass(frozen=True)
class WorkingDirectory:
    """Where a run worked.

    `older` has, by resolved path, how many of a file's first bytes were there before the run. `older_than_trial` is
    the same without what the trial's earlier stages wrote, or None for a first stage. `was_cut_off` says that the
    solver was ended by a signal, so that a file's last line may be half written.

    `older_marks` is for a run that is watched, when `older` has each file's size at launch. A mark is a digest of those
    bytes, by which a follower tells a file that was added to from one that was written anew.
    """

    folder: Path
    stdout: Path
    values: Mapping[str, Value]
    older: Mapping[Path, int] = field(default_factory=dict)
    older_than_trial: Mapping[Path, int] | None = None
    was_cut_off: bool = False
    older_marks: Mapping[Path, str] = field(default_factory=dict)
    stderr: Path | None = None

    def seen_by(self, reader: Output | FailurePattern) -> Self:
        """The directory for one reader. Only a stage's own outputs do not see what earlier stages wrote."""
        if self.older_than_trial is None or (isinstance(reader, Output) and not reader.of_any_stage):
            return self
        return replace(self, older=self.older_than_trial, older_than_trial=None)

    def older_bytes(self, path: Path) -> int:
        """How many of the file's first bytes are not this run's."""
        return self.older.get(path.resolve(), 0)

    def patterns(self, file: Text) -> tuple[str, ...]:
        """Globs for every file that may be read for `file`, and whose earlier content must therefore be known."""
        named = self._named(file)
        sequels = (each for pattern in named for each in _sequels(pattern))
        return tuple(dict.fromkeys((*named, *sequels, *map(_in_any_case, named))))

    def matches(self, file: Text) -> list[Path]:
        """The files that match, and OpenFOAM's restarts and reruns of them, whether stale or not, in numeric order."""
        for pattern in self._named(file):
            if paths := self._with_sequels(pattern):
                return paths
        return []

    def searched(self, file: Text | None) -> list[Path]:
        """The files that a `fail_if` pattern searches, stale or not. If none has the name, letter case may differ."""
        if file is None:
            return [path for path in (self.stdout, self.stderr) if path and path.is_file()]
        return self.matches(file) or self._found(map(_in_any_case, self._named(file)))

    def fresh(self, file: Text | None) -> list[Path]:
        """The matching files that this run wrote, in numeric order. No `file` means stdout."""
        if file is None:
            return [self.stdout] if self.stdout.is_file() else []
        return [path for path in self.matches(file) if self.older_bytes(path) < WHOLE]

    def label(self, path: Path) -> str:
        """The path as messages show it."""
        if path == self.stdout:
            return "stdout"
        if path == self.stderr:
            return "stderr"
        return str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)

    def _named(self, file: Text) -> list[str]:
        """The file's globs: its name taken literally, then as a pattern in which placeholders stay literal.

        Each comes in every spelling of its reals.
        """
        names = list(file.spellings(self.values))
        in_pattern = [str if isinstance(part, str) else glob.escape for part in file.parts]
        as_patterns = ("".join(write(text) for write, text in zip(in_pattern, name, strict=True)) for name in names)
        return list(dict.fromkeys([*(glob.escape("".join(name)) for name in names), *as_patterns]))

    def _found(self, patterns: Iterable[str]) -> list[Path]:
        names = {name for each in patterns for name in glob.glob(each, root_dir=self.folder, recursive=True)}
        return [path for name in sorted(sorted(names), key=numeric_order) if (path := self.folder / name).is_file()]

    def _with_sequels(self, pattern: str) -> list[Path]:
        named, folder = set(self._found([pattern])), _TIME_FOLDER.fullmatch(pattern)

        def belongs(path: Path) -> bool:
            if path in named or (first := first_file(path)) in named:
                return True
            if folder is None or not fnmatchcase(first.name, folder["name"]) or not is_restart(first):
                return False
            return float(first.parent.name) > float(folder["time"])

        return list(filter(belongs, self._found([pattern, *_sequels(pattern)])))


def kind_of(path: Path) -> tuple[str, ...]:
    """What is left of a path without its numbers, which is the same for all snapshots of one result."""
    return tuple(_NUMBERING.sub("", part) for part in path.parts)


def _sequels(pattern: str) -> list[str]:
    """Globs for the files in which OpenFOAM may carry on those of this one."""
    folder = _TIME_FOLDER.fullmatch(pattern)
    restarts = [f"{folder['above']}[0-9]*/{folder['name']}"] if folder else []
    reruns = [f"{each.removesuffix('.dat')}_[0-9]*.dat" for each in (pattern, *restarts) if each.endswith(".dat")]
    return restarts + reruns


def _in_any_case(pattern: str) -> str:
    """The glob with each letter in both cases. The folders of an absolute path stay as they are."""
    kept = pattern.rfind("/") + 1 if pattern.startswith("/") else 0
    either = _LETTER_OR_SET.sub(lambda m: m[0] if len(m[0]) > 1 else f"[{m[0]}{m[0].swapcase()}]", pattern[kept:])
    return pattern[:kept] + either


def numeric_order(name: str) -> list[tuple[bool, list[str | float]]]:
    """A sort key by which `100/` follows `20/`, `0.5/` follows `1e-05/`, and any time follows `constant/`."""
    return [
        (
            _NUMERAL.fullmatch(part) is not None,
            [float(piece) if index % 2 else piece for index, piece in enumerate(_NUMERAL.split(part))],
        )
        for part in Path(name).parts
    ]

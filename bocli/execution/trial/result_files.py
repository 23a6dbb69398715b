"""The files that a run's outputs are read from, with those in which OpenFOAM goes on after a restart.

A run that starts at time 200 writes `200/NAME.dat`. If that file exists, it writes `200/NAME_200.dat` beside it.
"""

import glob
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Self

from bocli.config.settings import FailurePattern, Output
from bocli.execution.witness import WHOLE
from bocli.problem.placeholders import Text
from bocli.reading.numbers import DECIMAL
from bocli.reading.text import Block, open_text
from bocli.values import Value

TIME = re.compile(DECIMAL)
_RERUN = re.compile(rf"(?P<stem>.+)_(?P<time>{DECIMAL})")
_HEADER = re.compile(r"#\s*Time(?!\S)(?!\s*[:=])")
_STEP = re.compile(rf"^[ \t]*({DECIMAL})(?!\S)", re.MULTILINE)
_LONGEST_LINE = 1_000_000

_NUMERAL = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)")
_NUMBERING = re.compile(rf"[_.-]*{_NUMERAL.pattern}|^constant$")
_TIME_FOLDER = re.compile(rf"(?P<above>(?:.*/)?postProcessing/.+/)(?P<time>{TIME.pattern})/(?P<name>[^/]+)")
_LETTER_OR_SET = re.compile(r"\[!?\]?[^\]]*\]|[A-Za-z]")


class _Head(NamedTuple):
    """Whether a file's opening comments name a first column `Time`, and the time of its first row, if it has one."""

    is_history: bool
    first_step: float | None


def first_file(path: Path) -> Path:
    """The file that a rerun found in its way, or else the path itself."""
    named = _RERUN.fullmatch(path.stem)
    if named is None or path.suffix != ".dat" or not (plain := path.with_name(f"{named['stem']}.dat")).is_file():
        return path
    before, own, time = _head(plain), _head(path), float(named["time"])
    if not before.is_history or (own.first_step is not None and not own.is_history):
        return path
    is_counted = path.with_name(f"{named['stem']}_1.dat").exists()
    if (time == 0 and not is_counted) or TIME.fullmatch(path.parent.name):
        return plain
    # Outside a time folder the number may as well count probes or processes, unless the rows go on from it.
    goes_on = before.first_step is not None and own.first_step is not None and before.first_step < time < own.first_step
    return plain if goes_on else path


def is_restart(path: Path) -> bool:
    """Whether the file is a history that begins at the time which its folder is named for."""
    if not TIME.fullmatch(path.parent.name):
        return False
    is_history, step = _head(path)
    start = float(path.parent.name)
    return is_history and (step is None or step >= start or math.isclose(step, start, rel_tol=1e-5))


def runs_of(paths: Sequence[Path]) -> list[Path]:
    """Of files in numeric order, the last one and those that hold earlier parts of its series, as they were run."""
    last = first_file(paths[-1])
    in_folders = is_restart(last)

    def belongs(path: Path) -> bool:
        first = first_file(path)
        is_namesake = first.name == last.name and first.parent.parent == last.parent.parent
        return first == last or (in_folders and is_namesake and is_restart(first))

    runs = [path for path in paths if belongs(path)] if in_folders or last != paths[-1] else [last]
    # Only their times tell whether a rerun from the start came before or after the restarts in later folders.
    for rerun in [path for path in runs if first_file(path) != path]:
        written, index = rerun.stat().st_mtime_ns, runs.index(rerun) if rerun in runs else len(runs)
        later = (
            path for path in runs[index + 1 :] if path.parent == rerun.parent or path.stat().st_mtime_ns >= written
        )
        runs = [*runs[: index + 1], *later]
    return runs


def without_overlap(runs: Sequence[Block]) -> list[Block]:
    """The runs, each ending where a later one starts. A last run with no rows stands alone, and so gives no value."""
    *earlier, last = runs
    if not earlier or (first := _first_step(last)) is None:
        return [last]
    kept, start = [last], _start(last.path)
    for run in reversed(earlier):
        part = _before(run.whole_lines(), start, first)
        if (step := _first_step(part)) is not None:
            kept.insert(0, part)
            first = step
        if _first_step(run) is not None:
            start = min(start, _start(run.path))
    return kept


def _start(path: Path) -> float:
    """The time from which the file's run started."""
    if TIME.fullmatch(path.parent.name):
        return float(path.parent.name)
    named = _RERUN.fullmatch(path.stem)
    return float(named["time"]) if named else -math.inf


def _before(run: Block, start: float, first: float) -> Block:
    """The run's rows up to the `start` of the next run, and before that one's `first` step."""
    for match, offset, _ in run.new().find(_STEP):
        step = float(match[1])
        if step >= first or (step > start and not math.isclose(step, start, rel_tol=1e-9)):
            return replace(run, end=offset + match.start())
    return run


def _first_step(run: Block) -> float | None:
    found = next(run.new().find(_STEP, whole=0), None)
    return float(found.match[1]) if found else None


def _head(path: Path) -> _Head:
    is_history = False
    with open_text(path) as file:
        while line := file.readline(_LONGEST_LINE):
            if line.strip() and not line.startswith("#"):
                step = _STEP.match(line)
                return _Head(is_history, float(step[1]) if step else None)
            is_history = is_history or _HEADER.match(line) is not None
    return _Head(is_history, None)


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

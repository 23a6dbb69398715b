"""A run's results in its files: which files hold an output, what they say, and whether a `fail_if` pattern matches.

`bocli.reading` turns text into values. This module chooses the text: only what the run wrote, joined with the files in
which OpenFOAM goes on. A run that starts at time 200 writes `200/NAME.dat`. If that file exists, it writes
`200/NAME_200.dat` beside it.
"""

import glob
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from bocli.config.settings import FailurePattern, Output
from bocli.curve import Result
from bocli.execution.witness import WHOLE
from bocli.expressions.evaluation import EvaluationError
from bocli.problem.placeholders import Text
from bocli.reading.entries import FaultKind, ReadError, ReadFault, ambiguous, missing
from bocli.reading.numbers import DECIMAL
from bocli.reading.readers import Source, cut_out, read_list, read_value
from bocli.reading.text import Block, open_text
from bocli.values import Value

_Result = TypeVar("_Result")

_TIME = re.compile(DECIMAL)
_RERUN = re.compile(rf"(?P<stem>.+)_(?P<time>{DECIMAL})")
_HEADER = re.compile(r"#\s*Time(?!\S)(?!\s*[:=])")
_STEP = re.compile(rf"^[ \t]*({DECIMAL})(?!\S)", re.MULTILINE)
_LONGEST_LINE = 1_000_000

_NUMERAL = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)")
_NUMBERING = re.compile(rf"[_.-]*{_NUMERAL.pattern}|^constant$")
_TIME_FOLDER = re.compile(rf"(?P<above>(?:.*/)?postProcessing/.+/)(?P<time>{_TIME.pattern})/(?P<name>[^/]+)")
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
            if path in named or (first := _first_file(path)) in named:
                return True
            if folder is None or not fnmatchcase(first.name, folder["name"]) or not _is_restart(first):
                return False
            return float(first.parent.name) > float(folder["time"])

        return list(filter(belongs, self._found([pattern, *_sequels(pattern)])))


@dataclass(frozen=True)
class Outputs:
    """By name, each output that could be read, and why each other one could not."""

    sources: dict[str, Source] = field(default_factory=dict)
    read_faults: dict[str, ReadFault] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, Result]:
        return {name: source.value for name, source in self.sources.items()}


def read_outputs(outputs: Iterable[Output], directory: WorkingDirectory) -> Outputs:
    """Each output's value, or the fault that kept it from being read."""
    result = Outputs()
    for output in outputs:
        found = _located(output, directory, output.name, partial(read_value, output, known=directory.values))
        if isinstance(found, ReadFault):
            result.read_faults[output.name] = found
        else:
            result.sources[output.name] = found
    return result


def read_series(output: Output, directory: WorkingDirectory, label: str) -> list[float] | ReadFault:
    """All the values of an entry, such as a gradient's, or else a fault that begins with `label`."""
    return _located(output, directory, label, lambda blocks: read_list(output, blocks[-1], directory.values))


def matched_failure(patterns: Iterable[FailurePattern], directory: WorkingDirectory) -> str:
    """Why the run fails, if a pattern matches in what it wrote, or else ''. An absent file matches nothing."""
    for pattern in patterns:
        seen = directory.seen_by(pattern)
        with suppress(EvaluationError):
            for path in seen.searched(pattern.file):
                older = seen.older_bytes(path)
                if older < WHOLE and (found := next(Block.of_run(path, older).new().find(pattern.regex), None)):
                    text = " ".join(found.match[0][:200].split())
                    return f"fail_if '{pattern.regex.pattern}': {directory.label(path)} has {text!r}"
    return ""


def absent_files(patterns: Iterable[FailurePattern], directory: WorkingDirectory) -> list[str]:
    """A message for each pattern whose file does not exist, which is right for a file that only a failure leaves."""
    messages = []
    for pattern in patterns:
        with suppress(EvaluationError):
            if pattern.file is not None and not directory.searched(pattern.file):
                messages.append(
                    f"fail_if '{pattern.regex.pattern}' searched nothing: there is no file "
                    f"{pattern.file.fill(directory.values)}. Correct `file`, unless only a failed run writes it."
                )
    return messages


def _located(
    output: Output, directory: WorkingDirectory, label: str, read: Callable[[Sequence[Block]], _Result]
) -> _Result | ReadFault:
    """What `read` makes of the entry's part of its files, or else a fault that begins with `label` and says where."""
    directory, path, after, older_lines = directory.seen_by(output), None, "", 0
    try:
        paths = _files_of(output, directory)
        path = paths[-1]
        blocks = cut_out(output, _without_overlap([_whole(each, output, directory) for each in paths]))
        after = f" after the last '{output.after.pattern}'" if output.after else ""
        older_lines = blocks[-1].older_lines if blocks[-1].start < blocks[-1].older_end else 0
        return read(blocks)
    except ReadError as error:
        detail, path = error.detail, error.path or path
        if older_lines and error.kind is FaultKind.MISSING:
            detail = f"the values up to line {older_lines} are from before the run, which added none ({detail})"
        location = f"in {directory.label(path)}{after}, " if path else ""
        return ReadFault(error.kind, f"{label} {error.kind.value}: {location}{detail}")
    except (EvaluationError, OSError) as error:
        return ReadFault(FaultKind.MISSING, f"{label} is missing: {error}")


def _files_of(output: Output, directory: WorkingDirectory) -> list[Path]:
    """The last matching file that the run wrote, after any that it carries on. Raises ReadError if there is none."""
    if paths := directory.fresh(output.file):
        if len(kinds := {_kind_of(path): directory.label(path) for path in paths}) > 1:
            names = " and ".join(list(kinds.values())[:3])
            raise ambiguous(f"`file` matches {names}, which differ in more than a number; make it match one of them")
        return runs_of(paths)
    if output.file is None:
        raise missing("there is no file stdout.log")
    name = output.file.fill(directory.values)
    if directory.matches(output.file):
        if directory.seen_by(replace(output, of_any_stage=True)).fresh(output.file):
            raise missing(f"an earlier stage wrote {name}, and this one did not. Move the entry to that stage")
        raise missing(f"{name} was there before the run, which did not write to it")
    raise missing(f"there is no file {name}")


def _whole(path: Path, output: Output, directory: WorkingDirectory) -> Block:
    """The file, without a last line that a signal may have cut."""
    block = Block.of_run(path, directory.older_bytes(path))
    return block.whole_lines() if directory.was_cut_off and output.json is None else block


def _kind_of(path: Path) -> tuple[str, ...]:
    """What is left of a path without its numbers, which is the same for all snapshots of one result."""
    return tuple(_NUMBERING.sub("", part) for part in path.parts)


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


def runs_of(paths: Sequence[Path]) -> list[Path]:
    """Of files in numeric order, the last one and those that hold earlier parts of its series, as they were run."""
    last = _first_file(paths[-1])
    in_folders = _is_restart(last)

    def belongs(path: Path) -> bool:
        first = _first_file(path)
        is_namesake = first.name == last.name and first.parent.parent == last.parent.parent
        return first == last or (in_folders and is_namesake and _is_restart(first))

    runs = [path for path in paths if belongs(path)] if in_folders or last != paths[-1] else [last]
    # Only their times tell whether a rerun from the start came before or after the restarts in later folders.
    for rerun in [path for path in runs if _first_file(path) != path]:
        written, index = rerun.stat().st_mtime_ns, runs.index(rerun) if rerun in runs else len(runs)
        later = (
            path for path in runs[index + 1 :] if path.parent == rerun.parent or path.stat().st_mtime_ns >= written
        )
        runs = [*runs[: index + 1], *later]
    return runs


def _without_overlap(runs: Sequence[Block]) -> list[Block]:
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


def _sequels(pattern: str) -> list[str]:
    """Globs for the files in which OpenFOAM may carry on those of this one."""
    folder = _TIME_FOLDER.fullmatch(pattern)
    restarts = [f"{folder['above']}[0-9]*/{folder['name']}"] if folder else []
    reruns = [f"{each.removesuffix('.dat')}_[0-9]*.dat" for each in (pattern, *restarts) if each.endswith(".dat")]
    return restarts + reruns


def _first_file(path: Path) -> Path:
    """The file that a rerun found in its way, or else the path itself."""
    named = _RERUN.fullmatch(path.stem)
    if named is None or path.suffix != ".dat" or not (plain := path.with_name(f"{named['stem']}.dat")).is_file():
        return path
    before, own, time = _head(plain), _head(path), float(named["time"])
    if not before.is_history or (own.first_step is not None and not own.is_history):
        return path
    is_counted = path.with_name(f"{named['stem']}_1.dat").exists()
    if (time == 0 and not is_counted) or _TIME.fullmatch(path.parent.name):
        return plain
    # Outside a time folder the number may as well count probes or processes, unless the rows go on from it.
    goes_on = before.first_step is not None and own.first_step is not None and before.first_step < time < own.first_step
    return plain if goes_on else path


def _is_restart(path: Path) -> bool:
    """Whether the file is a history that begins at the time which its folder is named for."""
    if not _TIME.fullmatch(path.parent.name):
        return False
    is_history, step = _head(path)
    start = float(path.parent.name)
    return is_history and (step is None or step >= start or math.isclose(step, start, rel_tol=1e-5))


def _start(path: Path) -> float:
    """The time from which the file's run started."""
    if _TIME.fullmatch(path.parent.name):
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


class _Head(NamedTuple):
    """Whether a file's opening comments name a first column `Time`, and the time of its first row, if it has one."""

    is_history: bool
    first_step: float | None


def _head(path: Path) -> _Head:
    is_history = False
    with open_text(path) as file:
        while line := file.readline(_LONGEST_LINE):
            if line.strip() and not line.startswith("#"):
                step = _STEP.match(line)
                return _Head(is_history, float(step[1]) if step else None)
            is_history = is_history or _HEADER.match(line) is not None
    return _Head(is_history, None)

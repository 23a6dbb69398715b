"""OpenFOAM's histories: the files in which one series goes on after a restart or a rerun.

A run that starts at time 200 writes `200/NAME.dat`. If that file exists, it writes `200/NAME_200.dat` beside it.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bocli.simulation.outputs.block import Block
from bocli.tables.encoding import open_text
from bocli.tables.numbers import DECIMAL

TIME = re.compile(DECIMAL)
_RERUN = re.compile(rf"(?P<stem>.+)_(?P<time>{DECIMAL})")
_HEADER = re.compile(r"#\s*Time(?!\S)(?!\s*[:=])")
_STEP = re.compile(rf"^[ \t]*({DECIMAL})(?!\S)", re.MULTILINE)
_LONGEST_LINE = 1_000_000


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

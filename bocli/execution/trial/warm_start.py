"""Warm starts: which earlier trial a run starts from, and copying its files."""

import glob
import math
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bocli.config.schema import WarmStart
from bocli.execution.trial.attempt import Attempt, Run
from bocli.execution.trial.result_files import numeric_order
from bocli.execution.witness import WHOLE
from bocli.problem.parameters import Choice, Parameter
from bocli.problem.problem import Problem
from bocli.trial import Trial
from bocli.values import Point, Value

REPLACED = "replaced"
"""The folder, among a run's records, with the files that its warm start overwrote."""


class NoWarmStart(Exception):
    """A finished run has nothing for another to start from. The message says why."""


@dataclass(frozen=True)
class WarmSource:
    """The earlier trial that a run starts from, and the source of each file by its path in the run's folder."""

    trial: int
    files: dict[Path, Path]

    def copy_into(self, folder: Path, replaced: Path) -> None:
        """A file that is overwritten moves to `replaced`."""
        for name, source in self.files.items():
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(target):  # it may be a link into the template, which must not be written through
                (replaced / name).parent.mkdir(parents=True, exist_ok=True)
                target.rename(replaced / name)
            shutil.copy(source, target)


def nearest_first(problem: Problem, point: Point, trials: Iterable[Trial], within: float | None) -> list[Trial]:
    """The trials at the point's level, nearest first in the unit cube. Of equals, the newest comes first."""
    level, found = problem.fidelity, []
    for trial in trials:
        if level is None or trial.parameters[level.name] == point[level.name]:
            steps = (_step(each, point[each.name], trial.parameters.get(each.name)) for each in problem.parameters)
            if (distance := math.hypot(*steps)) <= (math.inf if within is None else within):
                found.append((round(distance, 9), -trial.id, trial))
    return [trial for _, _, trial in sorted(found, key=lambda entry: entry[:2])]


def _step(parameter: Parameter, one: Value, other: Value | None) -> float:
    """The distance along one parameter, where its whole range, or a change of an unordered choice, is 1."""
    if one == other:
        return 0.0
    if other is None or not (parameter.contains(one) and parameter.contains(other)):
        return 1.0
    if not isinstance(parameter, Choice):
        return parameter.position(float(one)) - parameter.position(float(other))
    ranked = sorted(parameter.choices, key=float) if parameter.ordered else None
    return (ranked.index(one) - ranked.index(other)) / (len(ranked) - 1) if ranked else 1.0


def source_in(earlier: Attempt, run: Run, settings: WarmStart, own_files: Collection[str]) -> WarmSource:
    """The files that an earlier trial's run has left to start from. Raises NoWarmStart if it lacks one of them.

    `own_files` are the template's files that hold something of the new design. No file of such a name is replaced,
    also where a stage has copied it, as OpenFOAM does from `0.orig/U` to `0/U` and on to `processor0/0/U`.
    """
    job, folder = earlier.job(run), earlier.folder_of(run)
    if job is None or (record := job.record()) is None:
        raise NoWarmStart("it did not run")
    if record.cut_short:
        raise NoWarmStart("TERM gave its solver no time to write its files. Give `watch` a `stop_with`")
    directory = earlier.directory(run, job)
    older = directory.older if directory.older_than_trial is None else directory.older_than_trial
    files: dict[Path, Path] = {}
    for pattern, target in settings.copy.items():
        found = dict(_files(folder, pattern, target))
        if all(older.get(source.resolve()) == WHOLE for source in found.values()):
            raise NoWarmStart(f"it wrote nothing that matches '{pattern}'")
        files |= found
    protected = set(map(_plain_name, own_files))
    if not (files := {name: source for name, source in files.items() if _plain_name(name) not in protected}):
        raise NoWarmStart("all that `copy` names would replace files in which a parameter is filled in")
    return WarmSource(earlier.number, files)


def _plain_name(path: str | Path) -> str:
    return re.sub(r"\.(orig|gz)$", "", Path(path).name)


def _files(folder: Path, pattern: str, target: str) -> Iterator[tuple[Path, Path]]:
    """Each file that one entry of `copy` takes, after its path in the new folder.

    The last match in numeric order is taken. If the target begins with the pattern's own glob, as in `processor*/0`,
    that is done in each folder that the glob matches.
    """
    parts = Path(target).parts
    depth = max((index for index, part in enumerate(parts, 1) if glob.has_magic(part)), default=0)
    depth *= parts[:depth] == Path(pattern).parts[:depth]
    names = (name for name in glob.glob(pattern, root_dir=folder, recursive=True) if (folder / name).exists())
    last = {Path(*Path(name).parts[:depth], *parts[depth:]): folder / name for name in sorted(names, key=numeric_order)}
    for place, source in last.items():
        if not source.is_dir():
            yield place / source.name if target.endswith("/") or (folder / place).is_dir() else place, source
            continue
        # OpenFOAM keeps a time's clock and its running means there, which belong to the earlier design.
        own = source / "uniform" if (source / "uniform" / "time").exists() else None
        for each in source.rglob("*"):
            if each.is_file() and not (own and each.is_relative_to(own)):
                yield place / each.relative_to(source), each

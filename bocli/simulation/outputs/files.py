"""Finds the file in a working directory that an output is read from."""

import glob
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from bocli.config.settings import FailurePattern, Output
from bocli.problem.placeholders import Text
from bocli.trial import Value

_NUMERAL = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)")


WHOLE = sys.maxsize
"""The count of older bytes in a file that the run has not written to at all."""


@dataclass(frozen=True)
class WorkingDirectory:
    """Where a run worked.

    `older` has, by resolved path, how many of a file's first bytes were there before the run. `older_than_trial` is
    the same without what the trial's earlier stages wrote, or None for a first stage. `was_cut_off` says that the
    solver was ended by a signal, so that a file's last line may be half written.
    """

    folder: Path
    stdout: Path
    values: Mapping[str, Value]
    older: Mapping[Path, int] = field(default_factory=dict)
    older_than_trial: Mapping[Path, int] | None = None
    was_cut_off: bool = False

    def seen_by(self, reader: Output | FailurePattern) -> Self:
        """The directory for one reader. Only a stage's own outputs do not see what earlier stages wrote."""
        if self.older_than_trial is None or (isinstance(reader, Output) and not reader.of_any_stage):
            return self
        return replace(self, older=self.older_than_trial, older_than_trial=None)

    def older_bytes(self, path: Path) -> int:
        """How many of the file's first bytes are not this run's."""
        return self.older.get(path.resolve(), 0)

    def patterns(self, file: Text) -> tuple[str, str]:
        """Two globs for the file: its name taken literally, and as a pattern in which placeholders stay literal."""
        parts = (part if isinstance(part, str) else glob.escape(part.fill(self.values)) for part in file.parts)
        return glob.escape(file.fill(self.values)), "".join(parts)

    def matches(self, file: Text) -> list[Path]:
        """The files that match, whether stale or not, in numeric order."""
        for pattern in self.patterns(file):
            names = sorted(glob.glob(pattern, root_dir=self.folder, recursive=True), key=numeric_order)
            if paths := [self.folder / name for name in names if (self.folder / name).is_file()]:
                return paths
        return []

    def fresh(self, file: Text | None) -> list[Path]:
        """The matching files that this run wrote, in numeric order. No `file` means stdout."""
        if file is None:
            return [self.stdout] if self.stdout.is_file() else []
        return [path for path in self.matches(file) if self.older_bytes(path) < WHOLE]

    def newer_sibling(self, file: Text, path: Path) -> Path | None:
        """A newer file that `file` does not match, named as `path` is but for a number.

        OpenFOAM, run again in place, leaves `coefficient.dat` alone and writes `coefficient_0.dat` beside it.
        """
        numbered = re.compile(rf"{re.escape(path.stem)}[_.-][0-9][0-9.e+-]*{re.escape(path.suffix)}")
        matched = set(self.matches(file))
        for sibling in sorted(path.parent.glob(f"{glob.escape(path.stem)}?*")):
            is_missed = numbered.fullmatch(sibling.name) and sibling not in matched and sibling.is_file()
            if is_missed and self.older_bytes(sibling) < WHOLE and sibling.stat().st_mtime >= path.stat().st_mtime:
                return sibling
        return None

    def label(self, path: Path) -> str:
        """The path as messages show it."""
        if path == self.stdout:
            return "stdout"
        return str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)


def numeric_order(name: str) -> list[tuple[bool, list[str | float]]]:
    """A sort key by which `100/` follows `20/`, `0.5/` follows `1e-05/`, and any time follows `constant/`."""
    return [
        (
            _NUMERAL.fullmatch(part) is not None,
            [float(piece) if index % 2 else piece for index, piece in enumerate(_NUMERAL.split(part))],
        )
        for part in Path(name).parts
    ]

"""A value as the solver printed it, before it is turned into a number."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bocli.simulation.outputs.faults import FaultKind, ReadError
from bocli.tables.numbers import looks_cut, solver_number

REMEMBERED_VALUES = 20
# OpenFOAM's largest number, which it prints for a probe outside the mesh or for the extreme of an empty patch.
# Its forks define it differently.
_NO_DATA_MARKERS = (1e300, 1.79769e307)


class RawValue(NamedTuple):
    """One value's text and line number.

    `damage` says why the text cannot be trusted, in words that follow "line 7". It matters only if the value is
    used, and is then a fault of this `kind`. `ends_file` says that nothing follows the text, not even a line end.
    `path` is the value's file, where a series has several.
    """

    line: int
    text: str
    damage: str = ""
    ends_file: bool = False
    unit: str = ""
    kind: FaultKind = FaultKind.NOT_A_NUMBER
    path: Path | None = None

    def number(self) -> float:
        """The finite number that the text spells. Raises ReadError if there is none."""
        number = solver_number(self.text)
        if self.damage or number is None:
            detail = self.damage or f"has {self.text[:40]!r}"
            raise ReadError(self.kind, f"line {self.line} {detail}", self.path)
        if not math.isfinite(number):
            raise ReadError(FaultKind.NOT_FINITE, f"line {self.line} has {self.text[:40]!r}", self.path)
        if is_no_data_marker(number):
            detail = f"line {self.line} has {self.text[:40]!r}, which marks no data, as for a probe outside the mesh"
            raise ReadError(FaultKind.NOT_FINITE, detail, self.path)
        return number


def is_no_data_marker(number: float) -> bool:
    """Whether this is one of the huge numbers that a solver prints where it has no value."""
    size = abs(number)
    return size > 1e299 and any(math.isclose(size, marker, rel_tol=1e-5) for marker in _NO_DATA_MARKERS)


def quoted(line: str) -> str:
    """A line of the solver's, short enough for a note."""
    return repr(" ".join(line.split())[:80])


def checked_for_a_cut(values: Iterable[RawValue]) -> Iterator[RawValue]:
    """The same values, with the last marked as damaged if the file seems to end in the middle of it."""
    earlier: deque[str] = deque(maxlen=REMEMBERED_VALUES)
    for value in values:
        if value.ends_file and looks_cut(value.text, earlier):
            yield value._replace(damage=f"is cut short: the file ends at {value.text!r}, after {earlier[-1]!r}")
        else:
            yield value
        earlier.append(value.text)

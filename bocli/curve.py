"""A curve as a solver gave it, and its values at the points that a config asks for. NumPy loads only for one."""

import hashlib
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeGuard

from bocli.values import is_number

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import NDArray

    Numbers = NDArray[float64]

FOLDER = "curves"
_NAME = re.compile(rf"{FOLDER}/[0-9a-f]{{16}}\.npy")
_ROUNDING = 1e-6  # of an abscissa that a solver has printed


@dataclass(frozen=True, eq=False)
class Grid:
    """The points at which a curve is taken, in the user's order. A plain list has a size, but no abscissae."""

    size: int
    abscissae: "Numbers | None" = None

    @classmethod
    def at(cls, abscissae: Sequence[float]) -> Self:
        import numpy as np

        return cls(len(abscissae), np.array(abscissae, dtype=float))

    def has_points_of(self, other: "Grid") -> bool:
        """Whether both have the same points. A plain list has those of any grid of its size."""
        if self.size != other.size or self.abscissae is None or other.abscissae is None:
            return self.size == other.size
        return bool((self.abscissae == other.abscissae).all())


class Curve(str):
    """The value of an output that is a curve or a list. `table` has a row of abscissae, if any, and then the values.

    As text it is the path of its file within a study, which is named by a digest of the table. So it passes through a
    trial's outputs and a cell of trials.csv as any other value does, and every copy of a row keeps its own curve.
    """

    table: "Numbers"

    @classmethod
    def of(cls, *rows: "Sequence[float] | Numbers") -> Self:
        """The curve of these abscissae and values, or the list of these values."""
        import numpy as np

        table = np.array(rows, dtype="<f8", order="C")
        digest = hashlib.sha256(str(table.shape).encode())
        digest.update(table.data)
        curve = cls(f"{FOLDER}/{digest.hexdigest()[:16]}.npy")
        curve.table = table
        return curve

    @classmethod
    def load(cls, folder: Path, name: str) -> Self | None:
        """The curve that is stored under this name, or None if its file is absent or damaged."""
        import numpy as np

        with suppress(OSError, ValueError, EOFError, TypeError, SyntaxError):
            if cls.is_name(name) and (curve := cls.of(*np.load(folder / name))) == name:
                return curve
        return None

    @staticmethod
    def is_name(text: str) -> bool:
        return _NAME.fullmatch(text) is not None

    def file_contents(self) -> bytes:
        import numpy as np

        np.save(stream := io.BytesIO(), self.table)
        return stream.getvalue()

    def flaw(self, grid: Grid) -> str:
        """Why this is no curve at all, in words that follow its name, or "" if it is one."""
        import numpy as np

        if not np.isfinite(self.table).all():
            return "has a value that is not finite"
        if len(self.table) == 1 or self._is_on(grid):
            return ""
        steps = np.sign(np.diff(self.table[0]))
        moves = np.flatnonzero(steps)
        if len(turns := moves[steps[moves] != steps[moves[:1]]]):
            return f"doubles back: it turns at {self.table[0, turns[0]]:g}. Choose one branch with `where`"
        return ""

    def gap(self, grid: Grid) -> str:
        """Why it has no value at some point of the grid, in words that follow its name, or "" if it has."""
        if grid.abscissae is None:
            count = self.table.shape[1]
            return "" if count == grid.size else f"has the wrong length: {count:,} values, and not {grid.size:,}"
        if len(self.table) == 1:
            return "has no abscissae: it was recorded as a plain list"
        low, high = self.table[0].min(), self.table[0].max()
        first, last = grid.abscissae.min(), grid.abscissae.max()
        slack = _ROUNDING * (last - first or abs(last))
        if first < low - slack or high + slack < last:
            return f"stops short: it runs from {low:.7g} to {high:.7g}, and is needed from {first:.7g} to {last:.7g}"
        return ""

    def on(self, grid: Grid) -> "Numbers":
        """The values on a grid that it has no `gap` in, by linear interpolation."""
        import numpy as np

        if grid.abscissae is None or self._is_on(grid):
            return np.asarray(self.table[-1])
        table = self.table[:, ::-1] if self.table[0, 0] > self.table[0, -1] else self.table  # a jump keeps its sides
        is_sorted = (table[0, 1:] >= table[0, :-1]).all()
        abscissae, values = table if is_sorted else table[:, np.argsort(table[0], kind="stable")]
        return np.asarray(np.interp(grid.abscissae, abscissae, values))

    def _is_on(self, grid: Grid) -> bool:
        """Whether it has just the grid's abscissae, as when a user has told a value for each measured point."""
        abscissae = grid.abscissae
        return abscissae is not None and len(abscissae) == self.table.shape[1] and (abscissae == self.table[0]).all()


Result = float | Curve
"""The value of an output."""


def is_result(value: object) -> TypeGuard[Result]:
    return is_number(value) or isinstance(value, Curve)

"""The rows of the tables in a solver's file, told apart from the titles, names and messages around them."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bocli.tables.solver_cells import delimited_cells, is_value, plain_cells, split_cells
from bocli.tables.solver_names import COMMENT_MARK, Names, names_for

# Names may stand above a line of units, or above OpenFOAM's lone `# Time`.
HEADING_LINES = 3
_RULE = re.compile(r"[\s#%|+:]*+[-=_~]{3}[-=_~\s|+:]*+")
_BLANK = re.compile(r"[\s,;#]*+")


@dataclass(frozen=True, eq=False)
class Table:
    names: Names
    width: int
    labelled: bool


class Row(NamedTuple):
    """`cells` ends early where a damaged line leaves it unsure which column the rest belong to."""

    table: Table
    line: int
    cells: list[str]


def rows(lines: Iterable[tuple[int, str]]) -> Iterator[Row]:
    """Read numbered lines, with their line ends, in constant memory."""
    reader = _Reader()
    for number, line in lines:
        if (cells := reader.cells_of(line)) is not None:
            table = reader.table_of(line, cells)
            yield Row(table, number, cells if len(cells) == table.width else _aligned(line, cells, table.width))


def labelled_rows(lines: Iterable[tuple[int, str]]) -> Iterator[Row]:
    """Lines such as `drag 1.2`, which are a table only where the text holds nothing else. Raises ValueError if not."""
    table = None
    for number, line in lines:
        if not (_BLANK.fullmatch(line) or COMMENT_MARK.match(line)):
            cells = split_cells(line)
            table = table or Table({}, len(cells), labelled=True)
            if len(cells) != table.width or not any(map(is_value, cells)):
                raise ValueError(line)
            yield Row(table, number, cells)


def _aligned(line: str, cells: list[str], width: int) -> list[str]:
    """The trustworthy cells of a row that is not as wide as its table."""
    if len(by_tab := line.rstrip("\n").split("\t")) == width:
        return [cell.strip() for cell in by_tab]
    if len(cells) < width and not line.endswith("\n"):  # the solver died within this line
        return []
    # An overflow may have swallowed a neighbour, and text between spaces may be of several words.
    spaced = delimited_cells(line) is None
    unsure = (index for index, cell in enumerate(cells) if "***" in cell or (spaced and not is_value(cell)))
    return cells[: next(unsure, len(cells)) + 1]


@dataclass
class _Reader:
    """`headings`, `ruled` and `parted` describe what has come since the last row."""

    table: Table | None = None
    by_width: dict[int, Table] = field(default_factory=dict)
    headings: deque[str] = field(default_factory=lambda: deque(maxlen=HEADING_LINES))
    ruled: bool = False
    parted: bool = False
    after_blank: bool = False

    def cells_of(self, line: str) -> list[str] | None:
        """None for a line that is no row."""
        cells = plain_cells(line)
        if cells is not None:
            return cells
        blank = _BLANK.fullmatch(line) is not None
        if blank:
            self.parted = True
        elif _RULE.fullmatch(line):
            self.ruled = self.parted = True
        elif not COMMENT_MARK.match(line) and self._is_row(line, cells := split_cells(line)):
            return cells
        else:
            self.headings.append(line)
            self.ruled = False
        self.after_blank = blank
        return None

    def _is_row(self, line: str, cells: list[str]) -> bool:
        values = [cell for cell in cells if is_value(cell)]
        words = sum(map(bool, cells)) - len(values)
        labelled = _is_labelled(cells)
        if self.table and not self.headings:
            if labelled and not self.table.labelled:  # a footer, such as TOTAL
                return False
            if not self.parted and len(cells) == self.table.width:
                return bool(values) or delimited_cells(line) is not None
        if all("*" in value for value in values) or any(cell.endswith("=") for cell in cells):
            return False
        if len(values) > words:
            return True
        return bool(self.headings and not self.after_blank and self._is_named_by(self.headings[-1], line, cells))

    @staticmethod
    def _is_named_by(heading: str, line: str, cells: list[str]) -> bool:
        names = names_for(heading, line, cells)
        return bool(names) and not any(map(is_value, names)) and ":" not in cells

    def table_of(self, line: str, cells: list[str]) -> Table:
        """The table that this row continues or begins."""
        outgrown = self.table and not self.table.names and len(cells) > self.table.width  # as by a line with a count
        if self.table is None or self.headings or self.parted or outgrown:
            self.table = self.by_width[len(cells)] = self._table_after_gap(line, cells)
            self.headings.clear()
            self.ruled = self.parted = self.after_blank = False
        return self.table

    def _table_after_gap(self, line: str, cells: list[str]) -> Table:
        names = {name: found for heading in self.headings for name, found in names_for(heading, line, cells).items()}
        earlier = self.by_width.get(len(cells))
        if earlier and not (self.headings and self.ruled):
            # A message amid the rows may have a word for each column by chance.
            amid_rows = earlier.names and not self.parted and names.keys().isdisjoint(earlier.names)
            if amid_rows or not names:
                return earlier
        return Table(names, len(cells), _is_labelled(cells))


def _is_labelled(cells: list[str]) -> bool:
    return bool(cells and cells[0]) and not is_value(cells[0])

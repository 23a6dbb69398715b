"""One table in a solver's file, and whether a line fits it as a whole.

These rules are frozen: a new one needs a real solver's file that `after`, `until` and `regex` cannot handle.
"""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bocli.reading.headings import ColumnNames, delimiter_of, is_numeric, token_spans
from bocli.reading.numbers import AMBIGUOUS_NUMBER, COMMA_NUMBER, is_unusually_short, is_value, looks_cut, solver_number

_REMEMBERED_ROWS = 20
_PADDING = re.compile(r"\S {2,}\S")
_COUNTER = re.compile(r"[0-9]+(?:\.[0-9]+)?")


class SolverRow(NamedTuple):
    """One line of a table. A cell is None where the line is too damaged to say what that column holds.

    `is_stray` says that the line may be no row of the table at all, and `is_ruled_off` that a rule is right above it.
    """

    table: "SolverTable"
    line: int
    text: str
    cells: Sequence[str | None]
    is_stray: bool = False
    is_ruled_off: bool = False


class _WholeRow(NamedTuple):
    text: str
    cells: list[str]


@dataclass(eq=False)
class SolverTable:
    """A table's columns, and its latest whole rows, against which the next line is judged.

    `labelled` says that its rows begin with text. `headings` are the lines above it. `may_continue` is an earlier
    table, where it is unclear whether these rows are more of that one. `is_sparse` says that its columns have values at
    different intervals, so that a row may leave cells blank or off its end. `has_two_headers` says that two lines each
    name every column, as where each entry takes two lines. `lost_row` is a damaged row that came before the first.
    """

    names: ColumnNames
    width: int
    labelled: bool
    headings: tuple[str, ...] = ()
    may_continue: "SolverTable | None" = None
    is_sparse: bool = False
    has_two_headers: bool = False
    lost_row: SolverRow | None = None
    recent: deque[_WholeRow] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_ROWS))
    _has_blanks: bool = False
    _decimal_marks: set[str] = field(default_factory=set)

    def row(self, number: int, line: str, cells: list[str]) -> SolverRow:
        """The line as this table's next row. No cell is taken from a line that does not fit as a whole."""
        fitted = self._fitted(line, cells)
        if fitted is None or (self.has_two_headers and len(cells) < self.width and not fitted[0]):
            return self.damaged_row(number, line)
        self._has_blanks = self._has_blanks or len(cells) < self.width
        values: list[str | None] = list(self._with_decimal_points(line, fitted))
        if not line.endswith("\n") and self._ends_within_last_cell(line, fitted):
            values[-1] = None
        if len(cells) == self.width or self.is_sparse:
            self.recent.append(_WholeRow(line, fitted if self.is_sparse else cells))
        return SolverRow(self, number, line, values)

    def damaged_row(self, number: int, line: str, is_stray: bool = False) -> SolverRow:
        """The line as a row of which nothing can be read."""
        return SolverRow(self, number, line, [None] * self.width, is_stray)

    def forget_notation(self) -> None:
        """Lets the rows to come show their own decimal mark."""
        self._decimal_marks.clear()

    def fits_with_blanks(self, line: str, cells: list[str]) -> bool:
        """Whether the table has had rows with blank cells, and this line's cells line up with its columns too."""
        return self._has_blanks and len(cells) > 1 and self._by_position(line, cells) is not None

    def remark_column(self) -> int | None:
        """Where the remarks begin, if the rows end in text for which the heading has no name."""
        named = 1 + max((max(columns) for columns in self.names.values()), default=self.width)
        return named if named < self.width and self.recent and not is_numeric(self.recent[0].cells[named]) else None

    def fits_before_remark(self, cells: Sequence[str]) -> bool:
        """Whether the cells are like the last row's in the named columns, and go on with a remark or not at all."""
        count = self.remark_column()
        return count is not None and _kinds([*cells, ""][: count + 1]) == [
            *_kinds(self.recent[-1].cells[:count]),
            False,
        ]

    def is_printed_alike(self, cells: Sequence[str]) -> bool:
        """Whether, after the first, the cells are reals with the decimals and exponents of those in the last row."""
        forms = list(map(_form, cells[1:]))
        return any("." in form for form in forms) and forms == list(map(_form, self.recent[-1].cells[1:]))

    def lacks_the_reals(self, cells: Sequence[str]) -> bool:
        """Whether the cells are all whole numbers, where the table has always printed some column with a point."""
        columns = zip(*(row.cells for row in self.recent), strict=True)
        has_reals = any(all("." in cell and is_value(cell) for cell in column) for column in columns)
        return has_reals and all(cell.lstrip("-").isdecimal() for cell in cells)

    def starts_again(self, cell: str) -> bool:
        """Whether the first column has been rising, and this cell falls back."""
        number = _number(cell)
        return self.is_rising() and number is not None and number <= self._latest_steps()[-1]

    def begins_like_a_row(self, cells: Sequence[str]) -> bool:
        """Whether the cells are text and numbers as in the last row, up to its first number after column 1."""
        kinds = _kinds(self.recent[-1].cells)
        if True not in kinds[1:]:
            return False
        count = kinds.index(True, 1) + 1
        return _kinds(cells[:count]) == kinds[:count]

    def ends_with_next_row(self, cells: Sequence[str]) -> bool:
        """Whether the cells are a message with the next row run into its end, as in `saving...3 1.2 0.45`."""
        if self.width < 2 or len(cells) < self.width:
            return False
        first, *others = cells[-self.width :]
        if not all(map(is_numeric, others)):
            return False
        last = self.recent[-1].cells[0]
        for counter in _COUNTER.findall(first):
            # Any later count will do where the row is wide enough not to match a message by chance.
            is_later = self.width > 2 and counter.isdecimal() and last.isdecimal() and float(counter) > float(last)
            if is_later or self.is_next_step(counter):
                return True
        return False

    def is_next_step(self, cell: str) -> bool:
        """Whether the cell carries on from the first column, as the next iteration or time would."""
        steps, number = self._latest_steps(), _number(cell)
        if not steps or number is None:
            return False
        longest_step = 2 * (steps[-1] - steps[-2]) if len(steps) > 1 else 1
        return 0 < number - steps[-1] <= longest_step

    def breaks_the_count(self, cell: str) -> bool:
        """Whether the first column has counted up in whole numbers, and this cell is neither one nor a next step."""
        counts = len(self.recent) > 1 and all(row.cells[0].isdecimal() for row in self.recent)
        return counts and is_value(cell) and not cell.isdecimal() and not self.is_next_step(cell)

    def is_rising(self) -> bool:
        """Whether the first column rose from the last row but one to the last."""
        steps = self._latest_steps()
        return len(steps) > 1 and steps[1] > steps[0]

    def _latest_steps(self) -> list[float]:
        numbers = (_number(row.cells[0]) for row in list(self.recent)[-2:])
        return [number for number in numbers if number is not None]

    def _fitted(self, line: str, cells: list[str]) -> list[str] | None:
        """One cell for each column, or None where the line does not show which cell is which."""
        if len(cells) == self.width:
            # A remark at the end may make up the count for a blank cell further left.
            has_remark = self.recent and not cells[-1][-1:].isdigit() and not is_value(cells[-1])
            if has_remark and is_value(self.recent[-1].cells[-1]):
                return self._by_position(line, cells[:-1]) or cells
            return cells
        if self.is_sparse and len(cells) < self.width and (line.endswith("\n") or not self.recent):
            return cells + [""] * (self.width - len(cells))
        if self.fits_before_remark(cells) and (line.endswith("\n") or not is_numeric(cells[-1])):
            return (cells + [""] * self.width)[: self.width]
        if len(by_tab := line.rstrip("\n").split("\t")) == self.width:
            return [cell.strip() for cell in by_tab]
        if len(cells) < self.width:
            if not line.endswith("\n"):
                return None
            padded = cells + [""] * (self.width - len(cells))
            lacks_only_text = is_numeric(cells[-1]) and _kinds(padded) == _kinds(self.recent[-1].cells)
            return self._by_position(line, cells) or (padded if lacks_only_text and self._ends_in_text() else None)
        row, remark = cells[: self.width], cells[self.width :]
        scales_the_number = re.match(r"[x×*] ?10", " ".join(remark))
        if is_numeric(remark[0]) or scales_the_number or _kinds(row) != _kinds(self.recent[-1].cells):
            return None
        return row

    def _ends_in_text(self) -> bool:
        """Whether the last column holds remarks, which a row may leave out."""
        return not any(is_numeric(row.cells[-1]) for row in self.recent)

    def _by_position(self, line: str, cells: list[str]) -> list[str] | None:
        """The cells of a fixed-width row with blanks in it, if each ends exactly where one of the last row does."""
        model = self.recent[-1].text
        if delimiter_of(line) or not _PADDING.search(model):
            return None
        column_ends = [end for _, end in token_spans(model)]
        by_end = {end: line[start:end] for start, end in token_spans(line)[: len(cells)]}
        if len(column_ends) != self.width or list(by_end.values()) != cells or not by_end.keys() <= set(column_ends):
            return None
        return [by_end.get(end, "") for end in column_ends]

    def _ends_within_last_cell(self, line: str, cells: list[str]) -> bool:
        """Whether a file's last line, which has no line end, is shorter than the rows above lead one to expect."""
        if not self.recent or not line.endswith(cells[-1]):
            return False
        is_fixed_width = len(self.recent) > 1 and all("   " in row.text for row in self.recent)
        if is_fixed_width and line.startswith(" "):
            lengths = [len(row.text.rstrip()) for row in self.recent]
            if is_unusually_short(len(line), lengths):
                return True
        return looks_cut(cells[-1], [row.cells[-1] for row in self.recent])

    def _with_decimal_points(self, line: str, cells: list[str]) -> Sequence[str | None]:
        """The cells with each decimal comma as a point, and None for a `1,234` or `1.234` that is in doubt."""
        marks = self._decimal_marks
        if marks == {"."} and "," not in "".join(cells):
            return cells
        for cell in cells:
            if not AMBIGUOUS_NUMBER.fullmatch(cell):
                if COMMA_NUMBER.fullmatch(cell):
                    marks.add(",")
                elif "." in cell and is_value(cell):
                    marks.add(".")
        usual_mark = "," if delimiter_of(line) == ";" and not any("." in cell for cell in cells) else "."
        return [_with_decimal_point(cell, marks or {usual_mark}) for cell in cells]


def _with_decimal_point(cell: str, decimal_marks: set[str]) -> str | None:
    if (match := AMBIGUOUS_NUMBER.fullmatch(cell)) and decimal_marks != {match["mark"]}:
        return None
    return cell.replace(",", ".") if COMMA_NUMBER.fullmatch(cell) else cell


def _kinds(cells: Sequence[str]) -> list[bool]:
    """For each cell, whether it is a number."""
    return [is_numeric(cell) for cell in cells]


def _form(cell: str) -> str:
    """How a number is printed, without its sign and its digits: `.000E00` for -12.345E+02."""
    return re.sub(r"[0-9]", "0", re.sub(r"^[-+]?[0-9]*|[-+]", "", cell))


def _number(cell: str) -> float | None:
    return solver_number(cell.replace(",", "."))

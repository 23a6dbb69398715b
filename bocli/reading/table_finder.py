"""Finds the tables in a solver's file, and tells their rows from the headings and messages around them.

A line that may be a row but does not fit is given as a damaged row. It is never skipped, because the row before it
would then pass for the last one.

The rules here, in `solver_table` and in `headings` are frozen, since each one that is added can misread another file.
A new rule needs a real solver's file that `after`, `until` and `regex` cannot handle.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from bocli.reading.headings import (
    COMMENT_MARK,
    declared_names,
    delimiter_of,
    is_full_header,
    is_numeric,
    listed_names,
    names_in,
    one_name_each,
    plain_cells,
    sparse_width,
    split_cells,
    stacked_names,
)
from bocli.reading.numbers import NO_RESULT, is_value
from bocli.reading.solver_table import SolverRow, SolverTable

# Names may stand above a line of units, or above OpenFOAM's lone `# Time`.
_HEADING_LINES = 3
_RULE = re.compile(r"[\s#%|+:]*+[-=_~]{3}[-=_~\s|+:]*+")
_BLANK = re.compile(r"[\s,;#\x1a]*+")  # \x1a ends a DOS file
_NUMBER_AND_MARKS = re.compile(r"\W*+[0-9][0-9.]*+[^0-9]*")
_RUN_TOGETHER = re.compile(r"[-+\s]*+[0-9][-+0-9.,;|eEdD\s]*")
_NO_RESULT = re.compile(NO_RESULT)
_SPOILT_NUMBER = re.compile(r"|#[A-Z].*|.*\d[.．]\d.*")  # a blank, `#DIV/0!` or `about 10.5`
_SUMMARY = re.compile(r"(?:sub|grand )?totals?|sum|net|overall|mean|average|avg", re.IGNORECASE)
_STATISTIC = re.compile(r"min(?:imum)?|max(?:imum)?|median|std|stdev|rms|range", re.IGNORECASE)
_LAST_STEP = re.compile(r"final|last|end|converged", re.IGNORECASE)
_ZONE = re.compile(r"\s*ZONE\b", re.IGNORECASE)
_NODE_COUNT = re.compile(r"\b(?:N|NODES)\s*=\s*([0-9]+)", re.IGNORECASE)
_BLOCK_PACKING = re.compile(r"\b(?:F|DATAPACKING)\s*=\s*(?:FE)?BLOCK", re.IGNORECASE)


def table_rows(lines: Iterable[tuple[int, str]], older_lines: int = 0) -> Iterator[SolverRow]:
    """The rows in numbered lines, which keep their line ends. Memory use is constant.

    The lines up to number `older_lines` may name the columns, but give no rows.
    """
    reader = TableReader()
    for number, line in lines:
        row = reader.read(number, line)
        if number == older_lines:
            reader.begin_another_run()
        elif row is not None and number > older_lines:
            yield row


def is_summary(cell: str) -> bool:
    """Whether a row's label says that it sums up the other rows."""
    return _SUMMARY.fullmatch(cell.strip(" :.*")) is not None


def is_labelled_list(lines: Iterable[tuple[int, str]]) -> bool:
    """Whether the text holds nothing but lines such as `drag 1.2`, all of one width. Only then are they a table."""
    widths = set()
    for _, _, cells in _content(lines):
        widths.add(len(cells))
        if len(widths) > 1 or not any(map(is_numeric, cells)):
            return False
    return True


def labelled_list_rows(lines: Iterable[tuple[int, str]]) -> Iterator[SolverRow]:
    """The rows of a text for which `is_labelled_list` holds."""
    table = None
    for number, line, cells in _content(lines):
        table = table or SolverTable({}, len(cells), labelled=True)
        yield table.row(number, line, cells)


def _content(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in lines:
        if not (_BLANK.fullmatch(line) or COMMENT_MARK.match(line)):
            yield number, line, split_cells(line)


@dataclass
class _Gap:
    """The lines since the last row.

    `headings` are the latest lines of text, and `stack` those of them with no blank line or comment between.
    `parted` says that there was a blank line or a rule, and `ruled` that a rule follows the last heading. `last` is the
    number of the last heading's line, and `opens_zone` says that Tecplot's declared names hold for the next rows.
    `opens_run` says that these rows are the first of another run, whose count may start again.
    """

    headings: deque[str] = field(default_factory=lambda: deque(maxlen=_HEADING_LINES))
    stack: deque[str] = field(default_factory=lambda: deque(maxlen=_HEADING_LINES))
    parted: bool = False
    ruled: bool = False
    after_blank: bool = False
    last: int = 0
    opens_zone: bool = False
    opens_run: bool = False

    def add_heading(self, number: int, line: str) -> None:
        self.last = number
        if self.after_blank or self.ruled or COMMENT_MARK.match(line):
            self.stack.clear()
        if not COMMENT_MARK.match(line):
            self.stack.append(line)
        self.headings.append(line)
        self.ruled = self.after_blank = False

    def table(self, line: str, cells: list[str], declared: list[str]) -> SolverTable:
        """The table that this row would begin, with the names that the headings give to its cells."""
        width = sparse_width(self.headings[-1]) if self.headings else 0
        cells = cells + [""] * (width - len(cells))
        table = SolverTable({}, len(cells), _is_labelled(cells), tuple(self.headings), is_sparse=width == len(cells))
        if self.opens_zone:
            table.names = one_name_each(declared, cells)
            return table
        per_line = [names_in(heading, line, cells) for heading in self.headings]
        table.names = {name: columns for names in per_line for name, columns in names.items()}
        if len(self.stack) > 1 and per_line[-2] and _has_spoilt_numbers(self.headings[-1], cells):
            table.names, table.lost_row = per_line[-2], table.damaged_row(self.last, self.headings[-1])
        elif per_line and per_line[-1]:
            table.has_two_headers = len(self.stack) > 1 and all(list(map(is_full_header, self.headings, per_line))[-2:])
        else:
            if table.names and _may_be_a_first_row(self.headings[-1], cells):
                table.lost_row = table.damaged_row(self.last, self.headings[-1])
            table.names = {**table.names, **stacked_names(list(self.stack), line, cells)}
        return table

    def sets_apart(self, table: SolverTable) -> bool:
        """Whether these lines look like the title of another table, and not like a message amid this one's rows."""
        if self.opens_run or not self.stack or not (self.parted or len(self.headings) == _HEADING_LINES):
            return False
        return _without_numbers(self.stack[-1]) not in map(_without_numbers, table.headings)

    def heads(self, line: str, cells: list[str]) -> bool:
        """Whether the line right above is a header for these cells."""
        if not self.headings or self.after_blank or ":" in cells:
            return False
        names = names_in(self.headings[-1], line, cells)
        named = [cells[column] for columns in names.values() for column in columns]
        is_prose = any(cells[len(named) :]) and not _is_mostly_numbers(named)
        return bool(names) and not any(map(is_value, names)) and not is_prose


class TableReader:
    """Takes a file's lines one at a time, so it can also follow a file that is still growing."""

    def __init__(self) -> None:
        self._table: SolverTable | None = None
        self._latest_by_width: dict[int, SolverTable] = {}
        self._gap: _Gap | None = None
        self._latest_named: dict[int, SolverTable] = {}
        self._declared: list[str] = []
        self._nodes_left: int | None = None

    def begin_another_run(self) -> None:
        """Says that the lines so far are an earlier run's. Only the tables that have names are carried on."""
        table, gap = self._table, self._open_gap()
        if table and len(table.recent) == 1 and not gap.headings:  # a damaged first row may have hidden the names
            gap.headings.extend(table.headings)
        gap.opens_run = True
        self._latest_by_width = dict(self._latest_named)
        self._table = next(reversed(self._latest_named.values()), None)
        for each in self._latest_named.values():
            each.forget_notation()
            each.lost_row = None

    def read(self, number: int, line: str) -> SolverRow | None:
        """The row that the line is, or None for a heading, a message, a comment or a blank line."""
        cells = plain_cells(line)
        if cells is None:
            if self._read_separator(line):
                return None
            cells = self._cells_of(line)
            if COMMENT_MARK.match(line) or not self._is_row(line, cells):
                return self._read_text(number, line, cells)
        elif self._nodes_left == 0:
            return None
        if self._nodes_left:
            self._nodes_left -= 1
        table = self._table_of(line, cells)
        if table is None:
            return self._read_text(number, line, cells)
        self._table = self._latest_by_width[table.width] = table
        gap, self._gap = self._gap, None
        row = table.row(number, line, cells)
        if gap is None:
            return row
        if table.names and not table.may_continue:
            self._latest_named.pop(table.width, None)
            self._latest_named[table.width] = table
        return row._replace(is_ruled_off=gap.ruled and not gap.headings)

    def _cells_of(self, line: str) -> list[str]:
        """The line's cells. In a table of labelled rows, a label may have spaces where wider gaps part the columns."""
        cells, table = split_cells(line), self._table
        if table and table.labelled and len(cells) > table.width and not delimiter_of(line):
            label, *others = re.split(r"\s{2,}|\t", line.strip())
            if len(others) == table.width - 1 and others and all(map(is_numeric, others)) and not self._gap:
                return [label, *others]
        return cells

    def _open_gap(self) -> _Gap:
        self._gap = self._gap or _Gap()
        return self._gap

    def _read_separator(self, line: str) -> bool:
        """Notes a blank line or a rule, and returns whether the line is one."""
        is_blank = _BLANK.fullmatch(line) is not None
        if not is_blank and not _RULE.fullmatch(line):
            return False
        gap = self._open_gap()
        gap.parted, gap.after_blank = True, is_blank
        gap.ruled = gap.ruled or not is_blank
        return True

    def _read_text(self, number: int, line: str, cells: list[str]) -> SolverRow | None:
        """Notes a line that is no whole row. Returns a damaged row if it may be what is left of one."""
        table = self._table
        if table and not line.lstrip().startswith("#") and self._may_be_damaged_row(table, line, cells):
            return table.damaged_row(number, line)
        if table and not self._gap and _may_be_a_named_step(table, cells):
            return table.damaged_row(number, line, is_stray=True)
        follows_rows = table and table.labelled and not (self._gap and self._gap.headings)
        if table and follows_rows and _may_be_a_labelled_row(line, table.recent[-1].cells):
            return table.damaged_row(number, line, is_stray=True)
        gap = self._open_gap()
        gap.add_heading(number, line)
        self._read_declaration(gap, line)
        return None

    def _read_declaration(self, gap: _Gap, line: str) -> None:
        """Notes Tecplot's list of variables, which may take a line for each and holds for every zone."""
        if (names := declared_names(line)) is not None:
            self._declared, gap.opens_zone = names, True
        elif gap.opens_zone and line.lstrip().startswith('"'):
            self._declared += listed_names(line)
        elif self._declared and _ZONE.match(line):
            gap.opens_zone, self._nodes_left = True, None
        if gap.opens_zone and (nodes := _NODE_COUNT.search(re.sub(r'"[^"]*"', "", line))):
            # What follows this many rows is the elements' node numbers.
            self._nodes_left = int(nodes[1])
        if gap.opens_zone and _BLOCK_PACKING.search(line):  # the values come variable by variable, not in rows
            self._declared = []

    def _may_be_damaged_row(self, table: SolverTable, line: str, cells: list[str]) -> bool:
        if "\0" in line:  # a file system leaves zeros where a write was lost
            return True
        if not cells:
            return False
        if table.is_next_step(cells[0]) or table.ends_with_next_row(cells):
            return True
        if len(cells) > 1 and is_numeric(cells[0]) and all(map(_NO_RESULT.fullmatch, cells[1:])):
            return True
        if self._gap or COMMENT_MARK.match(line):
            return False
        starts_with_number = _NUMBER_AND_MARKS.fullmatch(cells[0]) is not None
        if not line.endswith("\n") and (table.labelled or starts_with_number or not re.search(r"\w", line)):
            return True
        is_flagged_before = not re.search(r"\w", cells[0]) and _is_mostly_numbers(cells)
        is_flagged_after = starts_with_number and len(cells) == table.width
        has_lost_gaps = _RUN_TOGETHER.fullmatch(line) is not None
        return is_flagged_before or is_flagged_after or has_lost_gaps or table.begins_like_a_row(cells)

    def _is_row(self, line: str, cells: list[str]) -> bool:
        """Whether a line with more in it than plain numbers is a row."""
        table, gap = self._table, self._gap
        if table and not (gap and gap.headings):
            if _is_labelled(cells) and not table.labelled:  # a footer, such as TOTAL
                return False
            if not gap and len(cells) == table.width:
                return any(map(is_numeric, cells)) or delimiter_of(line) is not None
            if table.is_sparse and delimiter_of(line):
                return True
            if table.labelled and delimiter_of(line) and len(cells) == table.width and table.begins_like_a_row(cells):
                return True
            if not gap and table.fits_before_remark(cells):
                return True
        if gap and gap.headings and delimiter_of(line) and sparse_width(gap.headings[-1]) >= len(cells):
            return True
        if gap and not any(map(is_numeric, cells)):  # a first row may be all failures, as `wing,failed` is
            return any(cell[:1].isalpha() and _NO_RESULT.fullmatch(cell) for cell in cells[1:]) and (
                delimiter_of(line) is not None and gap.heads(line, cells)
            )
        if all("***" in cell for cell in cells if is_numeric(cell)) or any(cell.endswith("=") for cell in cells):
            return False
        return _is_mostly_numbers(cells) or (gap is not None and gap.heads(line, cells))

    def _table_of(self, line: str, cells: list[str]) -> SolverTable | None:
        """The table that the row continues or begins, or None if the line is only a footer with numbers in it."""
        table = self._table
        if table and not self._gap:
            follows_a_count = not table.names and len(table.recent) == 1 and len(cells) > table.width
            if not follows_a_count:
                return table
        elif table and self._gap and not self._gap.headings and table.fits_with_blanks(line, cells):
            return table
        return self._table_after_gap(self._gap or _Gap(), line, cells)

    def _table_after_gap(self, gap: _Gap, line: str, cells: list[str]) -> SolverTable | None:
        new = gap.table(line, cells, self._declared)
        earlier = self._latest_by_width.get(new.width)
        if earlier is None or (gap.headings and gap.ruled and new.names):
            current = self._table
            if current and not new.names and (current.names or current.is_rising()):
                is_cut = not line.endswith("\n") and new.width < current.width and not new.labelled
                if current.is_next_step(cells[0]) or (is_cut and not gap.headings):
                    return current
            return new
        if new.labelled and not earlier.labelled:
            return new if new.names else None
        if not new.names:
            return _without_names(earlier, new, gap, line, cells)
        if earlier.names and new.names.keys().isdisjoint(earlier.names):
            return _under_other_names(earlier, new, gap, cells[0])
        return new


def _without_names(earlier: SolverTable, new: SolverTable, gap: _Gap, line: str, cells: list[str]) -> SolverTable:
    """The table of a row that follows a message: the earlier one of its width, unless it may be of another."""
    if new.labelled:
        is_word = cells[0].isalpha() and delimiter_of(line) is None
        in_doubt = is_word and all(row.cells[0] != cells[0] for row in earlier.recent)
    else:
        is_unlike = earlier.lacks_the_reals(cells) and bool(gap.stack) and not earlier.is_next_step(cells[0])
        is_apart = earlier.starts_again(cells[0]) and gap.sets_apart(earlier)
        in_doubt = is_unlike or is_apart or earlier.breaks_the_count(cells[0])
    if not (new.headings and in_doubt):
        return earlier
    new.may_continue = earlier
    return new


def _under_other_names(earlier: SolverTable, new: SolverTable, gap: _Gap, first_cell: str) -> SolverTable:
    """The table of a row below new names, which may only be a message that has a word for each column by chance.

    A blank line speaks for a new table, and a first column that carries on speaks for the earlier one.
    """
    carries_on = earlier.is_next_step(first_cell)
    if gap.opens_run:
        is_comment = COMMENT_MARK.match(new.headings[-1]) and not any(map(COMMENT_MARK.match, earlier.headings[-1:]))
        if is_comment or any(map(is_value, new.names)) or (carries_on and not gap.parted):
            return earlier
    elif not gap.parted and (carries_on or not earlier.is_rising()):
        return earlier
    if carries_on or not gap.parted:
        new.may_continue = earlier
    return new


def _may_be_a_named_step(table: SolverTable, cells: list[str]) -> bool:
    """Whether a line right below the rows is like them but for a word in place of the step, and is no summary."""
    if len(cells) != table.width or len(cells) < 2 or not all(map(is_numeric, cells[1:])):
        return False
    word = cells[0].strip(":.")
    if is_summary(word) or _STATISTIC.fullmatch(word):
        return False
    return _LAST_STEP.fullmatch(word) is not None or (len(cells) > 2 and table.is_printed_alike(cells))


def _may_be_a_labelled_row(line: str, model: list[str]) -> bool:
    """Whether a line is words and then as many numbers as in a labelled row, and is no summary or statement."""
    cells = split_cells(line)
    words = list(takewhile(lambda cell: not is_numeric(cell), cells))
    if not words or not _is_labelled(model) or COMMENT_MARK.match(line) or re.search("[:=]", line):
        return False
    count = len(cells) - len(words)
    is_alike = count == sum(map(is_numeric, model)) > 0 and all(map(is_numeric, cells[len(words) :]))
    return is_alike and not is_summary(words[0]) and not _STATISTIC.fullmatch(words[0])


def _may_be_a_first_row(line: str, model: list[str]) -> bool:
    """Whether a line between the names and the first whole row is like that row, or begins as a row would."""
    if _may_be_a_labelled_row(line, model):
        return True
    first, *others = split_cells(line) or [""]
    return is_value(first) and any(is_value(cell) or _NO_RESULT.fullmatch(cell) for cell in others[:1])


def _without_numbers(line: str) -> list[str]:
    return re.findall(r"[^\W\d]{2,}", line)


def _is_mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(is_numeric, cells)) > sum(map(bool, cells))


def _has_spoilt_numbers(line: str, model: list[str]) -> bool:
    """Whether a delimited line has a label as the row `model` has, and a blank or damage for each of its numbers."""
    cells = split_cells(line)
    cells += [""] * (len(model) - len(cells))
    if not delimiter_of(line) or len(cells) != len(model) or not (_is_labelled(cells) and _is_labelled(model)):
        return False
    in_place = [cell for cell, like in zip(cells, model, strict=True) if is_numeric(like)]
    return bool(in_place) and all(map(_SPOILT_NUMBER.fullmatch, in_place))


def _is_labelled(cells: list[str]) -> bool:
    return bool(cells and cells[0]) and not is_numeric(cells[0])

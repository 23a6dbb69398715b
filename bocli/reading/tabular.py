"""The reader of values in a solver's table: one column, or an expression of each row."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise

from bocli.errors import did_you_mean
from bocli.expressions.evaluation import EvaluationError
from bocli.reading.entries import (
    FaultKind,
    Query,
    RawValue,
    Reader,
    ReadError,
    ambiguous,
    is_no_data_marker,
    is_unit,
    missing,
    quoted,
)
from bocli.reading.headings import ColumnNames, bracketed, columns_named, is_numeric
from bocli.reading.numbers import solver_number
from bocli.reading.solver_table import SolverRow, SolverTable
from bocli.reading.table_finder import is_labelled_list, is_summary, labelled_list_rows, table_rows
from bocli.reading.text import Block
from bocli.values import Value

_ColumnKey = str | int
"""A column's name, or its number from 1."""

_NUMBERED_COLUMN = re.compile(r"c[1-9][0-9]*")
_DAMAGED = "is a row that is cut short, does not line up with the others, or has a number in doubt"
_STRAY = "may or may not belong to the table above, so cut out the right rows with `after` and `until`"
_TOTALS = "looks like a line of totals, so leave it out with `until`, or take it alone with `after`"
_MAY_BE_A_TOTAL = re.compile(r"net$|(?:(?:sub-?|grand )?totals?|sum|net|overall)[ _(\[]", re.IGNORECASE)
_UNIT_COLUMN = re.compile(r"units?", re.IGNORECASE)


class NoRowChosen(ReadError):
    """Raised for a table that has the columns, but no row that meets `where`."""


class ColumnReader(Reader):
    """Takes one output's values from table rows, by its `column` or `row`, and its `where`.

    A name in an expression that is no column may be one of the trial's `values`. `takes_all` says that the values are
    wanted one by one, as a gradient's are, and so are expected to be of different quantities.
    """

    def __init__(self, query: Query, values: Mapping[str, Value], takes_all: bool = False) -> None:
        super().__init__(query)
        self._values, self._takes_all = values, takes_all
        self._uses_series = takes_all or query.reduce != "last" or query.is_curve
        expressions = [each for each in (query.row, query.where) if each is not None]
        self._optional = [name for each in expressions for name in each.mentions]
        self._required: list[_ColumnKey] = [] if query.column is None else [query.column]
        for each in expressions:
            columns = [name for name in each.names if name not in values]
            self._required += columns if columns or self._required else each.names[:1]
        self._required += [] if query.over is None else [query.over]
        self._table: SolverTable | None = None
        self._indexes: dict[_ColumnKey, int] | None = None
        self._unit = ""
        self._repeated: dict[str, Sequence[int]] = {}
        self._previous: SolverRow | None = None
        self._chosen: SolverRow | None = None
        self._hidden: SolverRow | None = None
        self._skips_summaries = self._uses_series and not takes_all
        self._has_skipped = False

    def values_in(self, block: Block) -> Iterator[RawValue]:
        if block.start < block.older_end and self._has_own_header(block.new()):
            block = block.new()
        value, is_periodic = None, None
        for value in self._without_totals(self._without_preamble(self._entries(block))):
            if _is_blank(value):
                is_periodic = self._is_periodic(block) if is_periodic is None else is_periodic
                if is_periodic:
                    continue
            yield value
        if value is None and self._has_skipped:  # there are no rows but summaries
            again = self._fresh()
            again._skips_summaries = False
            yield from again.values_in(block)
        elif value is None:
            raise self._why_empty()

    def values_of(self, row: SolverRow) -> Iterator[RawValue]:
        """The value in the next row, if it has one for the output, after that of any row which was lost before it."""
        if row.table is not self._table:
            yield from self._enter(row)
        if self._indexes is None:
            if (self._previous or row.table.may_continue) and self._may_hide_the_columns(row.table):
                yield _stray(row)
            return
        if row.is_stray or (row.table.may_continue and not row.table.names and self._continues(row.table)):
            yield _stray(row)
            return
        if self._previous and row.table is not self._previous.table:
            self._check_same_column(self._previous, row)
        self._previous = row
        if (value := self._value(row, self._indexes)) is None or (row.table.is_sparse and _is_blank(value)):
            return
        if self._chosen and row.cells[0] == self._chosen.cells[0] and row.table is self._chosen.table:
            self._check_same_quantity(self._chosen, row, self._indexes)
        self._chosen = row
        if self._skips_summaries and self._is_summary(row):
            self._has_skipped = True
        else:
            yield value

    def _fresh(self) -> "ColumnReader":
        return ColumnReader(self._query, self._values, self._takes_all)

    def _entries(self, block: Block) -> Iterator[tuple[SolverRow, RawValue]]:
        for row in _rows(block):
            for value in self.values_of(row):
                yield row, value

    def _has_own_header(self, block: Block) -> bool:
        """Whether the first table that can be read in the block has names, and follows no rows that lack theirs."""
        unnamed = set()
        for row in table_rows(block.lines()):
            if self._find_columns(row.table) is not None and row.table.names:
                return row.table.width not in unnamed
            if len(row.table.recent) > 1:
                return False
            unnamed.add(row.table.width)
        return False

    def _is_periodic(self, block: Block) -> bool:
        """Whether the column has a value in every nth row and no other, so that its blanks are no lost values."""
        filled, first, last, period, index = 0, 0, 0, 0, 0
        for index, (_, value) in enumerate(self._fresh()._entries(block)):
            if not _is_blank(value):
                if filled > 1 and index - last != period:
                    return False
                first, period, last, filled = first if filled else index, index - last, index, filled + 1
        is_shown = filled > 2 or (filled == 2 and first > 0 and last == index)
        return is_shown and period > max(1, first, index - last)

    def _without_preamble(self, entries: Iterator[tuple[SolverRow, RawValue]]) -> Iterator[tuple[SolverRow, RawValue]]:
        """The entries without that of a lone line of numbers, such as a count, above the table."""
        opening = list(islice(entries, 2))
        if len(opening) == 2 and _is_lone_line(opening[0][0].table) and _differ(opening[0][0], opening[1][0]):
            del opening[0]
        return chain(opening, entries)

    def _without_totals(self, entries: Iterable[tuple[SolverRow, RawValue]]) -> Iterator[RawValue]:
        """The values, without a table's last one if that is set apart from the others and is their sum."""
        table, held, total, count, was_apart = None, None, 0.0, 0, False
        for row, value in entries:
            if held and row.table is table:
                yield held[1]
            if row.table is not table:
                table, total, count = row.table, 0.0, 0
            is_apart = row.is_ruled_off or row.cells[0] == "" or bool(_MAY_BE_A_TOTAL.match(_label(row)))
            number = solver_number(value.text) or 0.0
            is_sum = is_apart and not was_apart and count > 1 and number and math.isclose(number, total, rel_tol=1e-3)
            held = (row, value) if is_sum else None
            total, count, was_apart = total + number, count + 1, is_apart
            if not held:
                yield value
        if held and not self._uses_series:
            yield _damaged(held[0], _TOTALS, FaultKind.AMBIGUOUS)

    def _enter(self, row: SolverRow) -> Iterator[RawValue]:
        """Turns to the row's table. Gives a damaged value for rows above that seem to be its own, but were not read."""
        table = self._table = row.table
        self._indexes = self._find_columns(table)
        if self._indexes is None:
            is_untitled = self._previous is not None and not table.headings and table.width > 1
            if is_untitled or (not self._previous and self._may_hide_the_columns(table)):
                self._hidden = row
            return
        titles = _titles(table, self._indexes[self._required[0]]) if self._query.column is not None else []
        self._unit = next((part for title in titles for part in bracketed(title) if is_unit(part)), "")
        named = {key: columns_named(key, table.names) for key in self._indexes if isinstance(key, str)}
        self._repeated = {name: columns for name, columns in named.items() if len(columns) > 1}
        hidden, self._hidden = self._hidden, None
        resumes = self._previous is not None and table is self._previous.table
        if hidden and (resumes or (table.names and hidden.table.headings[-1:] == table.headings[-1:])):
            yield _damaged(hidden, _DAMAGED)
        if table.lost_row and not any(each.text != row.text for each in table.recent):
            yield _damaged(table.lost_row, _DAMAGED)

    def _value(self, row: SolverRow, indexes: Mapping[_ColumnKey, int]) -> RawValue | None:
        """The row's value, or None if `where` leaves it out."""
        query = self._query
        for name, columns in self._repeated.items():  # an x axis may be repeated, with the same values
            if len({row.cells[column] for column in columns} - {None}) > 1:
                raise _several(name, columns)
        cells = {key: cell for key, index in indexes.items() if (cell := row.cells[index]) is not None}
        try:
            if query.where is not None:
                needed = [name for name in query.where.mentions if name in indexes]
                if all(name in cells for name in needed) and not query.where.number(self._scope(cells)):
                    return None
            if len(cells) < len(indexes):
                return _damaged(row, _DAMAGED)
            over = "" if query.over is None else cells[query.over]
            if query.row is None:
                key = self._required[0]
                return RawValue(row.line, cells[key], unit=self._unit or _unit_beside(row, indexes[key]), over=over)
            if row.table.is_sparse and not all(cells.values()):
                return None
            return RawValue(row.line, repr(query.row.number(self._scope(cells))), over=over)
        except EvaluationError as error:
            return RawValue(row.line, "", f"has {', '.join(cells.values())}, where {error}")

    def _is_summary(self, row: SolverRow) -> bool:
        """Whether the row is labelled as a total or mean of the others, and `where` does not ask for it by name."""
        label, where = _label(row), self._query.where
        is_sure = bool(label) and is_summary(label) and not _MAY_BE_A_TOTAL.match(label)
        return is_sure and (where is None or label not in where.text)

    def _scope(self, cells: Mapping[_ColumnKey, str]) -> dict[str, Value]:
        """What an expression's names stand for. A NaN stays text, since `max` and comparisons would hide it."""
        scope = dict(self._values)
        for key, cell in cells.items():
            number = solver_number(cell)
            if number is None or not math.isfinite(number) or is_no_data_marker(number):
                scope[str(key)] = cell
            else:
                scope[str(key)] = number
        return scope

    def _find_columns(self, table: SolverTable) -> dict[_ColumnKey, int] | None:
        """The index of each column that is read, or None if the table lacks a required one."""
        indexes = {}
        for key in self._required:
            if (index := _index(key, table)) is None:
                return None
            indexes[key] = index
        return indexes | {name: _only(name, table.names) for name in self._optional if name in table.names}

    def _continues(self, table: SolverTable) -> bool:
        """Whether the table may be more of an earlier one that has the columns."""
        return table.may_continue is not None and self._find_columns(table.may_continue) is not None

    def _may_hide_the_columns(self, table: SolverTable) -> bool:
        """Whether a table in which the columns were not found may hold values of them after all."""
        if self._continues(table):
            return True
        if table.names or table.width < 2:
            return False
        names = [rf'(?<![^\s,;|"#]){re.escape(str(key))}(?![^\s,;|"#])' for key in self._required]
        headings = (heading for heading in table.headings if "=" not in heading.split())
        by_name = all(isinstance(key, str) for key in self._required)
        return by_name and any(all(re.search(name, heading) for name in names) for heading in headings)

    def _check_same_column(self, previous: SolverRow, row: SolverRow) -> None:
        """Raises ReadError if a column's number stands for different things in the tables of two rows."""
        if any(columns_named(key, row.table.names) for key in self._required if isinstance(key, str)):
            return
        if _is_lone_line(previous.table) or not _differ(previous, row):
            return
        for index in (self._indexes or {}).values():
            before, now = ({re.sub(r"[0-9]", "", t) for t in _titles(each.table, index)} for each in (previous, row))
            if before.isdisjoint(now):
                raise ambiguous(
                    f"the tables at lines {previous.line} and {row.line} differ, and both have a column {index + 1}; "
                    "name the column, or cut out one table with `after` and `until`"
                )

    def _check_same_quantity(self, previous: SolverRow, row: SolverRow, indexes: Mapping[_ColumnKey, int]) -> None:
        """Raises ReadError if two rows of one step are told apart by a column of text that `where` does not use."""
        if self._takes_all or not row.cells[0]:
            return
        pairs = [(before or "", cell or "") for before, cell in zip(previous.cells, row.cells, strict=True)]
        first = indexes[self._required[0]]
        counts_on = any(a.isdecimal() and b.isdecimal() and int(b) > int(a) for a, b in pairs[:first])
        for index, (before, cell) in enumerate(pairs):
            is_remark = index > first and counts_on
            if (
                before != cell
                and _is_word(before)
                and _is_word(cell)
                and not is_remark
                and index not in indexes.values()
            ):
                column = next(filter(str.isidentifier, reversed(_titles(row.table, index))), f"c{index + 1}")
                raise ambiguous(
                    f"the table has a row for each of {before}, {cell} and any others; choose with "
                    f"`where: {column} == {before!r}`, or take them all with `where: {column} != ''`"
                )

    def _why_empty(self) -> ReadError:
        table = self._table
        if table is None:
            return missing("it has no rows of numbers")
        if self._previous and self._query.where:
            return NoRowChosen(FaultKind.MISSING, f"no row has {self._query.where.text}")
        if self._previous:
            return missing("the column is blank in every row")
        return missing(_no_column(next(key for key in self._required if _index(key, table) is None), table))


def _damaged(row: SolverRow, reason: str, kind: FaultKind = FaultKind.NOT_A_NUMBER) -> RawValue:
    return RawValue(row.line, "", f"{reason}: {quoted(row.text)}", kind=kind)


def _stray(row: SolverRow) -> RawValue:
    return _damaged(row, _STRAY, FaultKind.AMBIGUOUS)


def _rows(block: Block) -> Iterator[SolverRow]:
    row = None
    for row in table_rows(block.lines(), block.older_lines):
        yield row
    if row is None and is_labelled_list(block.new().lines()):
        yield from labelled_list_rows(block.new().lines())


def _label(row: SolverRow) -> str:
    return next((cell for cell in row.cells if cell and cell[0].isalpha()), "")


def _is_lone_line(table: SolverTable) -> bool:
    return not table.names and len(table.recent) == 1


def _differ(first: SolverRow, second: SolverRow) -> bool:
    return first.table.width != second.table.width or first.table.names != second.table.names


def _is_blank(value: RawValue) -> bool:
    return not value.text and not value.damage


def _is_word(cell: str) -> bool:
    return bool(cell) and not cell[0].isdigit() and not is_numeric(cell)


def _titles(table: SolverTable, index: int) -> list[str]:
    """The names of one column."""
    return [title for title, columns in table.names.items() if index in columns]


def _unit_beside(row: SolverRow, index: int) -> str:
    """The unit in the next cell, if that column is one of units or has no name."""
    cell = row.cells[index + 1] if index + 1 < len(row.cells) else None
    if not cell or cell[0] in "-+.0123456789" or not is_unit(cell):
        return ""
    titles = _titles(row.table, index + 1)
    return cell if not titles or any(map(_UNIT_COLUMN.fullmatch, titles)) else ""


def _index(key: _ColumnKey, table: SolverTable) -> int | None:
    """The column's index from 0, or None if the table has no such column."""
    if isinstance(key, int):
        return key - 1 if key <= table.width else None
    if key not in table.names and _NUMBERED_COLUMN.fullmatch(key):
        return _index(int(key[1:]), table)
    return _only(key, table.names) if columns_named(key, table.names) else None


def _only(name: str, names: ColumnNames) -> int:
    """The name's one column, or the first of a repeated name's. Raises ReadError if it stands for several."""
    columns = columns_named(name, names)
    is_repeated = columns in names.values() and all(later > earlier + 1 for earlier, later in pairwise(columns))
    if len(columns) > 1 and not is_repeated:
        raise _several(name, columns)
    return columns[0]


def _several(name: str, columns: Sequence[int]) -> ReadError:
    numbers = ", ".join(str(column + 1) for column in columns)
    return ambiguous(f"'{name}' stands for columns {numbers}; give one of these numbers")


def _no_column(key: _ColumnKey, table: SolverTable) -> str:
    if isinstance(key, int) or _NUMBERED_COLUMN.fullmatch(key):
        return f"no column {key}; the table has {table.width}"
    if not table.names:
        return f"no column '{key}': no line above the table names its {table.width} columns, so give a number"
    return f"no column '{key}' among {', '.join(table.names)}.{did_you_mean(key, table.names)}".removesuffix(".")

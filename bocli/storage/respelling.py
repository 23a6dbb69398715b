"""Tells a user's corrections from what a spreadsheet did on its own, by the file as bocli last wrote it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal, InvalidOperation
from enum import Enum, auto
from typing import NamedTuple

from bocli.errors import InputError
from bocli.reading.numbers import Notation, parse_boolean, parse_number, unguard, unmistakable
from bocli.storage.rows import Row, Table

# A spreadsheet shows at least six digits unless it turns to an exponent, or a format rounds whole columns.
_SIX_DIGITS = 5e-6
MANY_CELLS = 3


class _Change(Enum):
    """How a cell differs from what bocli wrote. A `REGROUPED` one had its decimal point taken for a thousands mark."""

    RESPELT = auto()
    REGROUPED = auto()
    ROUNDED = auto()
    EDITED = auto()


class Respelling(NamedTuple):
    """A table that differs from the written one only in its `edited` cells, and the lines that tell the user so.

    `faults` has the reason, by line, for each row that is cut short or in doubt.
    """

    table: Table
    faults: dict[int, str]
    notices: list[str]


def undo_respelling(table: Table, written: Table) -> Respelling:
    """Puts back each cell that was only shortened or respelt, and marks the other changes as edits."""
    changes, faults = dict[int, dict[str, _Change]](), {}
    roundings, regrouped = defaultdict[str, list[Row]](list), set()
    shared = [title for title in table.own if title in written.own]
    for row in (row for row in table.rows if row.number in written.by_number):
        old, changes[row.line] = written.by_number[row.number].cells, {}
        try:
            # An unchanged `1.234` counts too, since it would be in doubt in a file that now has decimal commas.
            for title in (each for each in shared if not row.cells[each] == old[each] == unmistakable(old[each])):
                changes[row.line][title] = change = _change(row, title, old[title], table.separator)
                if change is _Change.ROUNDED:
                    roundings[title].append(row)
                elif change is _Change.REGROUPED:
                    regrouped.add(title)
        except InputError as error:
            faults[row.line] = error.message
    formatted, every_title = _formatted(roundings, table, written), frozenset(table.own)
    rows = [
        _put_back(row, written.by_number[row.number], changes[row.line], formatted)
        if row.line in changes
        else row._replace(edited=every_title)
        for row in table.rows
    ]
    return Respelling(replace(table, rows=rows), faults, list(_notices(formatted, sorted(regrouped))))


def _change(row: Row, title: str, was: str, separator: str) -> _Change:
    """How the cell differs from what it `was`. Raises InputError where that cannot be told."""
    if title in row.cut:
        raise InputError("this row is cut short. Complete it, or delete it.")
    cell = row.cell(title)
    is_respelt_time = title == "started" and was and cell and not _is_exact_time(cell)
    if title == "trial" or is_respelt_time or _respelt(cell, was):
        return _Change.RESPELT
    if title != "note" and _lost_its_point(cell, was):
        if separator == ";" or cell.count(".") > 1:
            return _Change.REGROUPED
        if "." not in cell:
            raise InputError(
                f"{title} was {was} and is now {cell}, as when a spreadsheet that is set to decimal commas reads it. "
                f"Write {was} again or, if the change is meant, {cell}.0."
            )
    return _Change.ROUNDED if rounds(cell, was) else _Change.EDITED


def _put_back(row: Row, old: Row, changes: dict[str, _Change], formatted: list[str]) -> Row:
    cells, edited = {}, set()
    for title, change in changes.items():
        if change is _Change.EDITED or (change is _Change.ROUNDED and title not in formatted):
            edited.add(title)
        else:
            cells[title] = old.cells[title] if title == "note" else unmistakable(old.cells[title])
    return row._replace(cells={**row.cells, **cells}, edited=edited) if changes else row


def _formatted(roundings: dict[str, list[Row]], table: Table, written: Table) -> list[str]:
    """The columns that a number format rounded. `roundings` has the rows with a rounded cell, by its title.

    A format leaves no longer number in its column, whereas a user rounds a few rows, or points that are yet to run.
    """
    whole = []
    for title, rows in roundings.items():
        digits, decimals = map(max, zip(*_lengths(rows, title), strict=True))
        if not any(more > digits and finer > decimals for more, finer in _lengths(table.rows, title)):
            whole.append(title)
    for title in whole:
        statuses = [written.by_number[row.number].status for row in roundings[title]]
        if len(statuses) >= MANY_CELLS and any(status not in ("asked", "pending") for status in statuses):
            return whole
    return []


def _lengths(rows: Iterable[Row], title: str) -> Iterator[tuple[int, int]]:
    """The significant digits and the decimal places of each number in a column."""
    numbers = (number.as_tuple() for row in rows if (number := _decimal(row.cells[title])) is not None)
    return ((len(number.digits), -int(number.exponent)) for number in numbers)


def _notices(formatted: list[str], regrouped: list[str]) -> Iterator[str]:
    if formatted:
        yield (
            f"trials.csv shows all of {', '.join(formatted)} with fewer digits, as a spreadsheet's format "
            "does. The full values are kept; to round a value, change it alone."
        )
    if regrouped:
        yield (
            f"A spreadsheet took decimal points in {', '.join(regrouped)} for thousands marks. "
            "The earlier values are kept; where the larger number is meant, add ,0 to it."
        )


def is_same(title: str, cell: str, was: str, notation: Notation) -> bool:
    """Whether the cell is what it `was`, as a spreadsheet may spell that."""
    if not cell or not was:
        return cell == was
    if title == "started":
        with suppress(ValueError):
            return not _is_exact_time(cell) or datetime.fromisoformat(cell) == datetime.fromisoformat(was)
        return cell == was
    if was in ("true", "false"):
        return parse_boolean(cell) is (was == "true")
    if title in ("status", "origin"):
        return cell.lower() == was.lower()
    if _respelt(unguard(cell), unguard(was)) or _lost_its_point(cell, was):
        return True
    with suppress(ValueError, InputError):
        return parse_number(cell, notation) == float(was)
    return False


def _is_exact_time(cell: str) -> bool:
    """Whether it is a time as bocli writes it, with its zone."""
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+[-+]\d\d:\d\d", cell))


def _lost_its_point(cell: str, was: str) -> bool:
    """Whether 1.234 became 1234, as in a spreadsheet that is set to decimal commas."""
    if not re.fullmatch(r"-?(?:[1-9]\d*\.\d{3,}|0\.\d{3})", was):
        return False
    if not re.fullmatch(r"-?\d{1,30}(?:\.\d{3}){0,9}", cell):
        return False
    return int(cell.replace(".", "")) == int(was.replace(".", ""))


def _respelt(cell: str, was: str) -> bool:
    """Whether the cell is the earlier text or number, as a spreadsheet shows it by default."""
    if cell in (was.strip(), was.encode().decode("cp1252", "replace")):  # Excel opens UTF-8 as Windows text
        return True
    if not rounds(cell, was):
        return False
    scientific = re.search(r"[.,]\d{2,}E", cell)
    return bool(scientific) or math.isclose(float(_decimal(cell) or 0), float(_decimal(was) or 0), rel_tol=_SIX_DIGITS)


def rounds(cell: str, was: str) -> bool:
    """Whether the cell is the earlier number, rounded or cut at its own last digit."""
    short, full = _decimal(cell), None if "," in was else _decimal(was)
    if short is None or full is None:
        return False
    unit = Decimal(1).scaleb(int(short.as_tuple().exponent))
    cut = len(short.as_tuple().digits) >= 6 and abs(short) <= abs(full)
    return abs(full - short) < unit if cut else abs(full - short) <= unit / 2


def _decimal(cell: str) -> Decimal | None:
    """The cell's number, with its last point or comma taken as the decimal mark. None if it holds none."""
    whole, mark, rest = cell.replace(",", ".").rpartition(".")
    try:
        number = Decimal(re.sub(r"[.\s]", "", whole) + mark + rest)
    except InvalidOperation:
        return None
    return number if number.is_finite() and abs(number.adjusted()) <= 400 else None

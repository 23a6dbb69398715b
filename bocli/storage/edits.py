"""Tells a user's corrections from what a spreadsheet did on its own, by the file as bocli last wrote it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from bocli.errors import InputError
from bocli.reading.numbers import Notation, parse_boolean, parse_number, unguard, unmistakable
from bocli.reading.sheet import Row, Sheet
from bocli.storage.layout import Table
from bocli.trial import Status

# A spreadsheet shows at least six digits unless it turns to an exponent, or a format rounds whole columns.
_SIX_DIGITS = 5e-6
MANY_CELLS = 3

ENDED = tuple(status.value for status in Status if status.ended)


@dataclass
class Edits:
    """What a user, or their spreadsheet, did to the file.

    `notations` says how each column spells numbers, and `changed` names the cells that the user changed, by line.
    Trials are `deleted`, `undone` (set back to asked) or `restored` (newer than the editor's copy), and
    `columns` are put back. `typed` has the cells of each edited row as they were saved, by trial number.
    `formatted` names the columns that a number format rounded, and `regrouped` those that lost decimal points.
    """

    notations: Mapping[int, Notation] = field(default_factory=dict)
    changed: dict[int, set[str]] = field(default_factory=dict)
    deleted: list[int] = field(default_factory=list)
    undone: list[int] = field(default_factory=list)
    restored: list[int] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    typed: dict[int, Mapping[str, str]] = field(default_factory=dict)
    formatted: list[str] = field(default_factory=list)
    regrouped: set[str] = field(default_factory=set)

    @property
    def is_behind(self) -> bool:
        """Whether the file lacks something that bocli has put back."""
        return bool(self.restored or self.columns)


class _Rounding(NamedTuple):
    row: Row
    was: str
    has_run: bool


def is_exact_time(cell: str) -> bool:
    """Whether it is a time as bocli writes it, with its zone."""
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+[-+]\d\d:\d\d", cell))


def is_same(title: str, cell: str, was: str, notation: Notation) -> bool:
    """Whether the cell is what it `was`, as a spreadsheet may spell that."""
    if not cell or not was:
        return cell == was
    if title == "started":
        with suppress(ValueError):
            return not is_exact_time(cell) or datetime.fromisoformat(cell) == datetime.fromisoformat(was)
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


def undo_respelling(table: Table, written: Table, edits: Edits) -> dict[int, str]:
    """Puts back, in `table`, each cell that was only shortened or respelt, and notes the rest in `edits`.

    Returns the reason, by line, for each row that is cut short or in doubt.
    """
    sheet, now, earlier = table.sheet, table.columns, written.by_number()
    saved = [row.cells.copy() for row in sheet.rows]
    roundings: dict[str, list[_Rounding]] = defaultdict(list)
    reasons = {}
    for row in sheet.rows:
        if (old := earlier.get(table.number(row))) is None:
            edits.changed[row.line] = set(now)
            continue
        status = written.status(old)
        if (status in ENDED and table.status(row) == "asked") or (status, table.status(row)) == ("done", "partial"):
            edits.undone.append(table.number(row))
        try:
            for name, was in _differing(row, old.cells, now, written.columns):
                if _is_unedited(sheet, row, now[name], name, was, edits):
                    row.cells[now[name]] = was if name == "note" else unmistakable(was)
                elif rounds(table.cell(row, name), was):
                    roundings[name].append(_Rounding(row, was, status not in ("asked", "pending")))
                else:
                    edits.changed.setdefault(row.line, set()).add(name)
        except InputError as error:
            reasons[row.line] = error.message
    edits.formatted = _formatted(roundings, saved, now)
    for name, column in roundings.items():
        for row, was, _ in column:
            if name in edits.formatted:
                row.cells[now[name]] = unmistakable(was)
            else:
                edits.changed.setdefault(row.line, set()).add(name)
    return reasons


def _is_unedited(sheet: Sheet, row: Row, index: int, name: str, was: str, edits: Edits) -> bool:
    """Whether the cell still means what it `was`. Raises InputError where that cannot be told."""
    if index >= row.length:
        raise InputError("this row is cut short. Complete it, or delete it.", sheet.where(row.line))
    cell = row.cells[index].strip()
    is_respelt_time = name == "started" and was and cell and not is_exact_time(cell)
    if name == "trial" or is_respelt_time or _respelt(cell, was):
        return True
    if name == "note" or not _lost_its_point(cell, was):
        return False
    if sheet.separator != ";" and cell.count(".") == 1:
        return False
    if sheet.separator != ";" and "." not in cell:
        raise InputError(
            f"{name} was {was} and is now {cell}, as when a spreadsheet that is set to decimal commas reads it. "
            f"Write {was} again or, if the change is meant, {cell}.0.",
            sheet.where(row.line),
        )
    edits.regrouped.add(name)
    return True


def _formatted(roundings: Mapping[str, list[_Rounding]], saved: list[list[str]], now: Mapping[str, int]) -> list[str]:
    """The columns that a number format rounded.

    A format leaves no longer number in its column, whereas a user rounds a few rows, or points that are yet to run.
    """
    whole = []
    for name, column in roundings.items():
        digits, decimals = map(max, zip(*_lengths(each.row.cells[now[name]] for each in column), strict=True))
        if not any(more > digits and finer > decimals for more, finer in _lengths(row[now[name]] for row in saved)):
            whole.append(name)
    for name in whole:
        if len(roundings[name]) >= MANY_CELLS and any(cell.has_run for cell in roundings[name]):
            return whole
    return []


def _lengths(cells: Iterable[str]) -> Iterator[tuple[int, int]]:
    """The significant digits and the decimal places of each number."""
    numbers = (number.as_tuple() for number in map(_decimal, cells) if number is not None)
    return ((len(number.digits), -int(number.exponent)) for number in numbers)


def _differing(row: Row, old: list[str], now: dict[str, int], then: dict[str, int]) -> Iterator[tuple[str, str]]:
    """The name and the earlier text of each cell that differs.

    An unchanged `1.234` counts too, since it would be in doubt in a file that now has decimal commas.
    """
    for name, index in now.items():
        if name in then and (row.cells[index] != (was := old[then[name]]) or unmistakable(was) != was):
            yield name, was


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

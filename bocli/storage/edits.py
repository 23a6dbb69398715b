"""Tells a user's corrections from what a spreadsheet did on its own, by the file as bocli last wrote it."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation

from bocli.errors import InputError
from bocli.tables.cells import POINT, Notation
from bocli.tables.sheet import Row, Sheet

# A spreadsheet shows at least six digits unless it turns to an exponent, or a format rounds whole columns.
_SIX_DIGITS = 5e-6
_MANY_CELLS = 3


@dataclass
class Edits:
    """`changed` has the names of the cells that the user changed, by line. `notation` is the saved file's."""

    notation: Notation = POINT
    changed: dict[int, set[str]] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)


def undo_respelling(sheet: Sheet, written: Sheet, names: Collection[str], notation: Notation) -> Edits:
    """Puts back, in `sheet`, each cell that was only shortened or respelt."""
    now, then = sheet.columns(names), written.columns(names)
    if "trial" not in now or "trial" not in then:
        return Edits(notation)
    earlier = {row.cells[then["trial"]]: row.cells for row in written.rows}
    edits, roundings = Edits(notation), []
    for row in sheet.rows:
        old = earlier.pop(re.sub(r"^0+|[.,]0*$", "", row.cells[now["trial"]].strip()), None)
        if old is None:
            edits.changed[row.line] = set(now)
            continue
        for name, was in _differing(row, old, now, then):
            if now[name] >= row.length:
                message = "this row is cut short. Complete it, or delete it."
                raise InputError(message, sheet.where(row.line))
            cell = row.cells[now[name]].strip()
            redated = name == "started" and was and cell and not _is_exact_time(cell)
            if redated or _respelt(cell, was, sheet.separator):
                row.cells[now[name]] = _unmistakable(was)
            elif _rounds(cell, was):
                roundings.append((row, name, was))
            else:
                edits.changed.setdefault(row.line, set()).add(name)
    for row, name, was in roundings:
        if len(roundings) >= _MANY_CELLS:
            row.cells[now[name]] = _unmistakable(was)
        else:
            edits.changed.setdefault(row.line, set()).add(name)
    edits.deleted = list(earlier)
    return edits


def _differing(row: Row, old: list[str], now: dict[str, int], then: dict[str, int]) -> Iterator[tuple[str, str]]:
    """Also yields an unchanged `1.234`, which would be in doubt in a file that now has decimal commas."""
    for name, index in now.items():
        if name in then and (row.cells[index] != (was := old[then[name]]) or _unmistakable(was) != was):
            yield name, was


def _unmistakable(written: str) -> str:
    return f"{written}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", written) else written


def _is_exact_time(cell: str) -> bool:
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+[-+]\d\d:\d\d", cell))


def _respelt(cell: str, was: str, separator: str) -> bool:
    if cell == was.strip():
        return True
    if separator == ";" and re.fullmatch(r"-?[1-9]\d*\.\d{3,}", was) and cell.replace(".", "") == was.replace(".", ""):
        return True  # set to decimal commas, a spreadsheet takes the point of 1.234 for a thousands mark
    if not _rounds(cell, was):
        return False
    return "E" in cell or math.isclose(float(_decimal(cell) or 0), float(was), rel_tol=_SIX_DIGITS)


def _rounds(cell: str, was: str) -> bool:
    """Whether the cell is the earlier number, rounded or cut at its own last digit."""
    short, full = _decimal(cell), None if "," in was else _decimal(was)
    if short is None or full is None or abs(short.adjusted()) > 400:
        return False
    unit = Decimal(1).scaleb(int(short.as_tuple().exponent))
    cut = len(short.as_tuple().digits) >= 6 and abs(short) <= abs(full)
    return abs(full - short) <= (unit if cut else unit / 2)


def _decimal(cell: str) -> Decimal | None:
    """Of the last mark as the decimal one."""
    whole, mark, rest = cell.replace(",", ".").rpartition(".")
    try:
        number = Decimal(re.sub(r"[.\s]", "", whole) + mark + rest)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None

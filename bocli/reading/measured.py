"""Measured values in a user's table: a column of them, and perhaps their abscissae and standard deviations."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bocli.errors import InputError
from bocli.reading.numbers import Notation, parse_number
from bocli.reading.sheet import Row, Sheet, fold
from bocli.reading.user_files import BLANKS, left_lines, other_rows, read_sheet

MAX_POINTS = 100_000
TOO_MANY = f"measurements are limited to {MAX_POINTS:,} points in all. Thin them out, or average neighbouring ones."


@dataclass(frozen=True)
class Columns:
    """The numbers in some columns of a `file`, and the columns' `titles`, both by their keys in the config.

    `lines` has each row's line. `warnings` name the rows that hold no measurement.
    """

    file: str
    numbers: Mapping[str, list[float]]
    titles: Mapping[str, str]
    lines: list[int]
    warnings: list[str]


def read_columns(path: Path, wanted: Mapping[str, str | int], tab: str | None, labels: Sequence[str]) -> Columns:
    """The rows that have a value under the key `column`, and under `over` if that is wanted.

    A column is given by its title, or by its number from 1. If a column has just the `labels`, the rows come in
    their order. Raises InputError with the file and line.
    """
    names = [each for each in wanted.values() if isinstance(each, str)]
    sheet = read_sheet(path, names, tab) if names else _untitled(path, wanted, tab)
    indexes = {key: _index(sheet, column) for key, column in wanted.items()}
    if len(set(indexes.values())) < len(indexes):
        raise InputError(f"{' and '.join(wanted)} need a column each, but two of them name the same.", sheet.where())
    if sum(bool(row.cells[indexes["column"]]) for row in sheet.rows) > 1.01 * MAX_POINTS:  # some may be remarks
        raise InputError(TOO_MANY, sheet.where())
    others, notations = other_rows(sheet, indexes.values(), ()), sheet.notations(indexes.values())
    titles = {key: sheet.header[index] or f"column {index + 1}" for key, index in indexes.items()}
    numbers: dict[str, list[float]] = {key: [] for key in wanted}
    lines, left = [], {"commented out": sheet.comments} if sheet.comments else {}
    for row in _in_order(sheet.rows, labels):
        if row.line in others:
            left.setdefault(others[row.line], []).append(row.line)
            continue
        where = sheet.where(row.line)
        own = {key: _number(row.cells[at], notations[at], titles[key], where) for key, at in indexes.items()}
        if blank := [key for key in ("column", "over") if math.isnan(own.get(key, 0))]:
            left.setdefault(f"no value for {titles[blank[0]]}", []).append(row.line)
            continue
        lines.append(row.line)
        for key, number in own.items():
            numbers[key].append(number)
    if not lines:
        raise InputError(f"no row below the header has a value for {titles['column']}.", sheet.where())
    left.pop("units", None)
    return Columns(sheet.file, numbers, titles, lines, [f"{sheet.file}: {line}" for line in left_lines(left)])


def _in_order(rows: list[Row], labels: Sequence[str]) -> list[Row]:
    places = {fold(label): place for place, label in enumerate(labels)}
    for index in range(len(rows[0].cells) if rows and labels else 0):
        found = [places.get(fold(row.cells[index]), -1) for row in rows]
        if sorted(place for place in found if place >= 0) == list(range(len(labels))):
            return [row for _, row in sorted(zip(found, rows, strict=True))]
    return rows


def _untitled(path: Path, wanted: Mapping[str, str | int], tab: str | None) -> Sheet:
    """The table from the first row on that has numbers in these columns. Whatever stands above it is passed over."""
    sheet = read_sheet(path, [int(each) - 1 for each in wanted.values()], tab)
    rows = [Row(sheet.header_line, sheet.header, len(sheet.header)), *sheet.rows]
    is_unclear = len(wanted) == 1 and sheet.separator == "," and len(sheet.header) == 2
    if is_unclear and all(re.fullmatch(r"[-+]?\d+,\d*", ",".join(row.cells)) for row in rows):
        raise InputError("this could be two columns, or one with decimal commas. Give `column` a title.", sheet.where())
    return replace(sheet, header=[""] * len(sheet.header), rows=rows)


def _index(sheet: Sheet, column: str | int) -> int:
    if isinstance(column, int):
        if column > len(sheet.header):
            raise InputError(f"there is no column {column}: the table has {len(sheet.header)}.", sheet.where())
        return column - 1
    if column not in (found := sheet.columns([column])):
        raise sheet.missing(column)
    return found[column]


def _number(cell: str, notation: Notation, title: str, where: str) -> float:
    """The cell's number, or NaN if it is blank or shows an error such as #N/A."""
    try:
        number = math.nan if cell.strip() in BLANKS else parse_number(cell, notation)
    except InputError as error:
        raise InputError(f"{title}: {error.message}", where) from None
    if abs(number) > 1e150:
        raise InputError(f"{title}: '{cell.strip()[:40]}' is too large to be a measurement. Empty the cell.", where)
    return number

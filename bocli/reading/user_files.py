"""A user's file as a sheet, be it text or a workbook, and its rows that hold units, remarks or totals."""

import io
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from bocli.errors import InputError, did_you_mean
from bocli.reading.numbers import is_numeral, may_be_a_unit, unmistakable
from bocli.reading.sheet import (
    HEADER_SEARCH_LINES,
    Names,
    Record,
    Row,
    Sheet,
    first_header,
    folded,
    header_rank,
    joined,
    split_tables,
)
from bocli.reading.text import decode

BLANKS = {"", "-", "--", "–", "—"}
"""The cells that stand for no value."""
MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, SyntaxError, TypeError, ValueError, OSError)

_MOST_LINE_NUMBERS = 8
_LABEL = re.compile(
    r"\s*(?:(?:grand|overall|column) )?"
    r"(?:(?:sub[- ]?)?totals?|sum|mean|average|avg|median|min(?:imum)?|max(?:imum)?|count|variance|sd"
    r"|std|st(?:d|andard)?[. _]*(?:dev(?:iation)?|err(?:or)?)|Σ"
    r"|summe|gesamt|mittelwert|durchschnitt|somme|moyenne|suma|promedio|somm?a|m[eé]dia|totale|totaal|gemiddelde"
    r"|итого|сумма|среднее|合[計计]|平均)(?: of .*| value| ?\(.*\))?[:.\s]*",
    re.IGNORECASE,
)
_PARTIAL_TOTAL = re.compile(r"(?:grand |sub[- ]?)total", re.IGNORECASE)
_WORDS = re.compile(r"\W*(?:[^\W\d]{2}|$)")


def read_sheet(path: Path, names: Names, tab: str | None = None) -> Sheet:
    """The table whose header has most of `names`, joined with any like it. `tab` picks one of a workbook's sheets."""
    file = str(path)
    try:
        _limit_size(path.stat().st_size, file)
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}.", file) from None
    _limit_size(len(data), file)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook(data, file, names, tab)
    if tab is not None:
        raise InputError("only an .xlsx workbook has sheets to choose from.", file)
    _limit_rows(max(data.count(b"\n"), data.count(b"\r")) - data.endswith((b"\n", b"\r", b"\n\0")), file)
    text = decode(data)
    if "\0" in text:
        raise InputError("this is not a text table: it has NUL characters. Save it as CSV or .xlsx.", file)
    return Sheet.of_tables(text, file, names)


def _limit_size(size: int, file: str) -> None:
    if size > MAX_BYTES:
        raise InputError("a table is limited to 200 MB. Keep only the rows and columns that matter.", file)


def _limit_rows(count: int, file: str) -> None:
    if count > MAX_ROWS:
        raise InputError(f"a table is limited to {MAX_ROWS:,} rows. Keep only those that matter.", file)


def _limit_workbook(archive: zipfile.ZipFile, file: str) -> None:
    """Refuses a workbook that is too large, judged by its raw XML, since parsing a million rows takes a minute."""
    _limit_size(sum(part.file_size for part in archive.infolist()), file)
    for name in archive.namelist():
        _limit_rows(archive.read(name).count(b"</c></row>") - 1, file)


def _is_calculated(archive: zipfile.ZipFile) -> bool:
    """Whether the formulas have real results. A script saves 0 or nothing, and asks the spreadsheet to recalculate."""
    names = archive.namelist()
    if not any(b'fullCalcOnLoad="1"' in archive.read(name) for name in names if "workbook" in name):
        return True
    return any(re.search(rb"</f><v>(?!0?</v>)", archive.read(name)) for name in names)


def _read_workbook(data: bytes, file: str, names: Names, tab: str | None) -> Sheet:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no values
            _limit_workbook(archive := zipfile.ZipFile(io.BytesIO(data)), file)
            workbook = load_workbook(io.BytesIO(data), read_only=True, data_only=_is_calculated(archive))
            worksheet, header_line = _find_table(workbook.worksheets, file, names, tab)
            records = list(_records(worksheet, file))
            start = first_header([cells for _, cells in records[:header_line]], names)
            tables = split_tables(islice(records, start, None), names)
            return joined([Sheet.of_records(_with_margin(iter(table)), file) for table in tables])
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"this is not a readable workbook ({error}). Save it again as .xlsx or CSV.", file) from None


def _find_table(worksheets: list[Any], file: str, names: Names, tab: str | None) -> tuple[Any, int]:
    """The worksheet with the likeliest header, and that header's row number."""
    titles, wanted = [each.title for each in worksheets], folded(names)
    if tab is not None and tab not in titles:
        hint = did_you_mean(tab, titles) or f" The sheets are: {', '.join(titles)}."
        raise InputError(f"there is no sheet '{tab}'.{hint}", file)
    headers = []
    for worksheet in (each for each in worksheets if tab in (None, each.title)):
        worksheet.reset_dimensions()  # some programs record a wrong size, which would cut the table short
        top = islice(_records(worksheet, file), HEADER_SEARCH_LINES)
        if ranks := [(header_rank(cells, wanted), -line) for line, cells in top if cells]:
            headers.append((*max(ranks), worksheet))
    if not headers:
        raise InputError("the workbook is empty. It needs a header row with the columns' names.", file)
    rank, line, worksheet = max(headers, key=lambda header: header[0])
    if rank[0] and len(rivals := [each.title for other, _, each in headers if other == rank]) > 1:
        raise InputError(
            f"the sheets {', '.join(rivals)} all have these columns. Choose one with --sheet, or `sheet` in a config.",
            file,
        )
    return worksheet, -line


def _records(worksheet: Any, file: str) -> Iterator[Record]:
    width = 0
    for line, values in enumerate(worksheet.iter_rows(values_only=True), 1):
        cells = [_text(value) for value in values]
        width = max(width, len(cells))
        if any(cells):
            _limit_rows(line - 1, file)
        yield line, cells + [""] * (width - len(cells))


def _with_margin(records: Iterator[Record]) -> Iterator[Record]:
    """The records, with whatever stands to the right of the header's last cell joined into one untitled column."""
    line, header = next(records)
    yield line, [*header, ""]
    for line, cells in records:
        yield line, [*cells[: len(header)], " ".join(cells[len(header) :]).strip()]


def _text(value: object) -> str:
    if isinstance(value, float):
        return unmistakable(str(value))
    return "" if value is None else str(value)


def other_rows(sheet: Sheet, numeric: Collection[int], choices: Collection[int]) -> dict[int, str]:
    """What each such row is, by line. `numeric` and `choices` are the columns being read."""
    found: dict[int, str] = {}
    for rows in sheet.tables():
        if len(sheet.header) > 1:
            found |= {row.line: "only text" for row in rows if _is_remark(row, choices)}
        if len(rows) > 1 and _is_units(rows[0], numeric):
            found[rows[0].line] = "units"
        rows = [row for row in rows if row.line not in found and any(row.cells[index].strip() for index in numeric)]
        found |= {row.line: "a summary of the others" for row in _labelled(sheet.header, rows, choices)}
    return found


def left_lines(left: Mapping[str, Sequence[int]]) -> Iterator[str]:
    """A line for each reason that rows were left out for. `left` has their line numbers."""
    for reason, lines in left.items():
        numbers = ", ".join(map(str, lines[:_MOST_LINE_NUMBERS]))
        more = " and more" if len(lines) > _MOST_LINE_NUMBERS else ""
        yield f"Left {len(lines)} row{'s' * (len(lines) > 1)}: {reason}, at line {numbers}{more}."


def _is_units(row: Row, numeric: Collection[int]) -> bool:
    """Whether the row gives the columns' units. A single word is one only in a row that has no number at all."""
    cells = [row.cells[index] for index in numeric]
    return any(cells) and all(map(may_be_a_unit, cells)) and (len(cells) > 1 or not any(map(is_numeral, row.cells)))


def _is_remark(row: Row, choices: Collection[int]) -> bool:
    """Whether the row is a heading, a footnote or a rule: text in a single cell, which is no choice."""
    if row.cells.count("") != len(row.cells) - 1:
        return False
    index, cell = next(pair for pair in enumerate(row.cells) if pair[1])
    return bool(_WORDS.match(cell)) and (index not in choices or ": " in cell)


def _labelled(header: Sequence[str], rows: Sequence[Row], choices: Collection[int]) -> Iterator[Row]:
    """The rows labelled `mean`, `total` and the like.

    Such a word may be a column's data, so it counts only among run numbers, or if each occurs once at the end.
    """
    margins = [index for index, title in enumerate(header) if not title]
    columns: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        first = next(index for index, cell in enumerate(row.cells) if cell.strip())
        for index in {first, *margins}:
            if _LABEL.fullmatch(cell := row.cells[index]) and (index not in choices or "total" in cell.lower()):
                columns[index].append(row)
    for index, labelled in columns.items():
        lines = {row.line for row in labelled}
        others = [row for row in rows if row.line not in lines]
        distinct = len({row.cells[index] for row in labelled}) == len(labelled)
        are_last = others and distinct and others[-1].line < min(lines)
        has_subtotals = any(_PARTIAL_TOTAL.search(row.cells[index]) for row in labelled)
        if others and (are_last or has_subtotals or all(is_numeral(row.cells[index]) for row in others)):
            yield from labelled

"""A table with a header, as a spreadsheet or another optimizer saves it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Self

from bocli.errors import InputError, did_you_mean
from bocli.tables.cells import Notation, is_unit, unguard

HEADER_SEARCH_LINES = 100
MAX_COLUMNS = 20_000
_SEPARATORS = (",", ";", "\t", "|", " ")
_LONGEST_HEADER = 100_000
_SPLIT_NUMBER = re.compile(r"(?:^|,)-?\d+,\d+,")  # perhaps a decimal comma without quotes


class Row(NamedTuple):
    """`cells` is as long as the header; `length` is how many the line had."""

    line: int
    cells: list[str]
    length: int


@dataclass(frozen=True)
class Sheet:
    """`comments` are the lines of rows that are commented out."""

    file: str
    header: list[str]
    header_line: int
    rows: list[Row]
    separator: str = ","
    comments: list[int] = field(default_factory=list)

    @classmethod
    def of_text(cls, text: str, file: str, names: Collection[str]) -> Self:
        """The header is the line, and the separator the one, that show most of `names`."""
        stream = io.StringIO(text, newline="")
        lines = [line[:_LONGEST_HEADER] for line in islice(stream, HEADER_SEARCH_LINES)]
        if not text.strip():
            raise InputError("the file is empty. It needs a header row with the columns' names.", f"{file}:1")
        guesses = [(separator, index) for separator in _SEPARATORS for index in range(len(lines))]
        wanted = {fold(name) for name in names}
        separator, index = max(guesses, key=lambda guess: _rank(lines[guess[1] :], guess[0], wanted))
        if len(_split(lines[index:], separator)) == 1:
            separator = "\t"  # in a single column, a comma is a decimal one
        stream.seek(0)
        return cls.of_records(_records(islice(stream, index, None), separator, file, index), file, separator)

    @classmethod
    def of_records(cls, records: Iterator[tuple[int, list[str]]], file: str, separator: str = ",") -> Self:
        """From each line's number and cells, the header first. Blank rows, comments and repeated headers go."""
        header_line, header = next(records)
        if len(header) > MAX_COLUMNS:
            raise InputError(f"a table is limited to {MAX_COLUMNS:,} columns.", f"{file}:{header_line}")
        width, rows, comments = len(header), list[Row](), list[int]()
        for line, cells in records:
            if not "".join(cells).strip() or cells == header:
                continue
            if _is_comment(cells, separator):
                comments += [line] * (len(cells) >= width and any(cells[1:]))
                continue
            length, usual = len(cells), rows[0].length if rows else 0
            if length != width:
                shifted = separator == "," and length > width == usual and _SPLIT_NUMBER.search(",".join(cells))
                if "".join(cells[width:]).strip() or separator == " " or shifted:
                    hint = " Put quotes around a cell that has a comma in it." * (separator == "," and length > width)
                    raise InputError(f"this row has {length} cells, but the header {width}.{hint}", f"{file}:{line}")
                cells = cells[:width] + [""] * (width - length)
            rows.append(Row(line, cells, length))
        return cls(file, [unguard(name.strip()) for name in header], header_line, rows, separator, comments)

    def where(self, line: int | None = None) -> str:
        return f"{self.file}:{line or self.header_line}"

    def columns(self, names: Collection[str]) -> dict[str, int]:
        """The index of each name that is there: spelt exactly, or else apart from case and spacing."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for index, title in enumerate(self.header):
            exact.setdefault(title, []).append(index)
            if title not in names:
                loose.setdefault(fold(title), []).append(index)
        found: dict[str, int] = {}
        for name in names:
            indexes = exact.get(name) or loose.get(fold(name), [])
            if len(indexes) > 1 or (indexes and indexes[0] in found.values()):
                raise InputError(f"it is unclear which column is '{name}'. Give each a name of its own.", self.where())
            if indexes:
                found[name] = indexes[0]
        return found

    def missing(self, name: str, advice: str = "") -> InputError:
        """The error for a column that must be there."""
        titles = [title[:40] for title in self.header[:50] if title]
        hint = did_you_mean(name, titles) or f" The columns are: {', '.join(titles)}."
        return InputError(f"there is no column '{name}'.{hint} {advice}".strip(), self.where())

    def notations(self, indexes: Iterable[int]) -> dict[int, Notation]:
        """How each of these numeric columns spells a decimal point."""
        columns = {index: [row.cells[index] for row in self.rows] for index in indexes}
        return Notation.of_columns(columns, self.separator)

    def has_units_row(self, numeric: Iterable[int]) -> bool:
        """Whether the first row only gives the units of these columns."""
        cells = [self.rows[0].cells[index] for index in numeric] if len(self.rows) > 1 else []
        return len(cells) > 1 and any(cells) and all(map(is_unit, cells))


def fold(title: str) -> str:
    """What is left of a name when case, spacing and a header's leading % or # do not count."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", title).casefold()).lstrip("%#' ").strip()


def header_rank(cells: Sequence[str], wanted: Collection[str]) -> tuple[int, int]:
    """Higher for a likelier header: by the folded names that it has or, if it has none, by its width."""
    matches = len({fold(cell) for cell in set(cells)}.intersection(wanted))
    return matches, 0 if matches else sum(bool(cell.strip()) for cell in cells)


def _rank(lines: list[str], separator: str, wanted: Collection[str]) -> tuple[int, int]:
    if separator == " " and re.search("[,;|]", lines[0]):
        return 0, 0
    matches, width = header_rank(_split(lines, separator), wanted)
    return matches, min(width, 2) if separator == " " else width


def _split(lines: list[str], separator: str) -> list[str]:
    """The first row, in which a quoted title may be wrapped over lines."""
    if separator == " ":
        return _words(lines[0])
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _words(line: str) -> list[str]:
    """Text may stand in quotes, as R writes it."""
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"(?!\S)|(\S+)', line)]


def _records(lines: Iterator[str], separator: str, file: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    if separator == " ":
        header = next(lines).lstrip().lstrip("%#")
        yield skipped + 1, _words(header)
        yield from enumerate(map(_words, lines), skipped + 2)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"this row cannot be read ({error}). Check its quotes.", f"{file}:{line}") from None


def _is_comment(cells: list[str], separator: str) -> bool:
    first = cells[0].lstrip()
    return first.startswith("#") and (separator == " " or first.startswith("# ") or not "".join(cells[1:]).strip())

"""A table with a header, as a spreadsheet or another optimizer saves it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import NamedTuple, Self

from bocli.errors import InputError, did_you_mean
from bocli.reading.numbers import Notation, is_numeral, unguard

HEADER_SEARCH_LINES = 100
_MAX_COLUMNS = 20_000
_SEPARATORS = (",", ";", "\t", "|", " ")
_LONGEST_HEADER = 100_000
_WITHOUT_NUMBERS = str.maketrans("", "", "0123456789+-.eE\r\n" + "".join(_SEPARATORS))
_OTHER_SEPARATOR = re.compile(r"\d[ \"]*[;\t|]|[;|][ \"]*[-+]?\d")
_SPLIT_NUMBER = re.compile(r"(?:^|,)-?\d+,\d+,")  # perhaps a decimal comma without quotes

Record = tuple[int, list[str]]
"""The number of a line, and its cells."""
Names = Collection[str | int]
"""The columns that are looked for, by title or else by index. A row with numbers at those indexes begins the table."""


class Row(NamedTuple):
    """One row of a sheet. `cells` is as long as the header, and `length` is how many cells the line had."""

    line: int
    cells: list[str]
    length: int


@dataclass(frozen=True)
class Sheet:
    """A header and its rows. `comments` are the line numbers of rows that are commented out.

    Where a file has several tables, `breaks` has the index of the first row of each later one.
    """

    file: str
    header: list[str]
    header_line: int
    rows: list[Row]
    separator: str = ","
    comments: list[int] = field(default_factory=list)
    breaks: list[int] = field(default_factory=list)

    @classmethod
    def of_text(cls, text: str, file: str, names: Names) -> Self:
        """The table in a text. Its header line and its separator are those that show most of `names`."""
        lines, separator, index = _find_header(text, file, names)
        return cls.of_records(_records(islice(lines, index, None), separator, file, index), file, separator)

    @classmethod
    def of_tables(cls, text: str, file: str, names: Names) -> "Sheet":
        """As `of_text`, for a text that may have several tables, one below the other."""
        lines, separator, index = _find_header(text, file, names)
        top = [_split([line[:_LONGEST_HEADER]], separator) for line in lines[:index]]
        index = first_header([*top, _split(lines[index : index + HEADER_SEARCH_LINES], separator)], names)
        tables = split_tables(_records(islice(lines, index, None), separator, file, index), names, separator)
        return joined([cls.of_records(iter(records), file, separator) for records in tables])

    @classmethod
    def of_records(cls, records: Iterator[Record], file: str, separator: str = ",") -> Self:
        """The table in numbered lists of cells, header first, without blank rows, comments or repeated headers."""
        header_line, header = next(records)
        if len(header) > _MAX_COLUMNS:
            raise InputError(f"a table is limited to {_MAX_COLUMNS:,} columns.", f"{file}:{header_line}")
        width, rows, comments = len(header), list[Row](), list[int]()
        for line, cells in records:
            if not "".join(cells).strip() or cells == header:
                continue
            if _is_comment(cells, separator):
                if len(cells) >= width and any(cells[1:]):
                    comments.append(line)
                continue
            length, usual = len(cells), rows[0].length if rows else 0
            if length != width:
                shifted = separator == "," and length > width == usual and _SPLIT_NUMBER.search(",".join(cells))
                if "".join(cells[width:]).strip() or separator == " " or shifted:
                    message = f"this row has {length} cells, but the header {width}."
                    if separator == "," and length > width:
                        message += " Put quotes around a cell that has a comma in it."
                    raise InputError(message, f"{file}:{line}")
                cells = cells[:width] + [""] * (width - length)
            rows.append(Row(line, cells, length))
        return cls(file, [unguard(name.strip()) for name in header], header_line, rows, separator, comments)

    def where(self, line: int | None = None) -> str:
        """`file:line`, of the header by default."""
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
        if 2 * sum(map(is_numeral, titles)) > len(titles):
            message = f"the table has no header, only numbers. Add a first line that names the columns, '{name}' too."
            return InputError(message, self.where())
        hint = did_you_mean(name, titles) or f" The columns are: {', '.join(titles)}."
        return InputError(f"there is no column '{name}'.{hint} {advice}".strip(), self.where())

    def notations(self, indexes: Iterable[int]) -> dict[int, Notation]:
        """How each of these numeric columns spells a decimal point."""
        columns = {index: [row.cells[index] for row in self.rows] for index in indexes}
        return Notation.of_columns(columns, self.separator)

    def tables(self) -> Iterator[list[Row]]:
        """The rows of each table."""
        return (self.rows[start:end] for start, end in pairwise([0, *self.breaks, len(self.rows)]))


def first_header(top: Sequence[list[str]], names: Names) -> int:
    """The index of the first table's header, among the rows down to the likeliest header."""
    wanted = folded(names)
    fewest = _fewest_names(top[-1], wanted)
    for index, cells in enumerate(top[:-1]):
        below = top[index + 1 : min(index + 3, len(top) - 1)]  # the first may be a row of units
        has_rows = any(len(row) >= len(cells) and any(map(is_numeral, row)) for row in below)
        if has_rows and _is_header(cells, wanted, fewest) and not cells[0].lstrip().startswith("#"):
            return index
    first, numbered = len(top) - 1, [each for each in wanted if isinstance(each, int)]
    while first and header_rank(top[first - 1], numbered)[0]:  # it may be a row with a typo
        first -= 1
    return first


def split_tables(records: Iterator[Record], names: Names, separator: str = ",") -> list[list[Record]]:
    """The records of each table, header first. The title above a later header belongs to none."""
    tables, wanted = [[next(records)]], folded(names)
    fewest = _fewest_names(tables[0][0][1], wanted)
    for line, cells in records:
        if _is_header(cells, wanted, fewest) and not _is_comment(cells, separator):
            while len(tables[-1]) > 1 and _is_title(tables[-1][-1][1], tables[-1][0][1], separator):
                tables[-1].pop()
            tables.append([])
        tables[-1].append((line, cells))
    return tables


def joined(sheets: Sequence[Sheet]) -> Sheet:
    """The tables as one, whose columns are matched by title. A row is blank in the columns that its table lacks."""
    if len(sheets) == 1:
        return sheets[0]
    header, rows, breaks = list[str](), list[Row](), list[int]()
    places = [_place(sheet.header, header) for sheet in sheets]
    for sheet, indexes in zip(sheets, places, strict=True):
        breaks.append(len(rows))
        for row in sheet.rows:
            cells = dict(zip(indexes, row.cells, strict=True))
            length = min(indexes[row.length :], default=len(header))
            rows.append(Row(row.line, [cells.get(index, "") for index in range(len(header))], length))
    comments = [line for sheet in sheets for line in sheet.comments]
    return replace(sheets[0], header=header, rows=rows, comments=comments, breaks=breaks[1:])


def _place(titles: Sequence[str], header: list[str]) -> list[int]:
    """The index of each title in `header`, which gains those that it lacks."""
    free: dict[str, list[int]] = {}
    for index, title in enumerate(header):
        free.setdefault(title if title in titles else fold(title), []).append(index)
    indexes = []
    for title in titles:
        if same := free.get(title) or (fold(title) not in titles and free.get(fold(title))):
            indexes.append(same.pop(0))
        else:
            indexes.append(len(header))
            header.append(title)
    return indexes


def _fewest_names(header: Sequence[str], wanted: Names) -> int:
    """How many wanted names the header of another table must have."""
    return 2 if header_rank(header, wanted)[0] > 1 else 1


def _is_header(cells: Sequence[str], wanted: Names, fewest: int) -> bool:
    return not any(map(is_numeral, cells)) and header_rank(cells, wanted)[0] >= fewest


def _is_title(cells: list[str], header: list[str], separator: str) -> bool:
    """Whether the line is blank, or is shorter than the header and begins with words."""
    if not "".join(cells).strip():
        return True
    is_short = len(cells) < len(header) if separator == " " else len(cells) == 1 < len(header)
    return is_short and not is_numeral(cells[0])


def _find_header(text: str, file: str, names: Names) -> tuple[list[str], str, int]:
    """The text's lines, and the separator and the index of the line that show most of `names`."""
    if not text.strip():
        raise InputError("the file is empty. It needs a header row with the columns' names.", f"{file}:1")
    lines = list(io.StringIO(text, newline=""))
    top = [line[:_LONGEST_HEADER] for line in lines[:HEADER_SEARCH_LINES]]
    separator, index = _likeliest_header(top, folded(names))
    if len(_split(top[index:], separator)) == 1:
        separator = "\t"  # in a single column, a comma is a decimal one
    return lines, separator, index


def _likeliest_header(top: list[str], wanted: Names) -> tuple[str, int]:
    """The separator and the index of the line that rank highest. Of equals, the first separator and line win.

    Folding every cell of a wide table is slow, so a line is passed over if it cannot have as many names as one above.
    Each name needs a character that a row of numbers lacks, unless the name is like `e` or `1`.
    """
    like_numbers = sum(not str(name).translate(_WITHOUT_NUMBERS) for name in wanted)
    most, ranks = 0, {}
    for index, line in enumerate(top):
        may_go_on = '"' in line  # a quoted title may span lines
        if may_go_on or like_numbers + len(line.translate(_WITHOUT_NUMBERS)) >= most:
            for separator in _SEPARATORS:
                rank = ranks[separator, index] = _rank(top[index:], separator, wanted)
                most = max(most, rank[0])
    return max(ranks, key=lambda guess: (ranks[guess], -_SEPARATORS.index(guess[0]), -guess[1]))


def fold(title: str) -> str:
    """The title in a form for comparing, in which case, spacing and a leading % or # do not count.

    A unit does count, unlike in `headings.columns_named`: a user's `length (mm)` need not be the parameter `length`.
    """
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", title).casefold()).lstrip("%#' ").strip()


def folded(names: Names) -> Names:
    return {fold(name) if isinstance(name, str) else name for name in names}


def header_rank(cells: Sequence[str], wanted: Names) -> tuple[int, int]:
    """A rank that is higher for a likelier header: how many wanted names it has or, if none, how many cells."""
    matches = len({fold(cell) for cell in set(cells)}.intersection(wanted))
    matches += sum(isinstance(at, int) and at < len(cells) and is_numeral(cells[at]) for at in wanted)
    return matches, 0 if matches else sum(bool(cell.strip()) for cell in cells)


def _rank(lines: list[str], separator: str, wanted: Names) -> tuple[int, int]:
    if separator == " " and re.search("[,;|]", lines[0]):
        return 0, 0
    if separator == "," and any(isinstance(each, int) for each in wanted) and _OTHER_SEPARATOR.search(lines[0]):
        return 0, 0  # the commas are decimal ones
    matches, width = header_rank(_split(lines, separator), wanted)
    return matches, min(width, 2) if separator == " " else width


def _split(lines: list[str], separator: str) -> list[str]:
    """The cells of the first row, in which a quoted title may span lines."""
    if separator == " ":
        return _words(lines[0])
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _words(line: str) -> list[str]:
    """The cells of a line that has spaces between them. Text may stand in quotes, as R writes it."""
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"(?!\S)|(\S+)', line)]


def _records(lines: Iterator[str], separator: str, file: str, skipped: int) -> Iterator[Record]:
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

"""A hidden file of the row versions that bocli has replaced, by which a stale copy of trials.csv is known.

Each write of trials.csv appends one line of JSON:

    digest    of the file as it was written
    columns   the titles that it added
    new       the numbers of the rows that it added
    was       for each row that it changed, the cells that it replaced; for each that it removed, all of them
    typed     for each row that the user had edited, the cells as the user saved them
"""

import csv
import json
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from bocli.reading.numbers import unguard
from bocli.storage.layout import trial_number

Cells = Mapping[str, str]
"""Some cells of one row, by title."""


@dataclass(frozen=True, slots=True)
class Version:
    """A row as it stood from the write `since` up to the write `until`. A user's own version has `since` 0."""

    cells: Cells
    since: int
    until: int = sys.maxsize


class Journal:
    """The writes so far, numbered from 1. A line that is damaged is passed over."""

    def __init__(self, data: bytes) -> None:
        self._digest: object = None
        self._columns: dict[str, int] = {}
        self._added: dict[int, int] = {}
        self._replaced: dict[int, list[tuple[int, Cells]]] = defaultdict(list)
        self._typed: dict[int, list[Version]] = defaultdict(list)
        for write, line in enumerate(data.splitlines(), 1):
            with suppress(ValueError, TypeError, AttributeError):
                self._take(write, json.loads(line))

    def _take(self, write: int, entry: dict[str, object]) -> None:
        self._digest = entry.get("digest")
        self._columns |= dict.fromkeys(map(str, _items(entry, "columns")), write)
        for number in map(int, _items(entry, "new")):
            self._added[number] = write
            self._replaced.pop(number, None)  # the number was another trial's
            self._typed.pop(number, None)
        for number, cells in _rows_in(entry, "was"):
            self._replaced[number].append((write, cells))
        for number, cells in _rows_in(entry, "typed"):
            self._typed[number].append(Version(cells, 0, write))

    def ends_with(self, data: bytes) -> bool:
        """Whether these are the bytes of the latest write, which the hidden copy may not show yet."""
        return self._digest == _digest(data)

    def column_added(self, title: str) -> int:
        """The write that added a column, or 0 if it is older than the journal."""
        return self._columns.get(title, 0)

    def row_added(self, number: int) -> int:
        return self._added.get(number, 0)

    def first_typed(self, number: int) -> Version | None:
        """The row as the user saved it, if the user added it and gave it its number."""
        return next((each for each in self._typed.get(number, ()) if each.until == self.row_added(number)), None)

    def versions(self, number: int, latest: Cells) -> list[Version]:
        """The versions of a row, newest first. `latest` is what bocli last wrote, and is empty for a removed row."""
        versions, until = [], sys.maxsize
        for write, cells in reversed(self._replaced.get(number, ())):
            versions.append(Version(latest, write, until))
            latest, until = {**latest, **cells}, write
        versions.append(Version(latest, self.row_added(number), until))
        return sorted([*self._typed.get(number, ()), *versions], key=lambda each: -each.until)


def entry(old: bytes, new: bytes, saved: bytes, typed: Mapping[int, Cells]) -> bytes:
    """The line for a write that turns the hidden copy from `old` to `new`, and trials.csv to `saved`.

    Only the rows that differ are parsed.
    """
    (old_header, *old_lines), (new_header, *new_lines) = _records(old), _records(new)
    if old_header == new_header:
        common = set(old_lines).intersection(new_lines)
        old_lines, new_lines = ([line for line in lines if line not in common] for lines in (old_lines, new_lines))
    (old_titles, before), (new_titles, after) = _parse(old_header, old_lines), _parse(new_header, new_lines)
    was = {}
    for number, cells in before.items():
        now = dict(zip(new_titles, after.get(number, ()), strict=False))
        pairs = zip(old_titles, cells, strict=False)
        if replaced := {title: cell for title, cell in pairs if title and cell != now.get(title, "")}:
            was[number] = replaced
    parts = {
        "digest": _digest(saved),
        "columns": [title for title in new_titles if title not in old_titles],
        "new": [number for number in after if number not in before],
        "was": was,
        "typed": typed,
    }
    # The line break comes first, so that a line that a crash cut off does not spoil the next.
    return b"\n" + json.dumps({key: part for key, part in parts.items() if part}, separators=(",", ":")).encode()


def _records(data: bytes) -> list[bytes]:
    """The rows of a file that bocli wrote, header first. A quoted cell may hold line breaks."""
    lines = data.removesuffix(b"\n").split(b"\n")
    if b'"' not in data:
        return lines
    records, is_open = list[bytes](), False
    for line in lines:
        records.append(records.pop() + b"\n" + line if is_open else line)
        is_open ^= line.count(b'"') % 2 == 1
    return records


def _parse(header: bytes, lines: Iterable[bytes]) -> tuple[list[str], dict[int, list[str]]]:
    """The titles, and the rows by trial number."""
    with suppress(csv.Error):
        titles, *rows = csv.reader(line.decode(errors="replace") for line in (header, *lines))
        return [unguard(title) for title in titles], {trial_number(cells[0]): cells for cells in rows if cells}
    return [], {}


def _items(entry: dict[str, object], key: str) -> list[str]:
    items = entry.get(key)
    return items if isinstance(items, list) else []


def _rows_in(entry: dict[str, object], key: str) -> Iterator[tuple[int, Cells]]:
    rows = entry.get(key)
    for number, cells in rows.items() if isinstance(rows, dict) else ():
        yield int(number), {title: str(cell) for title, cell in cells.items()}


def _digest(data: bytes) -> str:
    return f"{len(data)}-{zlib.crc32(data):08x}"

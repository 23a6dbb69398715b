"""Brings a saved trials.csv up to date, since an editor may have opened it before bocli's latest writes.

Each saved row is compared with its versions in the journal. The likest is the one that the user started from: a cell
that differs from it is the user's edit, and any other takes what bocli last wrote. A version counts only if the editor
can have seen it. So in a file that shows a later write, an earlier value is one that the user has typed back.

The journal is a hidden file, to which each write of trials.csv appends one line of JSON:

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
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bocli.errors import InputError
from bocli.problem.given import parse_value
from bocli.problem.parameters import Choice, Parameter
from bocli.problem.problem import Problem
from bocli.reading.numbers import POINT, Notation, unguard, unmistakable
from bocli.storage.respelling import MANY_CELLS, is_same, rounds
from bocli.storage.rows import Cells, Row, Table, shown, trial_number
from bocli.trial import PROVENANCE_COLUMNS, Status

MEANT = "!"
"""After an earlier value, it says that the user means that value."""

ENDED = tuple(status.value for status in Status if status.ended)
_NOT_COMPARED = ("", "trial", *PROVENANCE_COLUMNS)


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


def journal_entry(old: bytes, new: bytes, saved: bytes, typed: Mapping[int, Cells]) -> bytes:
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


@dataclass(frozen=True)
class CaughtUp:
    """A saved table whose stale cells are up to date, and what it still lacks. Trials are given by number.

    `updated` trials had such cells. The `newest` ones are missing at the table's end, and a `displaced` one had its
    number taken by a row of the user's own, which has lost it. `columns` are the titles that must come back.
    `typed` has each edited row as it was saved, and `returned` what bocli wrote in a deleted row that is back.
    """

    table: Table
    updated: Sequence[int] = ()
    newest: Sequence[int] = ()
    displaced: Sequence[int] = ()
    columns: Sequence[str] = ()
    typed: Mapping[int, Cells] = field(default_factory=dict)
    returned: Mapping[int, Cells] = field(default_factory=dict)


class _Saved(NamedTuple):
    """A saved row whose number bocli has written, the cells of it that count, and its versions, newest first."""

    row: Row
    cells: Cells
    versions: list[Version]


@dataclass(frozen=True)
class _Comparison:
    """Compares saved cells with a version's, however a spreadsheet spells them.

    `values` has the titles of bocli's cells but for the note, and `formatted` those that a number format has rounded.
    """

    parameters: Mapping[str, Parameter]
    notations: Mapping[str, Notation]
    values: Collection[str]
    formatted: Collection[str] = ()

    def same(self, title: str, saved: Cells, version: Cells) -> bool:
        """Whether the saved cell is the version's. A column that is absent agrees."""
        cell, was = saved.get(title, ""), version.get(title, "").strip()
        if cell == was or title not in saved:
            return True
        notation = self.notations.get(title, POINT)
        if isinstance(parameter := self.parameters.get(title), Choice):
            with suppress(InputError):
                return parse_value(parameter, cell, notation) == parse_value(parameter, was)
        return is_same(title, cell, was, notation) or (title in self.formatted and rounds(cell, was))

    def differing(self, titles: Iterable[str], saved: Cells, version: Cells) -> list[str]:
        unequal = (title for title in titles if saved.get(title) != version.get(title))
        return [title for title in unequal if not self.same(title, saved, version)]

    def is_one_trial(self, saved: Cells, version: Cells) -> bool:
        """Whether they agree in two of the point, the origin and the times."""
        groups = (self.parameters.keys() & version.keys(), ["origin"], ["started", "seconds"])
        return sum(not self.differing(titles, saved, version) for titles in groups) >= 2


def catch_up(table: Table, written: Table, journal: Journal, problem: Problem) -> CaughtUp:
    """Changes the saved `table` so that its rows differ from the `written` ones only by the user's edits."""
    titles = [title for title in dict.fromkeys(map(shown, table.titles)) if title not in _NOT_COMPARED]
    numbered = {row.number: {title: row.cells[title].strip() for title in titles} for row in table.rows if row.number}
    saved = {
        number: _Saved(row, numbered[number], journal.versions(number, written.by_number[number].cells))
        for number, row in table.by_number.items()
        if number in written.by_number
    }
    parameters = {each.name: each for each in problem.parameters}
    compare = _Comparison(parameters, table.notations, set(titles).intersection(table.own) - {"note"})
    compare = replace(compare, formatted=_formatted_columns(compare, saved.values()))

    genuine = {number: each for number, each in saved.items() if _is_genuine(compare, each, written.by_number[number])}
    opened = max((_write_shown(compare, each, journal) for each in genuine.values()), default=0)
    bases = {number: _base(compare, each, opened) for number, each in genuine.items()}
    last = max((number for number, base in bases.items() if base is not journal.first_typed(number)), default=0)

    unknown = {number: cells for number, cells in numbered.items() if number not in saved}
    rows, typed, updated, displaced = {}, dict[int, Cells](unknown), [], []
    for number, each in saved.items():
        base = bases.get(number, each.versions[0]).cells
        if (number > last and number not in genuine) or _is_another_run(compare, each, base):
            rows[number] = _as_new(each.row)
            displaced.append(number)
            continue
        if edited := compare.differing(each.cells, each.cells, base):
            typed[number] = each.cells
        rows[number], was_behind = _merged(compare, each, base, edited)
        if was_behind:
            updated.append(number)
    return CaughtUp(
        replace(table, rows=[rows.get(row.number, row) for row in table.rows]),
        updated,
        [number for number in written.by_number if number > last and number not in saved],
        displaced,
        _lacking_columns(table, written, parameters, journal, opened),
        typed,
        dict(_returned(compare, unknown, journal)),
    )


def _formatted_columns(compare: _Comparison, saved: Iterable[_Saved]) -> set[str]:
    """The columns in which many numbers are rounded, as by a number format."""
    counts = Counter(
        title
        for _, cells, versions in saved
        for title in compare.values
        if cells[title] != versions[0].cells.get(title)
        and not any(compare.same(title, cells, each.cells) for each in versions)
        and any(rounds(cells[title], each.cells.get(title, "")) for each in versions)
    )
    return {title for title, count in counts.items() if count >= MANY_CELLS}


def _is_genuine(compare: _Comparison, saved: _Saved, latest: Row) -> bool:
    """Whether it is the trial's row or a piece of it, and not one that the user typed or copied."""
    if any(compare.is_one_trial(saved.cells, each.cells) for each in saved.versions):
        return True
    return ",".join(latest.cells.values()).startswith(",".join(saved.row.cells.values()).rstrip(","))


def _write_shown(compare: _Comparison, saved: _Saved, journal: Journal) -> int:
    """A write that the editor must have seen, to have this row."""
    added = 0 if journal.first_typed(saved.row.number) else journal.row_added(saved.row.number)
    equal = (each.since for each in saved.versions if not compare.differing(compare.values, saved.cells, each.cells))
    return max(added, min(equal, default=0))


def _base(compare: _Comparison, saved: _Saved, opened: int) -> Version:
    """The version that the user started from, in a file that shows the write `opened`.

    Nobody types a run's times, or a status that says to wait.
    """
    cells, latest = saved.cells, saved.versions[0]
    versions = [each for each in saved.versions if each.until > opened]
    status = saved.row.status
    if status == "running" and not any(compare.same("started", cells, each.cells) for each in versions):
        versions = [latest]  # a later attempt than any that is known
    for title in ("started", "seconds", "status") if status in ("asked", "running") else ("started", "seconds"):
        if cells.get(title):
            versions = [each for each in versions if compare.same(title, cells, each.cells)] or versions
    base = min(versions, key=lambda each: len(compare.differing(cells, cells, each.cells)))
    if status == "running" and base is latest and latest.cells["status"] in ENDED:  # older than the journal
        waiting = {title: cell for title, cell in cells.items() if not cell or title in ("status", "started")}
        return Version({**latest.cells, **waiting}, 0)
    return base


def _is_another_run(compare: _Comparison, saved: _Saved, base: Cells) -> bool:
    """Whether the user has changed a point that has run since, so that its result would belong to another."""
    latest, status = saved.versions[0].cells, base.get("status", "")
    has_run = base.get("started") != latest.get("started") or (status == "running" and latest["status"] != status)
    if not has_run or status == "asked" or latest["status"] == "pending":
        return False
    return bool(compare.differing(compare.parameters.keys() & base.keys(), saved.cells, base))


def _as_new(row: Row) -> Row:
    """The row without its number and, if it has no result, as a point to run."""
    cells = {"trial": ""}
    if row.status in ("pending", "running"):
        cells |= {"status": "pending", "origin": "", "started": ""}
    return row._replace(number=0, cells={title: cells.get(title, cell) for title, cell in row.cells.items()})


def _merged(compare: _Comparison, saved: _Saved, base: Cells, edited: list[str]) -> tuple[Row, bool]:
    """The row with bocli's latest cells beside the `edited` ones, and whether that changes what it says."""
    row, latest = saved.row, saved.versions[0].cells
    edited_values = [title for title in edited if title in compare.values]
    if any(title in row.cut for title in edited_values):
        return row, False
    stale = [title for title in saved.cells if title not in edited and base.get(title, "") != latest.get(title, "")]
    cells = {title: latest.get(title, "") for title in stale}
    cells |= {title: unmistakable(cells[title]) for title in stale if title in compare.values}
    for title in (title for title in edited_values if saved.cells[title].endswith(MEANT)):
        meant = {title: saved.cells[title].removesuffix(MEANT).strip()}
        if any(compare.same(title, meant, each.cells) for each in saved.versions):
            cells |= meant
    if cells:
        row = row._replace(cells={**row.cells, **cells}, cut=() if stale else row.cut)
    return row, bool(compare.differing(stale, saved.cells, latest))


def _lacking_columns(
    table: Table, written: Table, parameters: Collection[str], journal: Journal, opened: int
) -> list[str]:
    """The titles that come back. A user may delete a column of their own, or rename a parameter's."""
    present, kept = {"", *table.titles}, set(written.own).difference(parameters)
    lacking = (title for title in written.titles if shown(title) not in present)
    return [title for title in lacking if title in kept or journal.column_added(shown(title)) > opened]


def _returned(compare: _Comparison, unknown: Mapping[int, Cells], journal: Journal) -> Iterator[tuple[int, Cells]]:
    """Of the rows that bocli's latest write lacks, each that is a deleted trial's, with the cells that it had then."""
    for number, cells in unknown.items():
        removed = next((each.cells for each in journal.versions(number, {}) if "trial" in each.cells), None)
        if removed and compare.is_one_trial(cells, removed):
            yield number, removed

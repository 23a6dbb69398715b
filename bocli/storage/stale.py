"""Brings a saved trials.csv up to date, since an editor may have opened it before bocli's latest writes.

Each saved row is compared with its versions in the journal. The likest is the one that the user started from: a cell
that differs from it is the user's edit, and any other takes what bocli last wrote. A version counts only if the editor
can have seen it. So in a file that shows a later write, an earlier value is one that the user has typed back.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bocli.errors import InputError
from bocli.problem.parameters import Choice
from bocli.problem.points import parse_value
from bocli.problem.problem import Problem
from bocli.reading.numbers import POINT, unmistakable
from bocli.reading.sheet import Row
from bocli.storage.edits import ENDED, MANY_CELLS, Edits, is_same, rounds
from bocli.storage.journal import Cells, Journal, Version
from bocli.storage.layout import Table
from bocli.trial import PROVENANCE_COLUMNS, SETUP

MEANT = "!"
"""After an earlier value, it says that the user means that value."""


@dataclass(frozen=True)
class _Saved:
    """A saved row whose number bocli has written. `versions` are newest first."""

    number: int
    position: int
    cells: Cells
    versions: list[Version]


class CatchUp:
    """Changes the saved `table` so that it differs from the `written` one only by the user's edits.

    Call `merge_rows`, then undo the spreadsheet's respelling, then call `restore_columns`.
    """

    def __init__(self, problem: Problem, table: Table, written: Table, journal: Journal, edits: Edits) -> None:
        self._table, self._written, self._journal, self._edits = table, written, journal, edits
        self._latest, self._written_titles = written.by_number(), written.titles()
        self._indexes = {title: index for index, title in enumerate(table.titles()) if title}
        for title in ("trial", *PROVENANCE_COLUMNS):
            self._indexes.pop(title, None)
        self._parameters = {each.name: each for each in problem.parameters}
        self._own = [name for name in self._indexes if name in table.columns and name != "note"]
        self._formatted: set[str] = set()
        self._opened = 0  # the latest write that the saved file shows

    def merge_rows(self) -> tuple[list[int], list[int]]:
        """Updates the stale rows. Returns the trials that the file lacks at its end, and those that it displaces.

        A trial is displaced by a row of the user's own that has its number. That row loses the number.
        """
        saved = self._saved_rows()
        self._formatted = self._formatted_columns(saved)
        genuine = {row.number: row for row in saved if self._is_genuine(row)}
        self._opened = max(map(self._write_shown, genuine.values()), default=0)
        bases = {number: self._base(row) for number, row in genuine.items()}
        last = max((n for n, base in bases.items() if base is not self._journal.first_typed(n)), default=0)
        displaced = []
        for row in saved:
            base = bases.get(row.number, row.versions[0]).cells
            if (row.number > last and row.number not in genuine) or self._is_another_run(row, base):
                self._make_new(row)
                displaced.append(row.number)
            else:
                self._merge(row, base)
        present = {row.number for row in saved}
        return [number for number in self._latest if number > last and number not in present], displaced

    def restore_columns(self, latest_setup: int) -> Table:
        """The table with the columns that it lacks, and with each row's provenance as bocli wrote it."""
        table, sheet, titles = self._table, self._table.sheet, self._table.titles()
        lacking = [title for title in self._written_titles if title not in titles and self._belongs(title)]
        self._edits.columns += lacking
        if latest_setup != 1 and SETUP not in (*titles, *lacking):  # to tell a typed result from the earlier ones
            lacking.append(SETUP)
        provenance = [(name, table.columns[name]) for name in PROVENANCE_COLUMNS if name in table.columns]
        for row in sheet.rows if lacking or provenance else ():
            cells = self._recorded(row)
            row.cells.extend(cells.get(title, "") for title in lacking)
            for name, index in provenance:
                if cells and row.cells[index].strip() != cells.get(name, "") and name not in self._edits.columns:
                    self._edits.columns.append(name)
                row.cells[index] = cells.get(name, "")
        sheet.header.extend(lacking)
        return Table(sheet, table.names)

    def _belongs(self, title: str) -> bool:
        """Whether a column that the file lacks comes back. A user may delete their own, or rename a parameter's."""
        if title in self._written.columns and title not in self._parameters:
            return True
        return bool(title) and self._journal.column_added(title) > self._opened

    def _recorded(self, row: Row) -> Cells:
        """The cells that bocli last wrote for this row's trial, also if that was deleted since. A new row has none."""
        if (number := self._table.number(row)) in self._latest:
            cells = self._written_cells(number)
        else:
            removed = (each.cells for each in self._journal.versions(number, {}) if "trial" in each.cells)
            if not (cells := next(removed, {})) or not self._is_one_trial(self._cells(row), cells):
                return {}
        has_started = cells.get("status") not in ("pending", "asked")
        return {SETUP: "1" if has_started else "", **cells}

    def _cells(self, row: Row) -> Cells:
        return {title: row.cells[index].strip() for title, index in self._indexes.items()}

    def _written_cells(self, number: int) -> Cells:
        return dict(zip(self._written_titles, self._latest[number].cells, strict=True))

    def _saved_rows(self) -> list[_Saved]:
        saved = []
        for position, row in enumerate(self._table.sheet.rows):
            if (number := self._table.number(row)) in self._latest:
                versions = self._journal.versions(number, self._written_cells(number))
                saved.append(_Saved(number, position, self._cells(row), versions))
            elif number:
                self._edits.typed[number] = self._cells(row)
        return saved

    def _formatted_columns(self, saved: Sequence[_Saved]) -> set[str]:
        """The columns in which many numbers are rounded, as by a number format."""
        counts = Counter(
            title
            for row in saved
            for title in self._own
            if all(row.cells[title] != each.cells.get(title) for each in row.versions)
            and not any(self._same(title, row.cells, each.cells) for each in row.versions)
            and any(rounds(row.cells[title], each.cells.get(title, "")) for each in row.versions)
        )
        return {title for title, count in counts.items() if count >= MANY_CELLS}

    def _same(self, title: str, saved: Cells, version: Cells) -> bool:
        """Whether the saved cell is the version's, however a spreadsheet spells it. A column that is absent agrees."""
        cell, was = saved.get(title, ""), version.get(title, "").strip()
        if cell == was or title not in saved:
            return True
        notation = self._edits.notations.get(self._indexes[title], POINT)
        if isinstance(parameter := self._parameters.get(title), Choice):
            with suppress(InputError):
                return parse_value(parameter, cell, notation) == parse_value(parameter, was)
        return is_same(title, cell, was, notation) or (title in self._formatted and rounds(cell, was))

    def _differing(self, titles: Iterable[str], saved: Cells, version: Cells) -> list[str]:
        return [title for title in titles if not self._same(title, saved, version)]

    def _is_one_trial(self, saved: Cells, version: Cells) -> bool:
        """Whether they agree in two of the point, the origin and the times."""
        groups = (self._parameters.keys() & version.keys(), ["origin"], ["started", "seconds"])
        return sum(not self._differing(titles, saved, version) for titles in groups) >= 2

    def _is_genuine(self, row: _Saved) -> bool:
        """Whether it is the trial's row or a piece of it, and not one that the user typed or copied."""
        if any(self._is_one_trial(row.cells, each.cells) for each in row.versions):
            return True
        text = ",".join(self._table.sheet.rows[row.position].cells).rstrip(",")
        return ",".join(self._latest[row.number].cells).startswith(text)

    def _write_shown(self, row: _Saved) -> int:
        """A write that the editor must have seen, to have this row."""
        added = 0 if self._journal.first_typed(row.number) else self._journal.row_added(row.number)
        equal = (each.since for each in row.versions if not self._differing(self._own, row.cells, each.cells))
        return max(added, min(equal, default=0))

    def _base(self, row: _Saved) -> Version:
        """The version that the user started from. Nobody types a run's times, or a status that says to wait."""
        cells, latest = row.cells, row.versions[0]
        versions = [each for each in row.versions if each.until > self._opened]
        status = cells["status"].lower()
        if status == "running" and not any(self._same("started", cells, each.cells) for each in versions):
            versions = [latest]  # a later attempt than any that is known
        for title in ("started", "seconds", "status") if status in ("asked", "running") else ("started", "seconds"):
            if cells.get(title):
                versions = [each for each in versions if self._same(title, cells, each.cells)] or versions
        base = min(versions, key=lambda each: len(self._differing(cells, cells, each.cells)))
        if status == "running" and base is latest and latest.cells["status"] in ENDED:  # older than the journal
            waiting = {title: cell for title, cell in cells.items() if not cell or title in ("status", "started")}
            return Version({**latest.cells, **waiting}, 0)
        return base

    def _is_another_run(self, row: _Saved, base: Cells) -> bool:
        """Whether the user has changed a point that has run since, so that its result would belong to another."""
        latest, status = row.versions[0].cells, base.get("status", "")
        has_run = base.get("started") != latest.get("started") or (status == "running" and latest["status"] != status)
        if not has_run or status == "asked" or latest["status"] == "pending":
            return False
        return bool(self._differing(self._parameters.keys() & base.keys(), row.cells, base))

    def _make_new(self, row: _Saved) -> None:
        cells, columns = self._table.sheet.rows[row.position].cells, self._table.columns
        is_waiting = row.cells["status"].lower() in ("pending", "running")
        for name in ("trial", "status", "origin", "started") if is_waiting else ("trial",):
            if name in columns:
                cells[columns[name]] = "pending" if name == "status" else ""

    def _merge(self, row: _Saved, base: Cells) -> None:
        rows, latest = self._table.sheet.rows, row.versions[0].cells
        cells, length = rows[row.position].cells, rows[row.position].length
        if edited := self._differing(row.cells, row.cells, base):
            self._edits.typed[row.number] = row.cells
        if any(self._indexes[title] >= length for title in edited if title in self._own):
            return  # it is cut short
        stale = [title for title in row.cells if title not in edited and base.get(title, "") != latest.get(title, "")]
        if self._differing(stale, row.cells, latest):
            self._edits.restored.append(row.number)
        for title in stale:
            cell = latest.get(title, "")
            cells[self._indexes[title]] = unmistakable(cell) if title in self._own else cell
            rows[row.position] = rows[row.position]._replace(length=len(cells))
        for title in (title for title in edited if title in self._own and row.cells[title].endswith(MEANT)):
            meant = {title: row.cells[title].removesuffix(MEANT).strip()}
            if any(self._same(title, meant, each.cells) for each in row.versions):
                cells[self._indexes[title]] = meant[title]

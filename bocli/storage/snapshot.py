"""The trials that one version of trials.csv holds, once a spreadsheet's changes and a user's slips are allowed for."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bocli.errors import InputError
from bocli.storage.damage import SkippedRow, misnumbered, owners, split_sheet
from bocli.storage.edits import Edits, undo_respelling
from bocli.storage.layout import Table, column_names, line_span, optional_names, split_lines
from bocli.storage.reader import Reader, Schema
from bocli.storage.stale import Lag, catch_up, find_lag
from bocli.storage.writer import Extras
from bocli.tables.sheet import Row, Sheet
from bocli.trial import History, Origin, Status, Trial


@dataclass(frozen=True)
class Snapshot:
    """The trials, what else the file holds, and what a user did to it. `edits` is None if it is as bocli wrote it."""

    history: History = field(default_factory=History)
    extras: Extras = field(default_factory=Extras)
    edits: Edits | None = None


class Loader:
    """Reads trials.csv beside the text that bocli last wrote there. Raises InputError if it is unreadable as a whole.

    A row with no number gets the next one that is free, after `last_number`.
    """

    def __init__(self, schema: Schema, file: str, written: str, last_number: int) -> None:
        self._schema, self._file, self._last_number = schema, file, last_number
        self._names = [*column_names(schema.problem), *optional_names(schema.problem)]
        self._written = Table(Sheet(file, ["trial", "status"], 1, []), self._names)
        with suppress(InputError):  # without the copy, every row counts as typed by the user
            table = Table(Sheet.of_text(written, file, self._names), self._names)
            if {"trial", "status"} <= table.columns.keys():
                self._written = table

    def unedited(self) -> Snapshot:
        """The file as bocli wrote it. If a row of that cannot be read, the config is at fault, and not the row."""
        reader, rows = Reader(self._schema, self._written, Edits()), self._written.by_number()
        return Snapshot(History(reader.trial(number, row) for number, row in rows.items()), reader.extras(rows))

    def edited(self, text: str, pauses: Collection[int]) -> Snapshot:
        """The file as a user saved it."""
        sheet, broken = split_sheet(text, self._file, self._names)
        as_saved = self._read(text, sheet, broken, None)
        lag = find_lag(Table(sheet, self._names), self._written, pauses)
        if lag is None or not (lag.is_certain or self._has_other_edits(as_saved, lag)):
            return as_saved
        damaged = {row.last_written.id for row in as_saved.extras.skipped if row.last_written}
        newer = [number for number in lag.newer if number not in damaged or number in lag.clashing]
        return self._read(text, sheet, broken, replace(lag, newer=newer))

    def _has_other_edits(self, saved: Snapshot, lag: Lag) -> bool:
        """Whether the save does more than to take back the rows of `lag`. Trials are compared, and not spellings."""
        try:
            before = self.unedited()
        except InputError:
            return True
        for number in lag.behind:
            old, new = before.history.get(number), saved.history.get(number)
            if old and new and old.parameters != new.parameters:
                return False  # the row was set up for another run
        last_kept = max((trial.id for trial in saved.history if before.history.get(trial.id)), default=0)
        numbers = {trial.id for trial in saved.history} | {trial.id for trial in before.history if trial.id < last_kept}
        if any(saved.history.get(number) != before.history.get(number) for number in numbers - set(lag.behind)):
            return True
        if saved.extras.skipped or saved.extras.titles != before.extras.titles:
            return True
        return any(cells != before.extras.cells.get(number) for number, cells in saved.extras.cells.items())

    def _read(self, text: str, sheet: Sheet, broken: list[SkippedRow], lag: Lag | None) -> Snapshot:
        table, edits, reasons = self._repaired(sheet, lag)
        reader = Reader(self._schema, table, edits)
        rows, trials = dict[int, Row](), History()
        numbers = [*map(table.number, sheet.rows), *(row.number for row in broken), *edits.restored]
        next_number = max([self._last_number, *numbers]) + 1
        newer = [reader.trial(table.number(row), row) for row in table.sheet.rows if not row.line]
        for row in table.sheet.rows:
            if row.line in reasons:
                continue
            try:
                trial = reader.trial(table.number(row) or next_number, row)
            except InputError as error:
                reasons[row.line] = error.message
                continue
            if trial.id == next_number:
                if twin := _already_added(trial, newer):
                    newer.remove(twin)
                    continue
                next_number += 1
            rows[trial.id] = row
            trials.put(trial)
        skipped = sorted([*broken, *self._skipped(text, sheet, reasons)], key=lambda row: row.line)
        skipped = self._fall_back(skipped, table, reader, rows, trials)
        if len(skipped) > 2 and not rows:
            raise InputError(skipped[0].reason, sheet.where(skipped[0].line))
        if skipped and not text.endswith(("\n", "\r")) and skipped[-1].line == len(split_lines(text)):
            edits.restored += self._restore_cut_off(skipped[-1], table, reader, rows, trials)
        accounted = rows.keys() | {row.last_written.id for row in skipped if row.last_written}
        edits.deleted = [number for number in self._written.by_number() if number not in accounted]
        saved_titles = tuple(Table(sheet, self._names).titles())
        extras = replace(
            reader.extras(rows), skipped=skipped, saved_titles=saved_titles, saved_separator=sheet.separator
        )
        return Snapshot(trials, extras, edits)

    def _repaired(self, sheet: Sheet, lag: Lag | None) -> tuple[Table, Edits, dict[int, str]]:
        """A copy of the sheet without a spreadsheet's changes, the user's edits, and the bad rows' reasons by line."""
        rows = [row._replace(cells=row.cells.copy()) for row in sheet.rows]
        table = Table(replace(sheet, header=sheet.header.copy(), rows=rows), self._names)
        for name in ("trial", "status"):
            if name not in table.columns:
                raise sheet.missing(name, "Restore the header row.")
        texts = {*self._schema.problem.unordered, "note"}
        edits = Edits(sheet.notations(index for name, index in table.columns.items() if name not in texts))
        if lag:
            table = catch_up(table, self._written, lag)
            edits.restored = [*lag.behind, *lag.newer]
        reasons = misnumbered(table, self._written)
        table.sheet.rows[:] = [row for row in table.sheet.rows if row.line not in reasons]
        return table, edits, reasons | undo_respelling(table, self._written, edits)

    def _skipped(self, text: str, sheet: Sheet, reasons: dict[int, str]) -> list[SkippedRow]:
        lines, table = split_lines(text), Table(sheet, self._names)
        return [
            SkippedRow(row.line, reason, "".join(lines[line_span(row)]).rstrip("\r\n"), row.cells, table.number(row))
            for row in sheet.rows
            if (reason := reasons.get(row.line))
        ]

    def _fall_back(
        self, skipped: list[SkippedRow], table: Table, reader: Reader, rows: dict[int, Row], trials: History
    ) -> list[SkippedRow]:
        """Adds to `rows` and `trials` each damaged trial as it was last written, and names it in its skipped row.

        A pending trial is left out, since the user may have meant to change its point.
        """
        numbers, earlier, result = owners(skipped, rows, self._written), self._written.by_number(), []
        for row in skipped:
            trial = None
            if number := numbers.get(row.line):
                restored = table.row_from(self._written, earlier[number])
                try:
                    trial = reader.trial(number, restored)
                except InputError:  # the config no longer fits what bocli wrote
                    raise InputError(row.reason, table.sheet.where(row.line)) from None
                rows[number] = restored
                if trial.status is not Status.PENDING:
                    trials.put(trial)
            result.append(replace(row, last_written=trial))
        return result

    def _restore_cut_off(
        self, last: SkippedRow, table: Table, reader: Reader, rows: dict[int, Row], trials: History
    ) -> list[int]:
        """Adds the trials after `last`, in which the file breaks off, and returns their numbers."""
        if last.last_written is None:
            return []
        earlier = self._written.by_number()
        numbers = [number for number in earlier if number > last.last_written.id and number not in rows]
        for number in numbers:
            rows[number] = table.row_from(self._written, earlier[number])
            trials.put(reader.trial(number, rows[number]))
        return numbers


def _already_added(trial: Trial, newer: list[Trial]) -> Trial | None:
    """The trial that this new row became when the same stale copy was saved before."""
    for each in newer:
        same_results = trial.status is Status.PENDING or each.outputs == trial.outputs
        if each.origin is Origin.USER and each.parameters == trial.parameters and same_results:
            return each
    return None

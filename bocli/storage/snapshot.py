"""The trials that one version of trials.csv holds, once a spreadsheet's changes and a user's slips are allowed for."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from bocli.errors import InputError
from bocli.reading.sheet import Row, Sheet
from bocli.storage.damage import SkippedRow, misnumbered, owners, split_sheet
from bocli.storage.edits import Edits, undo_respelling
from bocli.storage.journal import Journal
from bocli.storage.layout import Table, column_names, line_span, optional_names, split_lines
from bocli.storage.reader import Reader, Schema
from bocli.storage.stale import CatchUp
from bocli.storage.writer import Extras
from bocli.trial import History, Status, Trial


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

    def edited(self, text: str, journal: Journal | None) -> Snapshot:
        """The file as a user saved it. With a `journal`, whatever bocli has written since it was opened is added."""
        sheet, broken = split_sheet(text, self._file, self._names)
        table, edits, reasons = self._numbered(sheet)
        catch_up = None
        if journal and self._written.sheet.rows:
            catch_up = CatchUp(self._schema.problem, table, self._written, journal, edits)
        at_end, displaced = catch_up.merge_rows() if catch_up else ([], [])
        reasons |= undo_respelling(table, self._written, edits)
        table = catch_up.restore_columns(self._schema.setup) if catch_up else table
        reader, earlier = Reader(self._schema, table, edits), self._written.by_number()
        lacking = {number: table.row_from(self._written, earlier[number]) for number in (*displaced, *at_end)}
        newer = {number: reader.trial(number, row) for number, row in lacking.items()}
        rows, trials = {number: lacking[number] for number in displaced}, History(map(newer.__getitem__, displaced))
        numbers = [*map(table.number, sheet.rows), *(row.number for row in broken), *lacking]
        next_number, unmatched = max([self._last_number, *numbers]) + 1, list(newer.values())
        retyped = _retyped(table, reader, [newer[each] for each in at_end if journal and journal.first_typed(each)])
        for row in table.sheet.rows:
            if row.line in reasons:
                continue
            try:
                trial = reader.trial(table.number(row) or retyped.get(row.line) or next_number, row)
            except InputError as error:
                reasons[row.line] = error.message
                continue
            if trial.id == next_number:
                if twin := _already_added(trial, unmatched):
                    unmatched.remove(twin)
                    continue
                cells = zip(table.titles(), row.cells, strict=False)
                edits.typed[trial.id] = {title: cell for title, cell in cells if cell and title != "trial"}
                next_number += 1
            rows[trial.id] = row
            trials.put(trial)
        skipped = sorted([*broken, *self._skipped(text, sheet, reasons)], key=lambda row: row.line)
        edits.typed = {number: cells for number, cells in edits.typed.items() if number in rows}
        skipped = self._fall_back(skipped, table, reader, rows, trials)
        if len(skipped) > 2 and not rows:
            raise InputError(skipped[0].reason, sheet.where(skipped[0].line))
        at_end = [number for number in at_end if number not in rows]  # the others' rows are there, but damaged
        for number in at_end:
            rows[number] = lacking[number]
            trials.put(newer[number])
        edits.restored = sorted([*edits.restored, *displaced, *at_end])
        edits.deleted = [number for number in earlier if number not in rows]
        saved_titles = tuple(Table(sheet, self._names).titles())
        extras = replace(
            reader.extras(rows), skipped=skipped, saved_titles=saved_titles, saved_separator=sheet.separator
        )
        return Snapshot(trials, extras, edits)

    def _numbered(self, sheet: Sheet) -> tuple[Table, Edits, dict[int, str]]:
        """A copy of the sheet without its misnumbered rows, its notations, and those rows' reasons by line."""
        rows = [row._replace(cells=row.cells.copy()) for row in sheet.rows]
        table = Table(replace(sheet, header=sheet.header.copy(), rows=rows), self._names)
        for name in ("trial", "status"):
            if name not in table.columns:
                raise sheet.missing(name, "Restore the header row.")
        texts = {*self._schema.problem.unordered, "note"}
        edits = Edits(sheet.notations(index for name, index in table.columns.items() if name not in texts))
        reasons = misnumbered(table, self._written)
        rows[:] = [row for row in rows if row.line not in reasons]
        return table, edits, reasons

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


def _retyped(table: Table, reader: Reader, typed: list[Trial]) -> dict[int, int]:
    """By line, the trial that a row without a number corrects: one that the user typed into the same stale copy.

    The correction keeps either the point or the results.
    """
    found, changed, left = {}, [], [trial for trial in typed if trial.status is Status.DONE]
    for row in (row for row in table.sheet.rows if left and not table.number(row)):
        with suppress(InputError):
            if twin := _already_added(trial := reader.trial(left[0].id, row), left):
                left.remove(twin)
            elif trial.status is Status.DONE:
                changed.append((row.line, trial))
    for line, trial in changed:
        if twin := next((e for e in left if e.parameters == trial.parameters or e.outputs == trial.outputs), None):
            found[line] = twin.id
            left.remove(twin)
    return found


def _already_added(trial: Trial, newer: list[Trial]) -> Trial | None:
    """The trial that this new row became when the same stale copy was saved before."""
    for each in newer:
        same_results = trial.status is Status.PENDING or each.outputs == trial.outputs
        if each.origin is trial.origin and each.parameters == trial.parameters and same_results:
            return each
    return None

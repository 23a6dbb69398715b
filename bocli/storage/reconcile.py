"""What a trials.csv that a user has saved means, beside the one that bocli last wrote. Nothing here touches a file."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bocli.errors import InputError
from bocli.problem.problem import Problem
from bocli.reading.numbers import Notation, unmistakable
from bocli.reading.sheet import Sheet
from bocli.storage.respelling import undo_respelling
from bocli.storage.rows import Cells, Reader, Row, Schema, Table, csv_line, shown, split_lines, trial_number
from bocli.storage.stale import ENDED, MEANT, CaughtUp, Journal, catch_up
from bocli.trial import PROVENANCE_COLUMNS, SETUP, History, Status, Trial
from bocli.wording import listed

_MOST_BROKEN_LINES = 100  # each one costs another pass over the file
_MOST_LISTED = 10

Read = Callable[[Row], Trial]
"""Gives a row's trial, or raises InputError for a row that is no valid trial."""


@dataclass(frozen=True)
class BadRow:
    """A row that cannot be read, and stays in the file as it was typed, under `titles` and with `separator`.

    `last_written` is the trial that it stood for before the damage.
    """

    row: Row
    reason: str
    titles: Sequence[str]
    separator: str
    last_written: Trial | None

    @property
    def text(self) -> str:
        return self.row.text.decode().rstrip("\r\n")

    @property
    def reserved_number(self) -> int:
        """The number that no new trial may take."""
        return self.last_written.id if self.last_written else self.row.number

    def warning(self, file: str) -> str:
        warning = f"Warning: {file}:{self.row.line}: {self.reason} The row is skipped, and stays in the file."
        if self.last_written and self.last_written.status is not Status.PENDING:
            warning += f" Trial {self.last_written.id} counts as it was before the edit."
        return warning

    def line_under(self, header: Sequence[str]) -> bytes | None:
        """The row as a line of a file with commas and this header. None if it could be misread there."""
        if self.separator == "," and list(map(shown, self.titles)) == header:
            return f"{self.text}\n".encode()
        filled = [cell for cell in self.row.cells.values() if cell]
        if not filled or (self.separator != "," and any(map(_could_be_thousands, filled))):
            return None
        cells = {shown(title): cell for title, cell in self.row.cells.items() if cell}
        arranged = [cells.get(title, "") for title in header]
        while arranged and not arranged[-1]:  # a row that is cut short must not come to look complete
            arranged.pop()
        return csv_line(arranged) if len(cells) == len(filled) and cells.keys() <= set(header) else None


def _could_be_thousands(cell: str) -> bool:
    """Whether it is like `1.234` or `1,234`, whose meaning depends on the file around it."""
    number = cell.strip().replace(",", ".")
    return unmistakable(number) != number


@dataclass(frozen=True)
class Reconciled:
    """The trials of a saved file. `table` has the row of each, and that of each damaged trial as it was before.

    The lines of `restored` say what the file lacks that bocli has put back, and those of `respelt` what it took for
    a spreadsheet's changes. `lost` names what the edit has removed. `typed` has each edited row as it was saved.
    """

    table: Table
    history: History
    bad_rows: Sequence[BadRow] = ()
    restored: Sequence[str] = ()
    respelt: Sequence[str] = ()
    lost: str = ""
    typed: Mapping[int, Cells] = field(default_factory=dict)


class _Entry(NamedTuple):
    row: Row
    trial: Trial


def reconcile(written: Table, text: str, journal: Journal | None, schema: Schema, last_number: int) -> Reconciled:
    """What a `text` that was saved over the `written` table means. Raises InputError if it is unreadable as a whole.

    With a `journal`, whatever bocli has written since the user opened the file is added. A row with no number gets
    the next one that is free, after `last_number`.
    """
    # Split the text, and check the rows' numbers.
    saved, broken = parse_table(text, written.file, schema.names)
    misnumbered = _misnumbered(saved, written)
    rows = [row for row in saved.rows if row.cells and row.line not in misnumbered]
    table = replace(saved, rows=rows, notations=_notations(saved, schema.problem))

    # Take back each difference from the written table that is not the user's edit.
    journal = journal if written.by_number else None
    caught_up = catch_up(table, written, journal, schema.problem) if journal else CaughtUp(table)
    table, doubtful, respelt = undo_respelling(caught_up.table, written)
    table, columns = _restore_columns(table, written, caught_up, schema.setup) if journal else (table, [])

    # Read the trials, with those that are newer than the user's copy, and number the new rows.
    read = Reader(schema, table).trial
    newer = {number: _as_written(number, written, table, read) for number in (*caught_up.displaced, *caught_up.newest)}
    typed_in = [newer[number].trial for number in caught_up.newest if journal and journal.first_typed(number)]
    rows = _number_corrections(table.rows, typed_in, read)
    first_free = max([last_number, *newer, *(row.number for row in saved.rows)]) + 1
    valid, invalid = _read_rows([row for row in rows if row.line not in doubtful], newer, first_free, read)
    intact = {number: newer[number] for number in caught_up.displaced} | valid

    # Set the bad rows aside. A damaged pending trial is not run, since the user may have meant to change its point.
    bad_rows, damaged = _set_aside(saved, broken | misnumbered | doubtful | invalid, intact, written, table, read)
    entries = newer | intact | damaged
    withheld = {number for number, each in damaged.items() if each.trial.status is Status.PENDING}
    missing = [number for number in caught_up.newest if number not in intact and number not in damaged]
    return Reconciled(
        replace(table, rows=[Row(number, each.row.cells) for number, each in entries.items()]),
        History(each.trial for number, each in entries.items() if number not in withheld),
        bad_rows,
        list(_restoring_notices(sorted([*caught_up.updated, *caught_up.displaced, *missing]), columns)),
        respelt,
        _lost(table, written, entries),
        {number: cells for number, cells in caught_up.typed.items() if number in intact}
        | {number: _filled(each.row) for number, each in valid.items() if number >= first_free},
    )


def parse_table(text: str, file: str, names: Collection[str]) -> tuple[Table, dict[int, str]]:
    """The table in a user's text, and the reason, by line, for each line with an open quote or too many cells."""
    lines, faults = split_lines(text), dict[int, str]()
    while True:
        try:
            sheet = Sheet.of_text(b"".join(lines).decode(), file, names)
            break
        except InputError as error:
            line = trial_number(error.where.removeprefix(f"{file}:"))
            if not 1 < line <= len(lines) or not lines[line - 1].strip() or len(faults) == _MOST_BROKEN_LINES:
                raise
            faults[line], lines[line - 1] = error.message, b"\n"
    table = Table.of_sheet(sheet, text, names)
    numbers = {row.line: trial_number(_pieces(row.text)[0].strip('"')) for row in table.rows if row.line in faults}
    return replace(table, rows=_renumbered(table.rows, numbers)), faults


def _renumbered(rows: Sequence[Row], numbers: Mapping[int, int]) -> list[Row]:
    """The rows, with these numbers by line."""
    return [row._replace(number=numbers[row.line]) if row.line in numbers else row for row in rows]


def _pieces(line: bytes) -> list[str]:
    """The cells of a broken line, whatever its separator."""
    return re.split(r"[,;\t|]", line.decode().rstrip("\r\n"))


def _notations(saved: Table, problem: Problem) -> dict[str, Notation]:
    """How each of bocli's numeric columns spells numbers."""
    titles = [title for title in saved.own if title not in problem.unordered and title != "note"]
    rows = [row.cells for row in saved.rows if row.cells]
    columns = {index: [cells[title] for cells in rows] for index, title in enumerate(titles)}
    return {titles[index]: each for index, each in Notation.of_columns(columns, saved.separator).items()}


def _misnumbered(saved: Table, written: Table) -> dict[int, str]:
    """The reason, by line, for each row whose trial cell is wrong.

    Of several rows with one number, the one most like what bocli wrote is the trial, or else the first.
    """
    faults, rows_by_number, earlier = {}, defaultdict[int, list[Row]](list), written.by_number
    for row in saved.rows:
        if row.number and row.cells:
            rows_by_number[row.number].append(row)
        elif cell := row.cell("trial"):
            faults[row.line] = f"{cell[:40]!r} is not a trial's number. Leave the cell empty for a new row."
    for number, rows in rows_by_number.items():
        if len(rows) > 1:
            old = earlier[number].cells if number in earlier else {}
            genuine = max(rows, key=lambda row: _likeness(row.cells.values(), old.values()))
            reason = f"trial {number} is also on line {genuine.line}. Delete one, or empty the number for a new row."
            faults |= {row.line: reason for row in rows if row is not genuine}
    lost = [number for number, row in earlier.items() if number not in rows_by_number and row.status == "running"]
    for row in saved.rows:
        if lost and row.status == "running" and row.number not in earlier:
            faults.setdefault(row.line, f"no trial of this number is running. Is it trial {lost[0]}?")
    return faults


def _restore_columns(table: Table, written: Table, caught_up: CaughtUp, latest_setup: int) -> tuple[Table, list[str]]:
    """The table with the columns that it lacks and with each row's provenance, and the titles of what was put back."""
    added, restored = list(caught_up.columns), list(map(shown, caught_up.columns))
    if latest_setup != 1 and SETUP not in (*table.titles, *added):  # to tell a typed result from the earlier ones
        added.append(SETUP)
    provenance, rows = [title for title in PROVENANCE_COLUMNS if title in table.own], []
    if not added and not provenance:
        return table, restored
    for row in table.rows:
        old = written.by_number.get(row.number)
        if cells := old.cells if old else caught_up.returned.get(row.number, {}):
            cells = {SETUP: "" if cells.get("status") in ("pending", "asked") else "1", **cells}
            restored += [each for each in provenance if row.cell(each) != cells.get(each, "") and each not in restored]
        rows.append(
            row._replace(cells={**row.cells, **{each: cells.get(shown(each), "") for each in added + provenance}})
        )
    own = [*table.own, *(title for title in added if title in written.own or title == SETUP)]
    return replace(table, titles=[*table.titles, *added], own=own, rows=rows), restored


def _as_written(number: int, written: Table, table: Table, read: Read) -> _Entry:
    """A trial as bocli last wrote it, in the columns of the saved `table`, which may have decimal commas."""
    cells = written.by_number[number].cells
    cells = {**cells, **{title: unmistakable(cells[title]) for title in written.own if title != "note"}}
    row = Row(number, {title: cells.get(shown(title), "") for title in table.titles})
    return _Entry(row, read(row))


def _number_corrections(rows: Sequence[Row], typed_in: list[Trial], read: Read) -> list[Row]:
    """The rows, with its number given to each new one that corrects a trial that was typed into the same stale copy.

    The correction keeps either the point or the results.
    """
    numbers, changed, left = {}, [], [trial for trial in typed_in if trial.status is Status.DONE]
    for row in (row for row in rows if left and not row.number):
        with suppress(InputError):
            if twin := _already_added(trial := read(row), left):
                left.remove(twin)
            elif trial.status is Status.DONE:
                changed.append((row.line, trial))
    for line, trial in changed:
        if twin := next((e for e in left if e.parameters == trial.parameters or e.outputs == trial.outputs), None):
            numbers[line] = twin.id
            left.remove(twin)
    return _renumbered(rows, numbers)


def _read_rows(
    rows: Sequence[Row], newer: Mapping[int, _Entry], first_free: int, read: Read
) -> tuple[dict[int, _Entry], dict[int, str]]:
    """The valid rows by number, and the reason, by line, for each other. A new row is numbered from `first_free`."""
    valid, faults, unmatched, free = {}, {}, [each.trial for each in newer.values()], first_free
    for row in rows:
        try:
            trial = read(row if row.number else row._replace(number=free))
        except InputError as error:
            faults[row.line] = error.message
            continue
        if not row.number:
            if twin := _already_added(trial, unmatched):
                unmatched.remove(twin)
                continue
            free += 1
        valid[trial.id] = _Entry(row, trial)
    return valid, faults


def _already_added(trial: Trial, newer: list[Trial]) -> Trial | None:
    """The trial that this new row became when the same stale copy was saved before."""
    for each in newer:
        same_results = trial.status is Status.PENDING or each.outputs == trial.outputs
        if each.origin is trial.origin and each.parameters == trial.parameters and same_results:
            return each
    return None


def _set_aside(
    saved: Table, faults: Mapping[int, str], intact: Mapping[int, _Entry], written: Table, table: Table, read: Read
) -> tuple[list[BadRow], dict[int, _Entry]]:
    """The rows with `faults` as they were saved, and the trials that they stood for as bocli last wrote them."""
    rows = [row for row in saved.rows if row.line in faults]
    owners, bad_rows, damaged = _owners(rows, intact, written), [], {}
    for row in rows:
        if number := owners.get(row.line, 0):
            try:
                damaged[number] = _as_written(number, written, table, read)
            except InputError:  # the config no longer fits what bocli wrote
                raise InputError(faults[row.line], saved.where(row.line)) from None
        trial = damaged[number].trial if number else None
        bad_rows.append(BadRow(row, faults[row.line], saved.titles, saved.separator, trial))
    if len(rows) > 2 and not intact and not damaged:
        raise InputError(faults[rows[0].line], saved.where(rows[0].line))
    return bad_rows, damaged


def _owners(rows: list[Row], intact: Mapping[int, _Entry], written: Table) -> dict[int, int]:
    """The number of the trial that each of these bad rows stood for, by line."""
    missing, found = written.by_number.keys() - intact.keys(), {}
    for row in sorted(rows, key=lambda each: each.number not in missing):
        if not missing:
            break
        number = row.number if row.number in missing else _guess_owner(row, intact, written.by_number)
        if number in missing:
            found[row.line] = number
            missing.remove(number)
    return found


def _guess_owner(row: Row, intact: Mapping[int, _Entry], earlier: Mapping[int, Row]) -> int:
    """The trial whose row had most of these cells. For a line of garbage, the one whose place it has."""
    cells = list(row.cells.values()) or _pieces(row.text)
    likeness = {number: _likeness(cells, list(old.cells.values())[1:]) for number, old in earlier.items()}
    likest = max(likeness, key=lambda number: (likeness[number], number not in intact))
    if likeness[likest] >= 3:  # two, the status and the origin, are common to many rows
        return likest
    if row.number or not cells[0].strip():
        return 0
    _, above = max(((each.row.line, n) for n, each in intact.items() if each.row.line < row.line), default=(0, 0))
    return min((number for number in earlier if number > above), default=0)


def _likeness(cells: Collection[str], others: Collection[str]) -> int:
    """How many filled cells the two rows share, in whichever columns."""
    return len({cell.strip() for cell in cells}.intersection(others) - {""})


def _filled(row: Row) -> Cells:
    """What a user typed into a new row."""
    return {shown(title): cell for title, cell in row.cells.items() if cell and title != "trial"}


def _restoring_notices(numbers: list[int], columns: list[str]) -> Iterator[str]:
    """The lines that say what the file lacks, and how to remove that on purpose."""
    if numbers:
        yield (
            f"trials.csv was saved without the latest of trial {listed(numbers, _MOST_LISTED)}, as from an older copy. "
            "That is restored, and your edits stand. To forget a trial, set its status to dropped. To go back to an "
            f"earlier value, type {MEANT} after it, as in 0.5{MEANT}"
        )
    if columns:
        yield f"trials.csv was saved without what bocli wrote in {', '.join(columns)}. That is restored."


def _lost(table: Table, written: Table, kept: Collection[int]) -> str:
    """The trials that the edit has deleted, and those that it has set back to wait for a result, in words."""
    earlier = written.by_number
    statuses = ((row.number, earlier[row.number].status, row.status) for row in table.rows if row.number in earlier)
    undone = [n for n, was, now in statuses if (was in ENDED and now == "asked") or (was, now) == ("done", "partial")]
    lost = {"trial": [number for number in earlier if number not in kept], "the result of trial": undone}
    return " and ".join(f"{noun} {listed(numbers, _MOST_LISTED)}" for noun, numbers in lost.items() if numbers)

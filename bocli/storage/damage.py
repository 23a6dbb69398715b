"""Rows of trials.csv that cannot be read: finding them, and finding the trials that they stood for."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from bocli.errors import InputError
from bocli.reading.sheet import Row, Sheet
from bocli.storage.layout import Table, split_lines, trial_number
from bocli.trial import Trial

_MOST_BROKEN_LINES = 100  # each one costs another pass over the file


@dataclass(frozen=True)
class SkippedRow:
    """A row that cannot be read, and stays in the file.

    `text` is the row as typed, and `cells` is None if it does not split into the header's columns. `number` is what
    its trial cell says, or 0. `last_written` is the trial that it stood for before the damage.
    """

    line: int
    reason: str
    text: str
    cells: list[str] | None
    number: int
    last_written: Trial | None = None

    @property
    def reserved_number(self) -> int:
        """The number that no new trial may take."""
        return self.last_written.id if self.last_written else self.number


def split_sheet(text: str, file: str, names: Collection[str]) -> tuple[Sheet, list[SkippedRow]]:
    """The sheet, and the lines that had to be left out of it for an open quote or too many cells."""
    lines, broken = split_lines(text), list[SkippedRow]()
    while True:
        try:
            return Sheet.of_text("".join(lines), file, names), broken
        except InputError as error:
            line = trial_number(error.where.removeprefix(f"{file}:"))
            if not 1 < line <= len(lines) or not lines[line - 1].strip() or len(broken) == _MOST_BROKEN_LINES:
                raise
            typed, lines[line - 1] = lines[line - 1].rstrip("\r\n"), "\n"
            number = trial_number(re.split(r"[,;\t|]", typed)[0].strip('"'))
            broken.append(SkippedRow(line, error.message, typed, None, number))


def misnumbered(table: Table, written: Table) -> dict[int, str]:
    """The reason, by line, for each row whose trial cell is wrong.

    Of several rows with one number, the one most like what bocli wrote is the trial, or else the first.
    """
    reasons, rows_by_number = {}, defaultdict[int, list[Row]](list)
    for row in table.sheet.rows:
        if number := table.number(row):
            rows_by_number[number].append(row)
        elif cell := table.cell(row, "trial"):
            reasons[row.line] = f"{cell[:40]!r} is not a trial's number. Leave the cell empty for a new row."
    earlier = written.by_number()
    for number, rows in rows_by_number.items():
        if len(rows) > 1:
            old_cells = earlier[number].cells if number in earlier else []
            likeness = [_likeness(row.cells, old_cells) for row in rows]
            genuine = rows.pop(likeness.index(max(likeness)))
            reason = f"trial {number} is also on line {genuine.line}. Delete one, or empty the number for a new row."
            reasons |= {row.line: reason for row in rows}
    lost = [
        number for number, row in earlier.items() if number not in rows_by_number and written.status(row) == "running"
    ]
    for row in table.sheet.rows:
        if lost and table.status(row) == "running" and table.number(row) not in earlier:
            reasons.setdefault(row.line, f"no trial of this number is running. Is it trial {lost[0]}?")
    return reasons


def owners(skipped: list[SkippedRow], intact: Mapping[int, Row], written: Table) -> dict[int, int]:
    """The number of the trial that each skipped row stood for, by line. `intact` has the other rows, by number."""
    earlier = written.by_number()
    missing = earlier.keys() - intact.keys()
    found = {}
    for row in sorted(skipped, key=lambda each: each.number not in missing):
        if not missing:
            break
        number = row.number if row.number in missing else _guess_owner(row, intact, earlier)
        if number in missing:
            found[row.line] = number
            missing.remove(number)
    return found


def _guess_owner(row: SkippedRow, intact: Mapping[int, Row], earlier: Mapping[int, Row]) -> int:
    """The trial whose row had most of these cells. For a line of garbage, the one whose place it has."""
    cells = row.cells or re.split(r"[,;\t|]", row.text)
    likeness = {number: _likeness(cells, old.cells[1:]) for number, old in earlier.items()}
    likest = max(likeness, key=lambda number: (likeness[number], number not in intact))
    if likeness[likest] >= 3:  # two, the status and the origin, are common to many rows
        return likest
    if row.number or not cells[0].strip():
        return 0
    above = max(((each.line, number) for number, each in intact.items() if each.line < row.line), default=(0, 0))[1]
    return min((number for number in earlier if number > above), default=0)


def _likeness(cells: list[str], others: list[str]) -> int:
    """How many filled cells the two rows share, in whichever columns."""
    return len({cell.strip() for cell in cells}.intersection(others) - {""})

"""The columns of trials.csv, and its rows by trial number."""

import io
import re

from bocli.problem.gradients import derivative_names
from bocli.problem.problem import Problem
from bocli.reading.numbers import unmistakable
from bocli.reading.sheet import Row, Sheet
from bocli.trial import PROVENANCE_COLUMNS


def column_names(problem: Problem) -> list[str]:
    parameters = (each.name for each in problem.parameters)
    return [
        "trial",
        "status",
        *parameters,
        *problem.outputs,
        *problem.derived,
        *problem.watch_columns,
        "origin",
        "started",
        "seconds",
        "note",
    ]


def optional_names(problem: Problem) -> list[str]:
    """bocli's own columns that the file has only once some trial has a value for them."""
    return [*derivative_names(problem), *PROVENANCE_COLUMNS]


def trial_number(cell: str) -> int:
    """The number in a `trial` cell, which a spreadsheet may spell `12.0` or `1,000`. It is 0 if there is none."""
    digits = cell if cell.isdecimal() else re.sub(r"[.,]0{1,2}$|[.,\s](?=\d{3}$)", "", cell.strip())
    return int(digits) if digits.isdecimal() and len(digits) < 10 else 0


def split_lines(text: str) -> list[str]:
    """The lines with their ends, as a `Sheet` counts them."""
    return list(io.StringIO(text, newline=""))


def line_span(row: Row) -> slice:
    """The row's place in `split_lines`. A quoted cell may hold line breaks."""
    return slice(row.line - 1, row.line + len(re.findall(r"\r\n|\r|\n", ",".join(row.cells))))


class Table:
    """One version of trials.csv as cells, with bocli's own columns found by name."""

    def __init__(self, sheet: Sheet, names: list[str]) -> None:
        self.sheet, self.names = sheet, names
        self.columns = sheet.columns(names)

    def cell(self, row: Row, name: str) -> str:
        """The cell without its padding, or "" if there is no such column."""
        return row.cells[self.columns[name]].strip() if name in self.columns else ""

    def number(self, row: Row) -> int:
        return trial_number(self.cell(row, "trial"))

    def status(self, row: Row) -> str:
        return self.cell(row, "status").lower()

    def by_number(self) -> dict[int, Row]:
        return {number: row for row in self.sheet.rows if (number := self.number(row))}

    def titles(self) -> list[str]:
        """The header, with bocli's own columns spelt as the config spells them."""
        names = {index: name for name, index in self.columns.items()}
        return [names.get(index, title) for index, title in enumerate(self.sheet.header)]

    def row_from(self, other: "Table", row: Row) -> Row:
        """A row that bocli wrote in `other`, arranged for this table. Its line is 0, since it is not in this file."""
        cells = {title: cell for title, cell in zip(other.titles(), row.cells, strict=True) if title}
        for name in other.columns.keys() - {"note"}:
            cells[name] = unmistakable(cells[name])  # this table may have decimal commas
        return Row(0, [cells.get(title, "") for title in self.titles()], len(self.sheet.header))

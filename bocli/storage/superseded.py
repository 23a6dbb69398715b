"""trials.csv for a process whose config has been superseded by one with other columns or formulas.

Such a process cannot judge or compute the other rows. It sees only the trials that it already knew, and it changes
only their cells.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress

from bocli.errors import InputError
from bocli.expressions.expression import Expression
from bocli.problem.problem import Problem
from bocli.reading.numbers import unmistakable
from bocli.reading.sheet import Row
from bocli.storage.damage import split_sheet
from bocli.storage.layout import Table, column_names, line_span, split_lines
from bocli.storage.manifest import Manifest
from bocli.storage.reader import recorded_value
from bocli.storage.writer import cell_text, csv_line, optional_cells, own_cells
from bocli.trial import History, Status, Trial

Cells = Mapping[str, str]
"""Some cells of one row, by column."""


def known_trials(history: History, numbers: Collection[int]) -> History:
    """The trials among `numbers`, but for pending ones: only the newer config may run those."""
    return History(trial for trial in history if trial.id in numbers and trial.status is not Status.PENDING)


class Patch:
    """The changes from one history to another, as cells to set in files that the `newer` config wrote."""

    def __init__(self, problem: Problem, newer: Manifest, written: str, before: History, after: History) -> None:
        self._problem, self._newer = problem, newer
        self._names = list(dict.fromkeys((*column_names(problem), *newer.config.get("derived", {}))))
        table = self._table(written)
        rows = table.by_number()
        self._whole: dict[int, Cells] = {}
        self._changed: dict[int, Cells] = {}
        for trial in after:
            if trial != (old := before.get(trial.id)):
                stored = dict(zip(table.titles(), rows[trial.id].cells, strict=True)) if trial.id in rows else {}
                old_cells = _cells(problem, old) if old and stored else {}
                new_cells = dict.fromkeys(old_cells, "") | _cells(problem, trial)
                changed = {name: cell for name, cell in new_cells.items() if cell != old_cells.get(name)}
                self._changed[trial.id] = changed | self._derived_cells(trial, stored | changed)
                self._whole[trial.id] = stored | dict(self._changed[trial.id])

    def apply(self, text: str) -> bytes:
        """The file with the changes. Every other line stays as it is, and a row that the file lacks is appended."""
        table = self._table(text)
        lines, titles, separator = split_lines(text), table.titles(), table.sheet.separator
        if not lines[-1].endswith(("\n", "\r")):
            lines[-1] += "\n"
        rows: dict[int, Row] = {}
        for row in table.sheet.rows:
            if row.length >= len(titles):
                rows.setdefault(table.number(row), row)
        for number, changed in self._changed.items():
            if number not in rows:
                lines.append(_line([self._whole[number].get(title, "") for title in titles], separator))
                continue
            cells = [changed.get(title, cell) for title, cell in zip(titles, rows[number].cells, strict=True)]
            span = line_span(rows[number])
            lines[span] = [_line(cells, separator)] + [""] * (span.stop - span.start - 1)
        return "".join(lines).encode(errors="replace")

    def _table(self, text: str) -> Table:
        return Table(split_sheet(text, "trials.csv", self._names)[0], self._names)

    def _derived_cells(self, trial: Trial, cells: Cells) -> dict[str, str]:
        """The derived columns by the newer formulas. A held name keeps the value that the trial ran with."""
        formulas = self._newer.config.get("derived", {})
        recorded = {name: recorded_value(cell) for name, cell in cells.items() if cell} | dict(trial.parameters)
        held = {} if trial.status is Status.PENDING else {n: recorded[n] for n in self._newer.held if n in recorded}
        derived = {}
        for name, formula in formulas.items():
            with suppress(InputError):  # the cell stays empty, and the newer config fills it in
                derived[name] = Expression.parse(formula)
        newer = Problem((), (), tuple(self._newer.config.get("outputs", {})), derived).holding(held)
        values = newer.derive({name: value for name, value in recorded.items() if name not in formulas})
        return {name: cell_text(values.get(name)) for name in formulas}


def _cells(problem: Problem, trial: Trial) -> dict[str, str]:
    return own_cells(problem, trial) | optional_cells(trial)


def _line(cells: list[str], separator: str) -> str:
    if separator != ",":  # the file may have decimal commas
        cells = [unmistakable(cell) for cell in cells]
    return csv_line(cells, separator).decode()

"""Trials as the text of trials.csv."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bocli.problem.parameters import Choice, Parameter
from bocli.problem.problem import Problem
from bocli.reading.numbers import format_number, guard, unmistakable
from bocli.storage.damage import SkippedRow
from bocli.storage.layout import column_names, optional_names
from bocli.trial import SETUP, SHORTCUTS, History, Status, Trial
from bocli.values import Value

LONGEST_CELL = 32_000  # a spreadsheet holds little more
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ ')


@dataclass(frozen=True)
class Extras:
    """What the file holds besides the trials, to be written back as it was typed.

    `titles` are the user's own columns and those of removed names, and `cells` are theirs by trial number. The
    `skipped` rows were typed under `saved_titles`, with `saved_separator`.
    """

    titles: tuple[str, ...] = ()
    cells: Mapping[int, list[str]] = field(default_factory=dict)
    unread_dates: Mapping[int, str] = field(default_factory=dict)
    skipped: Sequence[SkippedRow] = ()
    saved_titles: tuple[str, ...] = ()
    saved_separator: str = ","


def cell_text(value: Value | None) -> str:
    if isinstance(value, str):
        return guard(value[:LONGEST_CELL].replace("\0", "\ufffd"))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else format_number(value)


def _parameter_cell(parameter: Parameter, value: Value) -> str:
    """A choice that is a label, such as 3.10, is written as it was typed."""
    return (isinstance(parameter, Choice) and parameter.label(value)) or cell_text(value)


def own_cells(problem: Problem, trial: Trial) -> dict[str, str]:
    """The trial's cells by name, in the order of `column_names`."""
    return {
        "trial": str(trial.id),
        "status": trial.status,
        **{each.name: _parameter_cell(each, trial.parameters[each.name]) for each in problem.parameters},
        **{
            name: cell_text(trial.outputs.get(name))
            for name in (*problem.outputs, *problem.derived, *problem.watch_columns)
        },
        "origin": trial.origin,
        "started": trial.started.astimezone().isoformat("T", "milliseconds") if trial.started else "",
        "seconds": cell_text(trial.seconds),
        "note": cell_text(trial.note),
    }


def optional_cells(trial: Trial) -> dict[str, str]:
    """The trial's cells in the columns of `optional_names`."""
    provenance = {SETUP: str(trial.setup) if trial.status.begun else "", SHORTCUTS: " ".join(trial.shortcuts)}
    return {name: cell_text(value) for name, value in trial.gradients.items()} | provenance


class Writer:
    """Formats a history. It remembers each trial's line, so that a write formats only what changed.

    `former_outputs` are the columns of outputs that the config no longer has. A trial that runs again has those cells
    emptied, so that an old value cannot pass for the new run's if the output is added back.
    """

    def __init__(self, problem: Problem, extras: Extras, former_outputs: Collection[str] = ()) -> None:
        self._problem, self._extras, self._former_outputs = problem, extras, former_outputs
        self._optional: list[str] = []
        self._lines: dict[int, tuple[Trial, bytes]] = {}

    @property
    def _titles(self) -> tuple[str, ...]:
        return (*column_names(self._problem), *self._optional, *self._extras.titles)

    def _header(self, history: History) -> bytes:
        """The first line. An optional column appears once a trial needs it."""
        trials = [*history, *(row.last_written for row in self._extras.skipped if row.last_written)]
        present = {name for trial in trials for name in trial.gradients}
        present.update([SETUP] if any(trial.setup != 1 for trial in trials) else [])
        present.update([SHORTCUTS] if any(trial.shortcuts for trial in trials) else [])
        present.update(self._extras.saved_titles if self._extras.skipped else ())
        optional = [name for name in optional_names(self._problem) if name in present] if present else []
        if optional != self._optional:
            self._optional, self._lines = optional, {}
        return csv_line(map(guard, self._titles))

    def render(self, history: History) -> bytes:
        """trials.csv. A damaged row stays in place of its trial's, until that trial changes: then it goes last."""
        header, in_place, last = self._header(history), {}, []
        for row in self._extras.skipped:
            line, trial = self._skipped_line(row), row.last_written
            if line and trial and history.get(trial.id) == trial:
                in_place[trial.id] = line
            elif line is None or (trial and row.number and history.get(row.number) is None):
                last.append(csv_line([guard(row.text)]))  # in a single cell, it cannot pass for another trial
            else:
                last.append(line)
        return b"".join([header, *(in_place.get(trial.id) or self._line(trial) for trial in history), *last])

    def render_intact(self, history: History) -> bytes:
        """The hidden copy. It has no skipped rows, and has each damaged trial as it was before."""
        damaged = [row.last_written for row in self._extras.skipped if row.last_written]
        return self._header(history) + b"".join(map(self._line, History([*damaged, *history])))

    def _skipped_line(self, row: SkippedRow) -> bytes | None:
        """The row under today's header. None if it could be misread there, so that it must go into a single cell."""
        extras = self._extras
        has_commas = extras.saved_separator == ","
        if has_commas and extras.saved_titles == self._titles:
            return f"{row.text}\n".encode(errors="replace")
        if row.cells is None:
            return None
        if not has_commas and any(map(_could_be_thousands, row.cells)):
            return None
        cells = {title: cell for title, cell in zip(extras.saved_titles, row.cells, strict=True) if cell}
        arranged = [cells.get(title, "") for title in self._titles]
        while arranged and not arranged[-1]:  # a row that is cut short must not come to look complete
            arranged.pop()
        is_whole = len(cells) == sum(map(bool, row.cells)) and cells.keys() <= set(self._titles)
        return csv_line(arranged) if is_whole else None

    def _line(self, trial: Trial) -> bytes:
        known, line = self._lines.get(trial.id, (None, b""))
        if known is not trial:
            extras, cells = self._extras, own_cells(self._problem, trial)
            cells["started"] = cells["started"] or extras.unread_dates.get(trial.id, "")
            if trial.status is Status.RUNNING and (kept := extras.cells.get(trial.id)):
                pairs = zip(extras.titles, kept, strict=True)
                kept[:] = ["" if title in self._former_outputs else cell for title, cell in pairs]
            optional = optional_cells(trial)
            own = [*cells.values(), *(optional.get(name, "") for name in self._optional)]
            line = csv_line([*own, *extras.cells.get(trial.id, [""] * len(extras.titles))])
            self._lines[trial.id] = (trial, line)
        return line


def _could_be_thousands(cell: str) -> bool:
    """Whether it is like `1.234` or `1,234`, whose meaning depends on the file around it."""
    number = cell.strip().replace(",", ".")
    return unmistakable(number) != number


def csv_line(cells: Iterable[str], separator: str = ",") -> bytes:
    """One row. Unlike `csv`, it quotes semicolons and tabs: a spreadsheet may split there, and start a formula."""
    quoted = (
        '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) or separator in cell else cell
        for cell in cells
    )
    return (separator.join(quoted) + "\n").encode(errors="replace")

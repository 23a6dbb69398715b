"""A version of trials.csv as rows of cells by title, and the two ways between a row and a trial."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

from bocli.curve import Curve
from bocli.errors import InputError, did_you_mean
from bocli.problem.given import derivative_names
from bocli.problem.parameters import Choice, Parameter, Stepped, describe
from bocli.problem.points import LACKS_A_CELL, parse_point
from bocli.problem.problem import Problem
from bocli.reading.numbers import (
    POINT,
    Notation,
    format_number,
    guard,
    parse_boolean,
    parse_number,
    unguard,
    unmistakable,
)
from bocli.reading.sheet import Sheet
from bocli.trial import PROVENANCE_COLUMNS, SETUP, SHORTCUTS, Origin, Status, Trial, error_bar_name
from bocli.values import Point, Value, format_value, is_number, rounded

LONGEST_CELL = 32_000  # a spreadsheet holds little more
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ ')
_SPECIAL = re.compile(r'[",;\t\r\n |]')

Word = TypeVar("Word", bound=StrEnum)
Cells = Mapping[str, str]
"""Some cells of one row, by title."""


class Row(NamedTuple):
    """One row, whose `number` is 0 if its trial cell holds none. A header, a remark or a broken line has no cells.

    `text` is how it stands in a file, and `line` where. `cut` has the titles that the text does not reach, and
    `edited` those of the cells that a user has changed, which in a new row is all of bocli's own.
    """

    number: int
    cells: Cells
    text: bytes = b""
    line: int = 0
    cut: Collection[str] = ()
    edited: Collection[str] = ()

    def cell(self, title: str) -> str:
        """The cell without its padding, or "" if there is no such column."""
        return self.cells.get(title, "").strip()

    @property
    def status(self) -> str:
        return self.cell("status").lower()


@dataclass(frozen=True)
class Table:
    """One version of trials.csv. `own` has the titles of bocli's columns, which are spelt as the config spells them.

    A column with no title, or with that of a later one, gets a stand-in for it: see `shown`.
    `notations` says how a column spells numbers, where a user's program has saved the file.
    """

    titles: Sequence[str] = ()
    own: Collection[str] = ()
    rows: Sequence[Row] = ()
    separator: str = ","
    file: str = ""
    header_line: int = 1
    notations: Mapping[str, Notation] = field(default_factory=dict)

    @classmethod
    def of_sheet(cls, sheet: Sheet, text: str, names: Collection[str]) -> Self:
        """Every line of a sheet's text, with `names` as bocli's columns. Raises InputError for a faulty header."""
        columns, last = sheet.columns(names), {title: index for index, title in enumerate(sheet.header) if title}
        for name in ("trial", "status"):
            if name not in columns:
                raise sheet.missing(name, "Restore the header row.")
        titles = [each if last.get(each) == index else f" {index}:{each}" for index, each in enumerate(sheet.header)]
        for name, index in columns.items():
            titles[index] = name
        lines, rows = dict(enumerate(split_lines(text), 1)), []
        for line, cells, length in sheet.rows:
            typed = lines.pop(line)
            if b'"' in typed:  # a quoted cell may hold line breaks
                breaks = len(re.findall(r"\r\n|\r|\n", ",".join(cells)))
                typed += b"".join(lines.pop(line + 1 + each) for each in range(breaks))
            number = trial_number(cells[columns["trial"]])
            rows.append(Row(number, dict(zip(titles, cells, strict=True)), typed, line, titles[length:] or ()))
        rows += (Row(0, {}, typed, line) for line, typed in lines.items())
        rows.sort(key=lambda row: row.line)
        return cls(titles, columns.keys(), rows, sheet.separator, sheet.file, sheet.header_line)

    @cached_property
    def by_number(self) -> Mapping[int, Row]:
        return {row.number: row for row in self.rows if row.number and row.cells}

    def where(self, line: int = 0) -> str:
        """`file:line`, of the header by default."""
        return f"{self.file}:{line or self.header_line}"

    def updated(self, changes: Mapping[int, Cells], others: Mapping[int, Row]) -> Self:
        """The table with these cells set on top, by trial number. Only the text of those rows is made anew.

        A row that the table lacks, or has only cut short, is added at its end, from any such row in `others`.
        """
        left, rows = dict(changes), list(self.rows)
        for index, row in enumerate(rows):
            if row.number in left and row.cells and not row.cut:
                rows[index] = self._row(row.number, {**row.cells, **left.pop(row.number)})
        for number, cells in left.items():
            rows.append(self._row(number, {**others[number].cells, **cells} if number in others else cells))
        return replace(self, rows=rows)

    def _row(self, number: int, cells: Cells) -> Row:
        texts = [cells.get(title, "") for title in self.titles]
        if self.separator != ",":  # the file may have decimal commas
            texts = list(map(unmistakable, texts))
        return Row(number, cells, csv_line(texts, self.separator))

    def encode(self) -> bytes:
        return b"".join(row.text for row in self.rows)


def shown(title: str) -> str:
    """A title as the header has it. The stand-in ` 7:mine` is for column 7, which shows `mine`."""
    return re.sub(r"^ \d+:", "", title) if title.startswith(" ") else title


def column_names(problem: Problem) -> list[str]:
    return [
        "trial",
        "status",
        *problem.parameter_names,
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


def split_lines(text: str) -> list[bytes]:
    """The lines as a `Sheet` counts them, in UTF-8 and each with its end."""
    return (text if text.endswith(("\n", "\r")) else text + "\n").encode(errors="replace").splitlines(keepends=True)


def csv_line(cells: Iterable[str], separator: str = ",") -> bytes:
    """One row. Unlike `csv`, it quotes semicolons and tabs: a spreadsheet may split there, and start a formula."""
    texts = list(cells)
    if _SPECIAL.search("".join(texts)):  # most rows have no such character, and need no look at each cell
        texts = [
            '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) or separator in text else text
            for text in texts
        ]
    return (separator.join(texts) + "\n").encode(errors="replace")


def cell_text(value: Value | None) -> str:
    if isinstance(value, str):
        return guard(value[:LONGEST_CELL].replace("\0", "\ufffd"))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else format_number(value)


def _parameter_cell(parameter: Parameter, value: Value) -> str:
    """A choice that is a label, such as 3.10, is written as it was typed."""
    return (isinstance(parameter, Choice) and parameter.label(value)) or cell_text(value)


def cells_of(problem: Problem, trial: Trial) -> dict[str, str]:
    """The trial's cells, in the columns of `column_names` and of `optional_names`."""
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
        **{name: cell_text(value) for name, value in trial.gradients.items()},
        SETUP: str(trial.setup) if trial.status.begun else "",
        SHORTCUTS: " ".join(trial.shortcuts),
    }


@dataclass(frozen=True)
class Schema:
    """What the columns mean today.

    `was` fills the empty cells of new parameters. Of the derived names, the `held` ones are read from their cells,
    and the cells of the `outdated` ones come from an earlier formula. `setup` is the number of the latest setup.
    `curve` loads the curve that a cell names.
    """

    problem: Problem
    was: Point
    held: Collection[str]
    outdated: Collection[str]
    setup: int = 1
    curve: Callable[[str], Curve | None] = lambda _: None

    @cached_property
    def names(self) -> Collection[str]:
        """The titles that are bocli's own."""
        return dict.fromkeys([*column_names(self.problem), *optional_names(self.problem)])


class Reader:
    """Turns a table's rows into trials. Raises InputError if the table lacks a parameter's column."""

    def __init__(self, schema: Schema, table: Table) -> None:
        self._schema, self._problem, self._table = schema, schema.problem, table
        self._notations = {title: table.notations.get(title, POINT) for title in table.titles}
        problem, own = schema.problem, table.own
        self._results = [name for name in problem.outputs if name in own]
        self._derivatives = [name for name in derivative_names(problem) if name in own]
        self._derived = [name for name in problem.derived if name in own and name not in schema.outdated]
        for name in problem.parameter_names:
            if name not in own and name not in schema.was and any(row.cells for row in table.rows):
                raise InputError(
                    f"there is no column '{name}'. A new parameter needs the value that earlier trials had: add "
                    f"`was: VALUE` to {name} in the config. If it was only renamed, rename its column too.",
                    table.where(),
                )

    def trial(self, row: Row) -> Trial:
        """The row's trial. Raises InputError, with the file and line, for a row that is no valid trial."""
        try:
            return self._checked(self._trial(row), row) if row.edited else self._trial(row)
        except InputError as error:
            raise InputError(error.message, self._table.where(row.line)) from None

    def _trial(self, row: Row) -> Trial:
        problem, status = self._problem, self._status(row)
        if self._schema.held and status is not Status.PENDING:
            held = (name for name in self._schema.held if row.cell(name))
            problem = problem.holding({name: _recorded_value(row.cell(name), self._notations[name]) for name in held})
        cells = {name: cell for name in problem.parameter_names if (cell := row.cell(name))}
        point = parse_point(
            problem, cells, self._schema.was, lacking=LACKS_A_CELL, is_record=True, notations=self._notations
        )
        if status is Status.PENDING:
            point = problem.canonical(point)
        results = {name: value for name in self._results if (value := self._result(row, name)) is not None}
        observed = results | self._watch_values(row)
        if status is Status.PARTIAL:
            observed |= self._former_error_bars(row)
        seconds = self._number(row, "seconds")
        outputs = problem.outputs_of(point, observed, seconds)
        lacking = [name for name in self._derived if name not in outputs and row.cell(name)]
        if lacking := [name for name in lacking if not self._has_lost_an_input(name, row, observed)]:
            with suppress(InputError):  # a derived value may be text
                outputs = problem.outputs_of(point, {**observed, **self._numbers(row, lacking)}, seconds)
        return Trial(
            row.number,
            status,
            point,
            outputs,
            _word(Origin, row.cell("origin") or "user"),
            parse_time(row.cell("started")),
            seconds,
            unguard(row.cells.get("note", "")),
            self._numbers(row, self._derivatives),
            self._setup(row) if status.begun else 1,
            tuple(row.cell(SHORTCUTS).split()) if status.begun else (),
        )

    def _setup(self, row: Row) -> int:
        """With no column, every trial has the first setup. A result that a user has typed in has the latest."""
        if SETUP not in row.cells:
            return 1
        return self._schema.setup if (number := self._number(row, SETUP)) is None else int(number)

    def _has_lost_an_input(self, name: str, row: Row, observed: Point) -> bool:
        """Whether a derived cell was computed from other outputs than today's formula uses, as before a case was added.

        Otherwise it was given in their place, as in a table of ratios alone.
        """
        problem, missing = self._problem, set(self._problem.lacking(observed, [name]))
        if "trial" in row.edited:
            return False
        of_cases = (problem.vectors[each] for each in problem.declared_outputs if each in problem.per_case)
        in_part = any(missing.intersection(names) and not observed.keys().isdisjoint(names) for names in of_cases)
        return not missing <= row.cells.keys() or (in_part and row.cell("origin").lower() != Origin.IMPORT)

    def _watch_values(self, row: Row) -> dict[str, Value]:
        values = {
            name: parse_boolean(row.cell(name)) if name in self._problem.settled else self._number(row, name)
            for name in self._problem.watch_columns
        }
        return {name: value for name, value in values.items() if value is not None}

    def _former_error_bars(self, row: Row) -> dict[str, float]:
        """The error bars of a trial that was pruned under an earlier config. Without them it would pass for exact."""
        bars = {}
        for name in map(error_bar_name, self._problem.outputs):
            if name in row.cells and name not in self._schema.names:
                with suppress(InputError):
                    bars[name] = parse_number(row.cells[name])
        return {name: size for name, size in bars.items() if math.isfinite(size)}

    def _number(self, row: Row, name: str) -> float | None:
        if not (cell := row.cell(name)):
            return None
        try:
            number = parse_number(cell, self._notations[name])
        except InputError as error:
            raise InputError(f"{name}: {error.message}") from None
        return number if math.isfinite(number) else None

    def _result(self, row: Row, name: str) -> Value | None:
        """An output's value. A curve whose file is lost stays as its name.

        A cell of the other kind, from before the output became a curve or ceased to be one, holds no value.
        """
        cell, is_curve = row.cell(name), name in self._problem.grids
        if Curve.is_name(cell):
            return (self._schema.curve(cell) or cell) if is_curve else None
        if is_curve and cell and name in row.edited:
            raise InputError(f"{name} is a curve, which cannot be typed here. Give it with `bocli tell` or `import`.")
        return None if is_curve else self._number(row, name)

    def _numbers(self, row: Row, names: Iterable[str]) -> dict[str, float]:
        return {name: value for name in names if (value := self._number(row, name)) is not None}

    def _status(self, row: Row) -> Status:
        """The row's status. Results that are typed into a new row, or into one that waits for them, end it."""
        cell, changed = row.cell("status"), row.edited
        status = _word(Status, cell) if cell else Status.PENDING
        if cell and (status.begun or not changed or "status" in changed):
            return status
        measured = [name for name in (*self._results, *self._derived) if name in self._problem.measured]
        given = [name for name in measured if row.cell(name)]
        if not given:
            return status
        if cell and (self._problem.lacking(given) or set(given).isdisjoint(changed)):
            return status
        return Status.FAILED if any(self._result(row, name) is None for name in given) else Status.DONE

    def _checked(self, trial: Trial, row: Row) -> Trial:
        """The trial of a row that a user changed. Raises InputError for a slip in it."""
        problem, changed = self._problem, row.edited
        is_new = "trial" in changed
        if not (is_new and trial.origin is Origin.IMPORT):
            inactive = problem.inactive(trial.parameters)
            for parameter in problem.parameters:
                if parameter.name in changed and parameter.name not in inactive:
                    _check_discrete(parameter, trial)
        if not is_new:
            for name in self._derived:
                if name in changed:
                    self._check_derived(trial, row, name)
        results = {*problem.outputs, *problem.needed}
        if trial.status is Status.DONE and problem.needed and results.isdisjoint(problem.values(trial)):
            raise InputError("this row is done, but has no result. Give one, or set its status to pending or failed.")
        if trial.status is not Status.PENDING:
            return trial
        point = {name: rounded(each) if isinstance(each, float) else each for name, each in trial.parameters.items()}
        for constraint in problem.parameter_constraints:
            if not constraint.holds(problem.derive(point)):
                raise InputError(
                    f"this pending row breaks the constraint '{constraint.text}'. Correct it, or delete it."
                )
        return replace(trial, parameters=point)

    def _check_derived(self, trial: Trial, row: Row, name: str) -> None:
        computed = trial.outputs.get(name)
        typed = self._number(row, name) if is_number(computed) else None
        if typed is not None and is_number(computed) and not math.isclose(typed, computed, rel_tol=5e-3):
            raise InputError(
                f"{name} is derived: {self._problem.derived[name].text} gives {format_value(computed)}, "
                f"not {format_value(typed)}. Correct the values that it comes from, and empty this cell."
            )


def _recorded_value(cell: str, notation: Notation) -> Value:
    """The boolean, number or text in a cell whose kind the config does not give. A code such as `0012` is text."""
    if cell in ("true", "false"):
        return cell == "true"
    has_leading_zero = cell.startswith("0") and cell[1:2].isdigit()
    with suppress(InputError):
        if not has_leading_zero and math.isfinite(number := parse_number(cell, notation)):
            return number
    return unguard(cell)


def _check_discrete(parameter: Parameter, trial: Trial) -> None:
    """Refuses a value that is no choice, or no whole number. A trial that has ended may have had any number."""
    value = trial.parameters[parameter.name]
    if parameter.contains(value) or (trial.status.ended and not isinstance(value, str)):
        return
    is_fraction = isinstance(parameter, Stepped) and parameter.integer and value != int(value)
    if isinstance(parameter, Choice) or is_fraction:
        raise InputError(f"{parameter.name} is '{format_value(value)}', but it must be {describe(parameter)}.")


def _word(kind: type[Word], cell: str) -> Word:
    try:
        return kind(cell.lower())
    except ValueError:
        hint = did_you_mean(cell, kind) or f" Write one of {', '.join(kind)}."
        raise InputError(f"'{cell[:40]}' is not a trial's {kind.__name__.lower()}.{hint}") from None


def parse_time(cell: str) -> datetime | None:
    """The time in ISO 8601. Any other spelling gives None, since 01/02 is in doubt, and is kept as text."""
    try:
        time = datetime.fromisoformat(cell)
        return time if time.tzinfo else time.astimezone()
    except (ValueError, OverflowError):
        return None

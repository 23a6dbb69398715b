"""The rows of trials.csv as trials, whoever wrote them."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import TypeVar

from bocli.errors import InputError, did_you_mean
from bocli.problem.gradients import derivative_names
from bocli.problem.parameters import Choice, Parameter, Stepped, describe
from bocli.problem.points import build_point, parse_value
from bocli.problem.problem import Problem
from bocli.reading.numbers import POINT, Notation, parse_boolean, parse_number, unguard
from bocli.reading.sheet import Row
from bocli.storage.edits import Edits
from bocli.storage.layout import Table
from bocli.storage.writer import Extras
from bocli.trial import SETUP, SHORTCUTS, Origin, Status, Trial, error_bar_name
from bocli.values import Point, Value, format_value, is_number, rounded

Word = TypeVar("Word", bound=StrEnum)


@dataclass(frozen=True)
class Schema:
    """What the columns mean today.

    `was` fills the empty cells of new parameters. Of the derived names, the `held` ones are read from their cells,
    and the cells of the `outdated` ones come from an earlier formula. `setup` is the number of the latest setup.
    """

    problem: Problem
    was: Point
    held: Collection[str]
    outdated: Collection[str]
    setup: int = 1


class Reader:
    """Turns a table's rows into trials. Raises InputError if the table lacks a parameter's column."""

    def __init__(self, schema: Schema, table: Table, edits: Edits) -> None:
        self._problem, self._was, self._held = schema.problem, schema.was, schema.held
        self._sheet, self._columns, self._cell = table.sheet, table.columns, table.cell
        self._changed, self._latest_setup = edits.changed, schema.setup
        self._notations = {name: edits.notations.get(index, POINT) for name, index in table.columns.items()}
        self._results = [name for name in self._problem.outputs if name in table.columns]
        self._derivatives = [name for name in derivative_names(self._problem) if name in table.columns]
        bars = set(map(error_bar_name, self._problem.outputs)).difference(table.columns)
        self._former_bars = {
            title: (index, edits.notations.get(index, POINT))
            for index, title in enumerate(table.sheet.header)
            if title in bars
        }
        self._derived = [
            name for name in self._problem.derived if name in table.columns and name not in schema.outdated
        ]
        for name in (each.name for each in self._problem.parameters):
            if name not in self._columns and name not in self._was and self._sheet.rows:
                raise InputError(
                    f"there is no column '{name}'. A new parameter needs the value that earlier trials had: add "
                    f"`was: VALUE` to {name} in the config. If it was only renamed, rename its column too.",
                    self._sheet.where(),
                )

    def trial(self, number: int, row: Row) -> Trial:
        """Raises InputError, with the file and line, for a row that is no valid trial."""
        try:
            return self._trial(number, row)
        except InputError as error:
            raise InputError(error.message, self._sheet.where(row.line)) from None

    def extras(self, rows: Mapping[int, Row]) -> Extras:
        """The cells of these rows, by trial number, that are no part of a trial."""
        dates = {number: self._cell(row, "started") for number, row in rows.items()}
        unread_dates = {number: cell for number, cell in dates.items() if cell and _time(cell) is None}
        header, own = self._sheet.header, set(self._columns.values())
        others = [index for index in range(len(header)) if index not in own]
        others = [index for index in others if header[index] or any(row.cells[index] for row in rows.values())]
        cells = {number: [row.cells[index] for index in others] for number, row in rows.items()} if others else {}
        return Extras(tuple(header[index] for index in others), cells, unread_dates)

    def _trial(self, number: int, row: Row) -> Trial:
        problem, status = self._problem, self._status(row)
        if self._held and status is not Status.PENDING:
            cells = {name: cell for name in self._held if (cell := self._cell(row, name))}
            problem = problem.holding(
                {name: recorded_value(cell, self._notations[name]) for name, cell in cells.items()}
            )
        point = build_point(problem, lambda parameter: self._parameter(parameter, row))
        if status is Status.PENDING:
            point = problem.canonical(point)
        observed: dict[str, Value] = {}
        for name in self._results:
            if (value := self._number(row, name)) is not None:
                observed[name] = value
        observed |= self._watch_values(row)
        if status is Status.PARTIAL:
            observed |= self._former_error_bars(row)
        seconds = self._number(row, "seconds")
        outputs = problem.outputs_of(point, observed, seconds)
        lacking = [name for name in self._derived if name not in outputs and self._cell(row, name)]
        if lacking := [name for name in lacking if not self._has_lost_an_input(name, row, observed)]:
            with suppress(InputError):  # a derived value may be text
                given = {name: value for name in lacking if (value := self._number(row, name)) is not None}
                outputs = problem.outputs_of(point, observed | given, seconds)
        trial = Trial(
            number,
            status,
            point,
            outputs,
            _word(Origin, self._cell(row, "origin") or "user"),
            _time(self._cell(row, "started")),
            seconds,
            unguard(row.cells[self._columns["note"]]) if "note" in self._columns else "",
            {name: value for name in self._derivatives if (value := self._number(row, name)) is not None},
        )
        if status.begun:
            trial = replace(trial, setup=self._setup(row), shortcuts=tuple(self._cell(row, SHORTCUTS).split()))
        return self._checked(trial, row) if row.line in self._changed else trial

    def _setup(self, row: Row) -> int:
        """With no column, every trial has the first setup. A result that a user has typed in has the latest."""
        if SETUP not in self._columns:
            return 1
        return self._latest_setup if (number := self._number(row, SETUP)) is None else int(number)

    def _has_lost_an_input(self, name: str, row: Row, observed: Point) -> bool:
        """Whether a derived cell was computed from other outputs than today's formula uses, as before a case was added.

        Otherwise it was given in their place, as in a table of ratios alone.
        """
        problem, missing = self._problem, set(self._problem.lacking(observed, [name]))
        if "trial" in self._changed.get(row.line, ()):
            return False
        of_cases = (problem.vectors[each] for each in problem.declared_outputs if each in problem.per_case)
        in_part = any(missing.intersection(names) and not observed.keys().isdisjoint(names) for names in of_cases)
        return not missing <= self._columns.keys() or (in_part and self._cell(row, "origin").lower() != Origin.IMPORT)

    def _watch_values(self, row: Row) -> dict[str, Value]:
        values = {
            name: parse_boolean(self._cell(row, name)) if name in self._problem.settled else self._number(row, name)
            for name in self._problem.watch_columns
        }
        return {name: value for name, value in values.items() if value is not None}

    def _former_error_bars(self, row: Row) -> dict[str, float]:
        """The error bars of a trial that was pruned under an earlier config. Without them it would pass for exact."""
        bars = {}
        for name, (index, notation) in self._former_bars.items():
            with suppress(InputError):
                bars[name] = parse_number(row.cells[index], notation)
        return {name: size for name, size in bars.items() if math.isfinite(size)}

    def _parameter(self, parameter: Parameter, row: Row) -> Value:
        name = parameter.name
        if cell := self._cell(row, name):
            return parse_value(parameter, cell, self._notations[name])
        if name not in self._was:
            raise InputError(f"{name} has no value. Fill it in, or give it `was: VALUE` in the config.")
        return self._was[name]

    def _number(self, row: Row, name: str) -> float | None:
        if not (cell := self._cell(row, name)):
            return None
        try:
            number = parse_number(cell, self._notations[name])
        except InputError as error:
            raise InputError(f"{name}: {error.message}") from None
        return number if math.isfinite(number) else None

    def _status(self, row: Row) -> Status:
        """The row's status. Results that are typed into a new row, or into one that waits for them, end it."""
        cell, changed = self._cell(row, "status"), self._changed.get(row.line, set())
        status = _word(Status, cell) if cell else Status.PENDING
        if cell and (status.begun or not changed or "status" in changed):
            return status
        measured = [name for name in (*self._results, *self._derived) if name in self._problem.measured]
        given = [name for name in measured if self._cell(row, name)]
        if not given:
            return status
        if cell and (self._problem.lacking(given) or changed.isdisjoint(given)):
            return status
        return Status.FAILED if any(self._number(row, name) is None for name in given) else Status.DONE

    def _checked(self, trial: Trial, row: Row) -> Trial:
        """The trial of a row that a user changed. Raises InputError for a slip in it."""
        problem, changed = self._problem, self._changed[row.line]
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


def recorded_value(cell: str, notation: Notation = POINT) -> Value:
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


def _time(cell: str) -> datetime | None:
    """The time in ISO 8601. Any other spelling gives None, since 01/02 is in doubt, and is kept as text."""
    try:
        time = datetime.fromisoformat(cell)
        return time if time.tzinfo else time.astimezone()
    except (ValueError, OverflowError):
        return None

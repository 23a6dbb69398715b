"""Results from a spreadsheet, Dakota, Optuna or Ax, as rows to import."""

import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bocli.config.settings import Config
from bocli.errors import InputError
from bocli.importing.layouts import Layout, blank_choices, header_words, status_of
from bocli.importing.summaries import other_rows
from bocli.problem.gradients import derivative_names
from bocli.problem.parameters import Parameter, format_value, is_number
from bocli.problem.points import build_point
from bocli.problem.problem import SETTLED
from bocli.problem.values import parse_value
from bocli.storage import upgrade
from bocli.storage.layout import trial_number
from bocli.tables.cells import POINT, Notation, parse_boolean, parse_number, unguard
from bocli.tables.files import read_sheet
from bocli.tables.sheet import Row, Sheet, fold
from bocli.trial import SETUP, SHORTCUTS, Point, Status, Value, error_bar_name

_BLANKS = {"", "-", "--", "–", "—"}


@dataclass(frozen=True)
class ImportOptions:
    """How to read a file: its titles by our names, which sheet of a workbook, and the decimal mark if it is known.

    With `partial`, a row that lacks a needed output is taken too. `constants` are those that reach the solver today.
    `setups` are the numbers that today's setup has in the file, if that is another study's and they are known.
    """

    renames: Mapping[str, str] = field(default_factory=dict)
    tab: str | None = None
    decimal: str | None = None
    partial: bool = False
    constants: Mapping[str, Value] = field(default_factory=dict)
    setups: Collection[int] = ()


@dataclass(frozen=True, slots=True)
class Record:
    """One finished run in the file. `note` is the reason, if it failed or was rejected.

    `settled` has those of its columns of that name that are true. `error_bars` are a pruned run's, by output.
    If it `was_watched`, a bocli study has judged whether its values settled, and that verdict stands.
    It `is_outdated` if it ran with another constant than today's, or under another setup.
    """

    point: Point
    results: dict[str, float]
    status: Status = Status.DONE
    note: str = ""
    derivatives: dict[str, float] = field(default_factory=dict)
    settled: frozenset[str] = frozenset()
    error_bars: dict[str, float] = field(default_factory=dict)
    shortcuts: tuple[str, ...] = ()
    was_watched: bool = False
    is_outdated: bool = False


@dataclass(frozen=True)
class ResultTable:
    """The results in a file.

    `sources` has the title of each of our names' columns, and `unused` the other titles. `left` has the numbers of
    the lines that hold no result, by reason.
    """

    kind: str
    records: list[Record]
    sources: Mapping[str, str]
    unused: list[str]
    left: Mapping[str, list[int]]


def read_results(path: Path, config: Config, options: ImportOptions) -> ResultTable:
    """The results in a user's file. Raises InputError at the first bad row."""
    sheet = read_sheet(path, header_words(config.problem, options.renames), options.tab)
    return _Converter(sheet, config, options).table()


class _Converter:
    """Turns a sheet's rows into records."""

    def __init__(self, sheet: Sheet, config: Config, options: ImportOptions) -> None:
        self._sheet, self._problem = sheet, config.problem
        self._layout = Layout.of(sheet, config, options.renames, options.partial)
        self._partial = options.partial
        self._columns = self._layout.columns
        self._results = [name for name in self._problem.results if name in self._columns]
        self._derivatives = [name for name in derivative_names(self._problem) if name in self._columns]
        self._last_column = max(self._columns.values(), default=0)
        textual = {*self._problem.unordered, *self._problem.settled}
        numeric = [index for name, index in self._columns.items() if name not in textual]
        if options.decimal:
            self._numeric = dict.fromkeys(numeric, Notation.of_mark(options.decimal))
        else:
            self._numeric = sheet.notations(numeric)
        self._notations = {name: self._numeric.get(index, POINT) for name, index in self._columns.items()}
        self._was = {**blank_choices(sheet, self._problem), **config.was}
        self._current_setups = options.setups or [self._last_setup()]
        self._constants = {
            index: options.constants[name]
            for name, index in sheet.columns(options.constants).items()
            if index not in self._columns.values()
        }
        self._constant_notations = sheet.notations(self._constants)

    def table(self) -> ResultTable:
        sheet, records = self._sheet, []
        left = {"commented out": sheet.comments} if sheet.comments else {}
        choices = set(self._columns.values()).difference(self._numeric)
        no_results = other_rows(sheet, self._numeric, choices)
        for row in sheet.rows:
            try:
                outcome = no_results.get(row.line) or self._convert(row)
                if isinstance(outcome, Record) and outcome.status is not Status.FAILED:
                    cells = {name: row.cells[self._columns[name]].strip() for name in self._derivatives}
                    outcome = replace(outcome, derivatives=self._numbers(cells, cells))
            except InputError as error:
                in_doubt = any(each.leaves_in_doubt(row.cells[index]) for index, each in self._numeric.items())
                hint = " Or give the decimal mark with --decimal." if in_doubt else ""
                raise InputError(f"{error.message}{hint} Nothing was imported.", sheet.where(row.line)) from None
            if isinstance(outcome, Record):
                record = self._with_provenance(outcome, row) if self._layout.provenance else outcome
                records.append(replace(record, is_outdated=True) if self._has_another_constant(row) else record)
            else:
                left.setdefault(outcome, []).append(row.line)
        provenance = (index for name, index in self._layout.provenance.items() if name != "trial")
        used = {*self._columns.values(), self._layout.state, *provenance, *self._constants}
        if any(record.note for record in records):
            used.add(self._layout.reason)
        unused = [title for index, title in enumerate(sheet.header) if title and index not in used]
        sources = {name: sheet.header[index] for name, index in self._columns.items()}
        return ResultTable(self._layout.kind, records, sources, unused, left)

    def _has_another_constant(self, row: Row) -> bool:
        for index, today in self._constants.items():
            if (cell := row.cells[index].strip()) in _BLANKS or fold(cell) == fold(format_value(today)):
                continue
            with suppress(InputError):
                if is_number(today) and math.isclose(parse_number(cell, self._constant_notations[index]), today):
                    continue
            return True
        return False

    def _provenance(self, row: Row) -> dict[str, str]:
        return {name: row.cells[index].strip() for name, index in self._layout.provenance.items()}

    def _last_setup(self) -> int:
        """The setup of a bocli study's last trial that has ended and whose setup is known, or else 0."""
        if SETUP not in self._layout.provenance or (state := self._layout.state) is None:
            return 0
        ended = (row for row in self._sheet.rows if (status := self._layout.status(row.cells[state])) and status.ended)
        pairs = ((trial_number(cells["trial"]), trial_number(cells[SETUP])) for cells in map(self._provenance, ended))
        return max((pair for pair in pairs if pair[1]), default=(0, 0))[1]

    def _with_provenance(self, record: Record, row: Row) -> Record:
        """The record of a bocli study's row. An older study shows its shortcuts only in other cells."""
        cells, note = self._provenance(row), self._note(row)
        flags = [cell for name, cell in cells.items() if name.startswith(SETTLED)]
        if SHORTCUTS in cells:
            shortcuts = tuple(cells[SHORTCUTS].split())
        else:
            shortcuts = upgrade.shortcuts(note, has_settled=any(map(parse_boolean, flags)))
        number = trial_number(cells.get(SETUP, ""))
        is_current = not cells.get(SETUP) or (number > 0 and number in self._current_setups)
        return replace(record, shortcuts=shortcuts, was_watched=any(flags), is_outdated=not is_current)

    def _convert(self, row: Row) -> Record | str:
        """A record, or why the row is left out."""
        state = "" if self._layout.state is None else row.cells[self._layout.state].strip()
        if (status := self._layout.status(state or "done")) is None:
            advice = "Write done, failed or pending or, if the column means something else, rename it."
            raise InputError(f"the status '{state[:40]}' is unknown. {advice}")
        if not status.ended or status is Status.DROPPED:
            return f"not completed ({state})"
        cells = {name: cell for name, index in self._columns.items() if (cell := row.cells[index].strip())}
        if status is Status.FAILED:
            return self._failed(row, cells)
        if row.length <= self._last_column:
            raise InputError(f"this row has only {row.length} of the header's {len(row.cells)} cells.")
        results = self._numbers(cells, self._results)
        finite = {name: value for name, value in results.items() if math.isfinite(value)}
        settled = frozenset(name for name in self._problem.settled if parse_boolean(cells.get(name, "")))
        if status is Status.REJECTED:
            return Record(self._point(cells), finite, status, self._note(row), settled=settled)
        if status is Status.PARTIAL and (bars := self._error_bars(cells)):
            if not self._problem.has_error_bars:
                return "pruned, and this config has no `prune`"
            return Record(self._point(cells), finite, status, self._note(row), settled=settled, error_bars=bars)
        lacking = self._problem.lacking(results)
        has_some = any(name in self._problem.measured for name in finite if name != "seconds")
        if has_some and (status is Status.PARTIAL or (lacking and self._partial)):
            return Record(self._point(cells), finite, Status.PARTIAL)
        if lacking:
            return f"no value for {lacking[0]}"
        if broken := self._problem.lacking(finite):
            return Record(self._point(cells), finite, Status.FAILED, f"{broken[0]} is not a number")
        return Record(self._point(cells), finite, settled=settled)

    def _error_bars(self, cells: Mapping[str, str]) -> dict[str, float]:
        columns = {error_bar_name(name): name for name in self._problem.outputs}
        return {columns[column]: size for column, size in self._numbers(cells, columns).items()}

    def _failed(self, row: Row, cells: Mapping[str, str]) -> Record | str:
        """A failed row's record, or why it is left out. Its results may hold anything."""
        needed = (each.name for each in self._problem.parameters if each.name not in self._was)
        if any(cells.get(name, "nan").lower() == "nan" for name in needed) and not self._is_complete(cells):
            return "failed before every parameter had a value"
        results: dict[str, float] = {}
        for name in self._results:
            with suppress(InputError):
                results |= self._numbers(cells, [name])
        return Record(self._point(cells), results, Status.FAILED, self._note(row) or "failed in the imported file")

    def _note(self, row: Row) -> str:
        return "" if self._layout.reason is None else " ".join(unguard(row.cells[self._layout.reason]).split())

    def _is_complete(self, cells: Mapping[str, str]) -> bool:
        """Whether each active parameter has a value."""
        try:
            self._point({name: cell for name, cell in cells.items() if cell.lower() != "nan"})
        except InputError:
            return False
        return True

    def _point(self, cells: Mapping[str, str]) -> Point:
        def read(parameter: Parameter) -> Value:
            if (name := parameter.name) in cells:
                return parse_value(parameter, cells[name], self._notations[name])
            if name not in self._was:
                raise InputError(f"{name} has no value. Fill it in, or give it `was: VALUE` in the config.")
            return self._was[name]

        return self._problem.canonical(build_point(self._problem, read))

    def _numbers(self, cells: Mapping[str, str], names: Iterable[str]) -> dict[str, float]:
        numbers = {}
        for name in (name for name in names if cells.get(name, "") not in _BLANKS):
            try:
                numbers[name] = parse_number(cells[name], self._notations[name])
            except InputError as error:
                if status_of(cells[name]) is not Status.FAILED:
                    raise InputError(f"{name}: {error.message}") from None
                numbers[name] = math.nan
        return numbers

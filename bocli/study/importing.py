"""Results from a spreadsheet, Dakota, Optuna or Ax, added to a study all or none, and each only once."""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bocli.config.settings import Config
from bocli.errors import InputError
from bocli.problem.gradients import derivative_names, finite_gradients
from bocli.problem.parameters import Parameter
from bocli.problem.points import build_point, parse_value
from bocli.problem.problem import SETTLED, Problem
from bocli.reading.numbers import POINT, Notation, parse_boolean, parse_number, unguard
from bocli.reading.sheet import Row, Sheet, fold
from bocli.reading.user_files import other_rows, read_sheet
from bocli.storage import upgrade
from bocli.storage.layout import trial_number
from bocli.study.study import Study
from bocli.study.user_tables import Layout, blank_choices, header_words, status_of
from bocli.study.verdict import Outcome, results_so_far
from bocli.trial import SETUP, SHORTCUTS, History, Origin, Status, Trial, error_bar_name
from bocli.values import Point, Value, format_value, is_number

_BLANKS = {"", "-", "--", "–", "—"}

_OTHER_SETUP = 0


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


@dataclass
class Imported:
    """What an import did. Of the rows already in the study, `completed` brought a new result and `known` none.

    `not_finite` counts the gradients that were left out.
    """

    added: list[Trial] = field(default_factory=list)
    known: int = 0
    completed: int = 0
    not_finite: int = 0


def import_table(study: Study, table: ResultTable) -> Imported:
    """Adds the table's rows to the study. Each trial there accounts for one equal row, so replicates are kept."""
    problem, imported = study.config.problem, Imported()
    trials = []
    for record in table.records:
        gradients, not_finite = finite_gradients(problem, record.derivatives)
        trials.append(replace(_trial(study, record), gradients=gradients, shortcuts=record.shortcuts))
        imported.not_finite += len(not_finite)
    with study.editing() as history:
        results = [name for name in problem.results if name in table.sources]
        present = _Present(problem, results, history.having(Status.DONE, Status.FAILED, Status.REJECTED))
        parts = _Parts(problem, history)
        first = study.next_number(history)
        for record, trial in zip(table.records, trials, strict=True):
            setup = _OTHER_SETUP if record.is_outdated else study.setup
            if (known := present.take(trial) or parts.take(trial)) is None:
                imported.added.append(replace(trial, id=first + len(imported.added), setup=setup))
                history.put(imported.added[-1])
            elif problem.was_pruned(trial):  # its values are estimates, which complete nothing
                imported.known += 1
            elif known.status is Status.PARTIAL and _has_more(trial, known):
                shortcuts = tuple(dict.fromkeys((*known.shortcuts, *trial.shortcuts)))
                history.put(replace(_joined(study, known, trial), setup=min(known.setup, setup), shortcuts=shortcuts))
                imported.completed += 1
            elif known.status is Status.DONE and _has_more(trial, known):
                outputs = problem.outputs_of(known.parameters, {**trial.outputs, **known.outputs}, known.seconds)
                gradients = {**trial.gradients, **known.gradients}
                history.put(replace(known, outputs={**outputs, **known.outputs}, gradients=gradients))
                imported.completed += 1
            else:
                imported.known += 1
    return imported


def _has_more(trial: Trial, known: Trial) -> bool:
    return bool(trial.outputs.keys() - known.outputs.keys() or trial.gradients.keys() - known.gradients.keys())


def _trial(study: Study, record: Record) -> Trial:
    outputs = dict(record.results)
    trial = Trial(0, Status.ASKED, record.point, origin=Origin.IMPORT, seconds=outputs.pop("seconds", None))
    problem, stages = study.config.problem, study.config.simulator.stages
    settled = {each.label: True for each in stages if problem.name_in(each.case, SETTLED) in record.settled}
    if record.error_bars:
        return study.conclude(trial, Outcome(outputs, error_bars=record.error_bars, remarks=[record.note]))
    if record.status in (Status.PARTIAL, Status.REJECTED):
        return study.conclude_as(record.status, replace(trial, note=record.note), Outcome(outputs, settled=settled))
    steady = [each.label for each in stages if record.was_watched]
    return study.conclude(trial, replace(Outcome.reported(outputs, record.note), settled=settled, steady=steady))


def _joined(study: Study, known: Trial, row: Trial) -> Trial:
    """A partial trial with a row's further results. It is done once it has all that is needed."""
    problem = study.config.problem
    outputs = results_so_far(problem, replace(row, status=Status.PARTIAL)) | results_so_far(problem, known)
    trial = replace(known, seconds=row.seconds if known.seconds is None else known.seconds)
    trial = replace(trial, gradients={**row.gradients, **known.gradients})
    if problem.lacking(outputs if trial.seconds is None else [*outputs, "seconds"]):
        return study.conclude_as(Status.PARTIAL, trial, Outcome(outputs))
    return study.conclude(trial, Outcome.reported(outputs))


class _Parts:
    """Matches a row and a trial of which at least one is partial: they share a point, and no result differs."""

    def __init__(self, problem: Problem, history: History) -> None:
        self._names = [each.name for each in problem.parameters]
        self._at: dict[tuple[str, ...], list[Trial]] = defaultdict(list)
        for trial in (*history.having(Status.PARTIAL), *history.having(Status.DONE)):
            self._at[self._point(trial)].append(trial)

    def take(self, row: Trial) -> Trial | None:
        """The study's trial that this row is part of or adds to, or None. Each is given out only once."""
        candidates = self._at.get(self._point(row), []) if row.status in (Status.DONE, Status.PARTIAL) else []
        for known in candidates:
            shared = row.outputs.keys() & known.outputs.keys()
            agrees = all(_spelt(row.outputs[name]) == _spelt(known.outputs[name]) for name in shared)
            if agrees and Status.PARTIAL in (row.status, known.status):
                candidates.remove(known)
                return known
        return None

    def _point(self, trial: Trial) -> tuple[str, ...]:
        return tuple(_spelt(trial.parameters[name]) for name in self._names)


class _Present:
    """The study's ended trials. A row is one of them if it has its point and, of the file's results, those it has."""

    def __init__(self, problem: Problem, results: Sequence[str], trials: Iterable[Trial]) -> None:
        self._problem = problem
        self._by_results: dict[tuple[str, ...], dict[tuple[str, ...], deque[Trial]]] = {}
        for trial in trials:
            values = problem.values(trial) if trial.status is Status.DONE else {}
            shared = tuple(name for name in results if name in values)
            if shared or trial.origin is Origin.IMPORT or trial.status is not Status.DONE:
                self._by_results.setdefault(shared, defaultdict(deque))[self._identity(trial, shared)].append(trial)
        self._fullest_first = sorted(self._by_results, key=len, reverse=True)

    def take(self, trial: Trial) -> Trial | None:
        """The study's trial that equals this one, or None. Each is given out only once."""
        for shared in self._fullest_first:
            if equals := self._by_results[shared].get(self._identity(trial, shared)):
                return equals.popleft()
        return None

    def _identity(self, trial: Trial, results: Sequence[str]) -> tuple[str, ...]:
        values = self._problem.values(trial)
        cells = (values.get(name) for name in (*(each.name for each in self._problem.parameters), *results))
        return (trial.status, *map(_spelt, cells))


def _spelt(value: Value | None) -> str:
    """The value to ten digits, since a spreadsheet that saves a file drops the last ones."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)

"""Results from a spreadsheet, Dakota, Optuna or Ax, as rows to import."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bocli.config.settings import Config
from bocli.errors import InputError
from bocli.problem.values import parse_value
from bocli.tables.cells import Notation, parse_number
from bocli.tables.files import read_sheet
from bocli.tables.sheet import Row, Sheet
from bocli.trial import Point

_TELLTALES = {
    "an Optuna table": ("number", "state"),
    "an Ax summary": ("trial_index", "arm_name"),
    "a Dakota table": ("eval_id",),
    "a bocli study": ("trial", "status", "origin"),
}
_STATE_COLUMNS = ("trial_status", "status", "state")
_DONE = {"done", "complete", "completed", "ok", "success", "successful", "succeeded", "finished", "converged", ""}
_FAILED = {"fail", "failed", "failure", "error", "crash", "crashed", "diverged", "timeout"}
_UNFINISHED = {"pruned", "running", "waiting", "pending", "asked", "candidate", "staged", "abandoned", "early_stopped"}


@dataclass(frozen=True)
class Reading:
    """`renames` is from our name to theirs, `tab` a workbook's sheet, and `decimal` the decimal mark if it is known."""

    renames: Mapping[str, str] = field(default_factory=dict)
    tab: str | None = None
    decimal: str | None = None


@dataclass(frozen=True, slots=True)
class Record:
    """An ended row. `failure` is the reason, if the file calls it failed."""

    point: Point
    results: dict[str, float]
    failure: str = ""


@dataclass(frozen=True)
class ForeignTable:
    """`sources` has the column of each of our names, and `left` the lines that are no results, by reason."""

    kind: str
    records: list[Record]
    sources: Mapping[str, str]
    unused: list[str]
    left: Mapping[str, list[int]]


def read_foreign(path: Path, config: Config, reading: Reading) -> ForeignTable:
    """Raises InputError at the first bad row."""
    names = [*(each.name for each in config.problem.parameters), *config.problem.results]
    telltales = [title for titles in _TELLTALES.values() for title in titles]
    expected = [*names, *(f"params_{name}" for name in names), *reading.renames.values(), *telltales]
    return _Converter(read_sheet(path, expected, reading.tab), config, reading).table()


class _Converter:
    def __init__(self, sheet: Sheet, config: Config, reading: Reading) -> None:
        self._sheet, self._problem, self._was = sheet, config.problem, config.was
        kinds = (kind for kind, titles in _TELLTALES.items() if len(sheet.columns(titles)) == len(titles))
        self._kind = next(kinds, "a table")
        self._columns = self._find_columns(reading.renames)
        self._state = self._columns.pop("status", None)
        self._results = [name for name in self._problem.results if name in self._columns]
        self._require_columns()
        numeric = [index for name, index in self._columns.items() if name not in self._problem.unordered]
        self._notation = Notation.of_mark(reading.decimal) if reading.decimal else sheet.notation(numeric)

    def _find_columns(self, renames: Mapping[str, str]) -> dict[str, int]:
        problem, sheet = self._problem, self._sheet
        titles = {name: [name] for name in (*(each.name for each in problem.parameters), *problem.results)}
        titles["status"] = list(_STATE_COLUMNS)
        if self._kind == "an Optuna table":
            titles = {name: [f"{each}_{name}" for each in ("params", "values", "user_attrs")] for name in titles}
            titles["status"] = ["state"]
            for name in problem.results:
                titles[name].append(name)
            if len(problem.objectives) == 1:
                titles[problem.objectives[0].name].append("value")
        titles.update({ours: [theirs] for ours, theirs in renames.items()})
        found = sheet.columns(dict.fromkeys(title for options in titles.values() for title in options))
        for theirs in (theirs for theirs in renames.values() if theirs not in found):
            raise sheet.missing(theirs, "--map takes THEIRS=OURS.")
        columns = {ours: found[theirs] for ours, theirs in renames.items()}
        for name, options in titles.items():
            free = [found[title] for title in options if title in found and found[title] not in columns.values()]
            if free and name not in columns:
                columns[name] = free[0]
        return columns

    def _require_columns(self) -> None:
        for name in (each.name for each in self._problem.parameters):
            if name not in self._columns and name not in self._was:
                advice = f"Name its column with --map THEIRS={name}, or give its value with `was:` in the config."
                raise self._sheet.missing(name, advice)
        for name in self._problem.lacking(self._results):
            raise self._sheet.missing(name, f"Name its column with --map THEIRS={name}.")

    def table(self) -> ForeignTable:
        sheet, records, left = self._sheet, [], dict[str, list[int]]()
        for row in sheet.rows:
            try:
                outcome = self._convert(row)
            except InputError as error:
                hint = " Or give the decimal mark with --decimal." * ("for the fraction" in error.message)
                raise InputError(f"{error.message}{hint} Nothing was imported.", sheet.where(row.line)) from None
            if isinstance(outcome, Record):
                records.append(outcome)
            else:
                left.setdefault(outcome, []).append(row.line)
        used = {*self._columns.values(), self._state}
        unused = [title for index, title in enumerate(sheet.header) if title and index not in used]
        sources = {name: sheet.header[index] for name, index in self._columns.items()}
        return ForeignTable(self._kind, records, sources, unused, left)

    def _convert(self, row: Row) -> Record | str:
        """A record, or why the row is left out."""
        state = "" if self._state is None else row.cells[self._state].strip()
        word = state.lower().rpartition("trialstate.")[2].rpartition("trialstatus.")[2]
        if word in _UNFINISHED:
            return f"not completed ({state})"
        if word not in _DONE and word not in _FAILED:
            raise InputError(f"the status '{state[:40]}' is unknown. Write done, failed or pending.")
        if row.length <= max(self._columns.values()) and word not in _FAILED:
            raise InputError(f"this row has only {row.length} of the header's {len(row.cells)} cells.")
        cells = {name: cell for name, index in self._columns.items() if (cell := row.cells[index].strip())}
        if word in _FAILED and any(each.name not in cells | dict(self._was) for each in self._problem.parameters):
            return "failed before every parameter had a value"
        point = {
            each.name: parse_value(each, cells.get(each.name, ""), self._notation)
            if each.name in cells or each.name not in self._was
            else self._was[each.name]
            for each in self._problem.parameters
        }
        results = {name: self._number(name, cells[name]) for name in self._results if name in cells}
        finite = {name: value for name, value in results.items() if math.isfinite(value)}
        if word in _FAILED:
            return Record(point, finite, "failed in the imported file")
        if lacking := self._problem.lacking(results):
            return f"no value for {lacking[0]}"
        broken = self._problem.lacking(finite)
        return Record(point, finite, f"{broken[0]} is not a number" if broken else "")

    def _number(self, name: str, cell: str) -> float:
        try:
            return math.nan if cell.lower() in _FAILED else parse_number(cell, self._notation)
        except InputError as error:
            raise InputError(f"{name}: {error.message}") from None

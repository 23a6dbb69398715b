"""The values that an output, or an expression of outputs, has had so far in a run."""

import math
from collections import deque
from collections.abc import Iterator, Mapping

from bocli.config.settings import Output
from bocli.problem.expression import EvaluationError, Expression
from bocli.problem.problem import Problem
from bocli.simulation.outputs.block import TextBlock
from bocli.simulation.outputs.faults import FaultKind, ReadError
from bocli.simulation.outputs.printed import NameQuery
from bocli.simulation.outputs.raw import RawValue
from bocli.simulation.outputs.reductions import reduce_numbers
from bocli.simulation.outputs.regex import by_regex
from bocli.simulation.outputs.tabular import TableQuery, is_tabular
from bocli.simulation.outputs.units import units_differ
from bocli.simulation.watch.follow import Chunk
from bocli.tables.numbers import solver_number
from bocli.tables.solver import TableReader
from bocli.trial import Value


class Series:
    """`values` has what the output would have been after each of its entries, had the run ended there.

    An entry that cannot be read, is ambiguous or has changed its unit gives NaN. The list is replaced by a new one when
    the series starts afresh.
    """

    def __init__(self, output: Output, known: Mapping[str, Value]) -> None:
        self._output, self._known = output, known
        self._restart()
        self._is_inside = output.after is None

    def _restart(self) -> None:
        self._forget_values()
        self._is_whole, self._follows_older = True, False
        self._table, self._query = TableReader(), TableQuery(self._output, self._known)
        self._names = NameQuery(self._output)

    def _forget_values(self) -> None:
        self.values: list[float] = []
        self._entries: deque[float] = deque(maxlen=self._output.last or (1 if self._output.reduce == "last" else None))
        self._unit: str | None = None

    def feed(self, chunk: Chunk) -> None:
        output, text = self._output, chunk.text
        if chunk.restarts:
            self._restart()
            self._is_inside = output.after is None
        if chunk.follows_gap and not chunk.is_stale:
            self._forget_values()
            self._is_whole = self._entries.maxlen is not None
        if output.after and (last := deque(output.after.finditer(text), maxlen=1)):
            self._restart()
            text, self._is_inside = text[last[0].end() :], True
        if not self._is_inside:
            return
        if output.until and (output.after or not chunk.is_stale) and (end := output.until.search(text)):
            text, self._is_inside = text[: end.start()] + "\n", False
        if is_tabular(output):
            self._read_rows(text, chunk.is_stale)
        elif not chunk.is_stale:
            self._read_printed(text)

    def _read_rows(self, text: str, is_stale: bool) -> None:
        if self._follows_older and not is_stale:
            self._table.begin_another_run()
        self._follows_older = is_stale
        for number, line in enumerate(text.splitlines(keepends=True), 1):
            if (row := self._table.read(number, line)) and not is_stale:
                for entry in _or_damage(self._query.values_of(row)):
                    self._add(entry)

    def _read_printed(self, text: str) -> None:
        block, regex, label = TextBlock.of(text), self._output.regex, self._names.label
        for entry in _or_damage(by_regex(block, regex) if regex else self._names.values_in(block)):
            if self._names.label != label:  # `drag` has turned up, after only `viscous drag` so far
                label = self._names.label
                self._forget_values()
            self._add(entry)

    def _add(self, entry: RawValue) -> None:
        if self._unit is None and not entry.damage:
            self._unit = entry.unit
        is_rescaled = entry.unit != self._unit and units_differ(entry.unit, self._unit or "")
        number = None if entry.damage or is_rescaled else solver_number(entry.text)
        self._entries.append(math.nan if number is None else number)
        if self._is_whole and len(self._entries) >= (self._output.last or 1):
            self.values.append(reduce_numbers(self._entries, self._output.reduce))


def _or_damage(entries: Iterator[RawValue]) -> Iterator[RawValue]:
    """The entries, ending with a damaged one where the reader fails for another reason than that there are none."""
    try:
        yield from entries
    except ReadError as error:
        if error.kind is not FaultKind.MISSING:
            yield RawValue(0, "", error.detail)


class Track:
    """An expression's value at each step of the outputs that it uses. Where it has none, it is NaN.

    The outputs are lined up from their latest values, so one that is written less often sets the pace.
    """

    def __init__(self, expression: Expression, problem: Problem, series: Mapping[str, Series]) -> None:
        self.expression, self._problem = expression, problem
        self._inputs = {name: series[name] for name in problem.lacking((), expression.mentions) if name in series}
        self._taken: dict[str, tuple[list[float], int]] = {}
        self.values: list[float] = []

    def update(self, known: Mapping[str, Value]) -> list[float]:
        """Take the steps that are new, and return their values. `known` are the values that are no series."""
        counts = []
        for name, series in self._inputs.items():
            source, taken = self._taken.get(name, (series.values, 0))
            if source is not series.values:
                self.values, taken = [], 0
            counts.append(len(series.values) - taken)
        steps = min(counts, default=0)
        new = [self.at(known, self._step(back)) for back in range(steps, 0, -1)]
        if new:
            self._taken = {name: (series.values, len(series.values)) for name, series in self._inputs.items()}
        self.values += new
        return new

    def at(self, known: Mapping[str, Value], changed: Mapping[str, float]) -> float:
        """The value with the `changed` names at those values, and the other outputs at their latest."""
        values = {**known, **self._step(1), **changed}
        try:
            return self._number(self.expression, values)
        except EvaluationError:
            return math.nan

    def _step(self, back: int) -> dict[str, float]:
        return {name: series.values[-back] for name, series in self._inputs.items() if len(series.values) >= back}

    def _number(self, expression: Expression, values: dict[str, Value]) -> float:
        for name in expression.mentions:
            if name not in values and name in self._problem.derived:
                values[name] = self._number(self._problem.derived[name], values)
            elif name not in values and name in self._problem.measured:
                raise EvaluationError(f"{name} is missing")
        return expression.number(values)

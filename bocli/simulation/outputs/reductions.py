"""Reduces an output's series of values to one number."""

import math
import operator
from array import array
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bocli.config.settings import Reduction
from bocli.simulation.outputs.faults import FaultKind, ReadError
from bocli.simulation.outputs.raw import RawValue
from bocli.simulation.outputs.units import units_differ


@dataclass
class Reduced:
    """The reduction of `count` values. `line` is that of the value that was picked, or else of the last one.

    `path` is that line's file, where the series has several. `unit` is the one that the values were printed with.
    """

    value: float = math.nan
    count: int = 0
    line: int = 0
    path: Path | None = None
    unit: str = ""


def reduce(values: Iterable[RawValue], reduction: Reduction, last: int | None = None) -> Reduced:
    """The reduction of all values, or of the `last` ones.

    Raises ReadError if any that it uses is not a number, or if they differ in unit.
    """
    result = Reduced()
    rank = _RANKS.get(reduction)

    def numbers() -> Iterator[float]:
        highest_rank = -math.inf
        for value in _used(values, reduction, last):
            number = value.number()
            if result.count and value.unit != result.unit and units_differ(value.unit, result.unit):
                units = f"is in {value.unit or 'no unit'}, and an earlier value in {result.unit or 'none'}"
                detail = f"line {value.line} {units}; print one unit, or choose the values with `regex` or `where`"
                raise ReadError(FaultKind.AMBIGUOUS, detail, value.path)
            result.count += 1
            result.unit = result.unit or value.unit
            if rank is None:
                result.line, result.path = value.line, value.path
            elif rank(number) > highest_rank:
                result.line, result.path, highest_rank = value.line, value.path, rank(number)
            yield number

    try:
        result.value = _REDUCTIONS[reduction](numbers())
    except OverflowError:
        result.value = math.inf
    if reduction == "mean":
        result.value /= result.count
    if not math.isfinite(result.value):
        raise ReadError(FaultKind.NOT_FINITE, f"its {reduction} overflows")
    return result


def reduce_numbers(numbers: Collection[float], reduction: Reduction) -> float:
    """The reduction of numbers that have been read already. It is NaN if one of them is, or if it has no value."""
    try:
        value = math.nan if any(map(math.isnan, numbers)) else _REDUCTIONS[reduction](iter(numbers))
    except (OverflowError, ValueError):
        return math.nan
    return value / len(numbers) if reduction == "mean" else value


def _used(values: Iterable[RawValue], reduction: Reduction, last: int | None) -> Iterable[RawValue]:
    """The values that go into the reduction."""
    if last is not None:
        values = deque(values, maxlen=last)
        if len(values) < last:
            raise ReadError(FaultKind.TOO_FEW, f"there are {len(values)}, and `last` asks for {last}")
    if reduction == "first":
        return islice(values, 1)
    if reduction == "last":
        return deque(values, maxlen=1)
    return values


def _median(numbers: Iterator[float]) -> float:
    import numpy as np  # sorted() would take five times the memory

    return float(np.median(np.frombuffer(array("d", numbers)), overwrite_input=True))


def _deviation(numbers: Iterator[float]) -> float:
    """The standard deviation, dividing by n, in one pass by Welford's update."""
    count, mean, squares = 0, 0.0, 0.0
    for count, number in enumerate(numbers, 1):
        step = number - mean
        mean += step / count
        squares += step * (number - mean)
    return math.sqrt(squares / count)


def _range(numbers: Iterator[float]) -> float:
    low, high = math.inf, -math.inf
    for number in numbers:
        low, high = min(low, number), max(high, number)
    return high - low


_RANKS: Mapping[Reduction, Callable[[float], float]] = {"min": operator.neg, "max": operator.pos, "absmax": abs}
_REDUCTIONS: Mapping[Reduction, Callable[[Iterator[float]], float]] = {
    "first": next,
    "last": next,
    "mean": math.fsum,
    "sum": math.fsum,
    "min": min,
    "max": max,
    "absmax": lambda numbers: max(map(abs, numbers)),
    "median": _median,
    "std": _deviation,
    "range": _range,
}

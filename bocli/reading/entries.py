"""What all readers share: the query, the entries that they find for it, their units, their reduction, and faults.

An entry is one value as the solver printed it. It stays text until a reduction uses it, so that damage to an entry that
is not used does no harm.
"""

import json
import math
import operator
import re
from abc import ABC, abstractmethod
from array import array
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from bocli.expressions.expression import Expression
from bocli.reading.numbers import looks_cut, solver_number
from bocli.reading.text import Block

Reduction = Literal["last", "first", "mean", "median", "min", "max", "absmax", "sum", "std", "range"]

_SPELLINGS = {
    "s": "sec secs second seconds",
    "ms": "msec millisecond milliseconds",
    "us": "usec microsecond microseconds",
    "min": "mins minute minutes",
    "h": "hr hrs hour hours",
    "day": "days",
    "year": "years yr",
    "m": "meter meters metre metres",
    "mm": "millimeter millimeters millimetre millimetres",
    "um": "micron microns",
    "in": "inch inches",
    "ft": "foot feet",
    "g": "gram grams",
    "kg": "kilogram kilograms",
    "t": "tonne tonnes",
    "lb": "lbs lbm",
    "N": "newton newtons",
    "kN": "kilonewton kilonewtons",
    "Pa": "pascal pascals",
    "W": "watt watts",
    "J": "joule joules",
    "V": "volt volts",
    "K": "kelvin",
    "C": "°c degc celsius",
    "F": "°f degf fahrenheit",
    "deg": "° degree degrees",
    "rad": "radian radians",
    "Ohm": "ohm ohms",
    "B": "byte bytes",
    "Btu": "btu",
    "%": "percent",
}
_SYMBOLS = {spelling: symbol for symbol, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# T, H and S count only with a prefix, since alone they are more often flags.
_SYMBOL = re.compile(
    r"""[pnumkKMGT]?(?:[mgsAKNJWVFCLB]|Pa|Hz|Ohm|ohm|Wh|Ah|eV|VA|bar|mol|rad|cal)|[pnumk][THS]|[KMGT]iB|[cd]m|hPa|daN
    |min|h|day|year|in|ft|mi|mil|t|lb|lbf|kgf|kips?|oz|slug|psi[ag]?|ksi|psf|atm|[Tt]orr|mmHg|hp|k?Btu|gal|gpm|cfm|mph
    |kph|kt|knots|deg|rpm|dB[mA]?|cP|ppm|counts|%""",
    re.VERBOSE,
)
_SCALES = frozenset(["p", "n", "u", "m", "k", "K", "M", "Meg", "meg", "G", "%", "ppm", "thousand", "million"])
_PLAIN = str.maketrans({"µ": "u", "μ": "u", "Ω": "Ohm", "\u2126": "Ohm", "²": "2", "³": "3", "⁻": "-", "¹": "1"})
_FACTOR = re.compile(r"(/?)(?:1(?=/)|([A-Za-z°%]+)(?:\^|\*\*)?(-?[1-4])?)[-*·⋅. ]?")
_WORD = r"(?:[^\W\d]|[°%]|1/)[\w°%/^*·⋅⁻.-]*+"
# A word before `=` or `:` is the next label.
_AFTER_NUMBER = re.compile(
    rf"[ \t\xa0]*+[(\[]?(?P<first>{_WORD})(?![ \t]*[=:(]\S|[ \t]*[=:])(?P<second> {_WORD}(?![ \t]*[=:]))?"
    rf"|[ \t\xa0]*+(?P<before_remark>{_WORD}) +\("
)
_ALSO_A_WORD = re.compile(r"(?:in|min) +\w")

_REMEMBERED_VALUES = 20
# OpenFOAM's largest number, which it prints for a probe outside the mesh or for the extreme of an empty patch.
# Its forks define it differently.
_NO_DATA_MARKERS = (1e300, 1.79769e307)


@dataclass(frozen=True)
class Query:
    """How one value is found in a text. With none of `regex`, `json`, `column` and `row`, it is looked up by its name.

    `where` is an expression of a table row's columns. Only the rows for which it is true are read. A curve has
    its abscissae in the column `over`. Of a curve, and of an output that `is_list`, all the entries are kept.
    """

    name: str
    after: re.Pattern[str] | None = None
    until: re.Pattern[str] | None = None
    regex: re.Pattern[str] | None = None
    json: str | None = None
    column: str | int | None = None
    row: Expression | None = None
    where: Expression | None = None
    last: int | None = None
    reduce: Reduction = "last"
    over: str | int | None = None
    is_list: bool = False

    @property
    def is_curve(self) -> bool:
        return self.over is not None or self.is_list

    @property
    def is_narrowed(self) -> bool:
        """Whether the user has said where in all of a run's text to look, so that a number there needs no label."""
        return self.after is not None

    @property
    def is_tabular(self) -> bool:
        """Whether it is read from a table."""
        return self.column is not None or self.row is not None

    @property
    def is_series(self) -> bool:
        """Whether it can have a new value at each iteration of a solver."""
        return self.json is None and self.reduce != "first" and not self.is_curve


class FaultKind(Enum):
    """The ways in which reading an output fails. Each value is the phrase that follows the output's name in a note."""

    MISSING = "is missing"
    """The value or its file is absent. Every other kind means that something is there, but cannot be used."""
    NOT_A_NUMBER = "is not a number"
    NOT_FINITE = "is not finite"
    TOO_FEW = "has too few values"
    AMBIGUOUS = "is ambiguous"


@dataclass(frozen=True)
class ReadFault:
    """Why one output could not be read. `message` is the whole note, such as `drag is missing: there is no file f`."""

    kind: FaultKind
    message: str


class ReadError(Exception):
    """Raised by a reader that finds no usable value. `detail` says what it found instead.

    `path` is the file that it is in, where a series has several.
    """

    def __init__(self, kind: FaultKind, detail: str, path: Path | None = None) -> None:
        super().__init__(f"{kind.value}: {detail}")
        self.kind = kind
        self.detail = detail
        self.path = path


def missing(detail: str) -> ReadError:
    """The error for a value or file that is absent."""
    return ReadError(FaultKind.MISSING, detail)


def ambiguous(detail: str) -> ReadError:
    """The error for a text that can be read in several ways. `detail` names the key that settles it."""
    return ReadError(FaultKind.AMBIGUOUS, detail)


def units_differ(first: str, second: str) -> bool:
    """Whether these are two real units, and not the same one. A bare scale, such as `k`, also differs from none."""
    one, other = _canonical(first), _canonical(second)
    return one != other and (bool(one and other) or (one or other) in _SCALES)


def is_unit(text: str) -> bool:
    """Whether the text is a unit, such as `kN`, `m/s^2` or `seconds`, and no remark."""
    return bool(_canonical(text))


def unit_after(text: str, position: int) -> str:
    """The unit that follows a number which ends at `position`, or ''."""
    found = _AFTER_NUMBER.match(text, position)
    if found is None:
        return ""
    first = found["first"] or found["before_remark"]
    if found["first"] and _ALSO_A_WORD.match(text, found.start("first")):
        return ""
    candidates = (each.rstrip(".") for each in (first + (found["second"] or ""), first))
    return next((each for each in candidates if is_unit(each) and not each.endswith((" in", " min"))), "")


@lru_cache(maxsize=256)
def _canonical(text: str) -> str:
    """One spelling for all those of a unit, or '' for a text that is no unit."""
    text = re.sub(r"[()\[\]]", "", text.strip()).translate(_PLAIN)
    if text in _SCALES:
        return text
    factors = list(_FACTOR.finditer(text))
    if text == "N/A" or "".join(factor[0] for factor in factors) != text:
        return ""
    parts, is_divisor = [], False
    for slash, word, power in (factor.groups() for factor in factors if factor[2]):
        is_divisor = is_divisor or bool(slash)
        exponent = int(power or 1) * (-1 if is_divisor else 1)
        torque = re.fullmatch(r"([mkM]?N)(m?m)", word)
        for symbol in torque.groups() if torque else [_SYMBOLS.get(word.lower(), word)]:
            if not _SYMBOL.fullmatch(symbol):
                return ""
            parts.append(symbol if exponent == 1 else f"{symbol}^{exponent}")
    return " ".join(sorted(parts))


class RawValue(NamedTuple):
    """One value's text and line number.

    `damage` says why the text cannot be trusted, in words that follow "line 7". It matters only if the value is
    used, and is then a fault of this `kind`. `ends_file` says that nothing follows the text, not even a line end.
    `path` is the value's file, where a series has several. `over` is the text of a curve's abscissa.
    """

    line: int
    text: str
    damage: str = ""
    ends_file: bool = False
    unit: str = ""
    kind: FaultKind = FaultKind.NOT_A_NUMBER
    path: Path | None = None
    over: str = ""

    def number(self) -> float:
        """The finite number that the text spells. Raises ReadError if there is none."""
        number = solver_number(self.text)
        if self.damage or number is None:
            detail = self.damage or f"has {self.text[:40]!r}"
            raise ReadError(self.kind, f"line {self.line} {detail}", self.path)
        if not math.isfinite(number):
            raise ReadError(FaultKind.NOT_FINITE, f"line {self.line} has {self.text[:40]!r}", self.path)
        if is_no_data_marker(number):
            detail = f"line {self.line} has {self.text[:40]!r}, which marks no data, as for a probe outside the mesh"
            raise ReadError(FaultKind.NOT_FINITE, detail, self.path)
        return number


class Reader(ABC):
    """Finds one query's entries in a text. There is a subclass for each kind of query.

    A reader may remember what it has seen, so each text needs a new one.
    """

    label: Hashable = None
    """Under which of several labels the entries are being found. If it changes, the earlier ones were another's."""

    def __init__(self, query: Query) -> None:
        self._query = query

    @abstractmethod
    def values_in(self, block: Block) -> Iterator[RawValue]:
        """The entries in what the run wrote of the block. Raises ReadError if there are none, or they are in doubt."""

    def values_to_reduce(self, block: Block) -> Iterable[RawValue]:
        """The entries of a finished file, or at least the last ones, if the reduction uses no others."""
        return self.values_in(block)

    def _from_tail(self, block: Block, find: Callable[[Block], Iterable[RawValue]]) -> list[RawValue]:
        """The entries that the reduction uses, if `find` gets them all from the end of a long file, or else none."""
        if (self._query.last is None and self._query.reduce != "last") or (tail := block.tail()) == block:
            return []
        needed = self._query.last or 1
        with suppress(ReadError):
            # The tail may begin in the middle of a line, so its first match is not used.
            if len(values := deque(find(tail), maxlen=needed + 1)) > needed:
                return list(values)[1:]
        return []


def json_value(line: int, value: object) -> RawValue:
    """A value from a JSON document, as text."""
    return RawValue(line, value if isinstance(value, str) else json.dumps(value))


def is_no_data_marker(number: float) -> bool:
    """Whether this is one of the huge numbers that a solver prints where it has no value."""
    size = abs(number)
    return size > 1e299 and any(math.isclose(size, marker, rel_tol=1e-5) for marker in _NO_DATA_MARKERS)


def quoted(line: str) -> str:
    """A line of the solver's, short enough for a note."""
    return repr(" ".join(line.split())[:80])


def checked_for_a_cut(values: Iterable[RawValue]) -> Iterator[RawValue]:
    """The same values, with the last marked as damaged if the file seems to end in the middle of it."""
    earlier: deque[str] = deque(maxlen=_REMEMBERED_VALUES)
    for value in values:
        if value.ends_file and looks_cut(value.text, earlier):
            yield value._replace(damage=f"is cut short: the file ends at {value.text!r}, after {earlier[-1]!r}")
        else:
            yield value
        earlier.append(value.text)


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

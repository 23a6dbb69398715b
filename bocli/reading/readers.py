"""From a query and a finished text to the output's value: cut out the block, find the entries, and reduce them.

`reader_for` is the one place that says which reader a query gets. Those of a regex, of a path in JSON and of a list of
numbers are here, that of a name is in `printed`, and that of a table in `tabular`.

`known` are always the trial's values, which the expressions of a query may use.
"""

import json
import math
import re
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bocli.curve import Curve
from bocli.reading.entries import (
    FaultKind,
    Query,
    RawValue,
    Reader,
    ReadError,
    Reduced,
    checked_for_a_cut,
    json_value,
    missing,
    reduce,
    unit_after,
)
from bocli.reading.numbers import (
    EXPONENT,
    MANTISSA,
    NO_RESULT,
    NOT_FINITE,
    OVERFLOW,
    VALUE,
    is_localized,
    is_value,
    solver_number,
)
from bocli.reading.printed import NameReader
from bocli.reading.tabular import ColumnReader, NoRowChosen
from bocli.reading.text import Block, Found
from bocli.values import Value

_NEARBY_CHARACTERS = 40
# A dash straight after a word, as in run-7, is no sign.
_WHOLE_NUMBER = re.compile(
    rf"(?:(?<![\w.)-])-)?{MANTISSA}(?:{EXPONENT}|(?<=[0-9])[-+][0-9]{{3}}(?![0-9.])|[eE][-+]?\Z)?+"
)
_NUMBER_CHARACTERS = frozenset("0123456789.-+eEdD")
_WITH_MARKS = re.compile(r"[-+]?[0-9]+(?:[.,'’][0-9]+)+(?:[eE][-+]?[0-9]+)?")
_POWER_OF_TEN = re.compile(r" ?[x×*·⋅] ?10(?:\^|\*\*|[⁻⁰¹²³⁴-⁹])\S*")
# A field of a fixed width, or a sign that is written out before the group.
_CUTS_ON_PURPOSE = re.compile(r"\{[0-9]+\}|-\??\(")
_BEFORE_GROUP = re.compile(r"(?:\\.|[^\\(|])*(?=\((?!\?))")
_ENDS_WITH_SIGN = re.compile(r"(?P<label>.*(?<![\[?])[=:])(?:(?: |\\s)[*+?]?)*")
_ONE_GROUP = re.compile(r"\((?:[^()]|\([^()]*\))*\)")

_JSON_BYTES = 32_000_000
# A log's `[12:00]` or `[info]` also begins with a bracket, so what follows the bracket must look like JSON.
_DOCUMENT_START = re.compile(
    r'\A\s*+(?=\[\s*+(?:[\["]|[-+0-9.eE]++\s*+,))|^[ \t]*+(?=\{\s*+(?:"|\Z)|\[\s*+\{|\[[-+0-9.eE, ]++\]$)', re.MULTILINE
)
_ABSENT = object()


@dataclass(frozen=True)
class Source:
    """An output's value. `path` is the file of the line that is shown for it, and `paths` are all that were read."""

    path: Path
    reduced: Reduced
    paths: tuple[Path, ...]
    curve: Curve | None = None

    @property
    def value(self) -> float | Curve:
        return self.curve or self.reduced.value

    @property
    def unit(self) -> str:
        """The unit after the number or in its column's heading, or ''."""
        return self.reduced.unit

    def text(self) -> str:
        """The line that the value came from."""
        return next(line for number, line in Block(self.path).lines() if number == self.reduced.line).strip()


def reader_for(query: Query, known: Mapping[str, Value], takes_all: bool = False) -> Reader:
    """A new reader of the query. `takes_all` says that its entries are wanted as a list, and not for a reduction."""
    if query.is_tabular:
        return ColumnReader(query, known, takes_all)
    if query.json is not None:
        return _JsonReader(query)
    if query.regex is not None:
        return _RegexReader(query)
    return _ListReader(query) if takes_all else NameReader(query)


def cut_out(query: Query, blocks: list[Block]) -> list[Block]:
    """The part of a series of blocks between the query's `after` and `until`."""
    if query.after is not None:
        for index in reversed(range(len(blocks))):
            if (rest := blocks[index].after(query.after)) is not None:
                blocks = [rest, *blocks[index + 1 :]]
                break
        else:
            raise missing(f"nothing matches `after` '{query.after.pattern}'")
    if query.until is not None:
        for index, block in enumerate(blocks):
            # A block that `after` opened before the run may have been closed before it too.
            end = (block if query.after else block.new()).until(query.until).end
            if end != block.end:
                return [*blocks[:index], replace(block, end=end)]
    return blocks


def read_value(query: Query, blocks: Sequence[Block], known: Mapping[str, Value]) -> Source:
    """The reduction of the entries in the blocks, which hold one series in turn. Raises ReadError if there is none."""
    if query.is_curve:
        return _read_curve(query, blocks, known)
    if query.is_tabular and query.reduce == "last" and query.last is None and query.where is None:
        blocks = blocks[-1:]
    values = _joined(query, blocks, known) if len(blocks) > 1 else reader_for(query, known).values_to_reduce(blocks[0])
    reduced = reduce(values, query.reduce, query.last)
    return Source(reduced.path or blocks[-1].path, reduced, tuple(block.path for block in blocks))


def _read_curve(query: Query, blocks: Sequence[Block], known: Mapping[str, Value]) -> Source:
    """All the entries, or the `last` ones, with their abscissae if the query has `over`."""
    values, abscissae = array("d"), array("d")

    def noted(entries: Iterable[RawValue]) -> Iterator[RawValue]:
        for entry in entries if query.last is None else deque(entries, maxlen=query.last):
            values.append(entry.number())
            if query.over is not None and query.is_tabular:
                abscissae.append(entry._replace(text=entry.over).number())
            yield entry

    if query.is_tabular and query.over is not None:
        reduced = reduce(noted(_joined(query, blocks, known)), "last")
    else:
        entries = list(reader_for(query, known, takes_all=True).values_in(blocks[-1]))
        if not entries:
            raise missing("there are no numbers")
        reduced = reduce(noted(entries), "last")
    if query.json is not None and query.over is not None:
        abscissae.extend(read_list(replace(query, json=str(query.over)), blocks[-1], known))
        if len(abscissae) != len(values):
            raise missing(f"'{query.json}' has {len(values):,} values, but '{query.over}' has {len(abscissae):,}")
    curve = Curve.of(abscissae, values) if abscissae else Curve.of(values)
    return Source(
        reduced.path or blocks[-1].path, replace(reduced, count=len(values)), tuple(each.path for each in blocks), curve
    )


def read_list(query: Query, block: Block, known: Mapping[str, Value]) -> list[float]:
    """All the entries in the block, or its `last` ones. Raises ReadError if there are none, or one is no number."""
    values = deque(reader_for(query, known, takes_all=True).values_in(block), maxlen=query.last)
    if not values:
        raise missing("there are no numbers")
    return [value.number() for value in values]


def _joined(query: Query, blocks: Sequence[Block], known: Mapping[str, Value]) -> Iterator[RawValue]:
    """The values of each run in turn. A run may have none that are asked for, but may not lack the column."""
    absences = []
    for block in blocks:
        try:
            for value in reader_for(query, known).values_to_reduce(block):
                yield value._replace(path=block.path)
        except ReadError as error:
            error.path = block.path
            if error.kind is not FaultKind.MISSING or (query.is_tabular and not isinstance(error, NoRowChosen)):
                raise
            absences.append(error)
    if len(absences) == len(blocks):
        raise absences[-1]


class _ListReader(Reader):
    """Takes every word of a text that holds only numbers and `#` comments."""

    def values_in(self, block: Block) -> Iterator[RawValue]:
        for number, line in block.new().lines():
            if not line.lstrip().startswith("#"):
                yield from (RawValue(number, word) for word in re.findall(r"[^\s,;()\[\]]+", line))


class _RegexReader(Reader):
    """Takes the first group of each match, or the whole match where the pattern has no group."""

    def values_in(self, block: Block) -> Iterator[RawValue]:
        assert self._query.regex is not None
        return checked_for_a_cut(_matches(block.new(), self._query.regex))

    def values_to_reduce(self, block: Block) -> Iterable[RawValue]:
        return self._from_tail(block.new(), self.values_in) or self.values_in(block)


def _matches(block: Block, pattern: re.Pattern[str]) -> Iterator[RawValue]:
    may_cut = _CUTS_ON_PURPOSE.search(pattern.pattern) is not None
    unmatched, is_plain = _unmatched(pattern)
    previous = None
    for found in block.find(pattern):
        match = found.match
        if unmatched and is_plain:
            yield from _passed_over(unmatched, previous, found)
        previous = found
        # Of alternatives with a group each, take the one that matched.
        group = next((index for index in range(1, pattern.groups + 1) if match[index] is not None), 0)
        line = found.line + match.string.count("\n", match.start(), match.start(group))
        text = match[group] if group or not pattern.groups else ""
        damage = ""
        if not may_cut and (whole := _number_around(match, group)):
            damage = f"has {whole}, of which the regex takes only {text}; write (\\S+) for the value"
        # `(\S+)` takes in the comma of "residual = 0.1, ...".
        unit = unit_after(match.string, match.end(group))
        yield RawValue(line, text.rstrip(",;)]"), damage, block.ends_at(match, group), unit)
    if previous is None:
        raise missing(f"nothing matches '{pattern.pattern}'")
    if unmatched and (later := unmatched.search(previous.match.string, previous.match.end())):
        yield _unmatched_value(later, previous.line + later.string.count("\n", previous.match.start(), later.start(1)))


def _number_around(match: re.Match[str], group: int) -> str:
    """The number of which the group is only a part, as `([0-9.]+)` is of -1.5, 1.5e-3 and 1,5. Empty if none."""
    text, (start, end) = match.string, match.span(group)
    if end == match.end():  # otherwise the pattern itself says what follows the number
        if power := _POWER_OF_TEN.match(text, end):
            return text[start : power.end()]
        marked = _WITH_MARKS.match(text, start)
        is_longer = marked is not None and marked.end() > end and not is_value(marked[0])
        if marked and is_longer and is_localized(marked[0]) and text[start - 1 : start] != ",":
            return marked[0]
    if _NUMBER_CHARACTERS.isdisjoint(text[start - 1 : start] + text[end : end + 1]):
        return ""
    for number in _WHOLE_NUMBER.finditer(text, max(start - _NEARBY_CHARACTERS, 0), end + _NEARBY_CHARACTERS):
        contains_group = number.start() <= start < end <= number.end()
        if contains_group and solver_number(number[0]) != solver_number(match[group]):
            return number[0]
    return ""


def _unmatched(pattern: re.Pattern[str]) -> tuple[re.Pattern[str] | None, bool]:
    """A pattern for the values behind the same label that a group such as `([0-9.]+)` may fail to match.

    The second result says that the pattern is plainly `label = (value)`, so that it is meant to take every value.
    Any other may be choosing among the lines, and only a NaN or an overflow speaks against it.
    """
    before = _BEFORE_GROUP.match(pattern.pattern)
    if before is None or not re.search(r"(?<!\\)[^\W\d]", before[0]) or re.search(r"\.[*+]", before[0]):
        return None, False
    signed = _ENDS_WITH_SIGN.fullmatch(before[0]) if _ONE_GROUP.fullmatch(pattern.pattern, before.end()) else None
    label = signed["label"] if signed else before[0]
    value = rf"(?:{VALUE.pattern}|{NO_RESULT})(?![\w:/-])|\Z" if signed else rf"{NOT_FINITE}(?!\w)|{OVERFLOW}"
    try:
        return re.compile(rf"{label}[ \t]*+({value})", pattern.flags), signed is not None
    except re.error:  # the parenthesis was inside a character class
        return None, False


def _passed_over(unmatched: re.Pattern[str], previous: Found | None, found: Found) -> Iterator[RawValue]:
    """The first value between two matches that the regex did not take, if there is one."""
    text, end = found.match.string, found.match.start()
    start = max(previous.offset + previous.match.end() - found.offset, 0) if previous else 0
    if (skipped := unmatched.search(text, start, end)) and skipped[1]:
        yield _unmatched_value(skipped, found.line - text.count("\n", skipped.start(1), end))


def _unmatched_value(match: re.Match[str], line: int) -> RawValue:
    number = solver_number(match[1])
    if number is None or math.isnan(number):
        return RawValue(line, match[1])
    return RawValue(line, match[1], f"has {match[1]}, which the regex does not match; write (\\S+) for the value")


class _JsonReader(Reader):
    """Takes the value at the path in each document that begins a line, or all the values of a list there."""

    def values_in(self, block: Block) -> Iterator[RawValue]:
        path = self._query.json
        assert path is not None
        steps = re.sub(r"\[(-?[0-9]+)\]", r".\1", path).removeprefix(".").split(".")
        read_to, found_any = 0, False
        for match, offset, line in block.new().find(_DOCUMENT_START, whole=_JSON_BYTES):
            text, start = match.string, match.end()
            if offset + start < read_to:
                continue
            try:
                document, end = json.JSONDecoder().raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                read_to, found_any = offset + getattr(error, "pos", start), True
                yield RawValue(line, "", "begins JSON that is broken, or too large")
                continue
            read_to, target = offset + end, _follow(document, steps)
            if target is _ABSENT:
                continue
            key_position = text.find(f'"{steps[-1]}"', start, end)
            line += text.count("\n", match.start(), max(key_position, 0))
            for value in target if isinstance(target, list) else [target]:
                found_any = True
                yield json_value(line, value)
        if not found_any:
            raise missing(f"no JSON has a value at '{path}'")


def _follow(node: object, steps: list[str]) -> object:
    """What the path leads to, or `_ABSENT`."""
    if not steps:
        return node
    if isinstance(node, list) and re.fullmatch(r"-?[0-9]+", steps[0]) and -len(node) <= int(steps[0]) < len(node):
        return _follow(node[int(steps[0])], steps[1:])
    if isinstance(node, dict):
        for count in range(1, len(steps) + 1):  # a key may have dots of its own
            key = ".".join(steps[:count])
            if key in node and (found := _follow(node[key], steps[count:])) is not _ABSENT:
                return found
    return _ABSENT

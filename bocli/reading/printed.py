"""The reader of values that are found by their name in running text, or that stand alone on a line.

The words before a name are its label. They say whether `viscous drag` or `Final drag` is the `drag` that is meant.
"""

import json
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from heapq import merge
from typing import Any, NamedTuple

from bocli.reading.entries import (
    Query,
    RawValue,
    Reader,
    ReadError,
    ambiguous,
    checked_for_a_cut,
    is_unit,
    json_value,
    missing,
    quoted,
    unit_after,
)
from bocli.reading.numbers import VALUE, is_localized, is_value, solver_number
from bocli.reading.text import MAX_LINE, Block

LONE_NAME = "value"
"""The name of the one output of a config that names none."""

_LABEL_CHARACTERS = 60
_SPACES = r"[^\S\n]*+"
# LTspice puts the measured expression before the value: `ripple: PP(v(out))=1.25 FROM 0 TO 0.002`.
# Before a capital AT that number is only the level of a crossing, so it is not taken.
_MEASUREMENT = r"(?:[^\s=]*\)=(?=\S+ (?-i:FROM|at) ))?"
# A comma or apostrophe before a digit stays in the text, so that 1,5 and 1'234 are refused and not read as 1.
_TEXT = r"""(?P<text>(?:[^\s,;"')\]}]|[,'](?=[-+]?[0-9]))*+)"""
_SIGN = r"(?::|=(?![=>]))"
# Dots that lead the eye to a value, as in LS-DYNA's `time......  1.0E-03`. In `drag....5` the last may be a point.
_LEADER = r"(?:\.{2,}+(?! \.(?![0-9]))|(?: ?\.(?![0-9])){2,}+)"
_LED_TO_A_VALUE = rf"(?=[^\S\n]|[-+*]|[0-9]+\.)(?={_SPACES}(?:{VALUE.pattern})(?!\S))"
_ASSIGNED = (
    rf"""["']?{_SPACES}(?:{_SIGN}|{_LEADER}(?:{_SPACES}{_SIGN}|{_LED_TO_A_VALUE})){_SPACES}{_MEASUREMENT}["']?{_TEXT}"""
)
_NUMBER_GOES_ON = re.compile(
    rf"""
      [^\S\n\t]\.?[0-9][0-9.,]*+(?:[eE][-+]?[0-9]+|/[0-9]+)?(?![\w/:%-])  # 1 234.5, or a vector
    | {_SPACES}(?:[-+*/^x×·⋅∙=]|\\times|\*\*|->|[eE]\ ?[-+]?){_SPACES}[-+(]?(?<!\+-)\.?[0-9]  # 1.5 x 10^-3, 1 + 2
    | \ [+*^×]\ [^\W\d]  # 2 * pi
    | \ ?(?:d|days?|h|hrs?|hours?|m|mins?|minutes?),?\ ?(?:and\ )?[0-9][0-9.]*\ ?  # 1 h 30 min
      (?:h|hrs?|hours?|(?<!\ )m|mins?|minutes?|s|secs?|seconds?)\b
    """,
    re.VERBOSE,
)
# A label with an operator in it is a formula. A dash is no operator here, because of `INFO - drag = 1.2`.
_FORMULA_BEFORE = re.compile(
    r"""(?:
      [\w)](?:[*+^]|\ [*+^/]\ (?:[^\W\d]\w*\ )*)  # 2*drag, lift / drag, Clb Cnr / Clr Cnb
    | ^\ *(?:[^\W\d]+\ )*[^\W\d]+(?:[*/^][^\W\d]+)+\ (?:[^\W\d]+\ )*  # Clb Cnr/Clr Cnb
    )\Z""",
    re.VERBOSE | re.MULTILINE,
)
_OPERATOR = re.compile(r"[*+^/]")
_WORD_BEFORE = re.compile(r"(?<=[A-Za-z] )")
_BRACED_LINE = re.compile(r"[ \t]*+\{.*")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OPENING = _words("initial starting")
_CLOSING = _words("final converged")
_SAME = _CLOSING | _words("the computed calculated info debug")
"""Words that leave the quantity what it is."""
_REVISED = _words("new updated corrected adjusted refined best optimal optimum optimized optimised done finished ok")
"""Words that may replace an earlier value, or may not."""
_SENTENCE = _words("converged after with gives giving yields found result results then now")
"""Words that make a label part of a sentence, which may well announce the result."""
_WHOLE = _words("total overall net")
_OTHER = _words(
    "viscous pressure friction skin form induced wave profile parasitic parasite mean average avg max maximum min "
    "minimum peak rms std target reference baseline previous delta relative specific"
)
"""Words that surely make another quantity."""

# With their digits alike, the lines of a log are few enough to be cached.
_ZEROS = str.maketrans("123456789", "0" * 9)
_WORDS_BEFORE = re.compile(r"(?:[^\W\d_]+[ \t]+(?:- )?)+\Z")
_JOINED_BEFORE = re.compile(r"([^\W\d]*)\d*(?<=\w)[.-]\Z")
_LOG_LEVEL = re.compile(r"\b(?:TRACE|NOTICE|WARN|WARNING|Warning|ERROR|CRITICAL(?= +-)|FATAL)\b")
_END_OF_A_VALUE = re.compile(r"[0-9][ \t]*(?P<unit>[^\s0-9]\S*)|=[ \t]*[^\W\d]\S*")


class _Label(NamedTuple):
    """The words before a name, in lower case. `is_joined` says that a dot or dash ties them to it: `wing.drag`."""

    words: tuple[str, ...] = ()
    is_joined: bool = False

    def shown(self, name: str) -> str:
        return f"`{('.' if self.is_joined else ' ').join((*self.words, name))}`"

    def without_fillers(self) -> "_Label":
        return self if self.is_joined else _Label(tuple(word for word in self.words if word not in _SAME))


_BARE = _Label()


@lru_cache(maxsize=256)
def _label_after(before: str) -> _Label:
    """The label of a name that follows this text on its line. The value or unit of another name is no part of it."""
    if joined := _JOINED_BEFORE.search(before) if before.endswith((".", "-")) else None:
        return _Label((joined[1].lower(),), is_joined=True)
    if not before.rstrip(" \t-")[-1:].isalpha():
        return _BARE
    before = _LOG_LEVEL.sub("info", before)
    ends = (found.end() for found in _END_OF_A_VALUE.finditer(before) if not found["unit"] or is_unit(found["unit"]))
    words = _WORDS_BEFORE.search(before, max(ends, default=0))
    return _Label(tuple(words[0].lower().replace("-", " ").split())) if words else _BARE


class _Labels:
    """The labels that a name has had so far in one text, which may come in pieces.

    The output's own are the bare name and those such as `Final drag`. `uses_series` says that more than the last
    value is used. `count` is the number of own values.
    """

    def __init__(self, name: str, uses_series: bool) -> None:
        self._name, self._uses_series = name, uses_series
        self.count = 0
        self._last: tuple[_Label, RawValue] | None = None
        self._closing: tuple[_Label, RawValue] | None = None
        self._opening: list[tuple[_Label, RawValue]] = []
        self._others: dict[_Label, int] = {}
        self._prose: _Label | None = None
        self._rival: _Label | None = None

    @property
    def is_empty(self) -> bool:
        """Whether the name has not been printed at all."""
        return not (self.count or self._opening or self._prose or any(not each.is_joined for each in self._others))

    def own_values(self, entries: Iterable[tuple[_Label, RawValue]]) -> Iterator[RawValue]:
        """The output's own values among these. Raises ReadError if another label may be the one that is meant."""
        unreadable = None
        for label, value in entries:
            other = label.without_fillers() if label.words else _BARE
            if other == _BARE:
                unreadable = None
                yield from self._take(label, value)
            elif _OPENING.intersection(label.words):
                self._opening = [*self._opening[:1], (label, value)]
            elif is_value(value.text) or other in self._others:
                self._note(other, value)
            elif not label.is_joined:  # a message, such as `Error in drag: diverged`
                self._prose, unreadable = other, value
        if self.count:
            self._check()
            if unreadable:
                yield unreadable

    def stand_in(self) -> _Label | None:
        """The one label that the name has, where it has none of its own. Raises ReadError if there are several."""
        labels = [label for label in self._others if not label.is_joined]
        if len(labels) > 1:
            raise self._either(*labels[:3])
        if not labels and self._opening:
            raise ambiguous(f"there is only {self._opening[0][0].shown(self._name)}; if that is meant, give a `regex`")
        return labels[0] if labels else self._prose

    def check_other_spelling(self, label: _Label, value: RawValue, spelling: str) -> None:
        """Raises ReadError if a value that follows the own ones, in another letter case, may be their result."""
        words = set(label.words)
        may_replace = (words and words <= _REVISED | _SAME) or (self.count > 1 and not words & _OTHER)
        is_news = is_value(value.text) and not label.is_joined and not self._repeats_the_last(value)
        if self._last and self._last is not self._closing and may_replace and is_news:
            raise ambiguous(f"it could be {self._last[0].shown(self._name)} or {label.shown(spelling)}; give a `regex`")

    def _take(self, label: _Label, value: RawValue) -> Iterator[RawValue]:
        if not self.count and self._opening:
            yield self._opening[0][1]
        is_closing = not _CLOSING.isdisjoint(label.words)
        if not (is_closing and self._last and self._last is not self._closing and self._repeats_the_last(value)):
            yield value
        self.count += 1
        self._last, self._rival = (label, value), None
        if is_closing:
            self._closing = self._last

    def _note(self, label: _Label, value: RawValue) -> None:
        """Notes another label. One that comes once after a series, or totals it, may be that series' result."""
        words, since = set(label.words), self.count - self._others.get(label, 0)
        follows_series = since > 1 and not words & _OTHER and (label not in self._others or bool(words & _WHOLE))
        is_sentence = bool(words & _SENTENCE) and not words & _OTHER and len(words) > 1
        may_replace = words <= _REVISED | _SAME or ((follows_series or is_sentence) and self._last is not self._closing)
        if self.count and may_replace and not self._repeats_the_last(value):
            self._rival = label
        self._others[label] = self.count

    def _check(self) -> None:
        assert self._last is not None
        rival, self._rival = self._rival, None
        if self._closing and self._closing is not self._last and not self._repeats_the_last(self._closing[1]):
            rival = self._closing[0]
        if self._uses_series and len(self._opening) > 1:
            rival = self._opening[0][0]
        if rival:
            raise self._either(self._last[0], rival)

    def _repeats_the_last(self, value: RawValue) -> bool:
        number = solver_number(value.text)
        return self._last is not None and number is not None and number == solver_number(self._last[1].text)

    def _either(self, *labels: _Label) -> ReadError:
        return ambiguous(f"it could be {' or '.join(label.shown(self._name) for label in labels)}; give a `regex`")


class NameReader(Reader):
    """Takes one output's values by its name: each `name = 1.2`, `name: 1.2` or field of a JSON line.

    It remembers the labels that it has seen, so a text may be given in pieces.
    """

    def __init__(self, query: Query) -> None:
        super().__init__(query)
        self._name = query.name
        self._allows_bare = query.is_narrowed or query.name == LONE_NAME
        self._labels = _Labels(query.name, uses_series=query.reduce != "last")
        self._spelling = ""

    def values_in(self, block: Block) -> Iterator[RawValue]:
        block, spellings = block.new(), []
        for spelling in [self._spelling] if self._spelling else _spellings(block, self._name):
            yield from self._own_values_in(block, spelling)
            if self._spelling:
                return
            spellings.append(spelling)
        if self._labels.is_empty:
            yield from self._bare_numbers(block)
            return
        self.label = self._labels.stand_in()
        entries = merge(*(_assigned_values(block, each) for each in spellings), key=lambda entry: entry[1].line)
        yield from checked_for_a_cut(value for label, value in entries if label.without_fillers() == self.label)

    def values_to_reduce(self, block: Block) -> Iterable[RawValue]:
        block, query = block.new(), self._query
        _check_other_spellings(block, self._name)
        if self._name == LONE_NAME and query.reduce == "last" and query.last is None and (lone := _lone_number(block)):
            return [lone]
        latest = self._from_tail(block, lambda tail: NameReader(query)._own_values_in(tail, self._name))
        return latest or self.values_in(block)

    def _own_values_in(self, block: Block, spelling: str) -> Iterator[RawValue]:
        """The values whose label is the name in this spelling, with no word that changes it. There may be none."""
        for value in checked_for_a_cut(self._labels.own_values(_assigned_values(block, spelling))):
            self._spelling, self.label = spelling, _BARE
            yield value

    def _bare_numbers(self, block: Block) -> Iterator[RawValue]:
        """The numbers of a text that has nothing else, one a line."""
        last_lines, name = block.closing_lines(), self._name
        if not last_lines:
            raise missing("it is empty")
        if self._allows_bare and all(is_value(line.strip()) for _, line in block.lines() if line.strip()):
            return checked_for_a_cut(_whole_line(number, line) for number, line in block.lines() if line.strip())
        if name == LONE_NAME:
            raise missing(f"the last line should be one number, but is {last_lines[-1][1].strip()[:60]!r}")
        raise missing(f"nothing like '{name} = 1.2' or '{name}: 1.2'")


def _lone_number(block: Block) -> RawValue | None:
    """The last line that is not blank, if it is one number."""
    lines = block.closing_lines()
    if not lines or not (is_value(last := lines[-1][1].strip()) or is_localized(last)):
        return None
    numbers = (_whole_line(number, line) for number, line in lines if is_value(text := line.strip()) or text == last)
    return deque(checked_for_a_cut(numbers), maxlen=1)[0]


def _check_other_spellings(block: Block, name: str) -> None:
    """Raises ReadError if the text closes with what may be the result in another letter case, such as `Final Drag`.

    A spelling that came before the name's last value is another quantity's, as `CL` is beside `Cl`.
    """
    if len(name) == 1 or name == LONE_NAME:
        return
    tail, first_lines = block.tail(), dict[str, int]()
    for match, _, line in tail.find(_assignment(name, re.IGNORECASE)):
        first_lines.setdefault(match["name"], line)
    if name not in first_lines or len(first_lines) == 1:
        return
    labels = _Labels(name, uses_series=False)
    last_line = max((value.line for value in labels.own_values(_assigned_values(tail, name))), default=math.inf)
    for spelling in (each for each, line in first_lines.items() if line > last_line):
        for label, value in _assigned_values(tail, spelling):
            labels.check_other_spelling(label, value, spelling)


def _whole_line(number: int, line: str) -> RawValue:
    return RawValue(number, line.strip(), ends_file=line == line.rstrip())


def _spellings(block: Block, name: str) -> Iterator[str]:
    """The name, then its one spelling in another letter case, as ngspice prints Trise as trise. T is never t."""
    yield name
    if len(name) > 1:
        matches = (found.match for found in block.find(_assignment(name, re.IGNORECASE)))
        others = {match["name"] for match in matches if match["name"] != name and not _label(match).is_joined}
        if len(others) > 1:
            raise ambiguous(f"it could be {' or '.join(sorted(others))}; give a `regex`")
        yield from others


def _assignment(name: str, flags: int = 0) -> re.Pattern[str]:
    """The pattern of `name = text`, where the name is not the end of a longer word such as `skin_drag`.

    The look behind comes after the name, which lets the regex engine skip ahead to the name.
    """
    spellings = map(re.escape, dict.fromkeys((name, json.dumps(name)[1:-1])))
    whole_word = "|".join(
        rf"{each}(?:(?<![\w./-]{each})|(?<=[\s\S]\.{each})|(?<=---{each})|(?<=[\w\]):]-{each}))" for each in spellings
    )
    return re.compile(rf"(?P<name>{whole_word}){_ASSIGNED}", flags)


def _assigned_values(block: Block, name: str) -> Iterator[tuple[_Label, RawValue]]:
    # `value` is a common word. After another word, as in "Initial value: 3", it counts only on the last line.
    is_common_word = name.lower() == LONE_NAME
    last_line = max((number for number, _ in block.closing_lines()), default=0) if is_common_word else 0
    current_line, fields = 0, None
    for match, _, line in block.find(_assignment(name)):
        if line != current_line:
            current_line, fields = line, _json_line_around(match)
            if fields is not None and name in fields:
                yield _BARE, json_value(line, fields[name])
        in_prose = is_common_word and line != last_line and _WORD_BEFORE.match(match.string, match.start())
        if fields is None and not in_prose and not _ends_a_formula(match):
            label = _label(match)
            yield _BARE if is_common_word and not label.is_joined else label, _assigned_value(block, match, line)


def _assigned_value(block: Block, match: re.Match[str], line: int) -> RawValue:
    text = match["text"].removesuffix(".")
    if is_value(text) and _NUMBER_GOES_ON.match(match.string, match.end()):
        statement = match.string[match.start() : match.end() + _LABEL_CHARACTERS].partition("\n")[0]
        return RawValue(line, text, f"has {quoted(statement)}, which is more than one number")
    return RawValue(line, text, ends_file=block.ends_at(match, "text"), unit=unit_after(match.string, match.end()))


def _ends_a_formula(match: re.Match[str]) -> bool:
    span = (_label_start(match), match.start())
    has_operator = _OPERATOR.search(match.string, *span) is not None  # far quicker to rule out
    return has_operator and _FORMULA_BEFORE.search(match.string, *span) is not None


def _label(match: re.Match[str]) -> _Label:
    before = match.string[_label_start(match) : match.start()]
    return _label_after(before.translate(_ZEROS)) if before.rstrip(" \t-.") else _BARE


def _label_start(match: re.Match[str]) -> int:
    """Where the text before the name, on its line, begins."""
    earliest = max(match.start() - _LABEL_CHARACTERS, 0)
    return max(match.string.rfind("\n", earliest, match.start()) + 1, earliest)


def _json_line_around(match: re.Match[str]) -> dict[str, Any] | None:
    """The fields of the match's line, if that line is a JSON object."""
    start = match.string.rfind("\n", max(match.start() - MAX_LINE, 0), match.start()) + 1
    if line := _BRACED_LINE.match(match.string, start):
        with suppress(ValueError, RecursionError):
            return dict(json.loads(line[0]))
    return None

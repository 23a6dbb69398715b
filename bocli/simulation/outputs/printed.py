"""Values that are found by their name in running text, or that stand alone on a line."""

import json
import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from heapq import merge
from typing import Any

from bocli.config.settings import Output
from bocli.simulation.outputs.block import MAX_LINE, Block
from bocli.simulation.outputs.faults import ambiguous, missing
from bocli.simulation.outputs.json_path import json_value
from bocli.simulation.outputs.labels import BARE, Label, Labels, label_of
from bocli.simulation.outputs.raw import RawValue, checked_for_a_cut, quoted
from bocli.simulation.outputs.units import unit_after
from bocli.tables.numbers import VALUE, is_localized, is_value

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


def lone_number(block: Block) -> RawValue | None:
    """The last line that is not blank, if it is one number."""
    lines = block.last_lines()
    if not lines or not (is_value(last := lines[-1][1].strip()) or is_localized(last)):
        return None
    numbers = (_whole_line(number, line) for number, line in lines if is_value(text := line.strip()) or text == last)
    return deque(checked_for_a_cut(numbers), maxlen=1)[0]


class NameQuery:
    """Takes one output's values by its name: each `name = 1.2`, `name: 1.2` or field of a JSON line.

    It remembers the labels that it has seen, so a text may be given in pieces. `label` is the one that is being read.
    """

    def __init__(self, output: Output) -> None:
        self.label: Label | None = None
        self._name = output.name
        self._allows_bare = output.file is not None or output.after is not None or output.name == LONE_NAME
        self._labels = Labels(output.name, uses_series=output.reduce != "last")
        self._spelling = ""

    def values_in(self, block: Block) -> Iterator[RawValue]:
        """The output's series in the block. Raises ReadError if it has none, or if its label is ambiguous."""
        spellings = []
        for spelling in [self._spelling] if self._spelling else _spellings(block, self._name):
            yield from self.own_values_in(block, spelling)
            if self._spelling:
                return
            spellings.append(spelling)
        if self._labels.is_empty:
            yield from self._bare_numbers(block)
            return
        self.label = self._labels.stand_in()
        entries = merge(*(_assigned_values(block, each) for each in spellings), key=lambda entry: entry[1].line)
        yield from checked_for_a_cut(value for label, value in entries if label.without_fillers() == self.label)

    def own_values_in(self, block: Block, spelling: str) -> Iterator[RawValue]:
        """The values whose label is the name in this spelling, with no word that changes it. There may be none."""
        for value in checked_for_a_cut(self._labels.own_values(_assigned_values(block, spelling))):
            self._spelling, self.label = spelling, BARE
            yield value

    def _bare_numbers(self, block: Block) -> Iterator[RawValue]:
        """The numbers of a text that has nothing else, one a line."""
        last_lines, name = block.last_lines(), self._name
        if not last_lines:
            raise missing("it is empty")
        if self._allows_bare and all(is_value(line.strip()) for _, line in block.lines() if line.strip()):
            return checked_for_a_cut(_whole_line(number, line) for number, line in block.lines() if line.strip())
        if name == LONE_NAME:
            raise missing(f"the last line should be one number, but is {last_lines[-1][1].strip()[:60]!r}")
        raise missing(f"nothing like '{name} = 1.2' or '{name}: 1.2'")


def check_other_spellings(block: Block, name: str) -> None:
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
    labels = Labels(name, uses_series=False)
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


def _assigned_values(block: Block, name: str) -> Iterator[tuple[Label, RawValue]]:
    # `value` is a common word. After another word, as in "Initial value: 3", it counts only on the last line.
    is_common_word = name.lower() == LONE_NAME
    last_line = max((number for number, _ in block.last_lines()), default=0) if is_common_word else 0
    current_line, fields = 0, None
    for match, _, line in block.find(_assignment(name)):
        if line != current_line:
            current_line, fields = line, _json_line_around(match)
            if fields is not None and name in fields:
                yield BARE, json_value(line, fields[name])
        in_prose = is_common_word and line != last_line and _WORD_BEFORE.match(match.string, match.start())
        if fields is None and not in_prose and not _ends_a_formula(match):
            label = _label(match)
            yield BARE if is_common_word and not label.is_joined else label, _assigned_value(block, match, line)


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


def _label(match: re.Match[str]) -> Label:
    return label_of(match.string[_label_start(match) : match.start()])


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

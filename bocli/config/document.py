"""A config as it was written: a tree in which each value knows its spelling and its place.

YAML is read by the 1.2 core rules.
"""

import math
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

import yaml

from bocli.errors import InputError
from bocli.reading.text import decode
from bocli.values import Value

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
_MOST_OPEN_BRACKETS = 1000  # far above MAX_DEPTH, since those in text count too

_T = TypeVar("_T", covariant=True)

_WORDS: Mapping[str, Value | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_OTHER_BASE = re.compile(r"0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_QUOTE_BRACES = "YAML takes {{ for a mapping here. Put the whole value in quotes, as in command: '{{exe}} input'."
_BLOCK_STYLE = "Put the expression in quotes, or write each entry on a line of its own, without the outer brackets."
_COMMA_IN_FLOW = f"inside {{ }}, YAML splits an expression at its comma. {_BLOCK_STYLE}"
_INDEX_IN_FLOW = f"Inside [ ] or {{ }}, YAML cannot read an index such as u[0]. {_BLOCK_STYLE}"


class Place(NamedTuple):
    """Where a value is written: on a line of a file, under these keys. A Python mapping has only the keys."""

    file: str = ""
    line: int = 0
    keys: tuple[str | int, ...] = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ".".join(map(str, self.keys))

    @property
    def name(self) -> str:
        """The key that the value stands under."""
        return str(self.keys[-1]) if self.keys else ""

    @property
    def section(self) -> str:
        """The top-level key that the value is within."""
        return str(self.keys[0])

    def error(self, message: str) -> InputError:
        return InputError(message, str(self))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this place to an InputError that has none."""
        try:
            yield
        except InputError as error:
            raise InputError(error.message, error.where or str(self)) from None


_NOWHERE = Place()


@dataclass(frozen=True, slots=True)
class Located(Generic[_T]):
    """A value, with its place and its text as typed: `1.10`, not 1.1."""

    value: _T
    text: str = ""
    place: Place = _NOWHERE

    def plain(self) -> Any:
        """The value in Python's own types."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    def at(self, *keys: str | int) -> "Node":
        """What is under these keys. A key that is not written is passed over, so one value is its own item 0."""
        node: Located[Any] = self
        for key in keys:
            if isinstance(node.value, dict):
                node = node.value.get(key, node)
            elif isinstance(node.value, list) and isinstance(key, int):
                node = node.value[key]
        return Located(node.value, node.text, Place(self.place.file, node.place.line, (*self.place.keys, *keys)))

    def opened(self) -> Any:
        """The value. The entries of a mapping or a list stay nodes."""
        if isinstance(self.value, dict):
            return {key: self.at(key) for key in self.value}
        return [self.at(index) for index in range(len(self.value))] if isinstance(self.value, list) else self.value


Node = Located["Value | list[Node] | dict[str, Node] | None"]
"""A part of the tree. One that is reached by `at` or `opened` has the keys that lead to it in its place."""


@dataclass(frozen=True)
class Document:
    """A config as a tree. `source` is the file as it was read, and is empty for a Python mapping."""

    root: Node
    source: bytes = b""

    @classmethod
    def read(cls, path: Path, source: bytes | None = None) -> Self:
        """The file at `path`, or `source` as if it were that file."""
        try:
            if source is None:
                with path.open("rb") as stream:
                    source = stream.read(MAX_BYTES + 1)
        except OSError as error:
            hint = "Give the path of a YAML file; `bocli init` writes one."
            raise InputError(f"cannot read the config: {error.strerror}. {hint}", str(path)) from None
        if len(source) > MAX_BYTES:
            raise InputError("a config is limited to 1 MB. Earlier results go in by `bocli import`.", f"{path}:1")
        return cls(_Composer(decode(source).encode(), str(path)).document(), source)

    @classmethod
    def of_mapping(cls, mapping: Mapping[str, Any]) -> Self:
        return cls(_from_python(mapping, depth=0))


class _Composer:
    """Builds the tree from the parser's events, within the limits on depth and size.

    `yaml.compose` cannot replace it: that refuses an anchor that is defined again, and drops an alias's line.
    """

    def __init__(self, source: bytes, file: str) -> None:
        self._source, self._file = source, file
        self._events: Iterator[Any] = yaml.parse(source, Loader=yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Node, int]] = {}  # each with its size
        self._size = 0  # about the length of what has been read, with every alias written out

    def document(self) -> Node:
        self._limit_brackets()
        try:
            roots = [self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self._source.count(b"\n", 0, error.position) + 1
            raise self._error(f"this is not plain text ({error.reason}). Save the file as UTF-8.", line) from None
        roots = [root for root in roots if root.value is not None]
        if len(roots) > 1:
            raise self._error("a second YAML document starts here. Remove the --- above it.", roots[1].place.line)
        return roots[0] if roots else Located({}, place=Place(self._file, 1))

    def _limit_brackets(self) -> None:
        """Refuses deep brackets early: the scanner reads through them in quadratic time before it emits an event."""
        depth = 0
        for bracket in re.finditer(rb"[][{}]", self._source):
            depth = depth + 1 if bracket[0] in b"[{" else max(depth - 1, 0)
            if depth > _MOST_OPEN_BRACKETS:
                line = self._source.count(b"\n", 0, bracket.start()) + 1
                raise self._error(f"a config is limited to {MAX_DEPTH} levels of nesting.", line)

    def _node(self, event: Any, depth: int) -> Node:
        line, size_before = event.start_mark.line + 1, self._size
        place = Place(self._file, line)
        if depth > MAX_DEPTH:
            raise self._error(f"a config is limited to {MAX_DEPTH} levels of nesting.", line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(f"*{event.anchor} names no anchor above. If it is text, put it in quotes.", line)
            node, size = self._anchors[event.anchor]
            self._size += size
            return replace(node, place=place)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error("YAML takes a leading ! for a tag, and a config has none. Put text in quotes.", line)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _resolve(event.value)
            if not event.style:
                self._check_typography(event.value, line)
            node = Located(value, event.value, place)
        else:
            children = self._children(depth + 1)
            items = children if isinstance(event, yaml.SequenceStartEvent) else self._mapping(children)
            node = Located(items, place=place)
        self._size += len(node.text) or 1
        if (size := self._size - size_before) > MAX_BYTES:
            raise self._error("aliases expand the config past its limit of 1 MB.", line)
        if event.anchor:
            self._anchors[event.anchor] = node, size
        return node

    def _check_typography(self, text: str, line: int) -> None:
        """Refuses the no-break spaces and curly quotes of pasted text, which YAML would take for letters."""
        if "\xa0" in text:
            raise self._error("this has a no-break space. Type an ordinary one, or put the text in quotes.", line)
        if text.startswith(("“", "„", "‘")):
            raise self._error("this has curly quotes. Type straight ones.", line)

    def _children(self, depth: int) -> list[Node]:
        children, events = [], []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._node(event, depth))
            events.append(event)
        self._check_commas(events)
        return children

    def _check_commas(self, events: list[Any]) -> None:
        """Refuses decimal commas, as in `[0,5, 1,25]`: commas with no space after them, beside others with one."""
        scalars: list[Any] = [event for event in events if isinstance(event, yaml.ScalarEvent) and not event.style]
        pairs = list(pairwise(scalars))
        tight = [(left, right) for left, right in pairs if right.start_mark.index == left.end_mark.index + 1]
        for left, right in tight:
            if len(tight) < len(pairs) and _INTEGER.fullmatch(left.value) and right.value.isdigit():
                raise self._error(
                    f"{left.value},{right.value} reads as two values. Write a number with a decimal point and no "
                    "comma, or put a space after the comma.",
                    right.start_mark.line + 1,
                )

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(children[::2], children[1::2], strict=True):
            if isinstance(key.value, dict | list):
                raise key.place.error(_QUOTE_BRACES)
            if node.value is None and key.text.count(")") > key.text.count("(") and _has_open_call(own):
                raise key.place.error(_COMMA_IN_FLOW)
            if key.text in own:
                raise key.place.error(f"'{key.text}' is already given on line {own[key.text].place.line}. Keep one.")
            if key.text == "<<" and isinstance(node.value, dict):
                merged = node.value | merged
            else:
                own[key.text] = Located(node.value, node.text, key.place)
        return merged | own

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InputError:
        lines = self._source.splitlines()
        marks = [min(mark.line, len(lines) - 1) for mark in (error.problem_mark, error.context_mark) if mark]
        problem, line = str(error.problem), lines[marks[0]]
        if "escape" in problem or "hexdecimal" in problem:
            hint = "Put text with backslashes in single quotes."
        elif any("\xa0".encode() in lines[mark] for mark in marks):
            hint = "There is a no-break space here, or just above. Type an ordinary one."
        elif line.startswith(b"```"):
            hint = "Remove the ``` lines."
        elif b"\t" in line[: len(line) - len(line.lstrip())]:
            hint = "Indent with spaces, not tabs."
        elif re.search(rb"(?:[:,\[]|^\s*-)\s*\{\{|[{\[][^'\"]*\{\{", line):
            hint = _QUOTE_BRACES
        elif re.search(rb"(?::|^\s*-?)\s*[\[{].*[\w)]\[", line) or (
            "flow" in str(error.context) and re.search(rb"\w\[", line)
        ):
            hint = _INDEX_IN_FLOW
        elif "flow" in str(error.context) or "quoted" in str(error.context):
            hint = f"Close the bracket or quote that opens on line {marks[-1] + 1}, and quote text that has brackets."
        else:
            hint = "Check the indentation, and put text in quotes if it has ': ' in it or starts with a symbol."
        return self._error(f"not valid YAML ({problem}). {hint}", marks[0] + 1)

    def _error(self, message: str, line: int) -> InputError:
        return InputError(message, f"{self._file}:{line}")


def _has_open_call(entries: Mapping[str, Node]) -> bool:
    return any(node.text.count("(") > node.text.count(")") for node in entries.values())


def _resolve(text: str) -> Value | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _OTHER_BASE.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return _WORDS.get(text, text)


def _from_python(value: object, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise InputError(f"a config is limited to {MAX_DEPTH} levels of nesting.")
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    if isinstance(value, Mapping):
        return Located({str(key): _from_python(each, depth + 1) for key, each in value.items()})
    if isinstance(value, list | tuple | range):
        return Located([_from_python(each, depth + 1) for each in value])
    if value is None or isinstance(value, bool):
        return Located(value, text="" if value is None else str(value).lower())
    if isinstance(value, Real):
        if abs(value) > sys.float_info.max and abs(value) != math.inf:  # type: ignore[operator]
            raise InputError("the config holds a number that is too large for floating point.")
        number = int(value) if isinstance(value, Integral) else float(value)
        return Located(number, text=repr(number))
    if isinstance(value, str | os.PathLike):
        return Located(str(value), text=str(value))
    raise InputError(f"a config holds text, numbers, lists and mappings, not {type(value).__name__}.")

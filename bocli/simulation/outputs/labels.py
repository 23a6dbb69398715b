"""Which of the labels that end in an output's name, such as `drag` and `viscous drag`, stand for that output."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from bocli.simulation.outputs.faults import ReadError, ambiguous
from bocli.simulation.outputs.raw import RawValue
from bocli.simulation.outputs.units import is_unit
from bocli.tables.numbers import is_value, solver_number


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


class Label(NamedTuple):
    """The words before a name, in lower case. `is_joined` says that a dot or dash ties them to it: `wing.drag`."""

    words: tuple[str, ...] = ()
    is_joined: bool = False

    def shown(self, name: str) -> str:
        return f"`{('.' if self.is_joined else ' ').join((*self.words, name))}`"

    def without_fillers(self) -> "Label":
        return self if self.is_joined else Label(tuple(word for word in self.words if word not in _SAME))


BARE = Label()


def label_of(before: str) -> Label:
    """The label of a name that follows this text on its line. The value or unit of another name is no part of it."""
    return _label_of(before.translate(_ZEROS)) if before.rstrip(" \t-.") else BARE


@lru_cache(maxsize=256)
def _label_of(before: str) -> Label:
    if joined := _JOINED_BEFORE.search(before) if before.endswith((".", "-")) else None:
        return Label((joined[1].lower(),), is_joined=True)
    if not before.rstrip(" \t-")[-1:].isalpha():
        return BARE
    before = _LOG_LEVEL.sub("info", before)
    ends = (found.end() for found in _END_OF_A_VALUE.finditer(before) if not found["unit"] or is_unit(found["unit"]))
    words = _WORDS_BEFORE.search(before, max(ends, default=0))
    return Label(tuple(words[0].lower().replace("-", " ").split())) if words else BARE


class Labels:
    """The labels that a name has had so far in one text, which may come in pieces.

    The output's own are the bare name and those such as `Final drag`. `uses_series` says that more than the last
    value is used. `count` is the number of own values.
    """

    def __init__(self, name: str, uses_series: bool) -> None:
        self._name, self._uses_series = name, uses_series
        self.count = 0
        self._last: tuple[Label, RawValue] | None = None
        self._closing: tuple[Label, RawValue] | None = None
        self._opening: list[tuple[Label, RawValue]] = []
        self._others: dict[Label, int] = {}
        self._prose: Label | None = None
        self._rival: Label | None = None

    @property
    def is_empty(self) -> bool:
        """Whether the name has not been printed at all."""
        return not (self.count or self._opening or self._prose or any(not each.is_joined for each in self._others))

    def own_values(self, entries: Iterable[tuple[Label, RawValue]]) -> Iterator[RawValue]:
        """The output's own values among these. Raises ReadError if another label may be the one that is meant."""
        unreadable = None
        for label, value in entries:
            other = label.without_fillers() if label.words else BARE
            if other == BARE:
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

    def stand_in(self) -> Label | None:
        """The one label that the name has, where it has none of its own. Raises ReadError if there are several."""
        labels = [label for label in self._others if not label.is_joined]
        if len(labels) > 1:
            raise self._either(*labels[:3])
        if not labels and self._opening:
            raise ambiguous(f"there is only {self._opening[0][0].shown(self._name)}; if that is meant, give a `regex`")
        return labels[0] if labels else self._prose

    def check_other_spelling(self, label: Label, value: RawValue, spelling: str) -> None:
        """Raises ReadError if a value that follows the own ones, in another letter case, may be their result."""
        words = set(label.words)
        may_replace = (words and words <= _REVISED | _SAME) or (self.count > 1 and not words & _OTHER)
        is_news = is_value(value.text) and not label.is_joined and not self._repeats_the_last(value)
        if self._last and self._last is not self._closing and may_replace and is_news:
            raise ambiguous(f"it could be {self._last[0].shown(self._name)} or {label.shown(spelling)}; give a `regex`")

    def _take(self, label: Label, value: RawValue) -> Iterator[RawValue]:
        if not self.count and self._opening:
            yield self._opening[0][1]
        is_closing = not _CLOSING.isdisjoint(label.words)
        if not (is_closing and self._last and self._last is not self._closing and self._repeats_the_last(value)):
            yield value
        self.count += 1
        self._last, self._rival = (label, value), None
        if is_closing:
            self._closing = self._last

    def _note(self, label: Label, value: RawValue) -> None:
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

    def _either(self, *labels: Label) -> ReadError:
        return ambiguous(f"it could be {' or '.join(label.shown(self._name) for label in labels)}; give a `regex`")

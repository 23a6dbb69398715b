"""A file that a solver is still writing: a `Cursor` gives its new lines, and a `Series` an output's values so far."""

import io
import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from bocli.reading.entries import FaultKind, Query, RawValue, ReadError, reduce_numbers, units_differ
from bocli.reading.numbers import solver_number
from bocli.reading.readers import reader_for
from bocli.reading.table_finder import TableReader
from bocli.reading.tabular import ColumnReader
from bocli.reading.text import MAX_LINE, TextBlock, is_half_a_line, without_terminal_codes
from bocli.values import Value

MOST_BYTES = 1 << 18
"""How much of a file is read at a time. If more is new, only the latest is read."""
_REMEMBERED_BYTES = 64


@dataclass(frozen=True)
class Chunk:
    """Whole lines that are new in a file.

    `restarts` says that they begin a file, and `follows_gap` that some text before them was skipped. `is_stale` says
    that they were there before the run.
    """

    text: str
    restarts: bool = False
    follows_gap: bool = False
    is_stale: bool = False


@dataclass
class Cursor:
    """How far one file has been read. Its first `older` bytes are from before the run."""

    path: Path
    older: int
    decoder: io.IncrementalNewlineDecoder
    offset: int = 0
    last_bytes: bytes = b""
    unfinished: str = ""
    is_unfinished_stale: bool = False

    def holds_for(self, path: Path, older: int, stream: BinaryIO) -> bool:
        """Whether this is the same file, which still has the bytes that were read last."""
        stream.seek(self.offset - len(self.last_bytes))
        return (path, older) == (self.path, self.older) and stream.read(len(self.last_bytes)) == self.last_bytes

    def advance(self, stream: BinaryIO, size: int, skips: bool) -> Iterator[Chunk]:
        """The whole lines up to the byte `size`. With `skips`, the middle of a long stretch is left out."""
        for end in (min(self.older, size), size):
            may_skip = self.offset not in (0, self.older)  # a header may open the file, or the run's part of it
            while (start := self.offset) < end:
                yield from self._next(stream, end, skips and may_skip and end - start > MOST_BYTES)
                if self.offset == start:  # the file has shrunk
                    return
                may_skip = True

    def last_line(self) -> Iterator[Chunk]:
        """The line that still waits for its line end, if there is one."""
        text, self.unfinished = self.unfinished + self.decoder.decode(b"", final=True).rstrip("\n"), ""
        if text:
            yield Chunk(without_terminal_codes(text) + "\n", is_stale=self.is_unfinished_stale)

    def _next(self, stream: BinaryIO, end: int, skips: bool) -> Iterator[Chunk]:
        restarts, is_stale = self.offset == 0, self.offset < self.older
        if skips:
            self.offset = end - MOST_BYTES + end % 2  # even, for UTF-16
            self.last_bytes, self.unfinished, self.is_unfinished_stale = b"", "", False
            self.decoder.reset()
        text = self._lines(stream, end)
        if skips:
            text = text.partition("\n")[2]
        if self.is_unfinished_stale and not is_stale and text:
            half, line_end, text = text.partition("\n")
            self.is_unfinished_stale = False
            yield Chunk(half + line_end, is_stale=True)
        if is_stale:
            self.is_unfinished_stale = is_half_a_line(self.unfinished)
        yield Chunk(text.removeprefix("\ufeff"), restarts, skips, is_stale)

    def _lines(self, stream: BinaryIO, end: int) -> str:
        """The next whole lines. The rest waits for its line end."""
        stream.seek(self.offset)
        data = stream.read(min(MOST_BYTES, end - self.offset))
        self.offset += len(data)
        self.last_bytes = (self.last_bytes + data[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
        lines, line_end, unfinished = (self.unfinished + self.decoder.decode(data)).rpartition("\n")
        self.unfinished = unfinished[:MAX_LINE]
        return without_terminal_codes(lines + line_end)


class Series:
    """`values` has what the output would have been after each of its entries, had the run ended there.

    An entry that cannot be read, is ambiguous or has changed its unit gives NaN. The list is replaced by a new one when
    the series starts afresh.
    """

    def __init__(self, query: Query, known: Mapping[str, Value]) -> None:
        self._query, self._known = query, known
        self._restart()

    def _restart(self) -> None:
        self._forget_values()
        self._is_whole, self._follows_older, self._is_inside = True, False, self._query.after is None
        self._reader, self._table = reader_for(self._query, self._known), TableReader()

    def _forget_values(self) -> None:
        self.values: list[float] = []
        self._entries: deque[float] = deque(maxlen=self._query.last or (1 if self._query.reduce == "last" else None))
        self._unit: str | None = None

    def feed(self, chunk: Chunk) -> None:
        """Add the values in the file's next lines."""
        if chunk.restarts:
            self._restart()
        if chunk.follows_gap and not chunk.is_stale:
            self._forget_values()
            self._is_whole = self._entries.maxlen is not None
        if (text := self._cut_out(chunk)) is None:
            return
        if isinstance(self._reader, ColumnReader):
            self._read_rows(self._reader, text, chunk.is_stale)
        elif not chunk.is_stale:
            self._read_printed(text)

    def _cut_out(self, chunk: Chunk) -> str | None:
        """The part of the chunk between `after` and `until`, or None if all of it is outside.

        `readers.cut_out` cannot serve here. It looks back from the end of a finished file for the last `after`, whereas
        a growing file is read once: each match may be the last, so it starts the series afresh.
        """
        query, text, start = self._query, chunk.text, 0
        if query.after and (last := deque(query.after.finditer(text), maxlen=1)):
            self._restart()
            start, self._is_inside = last[0].end(), True
        if not self._is_inside:
            return None
        end = query.until.search(text, start) if query.until and (query.after or not chunk.is_stale) else None
        if end is None or end.start() == len(text):  # a line that is yet to be written is no blank one
            return text[start:]
        self._is_inside = False
        return text[start : end.start()] + "\n"

    def _read_rows(self, reader: ColumnReader, text: str, is_stale: bool) -> None:
        """A table is read a row at a time, since its header may be in an earlier chunk, or from before the run."""
        if self._follows_older and not is_stale:
            self._table.begin_another_run()
        self._follows_older = is_stale
        for number, line in enumerate(text.splitlines(keepends=True), 1):
            if (row := self._table.read(number, line)) and not is_stale:
                for entry in _or_damage(reader.values_of(row)):
                    self._add(entry)

    def _read_printed(self, text: str) -> None:
        label = self._reader.label
        for entry in _or_damage(self._reader.values_in(TextBlock.of(text))):
            if self._reader.label != label:  # `drag` has turned up, after only `viscous drag` so far
                label = self._reader.label
                self._forget_values()
            self._add(entry)

    def _add(self, entry: RawValue) -> None:
        if self._unit is None and not entry.damage:
            self._unit = entry.unit
        is_rescaled = entry.unit != self._unit and units_differ(entry.unit, self._unit or "")
        number = None if entry.damage or is_rescaled else solver_number(entry.text)
        self._entries.append(math.nan if number is None else number)
        if self._is_whole and len(self._entries) >= (self._query.last or 1):
            self.values.append(reduce_numbers(self._entries, self._query.reduce))


def _or_damage(entries: Iterator[RawValue]) -> Iterator[RawValue]:
    """The entries, ending with a damaged one where the reader fails for another reason than that there are none."""
    try:
        yield from entries
    except ReadError as error:
        if error.kind is not FaultKind.MISSING:
            yield RawValue(0, "", error.detail)

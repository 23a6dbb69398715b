"""Files as text: their encodings, their last lines, and blocks of them that are searched in constant memory."""

import codecs
import io
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TextIO

if TYPE_CHECKING:
    from bs4 import UnicodeDammit

_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_SAMPLE_BYTES = 4096
_WIDEST_CHARACTER_BYTES = 4

_WHOLE_BYTES = 8_000_000
"""The size up to which a file is searched in one piece."""
_REACH = 250_000
"""How many characters a match is sure to be able to span, in a file that is too large to search whole."""
MAX_LINE = 100_000
_CLOSING_LINES = 20

_LONGEST_CODE = 200
# What is printed after the cursor went back to the start of the line is no part of the words before it.
_CURSOR_RETURN = re.compile(r"\x1b\[[01]?G")
_CURSOR_MOVEMENT = re.compile(r"\x1b\[[0-9;]*[A-Hdf]")
# Control sequences (colours, erasing), window titles and links, and the choice of a character set.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])\x0f?")


def decode(data: bytes) -> str:
    """The text of a whole file in UTF-8, UTF-16 (with its byte order mark) or Windows-1252."""
    return (_decoded(data).unicode_markup or "") if data else ""


def stream_encoding(path: Path) -> str:
    """The codec for a file that may be too large to decode at once: `utf-16-le`, `utf-16-be` or `utf-8`.

    Each of them keeps a byte order mark as the character U+FEFF, so the text can be written back as it was.
    """
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    found = _decoded(sample).original_encoding if sample else None
    return {"utf-16le": "utf-16-le", "utf-16be": "utf-16-be"}.get(found or "", "utf-8")


def open_text(path: Path) -> TextIO:
    """A solver's file, opened for reading after any byte order mark. Bytes that are not text become U+FFFD."""
    file = path.open(encoding=stream_encoding(path), errors="replace")
    if file.read(1) != "\ufeff":
        file.seek(0)
    return file


def last_lines(path: Path, reach: int = _REACH) -> list[str]:
    """The lines in a file's last `reach` characters, without terminal codes. The first may lack its beginning.

    Only the end of the file is read, so this is instant for any size. `Block.tail` reads it all, to number the lines.
    """
    with path.open("rb") as file:
        start = max(file.seek(0, io.SEEK_END) - _WIDEST_CHARACTER_BYTES * reach, 0)
        file.seek(start - start % 2)  # even, for UTF-16
        text = line_decoder(path).decode(file.read(), final=True).removeprefix("\ufeff")
    return list(io.StringIO(without_terminal_codes(text)[-reach:]))


def _decoded(data: bytes) -> "UnicodeDammit":
    from bs4 import UnicodeDammit  # takes 60 ms, which every command that reads a config pays, but not `--help`

    return UnicodeDammit(data, user_encodings=_ENCODINGS)


class Found(NamedTuple):
    """A match, the offset in the file's text at which `match.string` begins, and the number of the match's line."""

    match: re.Match[str]
    offset: int
    line: int


@dataclass(frozen=True)
class Block:
    """The characters of a file's text from `start` to `end`. Terminal codes are no part of that text.

    The file's first `older_lines`, which end at the character `older_end`, were there before the run.
    """

    path: Path
    start: int = 0
    end: int = sys.maxsize
    older_lines: int = 0
    older_end: int = 0

    @classmethod
    def of_run(cls, path: Path, older_bytes: int) -> Self:
        """A whole file, of which each line that begins within the first `older_bytes` is from before the run."""
        lines = _lines_begun(path, older_bytes) if older_bytes else 0
        return cls(path, older_lines=lines, older_end=_end_of_line(path, lines) if lines else 0)

    def new(self) -> Self:
        """The part of the block that the run wrote."""
        return replace(self, start=max(self.start, self.older_end))

    def after(self, pattern: re.Pattern[str]) -> Self | None:
        """What follows the last match, or None if there is no match."""
        last = deque(self.find(pattern), maxlen=1)
        return replace(self, start=last[0].offset + last[0].match.end()) if last else None

    def until(self, pattern: re.Pattern[str]) -> Self:
        """What precedes the first match, with `^` matching only where a line of the file begins."""
        widened = replace(self, start=max(self.start - 1, 0))
        first = next(widened.find(pattern, skip=self.start - widened.start), None)
        return replace(self, end=first.offset + first.match.start()) if first else self

    def tail(self) -> Self:
        """The part of the block that lies in the file's last _REACH characters."""
        return self if self._size() <= _REACH else replace(self, start=max(self.start, self._length() - _REACH))

    def ends_at(self, match: re.Match[str], group: int | str) -> bool:
        """Whether the file ends right after this group of a match from `find`."""
        return self.end == sys.maxsize and match.end(group) == len(match.string)

    def find(
        self, pattern: re.Pattern[str], skip: int = 0, whole: int = _WHOLE_BYTES, reach: int = _REACH
    ) -> Iterator[Found]:
        """The matches, as `pattern.finditer(text, skip)` would give them.

        A file of more than `whole` bytes is searched in a sliding window, with `reach` characters to spare each side.
        """
        size = self._size()
        pieces = self._pieces(size + 1 if size <= whole else 4 * reach)
        line, text = next(pieces, (1, ""))
        offset, position, counted = self.start, skip, 0
        while True:
            following = next(pieces, None)
            limit = len(text) - reach if following else len(text) + 1
            for match in pattern.finditer(text, position):
                if match.start() >= limit:
                    break
                line += text.count("\n", counted, match.start())
                counted, position = match.start(), match.end()
                yield Found(match, offset, line)
            if following is None:
                return
            position = max(position, limit)
            line += text.count("\n", counted, position)
            dropped = max(position - reach, 0)
            text, offset = text[dropped:] + following[1], offset + dropped
            counted = position = position - dropped

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number and text, cut to MAX_LINE characters. Only the file's last line may lack its line end."""
        unfinished, number = "", 1
        for first, piece in self._pieces(_REACH):
            *whole, unfinished = (unfinished + piece).split("\n")
            yield from enumerate((line[:MAX_LINE] + "\n" for line in whole), first)
            unfinished, number = unfinished[:MAX_LINE], first + len(whole)
        if unfinished:
            yield number, unfinished if self.end == sys.maxsize else unfinished + "\n"

    def closing_lines(self) -> list[tuple[int, str]]:
        """The last few lines that are not blank, with their numbers."""
        tail = self.tail()
        if tail != self and (lines := tail._last_filled()[1:]):  # the tail may begin in the middle of a line
            return lines
        return self._last_filled()

    def whole_lines(self) -> Self:
        """The block without a last line that has no line end."""
        last = deque(self.tail().lines(), maxlen=1)
        if not last or last[0][1].endswith("\n"):
            return self
        return replace(self, end=self._length() - len(last[0][1]))

    def _length(self) -> int:
        status = self.path.stat()
        return _text_length(self.path, status.st_size, status.st_mtime_ns)

    def _size(self) -> int:
        return self.path.stat().st_size

    def _last_filled(self) -> list[tuple[int, str]]:
        return list(deque((entry for entry in self.lines() if entry[1].strip()), maxlen=_CLOSING_LINES))

    def _pieces(self, size: int) -> Iterator[tuple[int, str]]:
        """The block's text, a piece at a time, each with the number of the line that it begins in."""
        position, line = 0, 1
        for piece in _text_of(self.path, size):
            if position >= self.end:
                return
            skipped = max(self.start - position, 0)
            if inside := piece[skipped : self.end - position]:
                yield line + piece.count("\n", 0, skipped), inside
            position, line = position + len(piece), line + piece.count("\n")


@dataclass(frozen=True)
class TextBlock(Block):
    """A block of text that has been read already, such as the new lines of a file that is growing."""

    text: str = ""

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(Path(), text=text)

    def tail(self) -> Self:
        return self

    def _size(self) -> int:
        return len(self.text)

    def _pieces(self, size: int) -> Iterator[tuple[int, str]]:
        yield 1, self.text


def _text_of(path: Path, size: int) -> Iterator[str]:
    """The file's text in pieces of about `size` characters, without terminal codes and with ASCII minus signs."""
    with open_text(path) as file:
        while piece := file.read(size):
            while "\x1b" in piece[-_LONGEST_CODE:] and not piece.endswith("\n") and len(piece) < size + MAX_LINE:
                if not (rest := file.readline(_LONGEST_CODE)):  # so that no code is split between two pieces
                    break
                piece += rest
            yield without_terminal_codes(piece)


def without_terminal_codes(text: str) -> str:
    """The text as the readers see it, which also has ASCII minus signs."""
    if "\x1b" in text:
        text = _TERMINAL_CODE.sub("", _CURSOR_MOVEMENT.sub(" ", _CURSOR_RETURN.sub("\f", text)))
    return text.replace("−", "-")


def is_half_a_line(text: str) -> bool:
    """Whether the text after the last line end has anything to read in it."""
    return bool(without_terminal_codes(text).strip("\ufeff\x1a \t"))


def line_decoder(path: Path) -> io.IncrementalNewlineDecoder:
    """A decoder for the file's bytes that makes a line feed of every line end."""
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(stream_encoding(path))("replace"), translate=True)


def _lines_begun(path: Path, size: int) -> int:
    """How many lines begin within the file's first `size` bytes."""
    decoder, count, unfinished = line_decoder(path), 0, ""
    with path.open("rb") as file:
        while True:
            data = file.read(min(size - file.tell(), _REACH))
            text = unfinished + decoder.decode(data, final=not data)
            count, unfinished = count + text.count("\n"), text.rpartition("\n")[2][:MAX_LINE]
            if not data:
                return count + is_half_a_line(unfinished)


def _end_of_line(path: Path, number: int) -> int:
    """The offset in the file's text at which this line ends, with its line end."""
    position = 0
    for piece in _text_of(path, _REACH):
        if (count := piece.count("\n")) >= number:
            return position + len(piece) - len(piece.split("\n", number)[-1])
        position, number = position + len(piece), number - count
    return position


@lru_cache(maxsize=16)
def _text_length(path: Path, _size: int, _modified: int) -> int:
    """The number of characters in the file's text. The size and time only tell the cache when the file has changed."""
    return sum(map(len, _text_of(path, _REACH)))

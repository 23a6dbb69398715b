"""Reading only what is new in a file that a solver is writing."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Self

from bocli.execution.witness import mark_of
from bocli.problem.placeholders import Text
from bocli.simulation.outputs.block import MAX_LINE, is_half_a_line, line_decoder, without_terminal_codes
from bocli.simulation.outputs.files import WorkingDirectory
from bocli.simulation.outputs.restarts import runs_of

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


class Follower:
    """Follows the last match of `file` that the run has written to, or stdout."""

    def __init__(self, file: Text | None, directory: WorkingDirectory) -> None:
        self._file, self._directory = file, directory
        self._rewritten: set[Path] = set()
        self._cursor: _Cursor | None = None

    @classmethod
    def of_stderr(cls, directory: WorkingDirectory) -> Self:
        """A follower of the run's stderr. It reads nothing if the directory names none."""
        return cls(None, replace(directory, stdout=directory.stderr or directory.folder))

    def read(self) -> list[Chunk]:
        """What has been written since the last call. Of a long backlog, only the start and the end are read."""
        return list(self._chunks(skips=True))

    def read_to_end(self) -> Iterator[Chunk]:
        """All that is left of a finished run's file, however long, with a last line that lacks its line end."""
        yield from self._chunks(skips=False)
        if self._cursor and not self._directory.was_cut_off:
            yield from self._cursor.last_line()

    def _chunks(self, skips: bool) -> Iterator[Chunk]:
        with suppress(OSError):  # the solver may be replacing the file
            older = {path: self._older_bytes(path) for path in self._directory.fresh(self._file)}
            sizes = {path: size for path in older if (size := path.stat().st_size)}
            if not (paths := [path for path, size in sizes.items() if size > older[path]] or list(sizes)):
                return
            path = runs_of(paths)[-1]
            with path.open("rb") as stream:
                if self._cursor is None or not self._cursor.holds_for(path, older[path], stream):
                    self._cursor = _Cursor(path, older[path], line_decoder(path))
                yield from self._cursor.advance(stream, sizes[path], skips)

    def _older_bytes(self, path: Path) -> int:
        """How many of the file's first bytes are from before the run: none, once they have been seen to change."""
        count, mark = self._directory.older_bytes(path), self._directory.older_marks.get(path.resolve())
        if count and mark is not None and path not in self._rewritten and mark_of(str(path), count) != mark:
            self._rewritten.add(path)
        return 0 if path in self._rewritten else count


@dataclass
class _Cursor:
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

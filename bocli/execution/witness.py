"""What a job does to the files that were there before it: nothing, an append, or a rewrite.

The supervisor loads this module without the package, so it imports only the standard library.
"""

import binascii
import mmap
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

WHOLE = sys.maxsize
"""The count of older bytes in a file that the job has not written to at all."""

_SAMPLE_BYTES, _WIDE_SAMPLE_BYTES = 4096, 1 << 20
_SECOND_NS = 1_000_000_000
_MOST_CANARIES = 8  # each holds a file descriptor


def mark_of(path: str, size: int, sample: int = _SAMPLE_BYTES) -> str:
    """A checksum of the two ends of the file's first `size` bytes. Loading `hashlib` would slow every run."""
    with open(path, "rb") as file:
        head = file.read(min(size, sample))
        file.seek(max(size - sample, 0))
        ends = head + file.read(min(size, sample))
    return f"{binascii.crc32(ends):08x}{binascii.crc32(ends[::-1]):08x}"


def older_bytes(path: str, size: int, modified: int, mark: str) -> int:
    """How many first bytes are left of a file that had this size, time and mark: WHOLE, that size, or 0."""
    try:
        now = os.stat(path)
        if now.st_size < size or mark_of(path, size) != mark:
            return 0
    except OSError:
        return 0
    if now.st_size > size:
        return size
    was_only_touched = now.st_atime_ns == now.st_mtime_ns and now.st_mtime_ns % _SECOND_NS  # a write sets one time
    return WHOLE if now.st_mtime_ns == modified or was_only_touched else 0


class Snapshot:
    """A regular file at one moment. Raises OSError if there is none.

    A file that is rewritten may begin with the same bytes as before, and so look appended to. A *canary* tells the two
    apart: it is a private, changed copy of the file's last page, which Linux discards when the file is truncated.
    """

    def __init__(self, path: str, with_canary: bool = False) -> None:
        if not os.path.isfile(path):  # a pipe would block
            raise FileNotFoundError(path)
        status = os.stat(path)
        self.path, self.size, self.modified, self._inode = path, status.st_size, status.st_mtime_ns, status.st_ino
        self.mark = mark_of(path, self.size)
        self._canary: mmap.mmap | None = None
        if with_canary and self.size:
            page = (self.size - 1) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
            with suppress(OSError, ValueError), open(path, "rb") as file:
                self._canary = mmap.mmap(file.fileno(), self.size - page, access=mmap.ACCESS_COPY, offset=page)
                self._canary[0] = self._flipped = self._canary[0] ^ 0xFF

    def older_bytes(self) -> int:
        """How many of the file's first bytes are still those of the snapshot. A file that was replaced has none."""
        with suppress(OSError):
            if os.stat(self.path).st_ino == self._inode:
                count = older_bytes(self.path, self.size, self.modified, self.mark)
                # The canary's page may lie beyond the end of a file that has shrunk, so it is looked at last.
                return 0 if count and self._canary is not None and self._canary[0] != self._flipped else count
        return 0


def snapshots(paths: Iterable[str], results: list[str]) -> dict[str, Snapshot]:
    """A snapshot of each of the files that exists. Those among `results`, which will be read, get a closer one."""
    found, closely = {}, results[-_MOST_CANARIES:]
    for path in results:
        with suppress(OSError):
            _backdate(path)
    for path in dict.fromkeys((*paths, *results)):
        with suppress(OSError):
            found[path] = Snapshot(path, with_canary=path in closely and not _is_on_nfs(path))
    return found


def _is_on_nfs(path: str) -> bool:
    """On NFS a file that is held open cannot be deleted for good, so a script's `rm -r` would fail for a canary."""
    device = os.stat(path).st_dev
    with suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
        return any(f" {os.major(device)}:{os.minor(device)} " in line and " - nfs" in line for line in mounts)
    return False


def _backdate(path: str) -> None:
    """Where a file's time has whole seconds, set it back, so that a write within the same second still changes it."""
    status = os.stat(path)
    if status.st_mtime_ns % _SECOND_NS == 0:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns - 2 * _SECOND_NS))


class SharedFiles:
    """Notices which files are overwritten, in a folder that other jobs use too. A file that only grows is not.

    `paths` says of each file whether the command is known to overwrite it, so that any change is proof.
    """

    def __init__(self, paths: dict[str, bool]) -> None:
        self._paths = paths
        self._seen: dict[str, tuple[Snapshot, str]] = {}
        self.overwritten: set[str] = set()
        for path in paths:
            self._remember(path)

    def look(self) -> None:
        for path in self._paths.keys() - self.overwritten:
            earlier, mark = self._seen.get(path, (None, ""))
            if earlier and earlier.older_bytes() == WHOLE:
                continue
            # The content decides, since an append changes a file's time a moment before its size.
            has_lost_content = earlier is not None and _wide_mark(path, earlier.size) != mark
            self._remember(path)
            if has_lost_content or (self._paths[path] and path in self._seen):
                self.overwritten.add(path)

    def _remember(self, path: str) -> None:
        with suppress(OSError):
            snapshot = Snapshot(path)
            self._seen[path] = snapshot, _wide_mark(path, snapshot.size)


def _wide_mark(path: str, size: int) -> str:
    with suppress(OSError):
        return mark_of(path, size, _WIDE_SAMPLE_BYTES) if size else ""
    return ""

"""Locks that end with their holder, however it ends."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from bocli.errors import BocliError
from bocli.storage.files import writing


@dataclass(frozen=True)
class Holder:
    """`pid` is None where the holder had no room to write its name."""

    pid: int | None = None
    host: str = ""
    since: str = ""

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}, since {self.since}" if self.pid else "another process"


def _open_lock(path: Path) -> BinaryIO:
    with writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("a+b", buffering=0)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for its turn."""
    with _open_lock(path) as stream:
        with writing(path):
            fcntl.flock(stream, fcntl.LOCK_EX)
        yield


class DriverLock:
    """Held for as long as `bocli run` lives. Its file names the holder, and is believed only while it is locked."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / ".driver.lock"
        self._gate = folder / ".gate.lock"  # so that looking at the lock never makes a starting driver fail

    @contextmanager
    def held(self) -> Iterator[None]:
        with _open_lock(self._path) as stream:
            with locked(self._gate):
                if not _try_lock(stream, fcntl.LOCK_EX):
                    raise BocliError(
                        f"{self._path.parent} is already being run by {self._named()}. "
                        "Follow it with `bocli status`, or end it with `bocli stop`."
                    )
                with suppress(OSError):  # on a full disk, the lock holds without a name
                    stream.truncate(0)
                    stream.write(f"{os.getpid()} {socket.gethostname()} {datetime.now():%Y-%m-%d %H:%M:%S}".encode())
            yield

    def holder(self) -> Holder | None:
        """Writes nothing, so it works on a read-only study."""
        try:
            with self._gate.open("rb") as gate, self._path.open("rb") as stream:
                fcntl.flock(gate, fcntl.LOCK_SH)
                return None if _try_lock(stream, fcntl.LOCK_SH) else self._named()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _named(self) -> Holder:
        fields = self._path.read_text(errors="replace").split(" ", 2)
        return Holder(int(fields[0]), *fields[1:]) if len(fields) == 3 and fields[0].isdigit() else Holder()


def _try_lock(stream: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(stream, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

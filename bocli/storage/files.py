"""A study's files and JSON records: reading them, and writes that leave the old file or the new one, never a part."""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import TypeAdapter

from bocli.curve import Curve
from bocli.errors import BocliError, InputError

Record = TypeVar("Record")


class UnreadableStudyError(InputError):
    """trials.csv cannot be read as a whole: it is gone, empty or lacks a column. One bad row never raises this."""


def contents(path: Path) -> bytes | None:
    """The file's bytes, or None if there is no such file."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UnreadableStudyError(f"cannot read the study: {error.strerror}.", str(path)) from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a full or read-only disk into a message."""
    try:
        yield
    except OSError as error:
        raise BocliError(
            f"cannot write {path}: {error.strerror}. What was recorded before is intact. "
            "Make room or allow writing there, then try again."
        ) from None


def mode_of(path: Path) -> int | None:
    """The file's permission bits, or None if there is no such file."""
    with suppress(OSError):
        return stat.S_IMODE(path.stat().st_mode)
    return None


def restrict(paths: Iterable[Path], mode: int) -> None:
    """Takes from each file's group and others the permissions that `mode` does not give them."""
    for path in paths:
        if (current := mode_of(path)) and (excess := current & ~mode & 0o077):
            with suppress(OSError):  # it is another user's
                path.chmod(current & ~excess)


def append(path: Path, data: bytes, mode: int | None) -> None:
    with writing(path), _opened(path, os.O_APPEND, mode and mode | stat.S_IWUSR) as stream:
        stream.write(data)


def write_atomically(path: Path, data: bytes, durable: bool = True, mode: int | None = None) -> None:
    """Replaces the file. From its first byte on it has the permissions `mode`, by default those that it had."""
    with staged(path, data, durable, mode) as temporary:
        temporary.replace(path)


@contextmanager
def staged(path: Path, data: bytes, durable: bool = True, mode: int | None = None) -> Iterator[Path]:
    """A complete copy beside `path`, for the block to rename onto it. `durable` outlasts a power cut."""
    temporary = path.with_name(f".{path.name}.tmp")
    with writing(path):
        try:
            temporary.unlink(missing_ok=True)  # a crash may have left one with a wider mode
            with _opened(temporary, os.O_TRUNC, mode_of(path) if mode is None else mode) as stream:
                stream.write(data)
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            yield temporary
        finally:
            with suppress(OSError):
                temporary.unlink()
        if durable:
            _sync_folder(path.parent)


def _opened(path: Path, flag: int, mode: int | None) -> BinaryIO:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | flag, 0o666 if mode is None else stat.S_IMODE(mode))
    if mode is not None:
        with suppress(OSError):  # this only gives back what the umask took, and not every file system can
            os.fchmod(descriptor, stat.S_IMODE(mode))
    return os.fdopen(descriptor, "wb")


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # not every file system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def save_curves(folder: Path, values: Iterable[object], mode: int | None, durable: bool = True) -> None:
    """Writes the curves among the values to their paths in the folder. Call it before writing what refers to them."""
    for curve in (each for each in values if isinstance(each, Curve)):
        with writing(folder / curve):
            (folder / curve).parent.mkdir(exist_ok=True)
        write_atomically(folder / curve, curve.file_contents(), durable, mode)


def read_json(path: Path) -> Any:
    """None for a file that is absent, or that a loss of power left empty."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return json.loads(path.read_bytes())
    return None


def load(kind: type[Record], path: Path, read: Callable[[Path], Any] = read_json) -> Record | None:
    """The record in a file, or None if there is none. `read` is from `upgrade`, if the layout has changed."""
    return None if (stored := read(path)) is None else parse(kind, stored)


def parse(kind: type[Record], stored: Any) -> Record:
    record: Record = _adapter(kind).validate_python(stored)  # type: ignore[arg-type]
    return record


def save(path: Path, record: Any, mode: int | None = None) -> None:
    write_atomically(path, json.dumps(asdict(record), indent=1, default=str).encode(), durable=False, mode=mode)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)

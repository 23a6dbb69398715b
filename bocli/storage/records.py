"""Frozen dataclasses as JSON files."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from bocli.storage.files import write_atomically

Record = TypeVar("Record")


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

"""Why an output has no value."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path


class FaultKind(Enum):
    """The ways in which reading an output fails. Each value is the phrase that follows the output's name in a note."""

    MISSING = "is missing"
    """The value or its file is absent. Every other kind means that something is there, but cannot be used."""
    NOT_A_NUMBER = "is not a number"
    NOT_FINITE = "is not finite"
    TOO_FEW = "has too few values"
    AMBIGUOUS = "is ambiguous"


@dataclass(frozen=True)
class ReadFault:
    """Why one output could not be read. `message` is the whole note, such as `drag is missing: there is no file f`."""

    kind: FaultKind
    message: str


class ReadError(Exception):
    """Raised by a reader that finds no usable value. `detail` says what it found instead.

    `path` is the file that it is in, where a series has several.
    """

    def __init__(self, kind: FaultKind, detail: str, path: Path | None = None) -> None:
        super().__init__(f"{kind.value}: {detail}")
        self.kind = kind
        self.detail = detail
        self.path = path


def missing(detail: str) -> ReadError:
    """The error for a value or file that is absent."""
    return ReadError(FaultKind.MISSING, detail)


def ambiguous(detail: str) -> ReadError:
    """The error for a text that can be read in several ways. `detail` names the key that settles it."""
    return ReadError(FaultKind.AMBIGUOUS, detail)

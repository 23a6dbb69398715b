"""A template's text files, read a piece at a time so that their size does not matter."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TextIO

from bocli.errors import InputError
from bocli.problem.expression import MAX_LENGTH
from bocli.problem.placeholders import Placeholder, Text
from bocli.problem.problem import Problem
from bocli.simulation.fields import Samples, check_width, with_fields
from bocli.tables.encoding import stream_encoding
from bocli.trial import Value

_PIECE = 1 << 20
_BINARY = re.compile(r"[\x00-\x06]")


@dataclass(frozen=True)
class TextFile:
    """A file that may have placeholders. They are filled for the whole trial or, with `case`, for that case."""

    path: Path
    problem: Problem
    case: str | None = None

    def placeholders(self) -> list[Placeholder]:
        """Those of the file, or none if it is binary. Raises InputError with the line of one that is malformed."""
        try:
            if any(_BINARY.search(piece) for _, piece in self._pieces()):
                return []
        except UnicodeError:
            return []
        return [
            replace(placeholder, line=first_line + placeholder.line - 1)
            for first_line, piece in self._pieces()
            for placeholder in self._parse(first_line, piece).placeholders
        ]

    def fill(self, target: Path, values: Mapping[str, Value]) -> None:
        """Write the filled file, with its other bytes as they are.

        Raises EvaluationError where a value is missing, or too wide for its field.
        """
        with self._open(target, "w") as file:
            for first_line, piece in self._pieces():
                file.write(self._expanded(self._parse(first_line, piece)).fill(values))

    def check_widths(self, problem: Problem) -> None:
        """Raises InputError, with its line, for a field that is too narrow for some value of `problem`'s search."""
        samples = Samples(problem)
        for case in problem.cases or [None]:
            for number, line in replace(self, case=case).placeholder_lines():
                for each in line.placeholders:
                    if each.is_field:
                        check_width(each, samples, f"{self.path}:{number}")

    def placeholder_lines(self) -> Iterator[tuple[int, Text]]:
        """Each line that has a placeholder, with its number."""
        for first_line, piece in self._pieces():
            for number, line in enumerate(piece.split("\n") if "{{" in piece else (), first_line):
                if "{{" in line and (text := self._parse(number, line)).placeholders:
                    yield number, self._expanded(text)

    def _expanded(self, text: Text) -> Text:
        return with_fields(text.expanded(self.problem.expander(self.case)))

    def _parse(self, first_line: int, piece: str) -> Text:
        if "{{" not in piece:
            return Text(piece, (piece,))
        try:
            return Text.parse(piece, self.problem.placeholder_names)
        except InputError:
            pass
        for number, line in enumerate(piece.split("\n"), first_line):
            try:
                Text.parse(line, self.problem.placeholder_names)
            except InputError as error:
                raise InputError(error.message, f"{self.path}:{number}") from None
        raise AssertionError("a placeholder does not span lines")

    def _pieces(self) -> Iterator[tuple[int, str]]:
        """The text, cut where no placeholder can be open, each piece with the number of its first line."""
        with self._open(self.path, "r") as file:
            line = 1
            while piece := file.read(_PIECE):
                while _may_be_open(piece) and (more := file.readline(_PIECE)):
                    piece += more
                yield line, piece
                line += piece.count("\n")

    def _open(self, path: Path, mode: Literal["r", "w"]) -> TextIO:
        return path.open(mode, encoding=stream_encoding(self.path), errors="surrogateescape", newline="")


def _may_be_open(piece: str) -> bool:
    """Whether a placeholder, or OpenFOAM's `${{`, may run on past the end of the piece."""
    last_line = piece[-2 * MAX_LENGTH :].rpartition("\n")[2]
    return not _BINARY.search(last_line) and ("{" in last_line or last_line.endswith("$"))

"""The config's entries that read a run's files: its outputs, and the patterns of `fail_if`."""

import re
from collections.abc import Callable

from bocli.config.document import Document, Key, KeyPath
from bocli.config.schema import FailureSection, GradientSection, OutputSection
from bocli.config.settings import FailurePattern, Output
from bocli.errors import InputError
from bocli.expressions.expansion import Expander
from bocli.expressions.expression import Expression
from bocli.problem.placeholders import Text


class ReaderBuilder:
    """`text` gives the checked text at a path, for the names of files."""

    def __init__(self, document: Document, text: Callable[..., Text]) -> None:
        self._document, self._text = document, text

    def output(self, name: str, path: KeyPath, section: OutputSection | None) -> Output:
        if section is None:
            return Output(name)
        given = section.model_dump(by_alias=True, exclude_unset=True)
        patterns = {key: self._pattern(*path, key) for key in ("after", "until", "regex") if key in given}
        with self._document.at(*path):
            if len(ways := [key for key in ("regex", "json", "column", "row") if key in given]) > 1:
                raise InputError(f"{name} has both {ways[0]} and {ways[1]}. Keep one.")
            if "where" in given and "column" not in given and "row" not in given:
                raise InputError(f"where chooses the rows of a table, so {name} needs column or row too.")
            if section.last is not None and "reduce" not in given and not isinstance(section, GradientSection):
                raise InputError(
                    f"{name} is one number, so `last: {section.last}` needs a `reduce`. Add one, such as "
                    "`reduce: mean`, or remove `last` to read the last value. For a curve, write an output "
                    "for each point, or compare the points in a `row` expression."
                )
            if "regex" in patterns and not patterns["regex"].groups:
                raise InputError(f"the regex of {name} needs parentheses around the value, as in 'Cd = (\\S+)'.")
        return Output(
            name,
            file=self._text(*path, "file") if "file" in given else None,
            after=patterns.get("after"),
            until=patterns.get("until"),
            regex=patterns.get("regex"),
            json=self._document.text(*path, "json") if "json" in given else None,
            column=self._column(*path, "column") if "column" in given else None,
            row=self._of_columns(*path, "row") if "row" in given else None,
            last=section.last,
            reduce=section.reduce,
            where=self._of_columns(*path, "where") if "where" in given else None,
            of_any_stage=path[0] != "stages",
        )

    def _column(self, *path: Key) -> str | int:
        node = self._document.node(*path)
        if type(node.value) is not int:
            return node.text
        if node.value < 1:
            raise InputError("columns count from 1.", self._document.where(*path))
        return node.value

    def failure_pattern(self, path: KeyPath, section: FailureSection) -> FailurePattern:
        return FailurePattern(
            self._pattern(*path, "regex"), None if section.file is None else self._text(*path, "file")
        )

    def _of_columns(self, *path: Key) -> Expression:
        """An expression of a table's columns, which are all single values."""
        with self._document.at(*path):
            return Expander().single(self._document.expression(*path))

    def _pattern(self, *path: Key) -> re.Pattern[str]:
        try:
            return re.compile(self._document.text(*path), re.MULTILINE)
        except (re.error, OverflowError, RecursionError) as error:
            message = f"{path[-1]} is not a regular expression: {error}. Put \\ before a literal bracket."
            raise InputError(message, self._document.where(*path)) from None

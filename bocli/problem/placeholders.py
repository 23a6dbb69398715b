"""Text with `{{expression}}` and `{{expression:format}}` in it."""

import ast
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

from bocli.errors import InputError
from bocli.problem.expansion import Expander, Vector
from bocli.problem.expression import EvaluationError, Expression
from bocli.problem.format import Format
from bocli.problem.parameters import format_value, is_number, rounded
from bocli.problem.spelling import spelling_of, spelt_value
from bocli.trial import Value

TRIAL_NAMES = ("trial", "trial_dir", "config_dir")

# `${{` is OpenFOAM's own. Of three opening braces the first is text, as in LaTeX's \frac{{{a}}}.
# A colon starts the format, unless it is within quotes or a slice.
_PLACEHOLDER = re.compile(
    r"""\$\{\{|\{\{(?!\{)(?P<expression>(?:'[^'\n]*'|"[^"\n]*"|\[[^][{}'"\n]*+\]|[^'":{}\n])++)"""
    r"(?::(?P<format>[^{}\n]*+))?\}\}"
)


_MOST_MIXED = 4


class TooWideError(EvaluationError):
    """A value does not fit its fixed-width field."""


@dataclass(frozen=True)
class Placeholder:
    """One `{{...}}`. Once it is expanded, `written` is its expression as typed, and a vector's tree is a list.

    `is_field` says that no value may be wider than its format. It is filled from `solver_values`. In the `short` form a
    whole real has no point.
    """

    expression: Expression
    format: str = ""
    line: int = 1
    written: Expression | None = None
    is_field: bool = False

    def expanded(self, expander: Expander) -> Self:
        """The placeholder with its vectors written out. Raises InputError without a place."""
        written = self.written or self.expression
        expanded = expander.expand(written)
        if expanded is written.tree:
            return self
        tree = ast.List(list(expanded.elements)) if isinstance(expanded, Vector) else expanded
        return replace(self, expression=Expression(written.text, tree), written=written)

    @cached_property
    def elements(self) -> tuple[Expression, ...]:
        """The expression of each of its words."""
        tree = self.expression.tree
        return tuple(map(Expression.of_tree, tree.elts)) if isinstance(tree, ast.List) else (self.expression,)

    @cached_property
    def items(self) -> tuple[Expression, ...]:
        """The expressions that its format applies to: its elements, or those that it joins."""
        match self.expression.tree:
            case ast.Call(ast.Name("join"), [_, *joined]):
                return tuple(map(Expression.of_tree, joined))
        return self.elements

    def words(self, values: Mapping[str, Value], short: bool = False) -> list[str]:
        """The text of each element. Raises EvaluationError where there is no value, or the format does not suit it."""
        match self.expression.tree:
            case ast.Call(ast.Name("join"), [separator, *_]) if self.format:
                between = format_value(Expression.of_tree(separator).evaluate(values))
                return [between.join(self._text(item, values, short) for item in self.items)]
        return [self._text(element, values, short) for element in self.elements]

    def fill(self, values: Mapping[str, Value], short: bool = False) -> str:
        """Its words, with spaces between them."""
        return " ".join(self.words(values, short))

    def _text(self, item: Expression, values: Mapping[str, Value], short: bool) -> str:
        value = spelt_value(item, values)
        if not self.format:
            return spelling_of(value).word if short else spelling_of(value).text
        text = self._formatted(value)
        if self.is_field and len(text) > (width := Format.parse(self.format).width):
            raise TooWideError(
                f"{item.text} is {text}, which is wider than the {width} columns of its format '{self.format}'"
            )
        return text

    def _formatted(self, value: Value) -> str:
        spelling, padding = spelling_of(value), Format.parse(self.format).padding
        if padding and is_number(value) and (spelling.is_real or spelling.is_label):
            return format(spelling.text, padding)
        if isinstance(value, float):
            value = float(spelling.text) if spelling.is_label else rounded(value)
            # A scale such as 3 leaves a third, which has 12 digits, just short of a whole number.
            if self.format[-1] in "dxXob" and math.isclose(value, round(value), rel_tol=1e-11):
                value = round(value)
        try:
            return format(format_value(value) if isinstance(value, bool) else value, self.format)
        except ValueError:
            raise EvaluationError(f"the format '{self.format}' does not suit {self.expression.text}") from None


@dataclass(frozen=True)
class Text:
    source: str
    parts: tuple[str | Placeholder, ...]

    @classmethod
    def parse(cls, source: str, names: Collection[str] = (), file: str = "") -> Self:
        """The text's parts. A placeholder may be one of `names` that is no identifier. Errors carry `file:line`."""
        parts: list[str | Placeholder] = []
        position, line = 0, 1
        for match in _PLACEHOLDER.finditer(source):
            if match["expression"] is None:
                continue
            line += source.count("\n", position, match.start())
            text = match["expression"].strip()
            try:
                expression = Expression.of_name(text) if text in names else Expression.parse(text)
            except InputError as error:
                raise InputError(error.message, f"{file}:{line}" if file else "") from None
            parts += [source[position : match.start()], Placeholder(expression, (match["format"] or "").strip(), line)]
            position = match.end()
        return cls(source, (*parts, source[position:]))

    def expanded(self, expander: Expander) -> Self:
        """The text with its vectors written out. It may be expanded again, for another case."""
        parts = tuple(part if isinstance(part, str) else part.expanded(expander) for part in self.parts)
        return replace(self, parts=parts)

    @property
    def placeholders(self) -> list[Placeholder]:
        return [part for part in self.parts if isinstance(part, Placeholder)]

    def fill(self, values: Mapping[str, Value], short: bool = False) -> str:
        return "".join(part if isinstance(part, str) else part.fill(values, short) for part in self.parts)

    def fill_variable(self, values: Mapping[str, Value]) -> str:
        """The value of an environment variable. A placeholder that is all of it has its short form."""
        return self.fill(values, short=len([part for part in self.parts if part]) == 1)

    def spellings(self, values: Mapping[str, Value]) -> Iterator[tuple[str, ...]]:
        """The text of each part, for each way in which a command may have spelt the reals in a file's name."""
        forms = [
            (part, part) if isinstance(part, str) else (part.fill(values), part.fill(values, short=True))
            for part in self.parts
        ]
        if sum(long != short for long, short in forms) > _MOST_MIXED:
            return zip(*forms, strict=True)
        return product(*map(dict.fromkeys, forms))


def mentions_of(placeholders: Iterable[Placeholder]) -> set[str]:
    """The names in the placeholders' expressions."""
    return {name for each in placeholders for name in each.expression.mentions}

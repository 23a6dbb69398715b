"""Fixed-width fields in a template's files, where a value that is too wide would shift or spoil the columns."""

import ast
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bocli.errors import InputError
from bocli.problem.expression import EvaluationError, Expression
from bocli.problem.format import Format
from bocli.problem.parameters import Choice, Parameter
from bocli.problem.placeholders import Placeholder, Text, TooWideError
from bocli.problem.problem import Problem
from bocli.problem.spelling import solver_values
from bocli.trial import Point, Value

_ANOTHER = "0"  # stands for a neighbouring placeholder
_SET_APART = re.compile(r"(?:\A|[\s=:,;(\[{\"'>])\Z")
_LAST_OR_DELIMITED = re.compile(r"[)\]}\"']*(?:[ \t]*(?:[\r\n,;<]|\Z)|[ \t]+(?:[#!$%]|//))")
_REST_OF_FILE_NAME = re.compile(r"[\w-]*(?:/|\.[A-Za-z])")
_CARD = re.compile(r"\S[^=:,]*  ")  # the fields of a card before its last one
_NARROWEST_CARD_FIELD = 8
_COUNTERS = {"trial", "slot"}
_INNER_SAMPLES = 8


def with_fields(text: Text) -> Text:
    """The text of a file, in which each placeholder whose width is more than padding is marked as a field."""
    parts, line = list(text.parts), ""
    for index, part in enumerate(text.parts):
        if isinstance(part, str):
            line = (line + part).rpartition("\n")[2]
            continue
        if width := Format.parse(part.format).width:
            after = str(parts[index + 1]) + (_ANOTHER if index + 2 < len(parts) else "")
            parts[index] = replace(part, is_field=not _is_padding(part, line, after))
        line += _ANOTHER * max(width, 1)
    return replace(text, parts=tuple(parts))


def _is_padding(placeholder: Placeholder, before: str, after: str) -> bool:
    """Whether the placeholder is in a file's name or a list, or stands apart with no columns that it could spoil.

    `before` is its line so far.
    """
    if _COUNTERS.intersection(placeholder.expression.mentions) or _REST_OF_FILE_NAME.match(after):
        return True
    width = Format.parse(placeholder.format).width
    if width == 1 or (before.count("(") > before.count(")") and _SET_APART.search(before)):
        return True
    if width >= _NARROWEST_CARD_FIELD and len(before) % width == 0 and _CARD.fullmatch(before):
        return False
    match placeholder.expression.tree:
        case ast.Call(ast.Name("join"), [ast.Constant(str(separator)), *_]) if re.search("[,;\n]", separator):
            pass
        case _ if len(placeholder.items) > 1:
            return False
    return bool(_SET_APART.search(before) and _LAST_OR_DELIMITED.match(after))


def check_width(field: Placeholder, samples: "Samples", where: str) -> None:
    """Raises InputError if the expanded placeholder is too narrow for a value that it can get.

    One that needs several parameters is checked only when it is filled.
    """
    for item in field.items:
        names = samples.parameters_in(item)
        for values in samples.along(min(names, default="")) if len(names) <= 1 else ():
            with suppress(EvaluationError):
                try:
                    Placeholder(item, field.format, is_field=True).fill(values)
                except TooWideError as error:
                    raise InputError(f"{error}. Give the format fewer digits, or narrow the bounds.", where) from None


class Samples:
    """Values over the range of each parameter, at which a placeholder can be tried."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._parameters = {each.name: each for each in problem.parameters}
        self._samples: dict[str, list[Point]] = {}
        self._behind = {name: {name} for name in self._parameters}
        for name, expression in problem.derived.items():
            self._behind[name] = self.parameters_in(expression)

    def parameters_in(self, expression: Expression) -> set[str]:
        """The parameters that it depends on, also through derived names."""
        return {each for used in expression.mentions for each in self._behind.get(used, ())}

    def along(self, name: str) -> list[Point]:
        """All that is known at each sample of one parameter or, with no name, of none."""
        if name not in self._samples:
            points = [{name: value} for value in self._spread(self._parameters[name])] if name else [{}]
            self._samples[name] = [solver_values(self._problem, point) for point in points]
        return self._samples[name]

    def _spread(self, parameter: Parameter) -> Iterator[Value]:
        if isinstance(parameter, Choice):
            yield from parameter.choices
        else:
            yield from map(parameter.nearest, (parameter.low, parameter.high))
            yield from (parameter.nearest(parameter.value_at(k * math.e % 1)) for k in range(1, _INNER_SAMPLES + 1))
        if condition := self._problem.conditions.get(parameter.name):
            yield condition.otherwise

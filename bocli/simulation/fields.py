"""Fixed-width fields in a template's files, where a value that is too wide would shift or spoil the columns."""

import ast
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bocli.errors import InputError
from bocli.problem.expression import EvaluationError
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
_COUNTERS = {"trial", "slot"}
_INNER_SAMPLES = 8


def with_fields(text: Text) -> Text:
    """The text of a file, in which each placeholder whose width is more than padding is marked as a field."""
    parts = list(text.parts)
    for index, part in enumerate(text.parts):
        if isinstance(part, Placeholder) and Format.parse(part.format).width:
            before = (_ANOTHER if index > 1 else "") + str(parts[index - 1])[-1:]
            after = str(parts[index + 1]) + (_ANOTHER if index + 2 < len(parts) else "")
            parts[index] = replace(part, is_field=not _is_padding(part, before, after))
    return replace(text, parts=tuple(parts))


def _is_padding(placeholder: Placeholder, before: str, after: str) -> bool:
    """Whether the placeholder is in a file's name, or stands apart with no columns after it that could shift."""
    if _COUNTERS.intersection(placeholder.expression.mentions) or _REST_OF_FILE_NAME.match(after):
        return True
    match placeholder.expression.tree:
        case ast.Call(ast.Name("join"), [ast.Constant(str(separator)), *_]) if re.search("[,;\n]", separator):
            pass
        case _ if len(placeholder.items) > 1:
            return False
    return bool(_SET_APART.search(before) and _LAST_OR_DELIMITED.match(after))


class WidthCheck:
    """Tries fields over the range of each parameter. One that needs several parameters is checked when it is filled."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._parameters = {each.name: each for each in problem.parameters}
        self._samples: dict[str, list[Point]] = {}
        self._behind = {name: {name} for name in self._parameters}
        for name, expression in problem.derived.items():
            self._behind[name] = {each for used in expression.mentions for each in self._behind.get(used, ())}

    def check(self, field: Placeholder, where: str) -> None:
        """Raises InputError if the expanded placeholder is too narrow for a value that it can get."""
        for item in field.items:
            names = {each for used in item.mentions for each in self._behind.get(used, ())}
            for values in self._values(min(names, default="")) if len(names) <= 1 else ():
                with suppress(EvaluationError):
                    try:
                        Placeholder(item, field.format, is_field=True).fill(values)
                    except TooWideError as error:
                        advice = "Give the format fewer digits, or narrow the bounds."
                        raise InputError(f"{error}. {advice}", where) from None

    def _values(self, name: str) -> list[Point]:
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

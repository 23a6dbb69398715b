"""Whole points and results, from what a user gives in a table, on the command line or in Python."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from bocli.errors import InputError, did_you_mean
from bocli.problem.expression import Expression
from bocli.problem.parameters import Choice, Parameter, format_value
from bocli.problem.problem import Problem
from bocli.problem.spelling import CODE, solver_values, spelling_of
from bocli.problem.values import coerce_value, describe, parse_assignments, require_known
from bocli.problem.vectors import as_elements, parameter_names
from bocli.tables.cells import parse_number
from bocli.trial import Point, Value

_NUMBER = re.compile(r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?")


def build_point(problem: Problem, read: Callable[[Parameter], Value]) -> dict[str, Value]:
    """The point with the values that `read` gives. An inactive parameter for which it raises InputError is `otherwise`.

    One for which it gives a value keeps that value: see `Problem.canonical`.
    """
    point: dict[str, Value] = {}
    faults: dict[str, InputError] = {}
    for parameter in problem.parameters:
        try:
            point[parameter.name] = read(parameter)
        except InputError as error:
            if parameter.name not in problem.conditions:
                raise
            faults[parameter.name] = error
    if not faults:
        return point
    values = problem.inactive(point) | point
    for name, fault in faults.items():
        if name not in values:
            raise fault
    return {each.name: values[each.name] for each in problem.parameters}


def inactive_notes(problem: Problem, points: Sequence[Point], typed: Collection[str] | None = None) -> list[str]:
    """A sentence for each inactive parameter to which some of the points give another value than the one it gets.

    Only the `typed` names count, and by default all.
    """
    ignored: dict[str, list[int]] = {}
    for row, point in enumerate(points if problem.conditions else ()):
        for name, otherwise in problem.inactive(point).items():
            if (typed is None or name in typed) and format_value(point.get(name, otherwise)) != format_value(otherwise):
                ignored.setdefault(name, []).append(row)
    notes = []
    for name, (first, *more) in ignored.items():
        condition, given = problem.conditions[name], format_value(points[first][name])
        which = f"point {first + 1}{f' and {len(more):,} more' if more else ''}" if points[1:] else "this design"
        notes.append(
            f"{name} is inactive in {which} (when: {condition.when.text}), so it is "
            f"{format_value(condition.otherwise)} there and not {given}."
        )
    return notes


def with_constants(problem: Problem, texts: Mapping[str, str]) -> Problem:
    """The problem with these constants as they were typed. Raises InputError for text in place of a number."""
    typed = {name: _constant(problem, name, text.strip()) for name, text in texts.items()}
    return replace(problem, derived={**problem.derived, **typed}) if typed else problem


def _constant(problem: Problem, name: str, text: str) -> Expression:
    if text in ("true", "false"):
        return Expression.of_constant(text == "true")
    configured = solver_values(problem, {}).get(name, "")
    with suppress(InputError):
        is_code = isinstance(configured, str) and CODE.match(text)
        if not is_code and math.isfinite(number := parse_number(text)):
            if not _NUMBER.fullmatch(text):  # such as 1,5, which no solver reads
                text = format_value(number)
            needs_point = spelling_of(configured).is_real and "." not in text
            return Expression.of_constant(number, f"{number:.11e}" if needs_point else text)
    if not isinstance(configured, str):
        raise InputError(f"{name} must be a number, not '{text[:40]}'.")
    return Expression.of_constant(text)


def held_values(problem: Problem, given: Mapping[str, object]) -> dict[str, Value]:
    """The values at which a suggestion is to hold some parameters, by element, from text or Python values.

    Raises InputError for an unknown name, or a value that its parameter cannot have.
    """
    values = as_elements(problem, given)
    require_known(values, parameter_names(problem))
    return {
        each.name: _held_value(problem, each, coerce_value(each, values[each.name]))
        for each in problem.parameters
        if each.name in values
    }


def _held_value(problem: Problem, parameter: Parameter, value: Value) -> Value:
    if parameter.contains(value):
        return value if isinstance(parameter, Choice) else parameter.nearest(float(value))
    if (condition := problem.conditions.get(parameter.name)) and value == condition.otherwise:
        return condition.otherwise
    text = format_value(value)[:60]
    hint = did_you_mean(text, parameter.by_spelling) if isinstance(parameter, Choice) and not parameter.ordered else ""
    raise InputError(f"{parameter.name} cannot be held at {text}: it takes {describe(parameter)}.{hint}")


def parse_elements(problem: Problem, words: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """`NAME=VALUE` words as the text of each of `names`, which may also be given by vector: `u=0` or `u=1,2,3`."""
    vectors = [name for name, elements in problem.vectors.items() if elements[0] in names]
    texts = parse_assignments(words, [*vectors, *names])
    given = {name: _split(problem, name, text) if name in vectors else text for name, text in texts.items()}
    return as_elements(problem, given)


def _split(problem: Problem, name: str, text: str) -> str | list[str]:
    """The items of a list that is typed with commas, or the text itself if it is one value."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        return [item.strip() for item in text[1:-1].split(",")]
    if len(problem.vectors[name]) == 2 and re.fullmatch(r"[-+]?\d+,\d+", text):
        raise InputError(f"{name}={text} could be one number or two. Write a decimal point, or '{name}=[{text}]'.")
    return [item.strip() for item in text.split(",")] if "," in text else text

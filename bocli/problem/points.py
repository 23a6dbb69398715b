"""Points and values as users give and get them: in a table, a config, a command or Python."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from numbers import Real as Number
from typing import Any

from bocli.errors import InputError, did_you_mean
from bocli.expressions.evaluation import EvaluationError
from bocli.expressions.expansion import element_name
from bocli.expressions.expression import Expression
from bocli.problem.parameters import Choice, Parameter, Real, Stepped, describe
from bocli.problem.placeholders import CODE, solver_values, spelling_of
from bocli.problem.problem import Problem
from bocli.reading.numbers import POINT, Notation, format_number, is_reformatted, parse_boolean, parse_number, unguard
from bocli.values import Point, Value, format_value, is_number, rounded, rounded_within

_NUMBER = re.compile(r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?")

_FARTHEST = 1e6

_MOST_MOVES = 50


def parse_value(parameter: Parameter, given: object, notation: Notation = POINT) -> Value:
    """The parameter's value from text, or from a Python or NumPy value. It may lie outside the bounds or choices.

    Raises InputError, without a place, where that spells no value of the parameter's kind.
    """
    text = given if type(given) is str else _as_text(parameter, given)
    if isinstance(parameter, Choice) and (choice := _choice(parameter, unguard(text), notation)) is not None:
        return choice
    if not text.strip():
        raise InputError(f"{parameter.name} has no value.")
    if isinstance(parameter, Choice) and not parameter.ordered:
        return unguard(text).strip()
    try:
        number = parse_number(text, notation)
    except InputError as error:
        raise InputError(f"{parameter.name}: {error.message}") from None
    if not math.isfinite(number):
        raise InputError(f"{parameter.name}: '{text.strip()}' is not a finite number.")
    return int(number) if isinstance(parameter, Stepped) and parameter.integer and number.is_integer() else number


def _as_text(parameter: Parameter, value: object) -> str:
    if isinstance(value, Number) and not isinstance(value, bool):
        try:
            return format_number(float(value))
        except OverflowError:
            raise InputError(f"{parameter.name}: the number is too large.") from None
    if isinstance(value, Collection) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0:
        raise InputError(f"{parameter.name} takes one value, not a {type(value).__name__}.")
    return "" if value is None else str(value)


def to_solver_digits(parameter: Parameter, value: Value) -> Value:
    """The value with the 12 digits that the solver gets. Rounding takes no value out of its bounds."""
    if not isinstance(value, float):
        return value
    if isinstance(parameter, Choice) or not parameter.contains(value):
        return rounded(value)
    return rounded_within(value, parameter.low, parameter.high)


def parse_assignments(words: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """`NAME=VALUE` words as the text given for each name."""
    texts: dict[str, str] = {}
    for word in words:
        if "=" not in word:
            raise InputError(f"'{word}' is not NAME=VALUE. The names are: {', '.join(names)}.")
        name = max((name for name in names if word.startswith(f"{name}=")), key=len, default=word.partition("=")[0])
        require_known([name], names)
        if name in texts:
            raise InputError(f"{name} is given twice.")
        texts[name] = word[len(name) + 1 :]
    return texts


def require_known(given: Iterable[str], names: Collection[str]) -> None:
    for name in given:
        if name not in names:
            hint = did_you_mean(str(name), names) or f" The names are: {', '.join(names)}."
            raise InputError(f"'{name}' is not a name that can be given here.{hint}")


def brief(value: object) -> str:
    """A caller's value, short enough for a message."""
    try:
        return f"{value!r:.60}"
    except ValueError:  # Python prints no integer of more than 4,300 digits
        return f"this {type(value).__name__}"


def _choice(parameter: Choice, text: str, notation: Notation) -> Value | None:
    """The choice so spelt, or else the only one that a spreadsheet would turn into this text."""
    if (exact := parameter.by_spelling.get(text)) is not None:
        return exact
    matches: Sequence[Value] = [each for each in parameter.choices if _fold(format_value(each)) == _fold(text)]
    if not matches:
        with suppress(InputError):
            number = parse_number(text, notation)
            matches = [each for each in parameter.choices if math.isclose(_as_number(each), number, rel_tol=1e-11)]
    if not matches and (truth := parse_boolean(text)) is not None:
        matches = [
            each for each in parameter.choices if not is_number(each) and parse_boolean(format_value(each)) is truth
        ]
    if not matches:
        matches = [each for each in parameter.choices if isinstance(each, str) and is_reformatted(text, each)]
    if len(matches) > 1:
        raise InputError(
            f"{parameter.name}: '{text}' could be {' or '.join(map(format_value, matches))}. Write it in full."
        )
    return matches[0] if matches else None


def _fold(text: str) -> str:
    """The text with its case, spaces and accents normalized."""
    return unicodedata.normalize("NFC", " ".join(text.casefold().split()))


def _as_number(choice: Value) -> float:
    try:
        return parse_number(format_value(choice))
    except InputError:
        return math.nan


def as_lists(problem: Problem, values: Mapping[str, Value]) -> dict[str, Any]:
    """The values with each vector as one list, for JSON and Python. A missing element is None."""
    owners = {element: name for name, elements in problem.vectors.items() for element in elements}
    result: dict[str, Any] = {}
    for name, value in values.items():
        if name not in owners:
            result[name] = value
        elif owners[name] not in result:
            result[owners[name]] = [values.get(element) for element in problem.vectors[owners[name]]]
    return result


def as_elements(problem: Problem, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values with an entry per element. One that is given by its own name, `u[2]`, wins over its vector's.

    A vector is a list, or a mapping by index or case. One value stands for all the elements of a parameter, but not
    for those of a result, where it would more likely be a mistake. Raises InputError without a place.
    """
    result: dict[str, Any] = {}
    for name, value in given.items():
        if name in problem.vectors:
            result.update(_elements(problem, name, value))
    return result | {name: value for name, value in given.items() if name not in problem.vectors}


def _elements(problem: Problem, name: str, value: Any) -> dict[str, Any]:
    elements = problem.vectors[name]
    if hasattr(value, "keys"):  # a labelled series too, whose order may not be the config's
        return {element_name(name, key): each for key, each in dict(value).items()}
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        if len(value) != len(elements):
            raise InputError(f"{name} has {len(elements)} elements, but {len(value)} values are given.")
        return {element: each for element, each in zip(elements, value, strict=True) if each is not None}
    if elements[0] in problem.measured and len(elements) > 1:
        raise InputError(f"{name} needs a list of {len(elements)} values, or each by its name, such as {elements[0]}.")
    return dict.fromkeys(elements, value)


def by_parameter(problem: Problem, given: Mapping[str, Any]) -> dict[str, Any]:
    """`as_elements` for some of a point's values. Raises InputError for a name that is no parameter's."""
    values, names = as_elements(problem, given), problem.parameter_names
    require_known(values, [*(name for name, elements in problem.vectors.items() if elements[0] in names), *names])
    return values


def parse_point(
    problem: Problem,
    given: Mapping[str, object],
    defaults: Point | None = None,
    *,
    lacking: str = "{first} has no value.",
    is_record: bool = False,
    notations: Mapping[str, Notation] | None = None,
) -> dict[str, Value]:
    """The whole point that a user gives, as text or Python values by parameter. Raises InputError without a place.

    It may lie outside the bounds: `why_not_allowed` says whether it may run, and `check_predictable` whether a model
    can take it. An inactive parameter keeps a value that it is given, until `Problem.canonical`, and needs none.
    In a record, such as a table's row, it may also have one that cannot be read, such as `n/a`.
    `lacking` is the message for the parameters with neither a value nor a default: their `names`, or the `first`.
    """
    point: dict[str, Value] = {}
    faults: dict[str, InputError] = {}
    for parameter in problem.parameters:
        if (name := parameter.name) in given:
            try:
                point[name] = parse_value(parameter, given[name], notations.get(name, POINT) if notations else POINT)
            except InputError as error:
                if not is_record or name not in problem.conditions:
                    raise
                faults[name] = error
        elif defaults and name in defaults:
            point[name] = defaults[name]
    if len(point) == len(problem.parameters):
        return point
    point = problem.inactive(point) | point
    if absent := [name for name in problem.parameter_names if name not in point]:
        names = _with_whole_vectors(problem, absent)
        raise faults.get(absent[0]) or InputError(
            lacking.format(names=", ".join(names), first=absent[0] if is_record else names[0])
        )
    return {name: point[name] for name in problem.parameter_names}


def _with_whole_vectors(problem: Problem, names: Sequence[str]) -> list[str]:
    """The names, with a vector's own in the place of all its elements."""
    whole = {vector: elements for vector, elements in problem.vectors.items() if set(elements).issubset(names)}
    owners = {element: vector for vector, elements in whole.items() for element in elements}
    return list(dict.fromkeys(owners.get(name, name) for name in names))


def to_run(problem: Problem, point: Point) -> dict[str, Value]:
    """The point with each inactive parameter at its `otherwise`, and with the 12 digits that the solver gets."""
    rounded_point = {each.name: to_solver_digits(each, point[each.name]) for each in problem.parameters}
    return problem.canonical(rounded_point)


def design_key(problem: Problem, point: Point) -> tuple[str, ...]:
    """What two points have in common if today's config would run them alike."""
    return tuple(map(format_value, to_run(problem, point).values()))


def build_point(problem: Problem, read: Callable[[Parameter], Value]) -> dict[str, Value]:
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
    values = by_parameter(problem, given)
    return {
        each.name: _held_value(problem, each, parse_value(each, values[each.name]))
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


def why_not_allowed(problem: Problem, point: Point) -> str:
    """Why the point may not be run, in words that follow "this design", or "" if it may."""
    inactive = problem.inactive(point)
    for each in problem.parameters:
        if each.name not in inactive and not each.contains(point[each.name]):
            return f"has {each.name} = {format_value(point[each.name])}, but it must be {describe(each)}."
    values = problem.derive(point)
    broken = [constraint.text for constraint in problem.parameter_constraints if not constraint.holds(values)]
    return f"breaks the constraint '{broken[0]}'." if broken else ""


def check_predictable(problem: Problem, point: Point) -> None:
    """Raises InputError where an active parameter's value has no place on a model's axis. It may be out of bounds."""
    inactive = problem.inactive(point)
    for parameter in problem.parameters:
        if parameter.name not in inactive:
            _check_on_axis(parameter, point[parameter.name])


def _check_on_axis(parameter: Parameter, value: Value) -> None:
    if (ends := parameter.ends) is None:
        if not parameter.contains(value):
            hint = did_you_mean(format_value(value), parameter.by_spelling) if isinstance(parameter, Choice) else ""
            raise InputError(f"{parameter.name}: {format_value(value)[:60]!r} is not {describe(parameter)}.{hint}")
    elif not isinstance(parameter, Choice) and parameter.log:
        if float(value) <= 0:
            raise InputError(f"{parameter.name} has a log scale, so it must be above 0, not {format_value(value)}.")
    elif abs(float(value) - ends[0]) > _FARTHEST * (ends[1] - ends[0] or 1):
        raise InputError(f"{parameter.name}: {format_value(value)} is too far from {describe(parameter)} to predict.")


def outside_warnings(problem: Problem, points: Sequence[Point]) -> Iterator[str]:
    """A line for each parameter that some points take beyond its bounds."""
    for parameter in problem.parameters:
        if (ends := parameter.ends) is None:
            continue
        values = [float(point[parameter.name]) for point in points]
        rows = [
            row for row, value in enumerate(values) if not (ends[0] <= value <= ends[1] or parameter.contains(value))
        ]
        if parameter.name in problem.conditions:
            rows = [row for row in rows if parameter.name not in problem.inactive(points[row])]
        if rows:
            more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            which = f" (point {rows[0] + 1}{more})" if len(points) > 1 else ""
            yield (
                f"{parameter.name} = {format_value(values[rows[0]])}{which} is outside the bounds, "
                f"{format_value(ends[0])} to {format_value(ends[1])}. The prediction there is an extrapolation."
            )


def as_run(problem: Problem, point: Point) -> Point:
    """A typed point as the solver gets it, for a problem from `held_to_formats`. Rounding it again changes nothing.

    Rounding takes no value out of its bounds. Raises EvaluationError if it cannot keep an allowed point allowed.
    """
    inactive, result = problem.inactive(point), dict(point)
    for each in problem.parameters:
        value = point.get(each.name)
        if not isinstance(each, Choice) and each.grid and is_number(value):
            is_inside = isinstance(each, Real) and each.contains(value)
            nearest = each.nearest(value) if is_inside else rounded(each.grid.nearest(value))
            result[each.name] = value if nearest == value else nearest
    if result == point:
        return point
    result = problem.canonical(result | inactive)
    if why_not_allowed(problem, point):
        return result
    result = within_constraints(problem, result)
    if reason := why_not_allowed(problem, result):
        name = next(name for name in result if result[name] != point[name])
        raise EvaluationError(
            f"a placeholder's format rounds {name} to {format_value(result[name])}, and then the design "
            + reason.removesuffix(".")
        )
    return result


def within_constraints(problem: Problem, point: Point, held: Collection[str] = ()) -> dict[str, Value]:
    """The rounded point, moved by single places of its formats for as long as that brings it nearer to being allowed.

    The `held` parameters do not move.
    """
    best, least = dict(point), _shortfall(problem, point)
    movable = [each for each in problem.parameters if isinstance(each, Real) and each.name not in held]
    for _ in range(_MOST_MOVES):
        if not least:
            break
        options = ((_shortfall(problem, each), each) for each in _neighbours(problem, best, movable))
        shortfall, moved = min(options, key=lambda option: option[0], default=(least, best))
        if shortfall >= least:
            break
        best, least = moved, shortfall
    return best


def _neighbours(problem: Problem, point: Point, movable: list[Real]) -> Iterator[dict[str, Value]]:
    for each, direction in product(movable, (1, -1)):
        if each.grid and each.contains(point[each.name]):
            value = float(point[each.name])
            moved = each.nearest(value + direction * float(each.grid.spacing(value)))
            yield problem.canonical({**point, each.name: moved})


def _shortfall(problem: Problem, point: Point) -> float:
    """How far the point is from meeting the constraints on parameters. It is 0 only if it meets them."""
    values = problem.derive(point) if problem.parameter_constraints else {}
    return sum(math.ulp(0) - each.margin(values) for each in problem.parameter_constraints if not each.holds(values))

"""Values as users give and get them: one value's text, `NAME=VALUE` words, vectors, constants and gradients."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real as Number
from typing import Any

from bocli.curve import Curve, Grid
from bocli.errors import InputError, did_you_mean
from bocli.expressions.expansion import element_name
from bocli.expressions.expression import Expression
from bocli.problem.parameters import Choice, Parameter, Real, Stepped
from bocli.problem.placeholders import CODE, solver_values, spelling_of
from bocli.problem.problem import Problem
from bocli.reading.numbers import POINT, Notation, format_number, is_reformatted, parse_boolean, parse_number, unguard
from bocli.values import Value, format_value, is_number

_NUMBER = re.compile(r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?")

_DERIVATIVE = re.compile(r"d\((.+?)\)/d\((.+?)\)(?==|$)")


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
    """The values with each vector or curve as one list, for JSON and Python. A missing element is None."""
    values = {**values, **{name: _points(values[name], grid) for name, grid in problem.grids.items() if name in values}}
    owners = {element: name for name, elements in problem.vectors.items() for element in elements}
    result: dict[str, Any] = {}
    for name, value in values.items():
        if name not in owners:
            result[name] = value
        elif owners[name] not in result:
            result[owners[name]] = [values.get(element) for element in problem.vectors[owners[name]]]
    return result


def _points(curve: Value, grid: Grid) -> Any:
    return curve.on(grid).tolist() if isinstance(curve, Curve) and not curve.gap(grid) else None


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
    """The given values by parameter, with vectors written out. Raises InputError for a name that is no parameter's."""
    values, names = as_elements(problem, given), problem.parameter_names
    require_known(values, [*(name for name, elements in problem.vectors.items() if elements[0] in names), *names])
    return values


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


def derivative_name(output: str, parameter: str) -> str:
    return f"d({output})/d({parameter})"


def differentiable(problem: Problem) -> list[str]:
    """The parameters by which an output may have a derivative: those with a range."""
    return [each.name for each in problem.parameters if isinstance(each, Real | Stepped)]


def real_parameters(problem: Problem) -> list[str]:
    """The parameters that a gradient's values belong to, unless it names others."""
    return [each.name for each in problem.parameters if isinstance(each, Real)]


def derivative_names(problem: Problem) -> dict[str, str]:
    """Each derivative that a trial may record, in the order of the columns, and the output that it belongs to."""
    parameters = differentiable(problem)
    outputs = (name for name in problem.outputs if name not in problem.grids)
    names = {derivative_name(output, each): output for output in outputs for each in parameters}
    own = {*problem.outputs, *problem.derived, *problem.parameter_names}
    return {name: output for name, output in names.items() if name not in own}


def split_derivatives(problem: Problem, results: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, float]]:
    """The results that are no derivatives, and those that are."""
    names = derivative_names(problem) if any(map(_DERIVATIVE.fullmatch, map(str, results))) else {}
    derivatives = {name: results[name] for name in names if name in results}
    return {name: value for name, value in results.items() if name not in derivatives}, derivatives


def finite_gradients(problem: Problem, derivatives: Mapping[str, float]) -> tuple[dict[str, float], list[str]]:
    """The derivatives of the outputs whose gradients are finite throughout, and the names of the other outputs."""
    owners = derivative_names(problem) if derivatives else {}
    broken = dict.fromkeys(owners[name] for name, value in derivatives.items() if not math.isfinite(value))
    return {name: float(value) for name, value in derivatives.items() if owners[name] not in broken}, list(broken)


def as_derivatives(problem: Problem, gradients: object) -> dict[str, Any]:
    """`{"drag": {"u": [...]}}` with an entry per derivative. A plain list has a value for each real parameter."""
    if not isinstance(gradients, Mapping):
        example = f"{{'{problem.outputs[0]}': {{'{problem.parameters[0].name}': 0.5}}}}" if problem.outputs else "{}"
        raise InputError(f"gradients are given by output and then by parameter, as {example}, not {brief(gradients)}.")
    derivatives: dict[str, Any] = {}
    for output, gradient in gradients.items():
        if output in problem.derived:
            raise InputError(f"{output} is derived, so its gradient is too. Give those of the outputs that it uses.")
        require_known([output], [name for name in problem.outputs if name not in problem.grids])
        if gradient is not None:
            values = _by_parameter(problem, output, gradient)
            derivatives |= {derivative_name(output, name): value for name, value in values.items()}
    return derivatives


def _by_parameter(problem: Problem, output: str, gradient: Any) -> dict[str, Any]:
    if not hasattr(gradient, "keys"):
        names, values = real_parameters(problem), _as_list(gradient)
        if len(values) != len(names):
            raise InputError(wrong_count(output, len(values), names))
        return dict(zip(names, values, strict=True))
    given = {
        name: _as_list(value) if name in problem.vectors and not hasattr(value, "keys") else value
        for name, value in dict(gradient).items()
    }
    elements = as_elements(problem, given)
    require_known(elements, differentiable(problem))
    return elements


def _as_list(values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    return list(values) if isinstance(values, list | tuple) else [values]


def wrong_count(output: str, count: int, parameters: Sequence[str]) -> str:
    """The message for a gradient that has not one value for each of its parameters."""
    names = ", ".join(parameters) if len(parameters) <= 4 else f"{parameters[0]} to {parameters[-1]}"
    found = "1 value" if count == 1 else f"{count} values"
    return f"the gradient of {output} has {found}, but needs {len(parameters)}: one for each of {names}."


def parse_derivatives(problem: Problem, words: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """The `NAME=VALUE` words that give no derivative, and each derivative's text. `d(f)/d(u)=1,2,3` gives several."""
    others, gradients = [], dict[str, dict[str, Any]]()
    matches = {}
    for word in words:
        if (match := _DERIVATIVE.match(word)) and match[0] not in problem.results:
            matches[word] = match
        else:
            others.append(word)
    texts = parse_assignments(matches, [match[0] for match in matches.values()])
    for match in matches.values():
        text = texts[match[0]]
        items = [item.strip() for item in text.strip().strip("[]").split(",")]
        gradients.setdefault(match[1], {})[match[2]] = items if match[2] in problem.vectors else text
    return others, as_derivatives(problem, gradients)

"""How numbers are spelt for the solver: a label such as 3.10 as it was typed, and a real with its point.

Trials and models have plain numbers. Only the values that fill placeholders carry a `Spelling`, which
`spelt_value` passes on through an expression.
"""

import ast
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from bocli.problem.evaluation import CONSTANTS, Evaluator, ScalarArithmetic
from bocli.problem.expression import EvaluationError, Expression
from bocli.problem.parameters import Choice, Parameter, Spelling, Stepped, format_value, is_number, rounded
from bocli.problem.problem import Problem
from bocli.trial import Value

_EXPONENT = re.compile(r"[-+]?[\d.]+[eE][-+]?\d+")
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?")
CODE = re.compile(r"[-+]?0[0-9xo]")
"""The start of a number that is a code, such as the aerofoil 0012."""


class _Spelt:
    spelling: Spelling


class _Float(_Spelt, float):
    pass


class _Int(_Spelt, int):
    pass


class _Text(_Spelt, str):
    pass


def spelling_of(value: Value) -> Spelling:
    """The spelling that a value carries, or else its plain one."""
    return value.spelling if isinstance(value, _Spelt) else Spelling(text := format_value(value), text)


def typed_spelling(value: float, text: str) -> Spelling:
    """The spelling of a number that was typed as `text`. An exponent is only a way to type it, so 2e6 is 2000000."""
    usual = _real_spelling(value) if "." in text else Spelling(format_value(value), format_value(value))
    is_usual = text == usual.text or (_EXPONENT.fullmatch(text) and rounded(value) == value)
    return usual if is_usual else Spelling.label(text)


def solver_values(problem: Problem, given: Mapping[str, Value]) -> dict[str, Value]:
    """As `Problem.derive`, with each value carrying its spelling. These are the values that fill placeholders."""
    values = problem.derive(given)
    values |= {each.name: _of_parameter(each, values[each.name]) for each in problem.parameters if each.name in values}
    for name, expression in problem.derived.items():
        if name in values:
            with suppress(EvaluationError):
                values[name] = spelt_value(expression, values)
    return values


def spelt_value(expression: Expression, values: Mapping[str, Value]) -> Value:
    """The expression's value, which carries its spelling. Raises EvaluationError where it has none."""
    return expression.evaluate_by(_SpellingEvaluator(_SpellingArithmetic(), values))


def spelt_json(values: Mapping[str, Any]) -> str:
    """A JSON object of values and lists of them, with each label as it was typed. A code such as 0012 is text."""

    def written(value: Any) -> str:
        if isinstance(value, list):
            return "[\n" + ",\n".join(f"    {written(each)}" for each in value) + "\n  ]"
        if is_number(value) and (spelling := spelling_of(value)).is_label:
            if CODE.match(spelling.text):
                return json.dumps(spelling.text)
            if _JSON_NUMBER.fullmatch(spelling.text):
                return spelling.text
        return json.dumps(value)

    return "{\n" + ",\n".join(f"  {json.dumps(name)}: {written(value)}" for name, value in values.items()) + "\n}\n"


def _of_parameter(parameter: Parameter, value: Value) -> Value:
    if not is_number(value):
        return value
    if not isinstance(parameter, Choice):
        return value if isinstance(parameter, Stepped) and not parameter.real else _real(value)
    if value in parameter.spellings:
        return _carrying(value, parameter.spellings[value])
    are_real = parameter.spellings and all(each.is_real for each in parameter.spellings.values())
    return _real(value) if are_real else value


def _carrying(value: Value, spelling: Spelling) -> Value:
    spelt = _Text(value) if isinstance(value, str) else _Int(value) if isinstance(value, int) else _Float(value)
    spelt.spelling = spelling
    return spelt


def _real_spelling(value: float) -> Spelling:
    short = format_value(float(value))
    digits, mark, exponent = short.partition("e")
    return Spelling(short if "." in digits else f"{digits}.0{mark}{exponent}", short, is_real=True)


def _is_real(value: object) -> bool:
    return isinstance(value, _Spelt) and value.spelling.is_real


def _real(value: Any) -> Any:
    """The value as a real, if it is a number and not a label."""
    if not is_number(value) or (isinstance(value, _Spelt) and (value.spelling.is_real or value.spelling.is_label)):
        return value
    return _carrying(float(value), _real_spelling(value))


class _SpellingEvaluator(Evaluator):
    def value(self, node: ast.expr) -> Any:
        value = super().value(node)
        if isinstance(node, ast.Constant) and node.kind and is_number(value):
            return _carrying(value, typed_spelling(value, node.kind))
        is_built_in = isinstance(node, ast.Name) and node.id in CONSTANTS and node.id not in self._values
        return _real(value) if is_built_in else value


class _SpellingArithmetic(ScalarArithmetic):
    """Python's arithmetic, in which what depends on a real is real, unless it is rounded to a whole number."""

    def operate(self, operation: ast.AST, *operands: Any) -> Any:
        result = super().operate(operation, *operands)
        return _real(result) if any(map(_is_real, operands)) and not isinstance(operation, ast.FloorDiv) else result

    def call(self, function: str, *arguments: Any) -> Any:
        result = super().call(function, *arguments)
        if function == "join":
            separator, *items = map(spelling_of, arguments)
            text = separator.text.join(each.text for each in items)
            return _carrying(text, Spelling(text, separator.text.join(each.word for each in items)))
        keeps_decimals = function == "round" and len(arguments) > 1 and arguments[1] > 0
        if function in ("int", "round", "floor", "ceil", "trunc") and not keeps_decimals:
            return result
        return _real(result) if function == "float" or any(map(_is_real, arguments)) else result

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """The chosen branch, which is real if either is, as the 0 of `x if c else 0`."""
        chosen, other = (if_true, if_false) if condition else (if_false, if_true)
        result = chosen()
        with suppress(ArithmeticError, ValueError, TypeError):
            if is_number(result) and _is_real(other()):
                return _real(result)
        return result

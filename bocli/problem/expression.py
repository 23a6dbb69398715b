"""Arithmetic over named values, and nothing else."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import simpleeval

from bocli.errors import InputError, did_you_mean
from bocli.trial import Value

MAX_LENGTH = 4000
MAX_DEPTH = 250


class EvaluationError(ArithmeticError):
    """An expression has no value at these inputs, such as after a division by zero."""


def _power(base: float, exponent: float) -> float:
    """In floating point, so that 9**9**9 overflows at once and a negative base gives no complex number."""
    result = math.pow(base, exponent)
    exact = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return base**exponent if exact else result


def _on_numbers(operation: Callable[[float, float], float]) -> Callable[[Value, Value], float]:
    def checked(left: Value, right: Value) -> float:
        if isinstance(left, str) or isinstance(right, str):
            raise TypeError("arithmetic on text")
        return operation(left, right)

    return checked


def _round(value: float, digits: int | None = None) -> float:
    return round(float(value), digits)


CONSTANTS: Mapping[str, float] = {"pi": math.pi, "e": math.e}
_FROM_MATH = (
    "sqrt cbrt exp expm1 log log10 log2 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "radians degrees floor ceil trunc hypot copysign erf"
)
FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
    **{"abs": abs, "min": min, "max": max, "round": _round, "int": int, "float": float, "pow": _power},
}
COMPARISONS: Mapping[type[ast.AST], Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OPERATORS: Mapping[type[ast.AST], Callable[..., Any]] = {
    ast.Add: simpleeval.safe_add,
    ast.Sub: operator.sub,
    ast.Mult: _on_numbers(operator.mul),
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _on_numbers(operator.mod),
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    **COMPARISONS,
}
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.And, ast.Or, ast.Compare, ast.IfExp, ast.Name, ast.Load)
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class Expression:
    """A checked expression. Two are equal when their texts are."""

    text: str
    tree: ast.expr = field(compare=False, repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises InputError, without a place, for anything but arithmetic."""
        text = text.strip().replace("\n", " ").replace("\xa0", " ")
        if len(text) > MAX_LENGTH:
            raise InputError(f"an expression is limited to {MAX_LENGTH} characters; split it over `derived` names.")
        try:
            tree = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(f"'{text}' is not an expression. {_syntax_hint(text)}") from None
        _check(tree, text, depth=0)
        return cls(text, tree)

    @classmethod
    def of_name(cls, name: str) -> Self:
        """The value called `name`, which need not be an identifier."""
        return cls(name, ast.Name(name, ast.Load()))

    @classmethod
    def of_constant(cls, value: Value) -> Self:
        return cls(repr(value), ast.Constant(value))

    @cached_property
    def mentions(self) -> tuple[str, ...]:
        """Every value that it looks up, `pi` and `e` too, which a study may define for itself."""
        called = {id(node.func) for node in ast.walk(self.tree) if isinstance(node, ast.Call)}
        nodes = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name) and id(node) not in called)
        return tuple(dict.fromkeys(node.id for node in nodes))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The values that must be given."""
        return tuple(name for name in self.mentions if name not in CONSTANTS and name not in _BOOLEANS)

    @cached_property
    def _evaluator(self) -> Any:
        return simpleeval.SimpleEval(operators=_OPERATORS, functions=FUNCTIONS)

    def evaluate(self, values: Mapping[str, Value]) -> Value:
        """Raises EvaluationError where a name is missing or the result is not finite."""

        def look_up(node: ast.Name) -> Value:
            for scope in (values, CONSTANTS, _BOOLEANS):
                if node.id in scope:
                    return scope[node.id]
            raise EvaluationError(f"{node.id} is missing")

        self._evaluator.names = look_up
        try:
            result: Value = self._evaluator.eval(self.text, self.tree)
            finite = isinstance(result, str) or math.isfinite(result)
        except (ArithmeticError, ValueError, TypeError, simpleeval.InvalidExpression) as error:
            raise EvaluationError(f"{self.text} has no value: {error}") from None
        if not finite:
            raise EvaluationError(f"{self.text} is not finite")
        return result

    def number(self, values: Mapping[str, Value]) -> float:
        result = self.evaluate(values)
        if isinstance(result, str):
            raise EvaluationError(f"{self.text} is the text '{result}', not a number")
        return float(result)


def _syntax_hint(text: str) -> str:
    if re.search("=[<>]|[≤≥≠]|(?<![<>=!])=(?!=)", text):
        return "Write a comparison with <=, >=, <, > or ==."
    if text.count("(") != text.count(")"):
        return "Close each parenthesis. Inside [ ] or { }, put an expression that has a comma in quotes."
    return (
        "Write arithmetic as in Python, with names that are identifiers (letters, digits and _, and no keyword such "
        "as lambda)."
    )


def _check(node: ast.AST, text: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"an expression is limited to {MAX_DEPTH} nested operations; split it over `derived` names.")
    if isinstance(node, ast.BitXor):
        raise InputError(f"'{text}' uses ^. For a power, write **.")
    if isinstance(node, ast.Tuple) and re.search(r"\d,\d", text):
        raise InputError(f"'{text}' has a comma in a number. Write numbers with a decimal point and no comma.")
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
        if node.func.id not in FUNCTIONS:
            hint = did_you_mean(node.func.id, FUNCTIONS) or f" The functions are {', '.join(FUNCTIONS)}."
            raise InputError(f"'{text}' calls {node.func.id}, which is not a known function.{hint}")
    elif isinstance(node, ast.Name):
        node.id = ast.get_source_segment(text, node) or node.id  # the parser turns µ into μ
    elif not (
        isinstance(node, _STRUCTURE)
        or type(node) in _OPERATORS
        or (isinstance(node, ast.Constant) and isinstance(node.value, Value))
    ):
        raise InputError(
            f"'{text}' is not allowed: an expression has only arithmetic, comparisons, `a if c else b` and "
            "maths functions by their plain names, such as sqrt(x)."
        )
    for child in ast.iter_child_nodes(node):
        _check(child, text, depth + 1)

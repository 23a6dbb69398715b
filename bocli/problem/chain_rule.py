"""The derivatives of expressions at many points, by reverse-mode differentiation. Like `columns`, it loads NumPy."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bocli.arrays import Array
from bocli.problem.columns import ColumnArithmetic
from bocli.problem.evaluation import Evaluator
from bocli.problem.expression import Expression

Partials = Callable[..., Sequence[Any]]
"""From a result and its operands to its derivative by each operand."""


def _of_power(result: Array, base: Array, exponent: Array) -> Sequence[Any]:
    return np.where(exponent, exponent * np.float_power(base, exponent - 1), 0.0), result * np.log(base)


def _of_log(result: Array, x: Array, base: Array | float = np.e) -> Sequence[Any]:
    return 1 / (x * np.log(base)), -result / (base * np.log(base))


def _of_extreme(result: Array, *values: Array) -> Sequence[Any]:
    """At a kink, the operands that tie share the derivative."""
    ties = sum(each == result for each in values)
    return [(each == result) / ties for each in values]


# An operator or function that is not listed, such as a comparison or `floor`, is constant between its jumps.
_PARTIALS: Mapping[object, Partials] = {
    ast.Add: lambda r, a, b: (1, 1),
    ast.Sub: lambda r, a, b: (1, -1),
    ast.Mult: lambda r, a, b: (b, a),
    ast.Div: lambda r, a, b: (1 / b, -r / b),
    ast.Mod: lambda r, a, b: (1, -(a // b)),
    ast.Pow: _of_power,
    ast.USub: lambda r, x: (-1,),
    ast.UAdd: lambda r, x: (1,),
    ast.IfExp: lambda r, test, a, b: (0, test != 0, test == 0),
    "pow": _of_power,
    "sqrt": lambda r, x: (0.5 / r,),
    "cbrt": lambda r, x: (1 / (3 * r * r),),
    "exp": lambda r, x: (r,),
    "expm1": lambda r, x: (r + 1,),
    "log": _of_log,
    "log10": lambda r, x: _of_log(r, x, 10),
    "log2": lambda r, x: _of_log(r, x, 2),
    "log1p": lambda r, x: (1 / (1 + x),),
    "sin": lambda r, x: (np.cos(x),),
    "cos": lambda r, x: (-np.sin(x),),
    "tan": lambda r, x: (1 + r * r,),
    "asin": lambda r, x: (1 / np.sqrt(1 - x * x),),
    "acos": lambda r, x: (-1 / np.sqrt(1 - x * x),),
    "atan": lambda r, x: (1 / (1 + x * x),),
    "atan2": lambda r, y, x: (x / (x * x + y * y), -y / (x * x + y * y)),
    "sinh": lambda r, x: (np.cosh(x),),
    "cosh": lambda r, x: (np.sinh(x),),
    "tanh": lambda r, x: (1 - r * r,),
    "asinh": lambda r, x: (1 / np.hypot(1, x),),
    "acosh": lambda r, x: (1 / np.sqrt(x * x - 1),),
    "atanh": lambda r, x: (1 / (1 - x * x),),
    "erf": lambda r, x: (2 / np.sqrt(np.pi) * np.exp(-x * x),),
    "radians": lambda r, x: (np.pi / 180,),
    "degrees": lambda r, x: (180 / np.pi,),
    "hypot": lambda r, *values: [each / r for each in values],
    "copysign": lambda r, x, sign: (np.copysign(1, x) * np.copysign(1, sign), 0),
    "abs": lambda r, x: (np.copysign(1, x),),
    "float": lambda r, x: (1,),
    "min": _of_extreme,
    "max": _of_extreme,
    "sum": lambda r, *values: [1] * len(values),
    "mean": lambda r, *values: [1 / len(values)] * len(values),
}


@dataclass(eq=False)
class Variable:
    """An array whose derivatives are wanted, or one that an `operation` has made of such `operands`."""

    value: Any
    operation: object = None
    operands: Sequence[Any] = ()


def plain(operand: Any) -> Any:
    return operand.value if isinstance(operand, Variable) else operand


class Tape:
    """The arithmetic of arrays, which also records each operation on a Variable. Any other operand is a constant."""

    def __init__(self) -> None:
        self._arithmetic, self._results = ColumnArithmetic(), list[Variable]()

    def evaluate(self, expression: Expression, values: Mapping[str, Any]) -> Any:
        """The expression's value, with NaN where it has none."""
        with np.errstate(all="ignore"):
            try:
                return Evaluator(self, values).value(expression.tree)
            except (TypeError, ValueError, ArithmeticError):
                return np.nan

    def operate(self, operation: ast.AST, *operands: Any) -> Any:
        return self._recorded(self._arithmetic.operate(operation, *map(plain, operands)), type(operation), operands)

    def call(self, function: str, *arguments: Any) -> Any:
        return self._recorded(self._arithmetic.call(function, *map(plain, arguments)), function, arguments)

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        operands = np.where(plain(condition), 1.0, 0.0), if_true(), if_false()
        return self._recorded(np.where(*map(plain, operands)), ast.IfExp, operands)

    def _recorded(self, result: Any, operation: object, operands: Sequence[Any]) -> Any:
        is_text = np.asarray(result).dtype.kind in "OU"
        if is_text or operation not in _PARTIALS or not any(isinstance(each, Variable) for each in operands):
            return result
        self._results.append(Variable(result, operation, operands))
        return self._results[-1]

    def pull_back(self, results: Sequence[Any], weights: Sequence[Array]) -> dict[Variable, Array]:
        """The derivatives of Σ weights · results by each Variable that has any, entry by entry."""
        adjoints: dict[Variable, Array] = {}

        def add(operand: Any, weight: Array, partial: Any = 1.0) -> None:
            if isinstance(operand, Variable):  # a weight of zero hides an infinite derivative, as of a branch not taken
                adjoints[operand] = adjoints.get(operand, 0.0) + np.where(weight, weight * partial, 0.0)

        with np.errstate(all="ignore"):
            for result, weight in zip(results, weights, strict=True):
                add(result, weight)
            for result in reversed(self._results):
                if result in adjoints:
                    operands = (np.asarray(plain(each), dtype=float) for each in result.operands)
                    partials = _PARTIALS[result.operation](result.value, *operands)
                    for operand, partial in zip(result.operands, partials, strict=False):
                        add(operand, adjoints[result], partial)
        return adjoints

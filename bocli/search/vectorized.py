"""Expressions over whole columns of values at once; NaN stands where one has no value."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import erf

from bocli.problem.expression import COMPARISONS, Expression

_OPERATORS: Mapping[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: lambda a: 1.0 * np.logical_not(a),
    ast.And: lambda a, b: np.where(a, b, a),
    ast.Or: lambda a, b: np.where(a, a, b),
    **COMPARISONS,
}
# Any other function has the same name and meaning in NumPy.
_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "hypot": lambda *values: reduce(np.hypot, values, 0.0),
    "log": lambda value, base=np.e: np.log(value) / np.log(base),
    "round": lambda value, digits=0: np.round(value * 10.0**digits) / 10.0**digits,
    "int": np.trunc,
    "float": np.positive,
    "pow": np.float_power,
    "erf": erf,
}


def evaluate(expression: Expression, columns: Mapping[str, Any]) -> Any:
    """An array, or one value if the expression names no column."""
    with np.errstate(all="ignore"):
        try:
            return _value(expression.tree, columns)
        except (TypeError, ValueError, ArithmeticError):
            return np.nan


def _value(node: ast.expr, columns: Mapping[str, Any]) -> Any:
    def numeric(operand: ast.expr) -> Any:
        return np.asarray(_value(operand, columns), dtype=float)

    match node:
        case ast.Name(name) if name in columns:
            return columns[name]
        case ast.BinOp(left, ast.Add(), right):  # the one operator that also joins text
            return _value(left, columns) + _value(right, columns)
        case ast.BinOp(left, operation, right):
            return _OPERATORS[type(operation)](numeric(left), numeric(right))
        case ast.UnaryOp(unary, operand):
            return _OPERATORS[type(unary)](numeric(operand))
        case ast.BoolOp(logic, operands):
            return reduce(_OPERATORS[type(logic)], (_value(operand, columns) for operand in operands))
        case ast.Compare(first, relations, others):
            sides = [_value(side, columns) for side in (first, *others)]
            links = (_OPERATORS[type(each)](*sides[index : index + 2]) for index, each in enumerate(relations))
            return 1.0 * reduce(np.logical_and, links)
        case ast.IfExp(test, body, otherwise):
            return np.where(_value(test, columns), _value(body, columns), _value(otherwise, columns))
        case ast.Call(ast.Name(name), arguments):
            return (_FUNCTIONS.get(name) or getattr(np, name))(*map(numeric, arguments))
    return Expression("a constant", node).evaluate({})

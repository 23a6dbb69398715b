"""Objectives, constraints and derived values, as formulas of modelled outputs and exact parameters."""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import product

import numpy as np

from bocli.arrays import Array
from bocli.problem.chain_rule import Tape, Variable, plain
from bocli.problem.expression import EvaluationError, Expression
from bocli.problem.problem import Problem
from bocli.space.encoding import Space

_NUDGE = 1e-7
_MOST_BRANCHES = 300
_RISING = ("sqrt", "cbrt", "exp", "log", "log10", "log2")

FormulaPullback = Callable[[Array], tuple[Array, dict[str, Array]]]
"""From weights on a formula's values to its gradient by the points, and its derivatives by the outputs."""


class Formula:
    """Some quantities as functions of the encoded point and of the `outputs`, which are the names that need a model.

    A name or quantity among `whole` counts as an output, and so its own formula is not followed.
    """

    def __init__(
        self, problem: Problem, space: Space, quantities: Sequence[Expression], whole: Collection[str] = ()
    ) -> None:
        self._problem, self._space = problem, space
        self.quantities = [Expression.of_name(each.text) if each.text in whole else each for each in quantities]
        names = problem.with_inputs((name for each in self.quantities for name in each.mentions), whole)
        self._steps = {name: each for name, each in problem.derived.items() if name in names and name not in whole}
        self.outputs = sorted(name for name in names - self._steps.keys() if name in problem.measured or name in whole)
        self._branches = cache(self._split)
        self._parameters = {axis.name for axis in space.axes} & names

    @property
    def is_bare(self) -> bool:
        """Whether each quantity is just an output."""
        return not self._steps and all(each.text in self.outputs for each in self.quantities)

    def evaluate(self, u: Array, outputs: Mapping[str, Array]) -> tuple[Array, FormulaPullback]:
        """The quantities (..., m, q) at the points u (m, width), from each output's values (..., m)."""
        tape, given = Tape(), {**self._space.values(u, self._parameters), **outputs}
        variables = {name: each if each.dtype == object else Variable(each) for name, each in given.items()}
        for name, expression in self._steps.items():
            variables[name] = tape.evaluate(expression, variables)
        results = [tape.evaluate(each, variables) for each in self.quantities]
        values = np.empty((*np.broadcast_shapes((len(u),), *map(np.shape, outputs.values())), len(results)))
        for index, result in enumerate(results):
            values[..., index] = plain(result) if np.asarray(plain(result)).dtype.kind in "biuf" else np.nan

        def pullback(weights: Array) -> tuple[Array, dict[str, Array]]:
            adjoints, on_u = tape.pull_back(results, list(np.moveaxis(weights, -1, 0))), np.zeros(u.shape)
            moved = self._space.values(u + _NUDGE * self._space.ordered, self._parameters)
            for axis, columns in self._space.columns:
                if isinstance(variable := variables.get(axis.name), Variable) and variable in adjoints:
                    rate = (moved[axis.name] - given[axis.name]) / _NUDGE
                    on_u[:, columns.start] = adjoints[variable].reshape(-1, len(u)).sum(axis=0) * rate
            return on_u, {name: adjoints.get(variables[name], np.zeros(values.shape[:-1])) for name in outputs}

        return values, pullback

    def is_rescaling(self) -> bool:
        """Whether the one quantity is an output times a constant, plus a constant."""

        def is_rescaled(tree: ast.expr) -> bool:
            match self._definition(tree):
                case ast.Name(name):
                    return name in self.outputs
                case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
                    return is_rescaled(operand)
                case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), right) if self._constant(right):
                    return is_rescaled(left)
                case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right) if self._constant(left):
                    return is_rescaled(right)
            return False

        with suppress(RecursionError):
            return is_rescaled(self.quantities[0].tree)
        return False

    def branches(self, side: int) -> list[Expression]:
        """Smooth expressions of which the one quantity is the largest or, with a `side` of −1, the smallest.

        A worst case has a kink just where its optimum is. A limit on it is a limit on each of its branches.
        """
        with suppress(RecursionError):  # from a chain of a thousand derived names
            return list(map(Expression.of_tree, self._branches(self.quantities[0].tree, side)))
        return self.quantities

    def _split(self, tree: ast.expr, side: int) -> list[ast.expr]:
        found: list[ast.expr] = []
        match self._definition(tree):
            case ast.Call(ast.Name(function), arguments) if function == ("max" if side > 0 else "min"):
                found = [each for argument in arguments for each in self._branches(argument, side)]
            case ast.Call(ast.Name("abs"), [argument]) if side > 0:
                found = self._branches(argument, 1) + self._branches(ast.UnaryOp(ast.USub(), argument), 1)
            case ast.Call(ast.Name(function) as name, [argument]) if function in _RISING:
                found = [ast.Call(name, [each], []) for each in self._branches(argument, side)]
            case ast.UnaryOp(ast.USub() as minus, operand):
                found = [ast.UnaryOp(minus, each) for each in self._branches(operand, -side)]
            case ast.BinOp(left, ast.Add() | ast.Sub() as operation, right):
                other = side if isinstance(operation, ast.Add) else -side
                pairs = product(self._branches(left, side), self._branches(right, other))
                found = [ast.BinOp(a, operation, b) for a, b in pairs]
            case ast.BinOp(left, ast.Mult() | ast.Div() as operation, right) if factor := self._constant(right):
                found = [
                    ast.BinOp(each, operation, right) for each in self._branches(left, side if factor > 0 else -side)
                ]
            case ast.BinOp(left, ast.Mult() as operation, right) if self._constant(left):
                found = self._branches(ast.BinOp(right, operation, left), side)
        return found if 1 < len(found) <= _MOST_BRANCHES else [tree]

    def _definition(self, tree: ast.expr) -> ast.expr:
        """The formula of a derived name, and any other tree itself."""
        while isinstance(tree, ast.Name) and tree.id in self._steps:
            tree = self._steps[tree.id].tree
        return tree

    def _constant(self, tree: ast.expr) -> float | None:
        expression, constants = Expression("", tree), self._problem.constants
        with suppress(EvaluationError):
            return expression.number(constants) if all(name in constants for name in expression.mentions) else None
        return None


def takes_as_flag(expression: Expression, names: Collection[str]) -> bool:
    """Whether it tests one of the names for equality or for truth. No draw of a continuous model is exactly 0 or 1."""
    tested: list[ast.expr] = []
    for node in ast.walk(expression.tree):
        match node:
            case ast.Compare(_, relations) if any(isinstance(each, ast.Eq | ast.NotEq) for each in relations):
                tested += [node.left, *node.comparators]
            case ast.IfExp(test) | ast.UnaryOp(ast.Not(), test):
                tested.append(test)
            case ast.BoolOp(_, operands):
                tested += operands
    values = (each for each in tested if not isinstance(each, ast.Compare | ast.BoolOp))
    return any(name in names for each in values for name in Expression.of_tree(each).mentions)

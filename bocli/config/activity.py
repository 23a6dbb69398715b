"""Conditions that depend on other conditional parameters: the child of an inactive parent is inactive.

An inactive parameter with no `otherwise` of its own has no value that `when` could mean. So a condition counts only
where it holds whatever that value is. This is written into the condition's tree, which every evaluator then follows.
"""

import ast
from collections.abc import Iterable
from dataclasses import replace

from bocli.errors import InputError
from bocli.problem.expansion import count_terms
from bocli.problem.expression import Expression
from bocli.problem.problem import Condition, Problem

_MOST_TERMS = 20_000

_Tests = tuple[ast.expr, ...]
"""Tests that must all be true, in the order in which they are tried."""


def nested_conditions(problem: Problem) -> dict[str, Condition]:
    """The problem's conditions, each true only where it needs no value of an inactive parameter.

    Raises InputError, without a place, if they are too entangled.
    """
    logic, conditions = _Logic(), dict(problem.conditions)
    for name in problem.condition_order:
        if name in problem.derived:
            logic.has_value[name] = logic.is_known(problem.derived[name].tree)
            continue
        condition = conditions[name]
        tests: _Tests = (condition.when.tree,)
        if logic.is_known(condition.when.tree):
            tests = logic.holds(condition.when.tree)
            _check_size(name, tests)
            conditions[name] = replace(condition, when=Expression(condition.when.text, _all(tests)))
        if condition.is_default:
            logic.has_value[name] = tests
    return conditions


class _Logic:
    """`has_value` gives the tests for a name to have a value. One that it lacks always has."""

    def __init__(self) -> None:
        self.has_value: dict[str, _Tests] = {}

    def holds(self, node: ast.expr) -> _Tests:
        """The tests for an expression to be known and true."""
        match node:
            case ast.BoolOp(ast.And(), operands):
                return _joined(map(self.holds, operands))
            case ast.BoolOp(ast.Or(), operands):
                return (ast.BoolOp(ast.Or(), [_all(self.holds(each)) for each in operands]),)
        return (*self.is_known(node), node)

    def is_known(self, node: ast.expr) -> _Tests:
        """The tests for an expression's value to need no inactive parameter."""
        match node:
            case ast.Name(name):
                return self.has_value.get(name, ())
            case ast.IfExp(test, body, otherwise):
                branches = self.is_known(body), self.is_known(otherwise)
                taken = (ast.IfExp(test, *map(_all, branches)),) if any(branches) else ()
                return (*self.is_known(test), *taken)
        operands = node.args if isinstance(node, ast.Call) else list(ast.iter_child_nodes(node))
        known = {each: self.is_known(each) for each in operands if isinstance(each, ast.expr)}
        if not isinstance(node, ast.BoolOp) or not any(known.values()):
            return _joined(known.values())
        # One operand that is true decides an `or`, and one that is false decides an `and`.
        deciding = (_all((*known[each], each if isinstance(node.op, ast.Or) else _not(each))) for each in known)
        return (ast.BoolOp(ast.Or(), [*deciding, _all(_joined(known.values()))]),)


def _joined(parts: Iterable[_Tests]) -> _Tests:
    return tuple(dict.fromkeys(test for tests in parts for test in tests))


def _all(tests: _Tests) -> ast.expr:
    return ast.BoolOp(ast.And(), list(tests)) if tests[1:] else tests[0] if tests else ast.Constant(True)


def _not(test: ast.expr) -> ast.expr:
    return ast.IfExp(test, ast.Constant(False), ast.Constant(True))  # unlike `not`, it takes an array of text


def _check_size(name: str, tests: _Tests) -> None:
    try:
        is_small = count_terms(tests) <= _MOST_TERMS
    except RecursionError:
        is_small = False
    if not is_small:
        raise InputError(
            f"the `when` of {name} rests on too many other conditions. Give its parameters an `otherwise`."
        )

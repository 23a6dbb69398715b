"""Expressions of vectors, rewritten as expressions of single values.

A vector `u` stands for the names `u[0]`, `u[1]` and so on, and a value per case for `cd[cruise]`, `cd[climb]`. Once an
expression is expanded it has only such names, so the evaluator, the search and the CSV know nothing of vectors.
"""

import ast
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from bocli.errors import InputError, did_you_mean
from bocli.expressions.evaluation import EvaluationError
from bocli.expressions.expression import VECTOR_FUNCTIONS, Expression, Reduction, unparse
from bocli.values import Value

CASE = "case"
MAX_ELEMENTS = 1000
MAX_TERMS = 200_000


def element_name(vector: str, index: int | str) -> str:
    return f"{vector}[{index}]"


@dataclass(frozen=True)
class Vector:
    """The tree of each element. With `per_case`, there is one for each case, in the config's order."""

    elements: tuple[ast.expr, ...]
    per_case: bool = False


Expanded = ast.expr | Vector


@dataclass(frozen=True)
class Expander:
    """Expands for the whole trial or, with `case`, for that case, where a value per case is its own single value.

    `scalars` are the names of single values, `vectors` gives the names of each vector's elements, and `per_case` says
    which vectors run over the `cases`. An index may name `constants`. Errors are InputErrors without a place.
    """

    scalars: Collection[str] = ()
    vectors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    per_case: Collection[str] = ()
    cases: tuple[str, ...] = ()
    constants: Mapping[str, Value] = field(default_factory=dict)
    case: str | None = None

    def references(self, expression: Expression) -> list[str]:
        """The names that an expression uses as written: `cd` for `cd[cruise]`, and not the built-in `case`."""
        names = expression.mentions
        if expression.has_vector_syntax:
            names = Expression(expression.text, self._without_subscripts(expression.tree)).mentions
        return [name for name in names if not self._is_case_name(name)]

    def expand(self, expression: Expression) -> Expanded:
        """The tree of a single value, or a vector of trees."""
        if not self._has_vectors(expression):
            return expression.tree
        expanded = self._expand(expression.tree)
        if count_terms(_elements(expanded)) > MAX_TERMS:
            raise InputError(
                f"'{expression.text}' has more than {MAX_TERMS:,} terms with its vectors written out. "
                "Split it over `derived` names."
            )
        return expanded

    def elements(self, expression: Expression) -> tuple[Expression, ...]:
        """An expression for each element, or only one for a single value."""
        return self.expressions_of(self.expand(expression), expression)

    def expressions_of(self, expanded: Expanded, written: Expression) -> tuple[Expression, ...]:
        """The elements with readable texts. A single value keeps its text as written, unless it is a case's own."""
        if isinstance(expanded, Vector) or (self.case is not None and expanded is not written.tree):
            return tuple(map(Expression.of_tree, _elements(expanded)))
        return (Expression(written.text, expanded),)

    def single(self, expression: Expression) -> Expression:
        """The expansion of an expression that must give one value."""
        expanded = self.expand(expression)
        if isinstance(expanded, Vector):
            raise InputError(f"'{expression.text}' is a vector, and one value is needed here.")
        return Expression(expression.text, expanded)

    def failure_conditions(self, expression: Expression) -> list[Expression]:
        """The conditions that an entry of `fail_if` stands for, in this case or else in all. Any one fails a trial."""
        if not self._has_vectors(expression):
            return [expression]
        conditions: dict[tuple[str, tuple[str, ...]], Expression] = {}
        for view in [replace(self, case=case) for case in self.cases if self.case in (None, case)] or [self]:
            expanded = view.expand(expression) if not _is_logical(expression.tree) else view._any(expression.tree)
            for condition in view.expressions_of(expanded, expression):
                conditions[condition.text, condition.mentions] = condition
        return list(conditions.values())

    def _any(self, node: ast.expr) -> ast.expr:
        """The condition in which each comparison of vectors is true if any element's is."""
        match node:
            case ast.BoolOp(logic, operands):
                return ast.BoolOp(logic, list(map(self._any, operands)))
            case ast.UnaryOp(ast.Not(), operand):
                return ast.UnaryOp(ast.Not(), self._any(operand))
        expanded = self.expand(Expression.of_tree(node))
        return _reduction("max", expanded.elements, node) if isinstance(expanded, Vector) else expanded

    def _has_vectors(self, expression: Expression) -> bool:
        return expression.has_vector_syntax or any(
            name in self.vectors or self._is_case_name(name) for name in expression.mentions
        )

    def _is_case_name(self, name: str) -> bool:
        """Whether it is the built-in `case`, which gives way to a user's own name."""
        return name == CASE and bool(self.cases) and name not in self.scalars and name not in self.vectors

    def _without_subscripts(self, tree: ast.expr) -> ast.expr:
        """A list of the tree's names. `u[0]` may be a name of its own, and `cruise` in `cd[cruise]` is none."""
        names: list[ast.expr] = []
        nodes: list[ast.AST] = [tree]
        for node in nodes:
            if isinstance(node, ast.Name):
                names.append(node)
            elif isinstance(node, ast.Subscript) and (literal := self._literal_name(node)):
                names.append(ast.Name(literal))
            elif isinstance(node, ast.Subscript) and self._case_index(node.slice):
                nodes.append(node.value)
            else:
                nodes.extend(node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node))
        return ast.List(names)

    def _literal_name(self, node: ast.Subscript) -> str | None:
        name = ast.unparse(node)
        return name if name in self.scalars else None

    def _case_index(self, index: ast.expr) -> str | None:
        """The case that an index names without quotes, as the CSV's header does."""
        return index.id if isinstance(index, ast.Name) and index.id in self.cases else None

    def _expand(self, node: ast.expr) -> Expanded:
        match node:
            case ast.Name(name):
                return self._name(name)
            case ast.List(items):
                return self._list(items, node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call(ast.Name(function), arguments):
                if function in VECTOR_FUNCTIONS or (function in ("min", "max") and len(arguments) == 1):
                    return self._vector_function(function, node)
                operands = list(map(self._expand, arguments))
                return _each(node, operands, lambda parts: ast.Call(ast.Name(function), parts, []))
            case ast.BinOp(left, binary, right):
                return _each(node, [self._expand(left), self._expand(right)], lambda p: ast.BinOp(p[0], binary, p[1]))
            case ast.UnaryOp(unary, operand):
                return _each(node, [self._expand(operand)], lambda parts: ast.UnaryOp(unary, parts[0]))
            case ast.BoolOp(logic, values):
                return _each(node, list(map(self._expand, values)), lambda parts: ast.BoolOp(logic, parts))
            case ast.Compare(first, relations, others):
                operands = list(map(self._expand, [first, *others]))
                return _each(node, operands, lambda parts: ast.Compare(parts[0], relations, parts[1:]))
            case ast.IfExp(test, body, otherwise):
                return _each(node, list(map(self._expand, [test, body, otherwise])), lambda parts: ast.IfExp(*parts))
        return node

    def _name(self, name: str) -> Expanded:
        if self._is_case_name(name):
            vector = Vector(tuple(map(ast.Constant, self.cases)), per_case=True)
        elif name in self.vectors:
            vector = Vector(tuple(map(ast.Name, self.vectors[name])), name in self.per_case)
        else:
            return ast.Name(name)
        if vector.per_case and self.case is not None:
            return vector.elements[self.cases.index(self.case)]
        return vector

    def _list(self, items: Sequence[ast.expr], node: ast.expr) -> Vector:
        if not 0 < len(items) <= MAX_ELEMENTS:
            raise InputError(f"a list needs at least one value, and is limited to {MAX_ELEMENTS}.")
        elements = []
        for item in items:
            if isinstance(element := self._expand(item), Vector):
                advice = " Write the list in the placeholder, where each case has its own." if element.per_case else ""
                raise InputError(
                    f"'{unparse(node)}' holds the vector {unparse(item)}, but a list holds single values.{advice}"
                )
            elements.append(element)
        return Vector(tuple(elements))

    def _vector(self, node: ast.expr, within: ast.expr) -> Vector:
        """An operand that must be a vector. Even in a case, `sum(w)` and `w['climb']` see all the cases."""
        expanded = self._expand(node)
        if not isinstance(expanded, Vector) and self.case is not None:
            expanded = replace(self, case=None)._expand(node)
        if not isinstance(expanded, Vector):
            raise InputError(f"'{unparse(within)}' needs a vector, but {unparse(node)} is a single value.")
        return expanded

    def _subscript(self, node: ast.Subscript) -> Expanded:
        if literal := self._literal_name(node):
            return ast.Name(literal)
        vector = self._vector(node.value, node)
        if isinstance(node.slice, ast.Slice):
            return self._slice(vector, node.slice, node)
        index = self._case_index(node.slice) or self._constant(node.slice, node)
        if vector.per_case and (isinstance(index, str) or any(case.isdigit() for case in self.cases)):
            if str(index) not in self.cases:
                hint = did_you_mean(str(index), self.cases) or f" The cases are {', '.join(self.cases)}."
                raise InputError(f"'{unparse(node)}' names no case.{hint}")
            return vector.elements[self.cases.index(str(index))]
        position, size = _whole(index, node), len(vector.elements)
        if not -size <= position < size:
            raise _out_of_range(node, size)
        return vector.elements[position]

    def _slice(self, vector: Vector, part: ast.Slice, node: ast.Subscript) -> Vector:
        bounds = (part.lower, part.upper, part.step)
        start, stop, step = (None if each is None else _whole(self._constant(each, node), node) for each in bounds)
        size = len(vector.elements)
        if any(abs(end) > size for end in (start, stop) if end is not None):
            raise _out_of_range(node, size)
        if step == 0 or not (elements := vector.elements[start:stop:step]):
            raise InputError(f"'{unparse(node)}' has no elements. A slice stops before its second index.")
        return Vector(elements)

    def _constant(self, index: ast.expr, within: ast.expr) -> Value:
        expression = self.single(Expression.of_tree(index))
        try:
            return expression.evaluate(self.constants)
        except EvaluationError:
            raise InputError(
                f"in '{unparse(within)}', the index must be a constant. To choose by a value, write `a if c else b`."
            ) from None

    def _vector_function(self, function: str, node: ast.Call) -> Expanded:
        arguments = node.args
        counts = {"dot": (2,), "join": (1, 2)}.get(function, (1,))
        if len(arguments) not in counts:
            example = {"dot": "dot(a, b)", "join": "join(u, ', ')"}.get(
                function, f"{function}(u) or {function}([a, b])"
            )
            raise InputError(f"'{unparse(node)}' has the wrong number of arguments. Write it as {example}.")
        vector = self._vector(arguments[0], node)
        elements = vector.elements
        if function == "len":
            return ast.Constant(len(elements))
        if function == "diff":
            if len(elements) < 2:
                raise InputError(f"'{unparse(node)}' needs a vector of at least two elements.")
            return Vector(tuple(ast.BinOp(later, ast.Sub(), earlier) for earlier, later in pairwise(elements)))
        if function == "dot":
            factors = [vector, self._vector(arguments[1], node)]
            products = _each(node, factors, lambda parts: ast.BinOp(parts[0], ast.Mult(), parts[1]))
            return _reduction("sum", _elements(products), node)
        if function == "join":
            separator = self.single(Expression.of_tree(arguments[1])).tree if arguments[1:] else ast.Constant(" ")
            return _reduction("join", (separator, *elements), node)
        return _reduction(function, elements, node)


def _elements(expanded: Expanded) -> tuple[ast.expr, ...]:
    return expanded.elements if isinstance(expanded, Vector) else (expanded,)


def _each(node: ast.expr, operands: Sequence[Expanded], build: Callable[[list[ast.expr]], ast.expr]) -> Expanded:
    """The operation applied element by element. A single value goes with every element."""
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    sizes = list(dict.fromkeys(len(vector.elements) for vector in vectors))
    if len(sizes) > 1:
        raise InputError(f"'{unparse(node)}' has vectors of unequal length, {sizes[0]} and {sizes[1]}.")
    trees = tuple(
        build([operand.elements[index] if isinstance(operand, Vector) else operand for operand in operands])
        for index in range(max(sizes, default=1))
    )
    return Vector(trees, any(vector.per_case for vector in vectors)) if vectors else trees[0]


def _reduction(function: str, arguments: Sequence[ast.expr], written: ast.expr) -> ast.expr:
    if function in ("min", "max") and len(arguments) == 1:
        return arguments[0]
    call = Reduction(ast.Name(function), list(arguments), [])
    call.text = unparse(written)
    return call


def _is_logical(node: ast.expr) -> bool:
    return isinstance(node, ast.BoolOp) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))


def _whole(index: Value, node: ast.expr) -> int:
    if isinstance(index, str) or index != int(index):
        raise InputError(f"in '{unparse(node)}', the index must be a whole number.")
    return int(index)


def _out_of_range(node: ast.Subscript, size: int) -> InputError:
    return InputError(
        f"'{unparse(node)}' is out of range: {unparse(node.value)} has {size} elements, numbered 0 to {size - 1}."
    )


def count_terms(trees: Iterable[ast.expr]) -> int:
    """The number of names, numbers and operations in the trees."""
    sizes: dict[int, int] = {}
    return sum(_size(tree, sizes) for tree in trees)


def _size(node: ast.AST, known: dict[int, int]) -> int:
    """The number of terms in a tree. Subtrees are shared, so `known` remembers each one's size."""
    if id(node) not in known:
        size = 1
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                size += _size(child, known)
        known[id(node)] = size
    return known[id(node)]

"""The config's names and what each stands for: the problem."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from bocli.config.cases import build_cases
from bocli.config.conditions import with_conditions
from bocli.config.document import Document, KeyPath
from bocli.config.parameters import build_parameters, constant_of
from bocli.config.schema import ConfigFile
from bocli.errors import InputError, did_you_mean
from bocli.expressions.evaluation import BOOLEANS, CONSTANTS, EvaluationError
from bocli.expressions.expansion import Expanded, Expander, Vector, count_terms, element_name
from bocli.expressions.expression import Expression
from bocli.problem.constraints import Constraint, Scope, clauses_of, split_constraint
from bocli.problem.parameters import Choice
from bocli.problem.placeholders import TRIAL_NAMES
from bocli.problem.problem import SETTLED, Goal, Objective, Problem
from bocli.trial import RESERVED_COLUMNS
from bocli.values import Value

DEFAULT_OBJECTIVE = "value"
MAX_VALUES = 20_000
MAX_TOTAL_TERMS = 300_000


@dataclass(frozen=True)
class DeclaredOutput:
    """An output, with the path of its entry. With `per_case`, each case has a value of it, if there are cases."""

    name: str
    path: KeyPath
    per_case: bool = True


class _Allowance:
    """Counts what the derived names and the constraints come to, with their vectors written out."""

    def __init__(self) -> None:
        self._values = self._terms = 0

    def spend(self, expanded: Expanded) -> None:
        """Raises InputError, without a place, once either limit is passed."""
        trees = expanded.elements if isinstance(expanded, Vector) else (expanded,)
        self._values += len(trees)
        self._terms += count_terms(trees)
        if self._values > MAX_VALUES or self._terms > MAX_TOTAL_TERMS:
            raise InputError(
                f"the derived names and constraints are limited to {MAX_VALUES:,} values and {MAX_TOTAL_TERMS:,} terms "
                "in all, and each element of a vector counts. Compute long vectors in the solver's script."
            )


def build_problem(
    file: ConfigFile,
    document: Document,
    outputs: Sequence[DeclaredOutput],
    constraints: Sequence[KeyPath],
    conditions: Mapping[KeyPath, Expression],
    settled: DeclaredOutput | None,
) -> Problem:
    """The problem, with every vector written out.

    With no `outputs`, each name that is used and stands for nothing else is one. `constraints` are the paths of the
    constraints, and `conditions` the expressions of `fail_if`, which may name outputs too, and `settled`.
    """
    allowance = _Allowance()
    builder = _ProblemBuilder(file, document, outputs, allowance)
    if settled:
        builder.add_settled(settled)
    written = {path: document.expression(*path) for path in constraints}
    problem = builder.build({**written, **conditions})
    scope = _scope(problem)
    for objective in problem.objectives:
        if objective.name in scope.textual or objective.name in scope.constants:
            where = document.where("objectives", objective.name)
            raise InputError(f"the objective {objective.name} must be a number that varies.", where)
    for path, constraint in written.items():
        with document.at(*path):
            for clause in clauses_of(constraint):
                allowance.spend(problem.expander().expand(clause))
    parts: list[Constraint] = []
    for path in written:
        parts += constraints_at(path, problem, document)
    return with_conditions(replace(problem, constraints=tuple(parts)), file, document)


def constraints_at(path: KeyPath, problem: Problem, document: Document, case: str | None = None) -> list[Constraint]:
    """The parts of the constraint that is written at a path, for all the cases or for one."""
    with document.at(*path):
        return _constraints(document.expression(*path), problem.expander(case), _scope(problem), document.where(*path))


class _ProblemBuilder:
    """Collects the names section by section: parameters, the cases' constants, outputs, derived names, objectives."""

    def __init__(
        self, file: ConfigFile, document: Document, outputs: Sequence[DeclaredOutput], allowance: _Allowance
    ) -> None:
        self._allowance = allowance
        self._file, self._document, self._declared_outputs = file, document, outputs
        self._cases = build_cases(file, document)
        self._paths = self._declare()
        self._parameters, self._vectors = build_parameters(file, document)
        self._per_case: set[str] = set()
        self._derived: dict[str, Expression] = {}
        self._constants: dict[str, Value] = {}
        self._settled: tuple[str, ...] = ()
        self._expander = Expander(self._paths, self._vectors, self._per_case, tuple(self._cases), self._constants)

    def add_settled(self, settled: DeclaredOutput) -> None:
        """Give the config the built-in name, unless it has declared one of its own."""
        if not self._is_declared(settled.name) and settled.name not in self._file.objectives:
            self._paths[settled.name] = settled.path
            self._settled = tuple(self._add_output(settled))

    def build(self, others: Mapping[KeyPath, Expression]) -> Problem:
        """The problem without its constraints. `others` are the expressions outside `derived`."""
        goals = self._goals()
        definitions = {name: self._definition(name) for name in self._file.derived}
        expressions: dict[KeyPath, Expression] = {("derived", name): each for name, each in definitions.items()}
        expressions.update(others)
        uses: dict[KeyPath, list[str]] = {("objectives", name): self._output_in(name) for name in goals}
        uses |= {path: self._references(expression) for path, expression in expressions.items()}
        for path, names in uses.items():
            if self._settled and SETTLED in names and "fail_if" not in path:
                raise InputError("settled is for `fail_if` alone.", self._document.where(*path))
        outputs = [element for output in self._outputs(uses) for element in self._add_output(output)]
        for name in next(iter(self._cases.values()), ()):
            values = [constant_of(self._document.node("cases", case, name)) for case in self._cases]
            self._add_derived(zip(self._add_vector(name, self._cases, per_case=True), values, strict=True))
        for name in self._in_order(definitions):
            with self._document.at("derived", name):
                self._define(name, definitions[name])
        outputs = self._with_objectives(outputs, goals)
        return Problem(
            self._parameters,
            tuple(Objective(name, Goal(goal)) for name, goal in goals.items()),
            tuple(outputs),
            self._derived,
            vectors=self._vectors,
            cases=self._cases,
            per_case=frozenset(self._per_case),
            settled=self._settled,
        )

    def _declare(self) -> dict[str, KeyPath]:
        """The path at which each name is declared."""
        first_case = list(self._cases)[:1]
        entries: list[tuple[str, KeyPath]] = [
            *((name, ("parameters", name)) for name in self._file.parameters),
            *((output.name, output.path) for output in self._declared_outputs),
            *((name, ("derived", name)) for name in self._file.derived),
            *((name, ("cases", case, name)) for case in first_case for name in self._cases[case]),
        ]
        paths: dict[str, KeyPath] = {}
        for name, path in entries:
            with self._document.at(*path):
                _check_name(name)
                if name in paths:
                    raise InputError(f"'{name}' is already a name in {paths[name][0]}. Rename one.")
            paths[name] = path
        return paths

    def _is_declared(self, name: str) -> bool:
        return name in self._paths or name == "seconds"

    def _goals(self) -> Mapping[str, str]:
        if not self._file.objectives and self._declared_outputs and DEFAULT_OBJECTIVE not in self._paths:
            first = self._declared_outputs[0]
            message = f"say what to optimize, such as `objectives: {{{first.name}: minimize}}`."
            raise InputError(message, self._document.where(*first.path[:-1]))
        return self._file.objectives or {DEFAULT_OBJECTIVE: "minimize"}

    def _definition(self, name: str) -> Expression:
        node = self._document.node("derived", name)
        if not isinstance(node.value, list):
            return self._value_at(("derived", name))
        return Expression.of_list([self._value_at(("derived", name, index)) for index in range(len(node.value))])

    def _value_at(self, path: KeyPath) -> Expression:
        node = self._document.node(*path)
        if not isinstance(value := node.plain(), str):
            return constant_of(node)
        return Expression.of_name(value) if self._is_declared(value) else self._document.expression(*path)

    def _references(self, expression: Expression) -> list[str]:
        return [name for name in self._expander.references(expression) if name not in (*CONSTANTS, *BOOLEANS)]

    def _output_in(self, objective: str) -> list[str]:
        """The name that an objective uses: `cd` for `cd[cruise]`, and none for what may be an element, `u[0]`."""
        element = re.fullmatch(r"(.+)\[(.+)\]", objective)
        if not element or self._is_declared(objective):
            return [objective]
        if element[2] in self._cases:
            return [element[1]]
        return [] if self._is_declared(element[1]) else [objective]

    def _outputs(self, uses: Mapping[KeyPath, Iterable[str]]) -> list[DeclaredOutput]:
        """Those declared or, if none is, every name that is used and stands for nothing else."""
        outputs = list(self._declared_outputs)
        for path, names in uses.items():
            for name in names:
                if not self._is_declared(name):
                    outputs.append(self._undeclared_output(name, path))
        return outputs

    def _undeclared_output(self, name: str, path: KeyPath) -> DeclaredOutput:
        with self._document.at(*path):
            _check_name(name)
            if self._declared_outputs:
                hint = did_you_mean(name, [*self._paths, "seconds"]) or " Declare it under outputs or derived."
                raise InputError(f"'{name}' is not a parameter, an output or a derived name.{hint}")
        self._paths[name] = path
        return DeclaredOutput(name, path)

    def _add_output(self, output: DeclaredOutput) -> Sequence[str]:
        if output.per_case and self._cases:
            return self._add_vector(output.name, self._cases, per_case=True)
        return [output.name]

    def _add_vector(self, name: str, indexes: Iterable[int | str], per_case: bool) -> tuple[str, ...]:
        """The names of a new vector's elements."""
        elements = tuple(element_name(name, index) for index in indexes)
        if taken := [element for element in elements if element in self._paths]:
            message = f"'{taken[0]}' is also an element of {name}. Rename one."
            raise InputError(message, self._document.where(*self._paths[taken[0]]))
        self._vectors[name] = elements
        if per_case:
            self._per_case.add(name)
        return elements

    def _define(self, name: str, definition: Expression) -> None:
        expanded = self._expander.expand(definition)
        self._allowance.spend(expanded)
        names: Sequence[str] = [name]
        if isinstance(expanded, Vector):
            indexes = self._cases if expanded.per_case else range(len(expanded.elements))
            names = self._add_vector(name, indexes, expanded.per_case)
        self._add_derived(zip(names, self._expander.expressions_of(expanded, definition), strict=True))

    def _add_derived(self, definitions: Iterable[tuple[str, Expression]]) -> None:
        for name, expression in definitions:
            self._derived[name] = expression
            if all(map(self._is_constant, expression.mentions)):
                try:
                    self._constants[name] = expression.evaluate(self._constants)
                except EvaluationError as error:
                    raise InputError(f"{error}.") from None

    def _is_constant(self, name: str) -> bool:
        return name in self._constants or (name in (*CONSTANTS, *BOOLEANS) and name not in self._paths)

    def _in_order(self, definitions: Mapping[str, Expression]) -> list[str]:
        """The derived names, each after those that it uses. The config's order is kept where it is such an order."""
        needs = {
            name: [each for each in self._expander.references(expression) if each in definitions]
            for name, expression in definitions.items()
        }
        position = {name: index for index, name in enumerate(definitions)}
        if all(position[each] < position[name] for name in needs for each in needs[name]):
            return list(definitions)
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            message = f"derived names form a cycle: {' -> '.join(cycle)}. Define one of them without the others."
            raise InputError(message, self._document.where("derived", cycle[0])) from None

    def _with_objectives(self, outputs: list[str], objectives: Collection[str]) -> list[str]:
        """The outputs, once it is checked that each objective is a single value."""
        elements = {element for names in self._vectors.values() for element in names}
        for name in objectives:
            where = self._document.where("objectives", name) if self._file.objectives else self._document.where("cases")
            if name in self._vectors:
                raise InputError(
                    f"the objective {name} has a value per {'case' if name in self._per_case else 'element'}. Optimize "
                    f"one, {self._vectors[name][0]}, or combine them under derived, as in `total: sum({name})`.",
                    where,
                )
            if name in elements or self._is_declared(name):
                continue
            if (vector := name.rpartition("[")[0]) in self._vectors:
                first, last = self._vectors[vector][0], self._vectors[vector][-1]
                raise InputError(f"'{name}' is not an element of {vector}, which has {first} to {last}.", where)
            outputs = [self._undeclared_output(name, ("objectives", name)).name, *outputs]
        return outputs


def _check_name(name: str) -> None:
    if name in RESERVED_COLUMNS or name in TRIAL_NAMES:
        raise InputError(f"'{name}' is a name of bocli's own. Choose another.")
    if not name or name != name.strip() or not name.isprintable():
        raise InputError(f"{name!r} cannot head a column. Use visible characters, with no space at either end.")


def _scope(problem: Problem) -> Scope:
    choices = (each for each in problem.parameters if isinstance(each, Choice))
    textual = {each.name for each in choices if any(isinstance(choice, str) for choice in each.choices)}
    textual.update(name for name, value in problem.constants.items() if isinstance(value, str))
    return Scope(problem.constants, textual, problem.measured)


def _constraints(constraint: Expression, expander: Expander, scope: Scope, where: str) -> list[Constraint]:
    if all(name in CONSTANTS and name in scope.constants for name in constraint.mentions):
        raise InputError(
            f"the constraint '{constraint.text}' names no parameter or output. An output called e or pi must be "
            "declared under outputs."
        )
    parts = split_constraint(constraint, expander, scope, where)
    for part in parts:
        if part.quantity.text in scope.textual:
            raise InputError(f"'{part.text}' treats {part.quantity.text} as a number, but it is text.")
    return parts

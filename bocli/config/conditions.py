"""The config's conditional parameters: `when` and `otherwise`."""

from dataclasses import replace
from graphlib import CycleError

from bocli.config.activity import nested_conditions
from bocli.config.document import Document
from bocli.config.schema import ConfigFile
from bocli.config.space import definitions, value_of
from bocli.errors import InputError, did_you_mean
from bocli.problem.evaluation import BOOLEANS, CONSTANTS
from bocli.problem.expansion import Vector
from bocli.problem.expression import Expression
from bocli.problem.parameters import Choice, format_value
from bocli.problem.problem import Condition, Problem


def with_conditions(problem: Problem, file: ConfigFile, document: Document) -> Problem:
    """The problem with a condition for each parameter, or element of one, that has `when`."""
    conditions, owners = {}, {}
    for parameter, definition in zip(problem.parameters, definitions(file), strict=True):
        name = definition.key
        if definition.section.when is None:
            if definition.section.otherwise is not None:
                message = f"{name} has `otherwise`, so it needs `when` to say where it is active."
                raise InputError(message, document.where("parameters", name, "otherwise"))
            continue
        with document.at("parameters", name, "when"):
            tests = _tests(problem, name, document.expression("parameters", name, "when"))
        if definition.section.otherwise is not None:
            otherwise = value_of(parameter, document, definition.path("otherwise", document))
        else:
            otherwise = parameter.choices[0] if isinstance(parameter, Choice) else parameter.nearest(parameter.low)
        when = tests[definition.index or 0] if tests[1:] else tests[0]
        conditions[parameter.name] = Condition(when, otherwise, is_default=definition.section.otherwise is None)
        owners[parameter.name] = name
    problem = replace(problem, conditions=conditions)
    for name, condition in conditions.items():
        with document.at("parameters", owners[name], "when"):
            _check_choices(problem, condition.when)
    try:
        _ = problem.condition_order
    except CycleError as error:
        cycle = error.args[1][::-1]
        first = next(name for name in cycle if name in owners)
        message = f"`when` forms a cycle: {' -> '.join(cycle)}. Make one of them independent of the others."
        raise InputError(message, document.where("parameters", owners[first], "when")) from None
    _refuse_levels(problem, owners, document)
    with document.at("parameters"):
        return replace(problem, conditions=nested_conditions(problem))


def _refuse_levels(problem: Problem, owners: dict[str, str], document: Document) -> None:
    """Refuses a condition that depends on the level, since a design must be the same at every level."""
    if problem.fidelity is None:
        return
    by_level = {problem.fidelity.name}
    for name in problem.condition_order:
        formula = problem.derived[name] if name in problem.derived else problem.conditions[name].when
        if by_level.intersection(formula.mentions):
            by_level.add(name)
            if name in owners:
                message = f"`when` depends on {problem.fidelity.name}, but a design must be the same at every level."
                raise InputError(message, document.where("parameters", owners[name], "when"))


def _tests(problem: Problem, name: str, when: Expression) -> tuple[Expression, ...]:
    """The expansion of `when`: one test, or one for each element of the parameter."""
    expander, known = problem.expander(), problem.placeholder_names
    for used in expander.references(when):
        if used not in (*known, *problem.measured, *CONSTANTS, *BOOLEANS):
            hint = did_you_mean(used, known) or f" If it is text, write '{used}'."
            raise InputError(f"`when` names '{used}', which is not a parameter or a derived name.{hint}")
    expanded = expander.expand(when)
    if isinstance(expanded, Vector) and expanded.per_case:
        raise InputError(f"`when` differs from case to case, but all the cases share {name}.")
    if isinstance(expanded, Vector) and len(expanded.elements) != len(problem.vectors.get(name, [name])):
        raise InputError(f"`when` is a vector of {len(expanded.elements)}. It needs one value, or one per element.")
    tests = expander.expressions_of(expanded, when)
    if measured := [used for test in tests for used in test.mentions if used in problem.measured]:
        raise InputError(f"`when` names {measured[0]}, which is known only after the run.")
    return tests


def _check_choices(problem: Problem, test: Expression) -> None:
    """Refuses a comparison of a parameter with a misspelt choice, which would never be true."""
    choices = {each.name: each for each in problem.parameters if isinstance(each, Choice)}
    for name, value in test.equalities():
        is_otherwise = name in problem.conditions and value == problem.conditions[name].otherwise
        if name in choices and not is_otherwise and not choices[name].contains(value):
            spellings = choices[name].by_spelling
            hint = did_you_mean(format_value(value), spellings) or f" Its choices are {', '.join(spellings)}."
            if format_value(value) in spellings:
                hint = f" Write it as {spellings[format_value(value)]!r}."
            raise InputError(f"`when` compares {name} with {value!r}, which is not one of its choices.{hint}")

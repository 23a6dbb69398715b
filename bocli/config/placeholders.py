"""Which names a placeholder may use, and from which stage on."""

import ast
import re
from collections.abc import Collection

from bocli.errors import InputError, did_you_mean
from bocli.expressions.evaluation import BOOLEANS, CONSTANTS
from bocli.problem.placeholders import TRIAL_NAMES, Placeholder
from bocli.problem.problem import Problem

SLOT, WARM = "slot", "warm"
_RUN_NAMES = {
    SLOT: "slot numbers the local workers, so a run on Slurm has none.",
    WARM: "warm says whether a run has a warm start, so it needs `warm_start` in the stage that uses it.",
}


def check_placeholder(placeholder: Placeholder, problem: Problem) -> None:
    """Raises InputError, without a place, if the placeholder has an unknown name, a bad index or a bad format."""
    known = [*problem.placeholder_names, *TRIAL_NAMES]
    for name in problem.expander().references(placeholder.written or placeholder.expression):
        if name not in (*known, *problem.measured, *_RUN_NAMES, *CONSTANTS, *BOOLEANS):
            elements = {element for each in problem.vectors.values() for element in each}
            names = [each for each in known if each not in elements and each not in problem.declared_outputs]
            hint = did_you_mean(name, names) or f" The names are: {', '.join(names)}."
            raise InputError(f"the placeholder names '{name}', which is not a parameter or a derived name.{hint}")
    placeholder.expanded(problem.expander(next(iter(problem.cases), None)))
    if placeholder.format and not any(_formats(sample, placeholder.format) for sample in (1, 1.0, "a")):
        raise InputError(f"'{placeholder.format}' is not a format. Write it as in Python, such as .3f or 04d.")


def why_unknown(placeholder: Placeholder, problem: Problem, case: str | None, known: Collection[str]) -> str:
    """Why a stage cannot fill the placeholder, or "" if it can. `case` and `known` are the stage's."""
    if case is None and _differs_by_case(placeholder, problem):
        text = placeholder.expression.text
        return f"'{text}' has a value for each case, but this stage runs once for all. Give it `per_case: true`."
    for name in placeholder.expanded(problem.expander(case)).expression.mentions:
        if name in known:
            continue
        if name in problem.measured:
            hint = ""
            if name in problem.derived:
                needs = ", ".join(each for each in problem.derived[name].mentions if each in problem.measured)
                hint = f" It depends on {needs}; if that is meant as text, write \"'text'\"."
            return f"the placeholder names {name}, which is known only after the run that gives it.{hint}"
        if is_run_name(name, problem):
            return _RUN_NAMES[name]
    return ""


def is_run_name(name: str, problem: Problem) -> bool:
    """Whether it is one of the names that bocli gives a value for each run. A user's own name wins over those."""
    return name in _RUN_NAMES and name not in problem.placeholder_names and name not in problem.measured


def _differs_by_case(placeholder: Placeholder, problem: Problem) -> bool:
    if not problem.cases:
        return False
    own = placeholder.expanded(problem.expander(next(iter(problem.cases))))
    try:
        return ast.dump(placeholder.expanded(problem.expander()).expression.tree) != ast.dump(own.expression.tree)
    except InputError:  # such as a list of a case's constants
        return True


def _formats(sample: object, specification: str) -> bool:
    try:
        return not re.search(r"\d{5}", specification) and bool(format(sample, specification))
    except ValueError:
        return False

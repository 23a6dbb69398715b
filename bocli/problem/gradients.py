"""The names of derivatives, such as `d(drag)/d(u[0])`, and gradients as users give them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bocli.errors import InputError
from bocli.problem.parameters import Real, Stepped
from bocli.problem.points import as_elements, brief, parse_assignments, require_known
from bocli.problem.problem import Problem

_DERIVATIVE = re.compile(r"d\((.+?)\)/d\((.+?)\)(?==|$)")


def derivative_name(output: str, parameter: str) -> str:
    return f"d({output})/d({parameter})"


def differentiable(problem: Problem) -> list[str]:
    """The parameters by which an output may have a derivative: those with a range."""
    return [each.name for each in problem.parameters if isinstance(each, Real | Stepped)]


def real_parameters(problem: Problem) -> list[str]:
    """The parameters that a gradient's values belong to, unless it names others."""
    return [each.name for each in problem.parameters if isinstance(each, Real)]


def derivative_names(problem: Problem) -> dict[str, str]:
    """Each derivative that a trial may record, in the order of the columns, and the output that it belongs to."""
    parameters = differentiable(problem)
    names = {derivative_name(output, each): output for output in problem.outputs for each in parameters}
    own = {*problem.outputs, *problem.derived, *problem.parameter_names}
    return {name: output for name, output in names.items() if name not in own}


def split_derivatives(problem: Problem, results: Mapping[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    """The results that are no derivatives, and those that are."""
    names = derivative_names(problem) if any(map(_DERIVATIVE.fullmatch, map(str, results))) else {}
    derivatives = {name: results[name] for name in names if name in results}
    return {name: value for name, value in results.items() if name not in derivatives}, derivatives


def finite_gradients(problem: Problem, derivatives: Mapping[str, float]) -> tuple[dict[str, float], list[str]]:
    """The derivatives of the outputs whose gradients are finite throughout, and the names of the other outputs."""
    owners = derivative_names(problem) if derivatives else {}
    broken = dict.fromkeys(owners[name] for name, value in derivatives.items() if not math.isfinite(value))
    return {name: float(value) for name, value in derivatives.items() if owners[name] not in broken}, list(broken)


def as_derivatives(problem: Problem, gradients: object) -> dict[str, Any]:
    """`{"drag": {"u": [...]}}` with an entry per derivative. A plain list has a value for each real parameter."""
    if not isinstance(gradients, Mapping):
        example = f"{{'{problem.outputs[0]}': {{'{problem.parameters[0].name}': 0.5}}}}" if problem.outputs else "{}"
        raise InputError(f"gradients are given by output and then by parameter, as {example}, not {brief(gradients)}.")
    derivatives: dict[str, Any] = {}
    for output, gradient in gradients.items():
        if output in problem.derived:
            raise InputError(f"{output} is derived, so its gradient is too. Give those of the outputs that it uses.")
        require_known([output], problem.outputs)
        if gradient is not None:
            values = _by_parameter(problem, output, gradient)
            derivatives |= {derivative_name(output, name): value for name, value in values.items()}
    return derivatives


def _by_parameter(problem: Problem, output: str, gradient: Any) -> dict[str, Any]:
    if not hasattr(gradient, "keys"):
        names, values = real_parameters(problem), _as_list(gradient)
        if len(values) != len(names):
            raise InputError(wrong_count(output, len(values), names))
        return dict(zip(names, values, strict=True))
    given = {
        name: _as_list(value) if name in problem.vectors and not hasattr(value, "keys") else value
        for name, value in dict(gradient).items()
    }
    elements = as_elements(problem, given)
    require_known(elements, differentiable(problem))
    return elements


def _as_list(values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    return list(values) if isinstance(values, list | tuple) else [values]


def wrong_count(output: str, count: int, parameters: Sequence[str]) -> str:
    """The message for a gradient that has not one value for each of its parameters."""
    names = ", ".join(parameters) if len(parameters) <= 4 else f"{parameters[0]} to {parameters[-1]}"
    found = "1 value" if count == 1 else f"{count} values"
    return f"the gradient of {output} has {found}, but needs {len(parameters)}: one for each of {names}."


def parse_derivatives(problem: Problem, words: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """The `NAME=VALUE` words that give no derivative, and each derivative's text. `d(f)/d(u)=1,2,3` gives several."""
    others, gradients = [], dict[str, dict[str, Any]]()
    matches = {}
    for word in words:
        if (match := _DERIVATIVE.match(word)) and match[0] not in problem.results:
            matches[word] = match
        else:
            others.append(word)
    texts = parse_assignments(matches, [match[0] for match in matches.values()])
    for match in matches.values():
        text = texts[match[0]]
        items = [item.strip() for item in text.strip().strip("[]").split(",")]
        gradients.setdefault(match[1], {})[match[2]] = items if match[2] in problem.vectors else text
    return others, as_derivatives(problem, gradients)

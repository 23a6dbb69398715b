"""The config's `search.noise`: one standard deviation for the objective, or an entry for each output."""

import math
from collections.abc import Mapping
from dataclasses import replace

from bocli.config.document import Document, KeyPath
from bocli.config.schema import ConfigFile
from bocli.errors import InputError, did_you_mean
from bocli.expressions.expression import Expression
from bocli.problem.problem import Problem

_PATH = ("search", "noise")


def error_bar_outputs(file: ConfigFile, document: Document) -> dict[KeyPath, Expression]:
    """The names that hold error bars, by path. In a config with no `outputs`, naming one here makes it an output."""
    entries = _entries(file, document).items()
    return {(*_PATH, name): Expression.of_name(each) for name, each in entries if isinstance(each, str)}


def with_noise(problem: Problem, file: ConfigFile, document: Document) -> Problem:
    """The problem with each output's noise. The entry of a vector, such as a case's output, is for each element."""
    _check_single_number(problem, file, document)
    noise: dict[str, float | str] = {}
    # An entry for one element wins over that for its vector.
    for name, entry in sorted(_entries(file, document).items(), key=lambda item: item[0] not in problem.vectors):
        with document.at(*_PATH, name):
            elements = _measured_elements(problem, name)
            sources = _measured_elements(problem, entry) if isinstance(entry, str) else (entry,)
            if len(sources) not in (1, len(elements)):
                raise InputError(f"{entry} has {len(sources)} values, but {name} has {len(elements)}.")
            if set(sources).intersection(elements):
                raise InputError(
                    f"{name} cannot be its own error bar. Name the output that holds it, or give a number."
                )
            noise.update(zip(elements, sources * len(elements), strict=False))
    return replace(problem, noise=noise) if noise else problem


def _check_single_number(problem: Problem, file: ConfigFile, document: Document) -> None:
    """Refuses one standard deviation for several objectives, which rarely share a unit."""
    noise = file.search and file.search.noise
    if isinstance(noise, float) and noise > 0 and len(problem.objectives) > 1:
        first, *rest = (each.name if each.name.isidentifier() else repr(each.name) for each in problem.objectives)
        example = ", ".join([f"{first}: {noise:g}", *(f"{name}: auto" for name in rest)])
        raise InputError(
            f"one noise of {noise:g} cannot stand for several objectives, since each has its own unit. "
            f"Give each its own, as in `noise: {{{example}}}`.",
            document.where(*_PATH),
        )


def _entries(file: ConfigFile, document: Document) -> dict[str, float | str]:
    """Each entry that is not `auto`, as a standard deviation or a name."""
    given = file.search and file.search.noise
    entries = {}
    for name, value in given.items() if isinstance(given, Mapping) else ():
        if str(value).lower() != "auto":
            with document.at(*_PATH, name):
                entries[name] = _entry(name, value)
    return entries


def _entry(name: str, value: object) -> float | str:
    complaint = f"the noise of {name} must be a standard deviation of 0 or more, an output's name, or auto"
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise InputError(f"{complaint}.")
    try:
        number = float(str(value))
    except ValueError:
        if not str(value)[:1].isidentifier():
            raise InputError(f"{complaint}, not '{value}'.") from None
        return str(value)
    if not 0 <= number < math.inf:
        raise InputError(f"{complaint}, not {number:g}.")
    return number


def _measured_elements(problem: Problem, name: str) -> tuple[str, ...]:
    elements = problem.vectors.get(name, (name,))
    known = [each for each in problem.results if each != "seconds"]
    if not set(elements).issubset(known):
        hint = did_you_mean(name, [*problem.declared_outputs, *known]) or f" They are: {', '.join(known[:20])}."
        raise InputError(f"'{name}' is not an output, or a value that is derived from outputs.{hint}")
    return elements

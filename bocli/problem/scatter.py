"""The scatter of a design's parameters, from `NAME=SD` words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bocli.errors import InputError
from bocli.problem.parameters import Choice, Real, Stepped, format_value
from bocli.problem.points import parse_elements
from bocli.problem.problem import Problem
from bocli.tables.cells import POINT, parse_number
from bocli.trial import Point

MOST_SIGMAS = 4
"""The scatter is cut off at this many standard deviations."""


@dataclass(frozen=True)
class Scatter:
    """A parameter's standard deviation: in its own units or, with `of_range`, as a share of its range.

    The range of a log parameter is that of its logarithm.
    """

    name: str
    sd: float
    of_range: bool = False

    def __str__(self) -> str:
        return f"{format_value(100 * self.sd)}% of its range" if self.of_range else format_value(self.sd)


def parse_scatters(problem: Problem, design: Point, words: Sequence[str]) -> list[Scatter]:
    """The scatter of each active parameter that has one. Raises InputError for one that cannot be used."""
    try:
        texts = parse_elements(problem, words, [each.name for each in problem.parameters])
    except InputError as error:
        raise InputError(f"--sd: {error.message}") from None
    inactive, scatters = problem.inactive(design), []
    for parameter in (each for each in problem.parameters if each.name in texts):
        if isinstance(parameter, Choice):
            raise InputError(f"--sd: {parameter.name} is a choice, and only a parameter with a range can scatter.")
        scatter = _scatter(parameter, texts[parameter.name])
        if scatter.sd and parameter.name not in inactive:
            _check_reach(parameter, float(design[parameter.name]), scatter)
            scatters.append(scatter)
    if not scatters:
        idle = [name for name in texts if name in inactive]
        why = f"{', '.join(idle)} is inactive in this design" if idle else "every standard deviation is 0"
        raise InputError(f"--sd: nothing scatters, since {why}.")
    return scatters


def _scatter(parameter: Real | Stepped, text: str) -> Scatter:
    of_range = text.strip().endswith("%")
    try:
        number = parse_number(text.strip().removesuffix("%"), POINT)
    except InputError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(
            f"--sd: '{text[:40]}' is no standard deviation for {parameter.name}. Give a number from 0 up, in its own "
            f"units, or a percentage of its range, as in {parameter.name}=2%."
        )
    return Scatter(parameter.name, number / 100 if of_range else number, of_range)


def _check_reach(parameter: Real | Stepped, value: float, scatter: Scatter) -> None:
    name = parameter.name
    if parameter.top == parameter.low:
        raise InputError(f"--sd: {name} has only one value in this study, so the model knows nothing of its effect.")
    if scatter.sd > (1 if scatter.of_range else parameter.top - parameter.low):
        raise InputError(f"--sd: the scatter of {name} is wider than its whole range, which is all the model knows.")
    if parameter.log and not scatter.of_range and value <= MOST_SIGMAS * scatter.sd:
        raise InputError(
            f"--sd: {name} has a log scale, and {format_value(value)} with this scatter would fall below 0. Give a "
            f"smaller one, or a percentage of its logarithmic range, as in {name}=2%."
        )

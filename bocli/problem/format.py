"""A placeholder's format, taken apart."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from bocli.problem.grid import Grid

_FORMAT = re.compile(
    r"(?P<align>.?[<>=^])?(?P<flags>[-+ ]?z?#?0?)(?P<width>\d*)(?P<grouping>[,_]?)(?:\.(?P<precision>\d+))?(?P<type>.?)"
)


@dataclass(frozen=True)
class Format:
    """`width` is 0 where the format has none. `padding` is the format for text, if all that it does is to pad.

    `grid` has the numbers that it writes without rounding, or is None if it rounds none.
    """

    width: int = 0
    padding: str = ""
    grid: Grid | None = None

    @classmethod
    def parse(cls, specification: str) -> Self:
        if not (match := _FORMAT.fullmatch(specification)):
            return cls()
        only_pads = not any(match.group("flags", "grouping", "precision", "type")) and "=" not in specification
        padding = f"{match['align'] or '>'}{match['width']}" if only_pads else ""
        precision = int(match["precision"]) if match["precision"] else None
        return cls(int(match["width"] or 0), padding, _grid(match["type"], precision))


def _grid(kind: str, precision: int | None) -> Grid | None:
    places = 6 if precision is None else precision
    match kind.lower():
        case "d" | "x" | "o" | "b":
            return Grid(decimals=0)
        case "f":
            return Grid(decimals=places)
        case "%":
            return Grid(decimals=places, scale=Fraction(100))
        case "e":
            return Grid(digits=places + 1)
        case "g" | "n":
            return Grid(digits=max(places, 1))
    return None if kind or precision is None else Grid(digits=max(precision, 1))

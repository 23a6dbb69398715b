"""The numbers that a format writes without rounding them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

_TEN = Fraction(10)


@dataclass(frozen=True)
class Grid:
    """The numbers that, times `scale`, have at most `decimals` decimal places and `digits` significant digits.

    None is no limit. Each method takes a float for the decimal number that it prints as.
    """

    decimals: int | None = None
    digits: int | None = None
    scale: Fraction = Fraction(1)

    def spacing(self, value: float) -> Fraction:
        """The distance between the numbers around a value. It is 0 at zero, if only `digits` are limited."""
        exponents = [] if self.decimals is None else [-self.decimals]
        if self.digits is not None and value:
            scaled = exact(value) * self.scale
            exponents.append((Decimal(scaled.numerator) / scaled.denominator).adjusted() - self.digits + 1)
        return _TEN ** max(exponents) / self.scale if exponents else Fraction(0)

    def nearest(self, value: float) -> float:
        return self._rounded(value, round)

    def at_least(self, value: float) -> float:
        return self._rounded(value, math.ceil)

    def at_most(self, value: float) -> float:
        return self._rounded(value, math.floor)

    def _rounded(self, value: float, to_whole: Callable[[Fraction], int]) -> float:
        spacing = self.spacing(value)
        return float(to_whole(exact(value) / spacing) * spacing) if spacing else 0.0

    def shared_with(self, other: "Grid") -> "Grid":
        """The numbers that are on both grids, which must have the same scale."""
        return Grid(_least(self.decimals, other.decimals), _least(self.digits, other.digits), self.scale)


def exact(value: float) -> Fraction:
    """The decimal number that a float prints as: 1/10 for 0.1."""
    return Fraction(str(value))


def _least(one: int | None, other: int | None) -> int | None:
    return min((each for each in (one, other) if each is not None), default=None)

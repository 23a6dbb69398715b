"""The values that parameters and outputs have, and their digits."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TypeGuard

Value = bool | int | float | str
Point = Mapping[str, Value]

# Fixed-width solver inputs silently cut a longer number.
SIGNIFICANT_DIGITS = 12


def is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def rounded(value: float) -> float:
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}") + 0.0  # adding zero turns -0.0 into 0.0


def rounded_within(value: float, low: float, high: float) -> float:
    """The nearest number of 12 significant digits that is within the bounds, which may have more digits."""
    result = rounded(value)
    if result < low:
        return float(Context(SIGNIFICANT_DIGITS, ROUND_CEILING).create_decimal(repr(low)))
    if result > high:
        return float(Context(SIGNIFICANT_DIGITS, ROUND_FLOOR).create_decimal(repr(high)))
    return result


def format_value(value: Value) -> str:
    """A value in its short form: `36` for 36.0, at most 12 significant digits, `true` and `false`."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value + 0.0:.{SIGNIFICANT_DIGITS}g}"
    return str(value)

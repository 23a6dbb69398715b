"""Naming the combination of some parameters that the data fix: a product of powers, or a sum."""

from collections.abc import Callable, Sequence

import numpy as np

from bocli.engine.arrays import Array
from bocli.wording import figure

_CONTOUR = 0.1  # the most that a value changes along a contour, as a share of itself and of its range
_BENEFIT = 4.0
_NEARLY_HALVES, _NEARLY_ONE = 0.12, 0.05


def combination(
    names: Sequence[str], values: Array, slopes: Array, flat: Array, residuals: Callable[[Array], Array]
) -> str:
    """The combination that has these `slopes` at these `values`, and does not change along the step `flat`.

    At one point a product and a sum agree, so the one is taken along whose contour the `residuals`, of rows of values,
    bend less. Small whole powers are unlikely to be chance, and get the benefit of the doubt.
    """
    if values.all():
        powers, shares = _rounded_powers(slopes * values), flat / values
        steps = np.outer([1, 0, -1], _CONTOUR * shares / max(np.abs(shares).max(), 1))
        as_product, as_sum = (
            np.linalg.norm([1, -2, 1] @ residuals(values * factors)) for factors in (np.exp(steps), 1 + steps)
        )
        if as_product < as_sum * (_BENEFIT if np.isin(np.abs(powers), (1, 2, 3)).all() else 1):
            return f"the product {_product(names, powers)}"
    return f"the sum {_sum(names, slopes / slopes[0])}"


def _rounded_powers(powers: Array) -> Array:
    """Scaled so that the least size is 1 and the first is positive. Those that are nearly whole or half are rounded."""
    powers = powers * np.sign(powers[0]) / np.abs(powers).min()
    halves = np.round(2 * powers) / 2
    return np.asarray(np.where(np.abs(halves / powers - 1) < _NEARLY_HALVES, halves, powers))


def _product(names: Sequence[str], powers: Array) -> str:
    text = ""
    for name, power in zip(names, powers.tolist(), strict=True):
        exponent = "" if abs(power) == 1 else f"**{figure(abs(power), 2)}"
        text += f" {'*' if power > 0 else '/'} {name}{exponent}"
    return text.removeprefix(" * ")


def _sum(names: Sequence[str], factors: Array) -> str:
    text = ""
    for name, factor in zip(names, factors.tolist(), strict=True):
        times = "" if abs(abs(factor) - 1) < _NEARLY_ONE else f"{figure(abs(factor), 2)} * "
        text += f" {'+' if factor > 0 else '-'} {times}{name}"
    return text.removeprefix(" + ")

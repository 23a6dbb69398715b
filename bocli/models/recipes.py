"""The kernels that a config can ask for."""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from bocli.models.arrays import Array
from bocli.models.kernel import Kernel, Weighted
from bocli.models.priors import Hyper
from bocli.models.stationary import (
    Periodic,
    SmoothAndRough,
    Stationary,
    exponential,
    length_scales,
    matern32,
    matern52,
    rbf,
)
from bocli.models.trends import Additive, Linear, Quadratic

_PROFILES = {"matern52": matern52, "matern32": matern32, "rbf": rbf, "exponential": exponential}


def named_kernel(formula: Sequence[Sequence[str]], groups: Array, parameters: int) -> Kernel:
    """A sum of products of textbook kernels; each term after the first has a weight."""
    first, *others = (reduce(operator.mul, (_named(name, groups, parameters) for name in term)) for term in formula)
    weighted = (Weighted(_weight("*".join(term), 1.0), k) for term, k in zip(formula[1:], others, strict=True))
    return sum(weighted, start=first)


def automatic_kernel(groups: Array, parameters: int, trend_first: bool = False) -> Kernel:
    """With `trend_first` the fit starts from a dominant quadratic, a peak of the likelihood that it can miss."""
    length = _typical_length(parameters)
    local = SmoothAndRough(groups, length_scales("rbf", groups, length, start=2 * length if trend_first else None))
    trend = Weighted(_weight("quadratic", 1 / np.e, start=20.0 if trend_first else None), Quadratic())
    return local + trend + Weighted(_weight("additive", 1 / np.e), Additive())


def _named(name: str, groups: Array, parameters: int) -> Kernel:
    if name in _PROFILES:
        return Stationary(_PROFILES[name], groups, length_scales(name, groups, _typical_length(parameters)))
    return Periodic(groups) if name == "periodic" else Linear(groups)


def _typical_length(parameters: int) -> float:
    """Distances in the cube grow as √d."""
    return float(0.35 * np.sqrt(parameters))


def _weight(name: str, median: float, start: float | None = None) -> Hyper:
    return Hyper(f"{name} weight", median, 9.0, 1e-6, 1e5, start=start)

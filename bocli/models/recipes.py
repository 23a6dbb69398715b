"""The kernels that a config can ask for."""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from bocli.models.arrays import Array
from bocli.models.kernel import Kernel, Weighted
from bocli.models.priors import Hyper
from bocli.models.stationary import Periodic, Stationary, exponential, matern32, matern52, rbf
from bocli.models.trends import Additive, Linear, Quadratic

_PROFILES = {"matern52": matern52, "matern32": matern32, "rbf": rbf, "exponential": exponential}


def kernel_for(formula: Sequence[Sequence[str]] | None, owners: Array, ard: bool = True) -> Kernel:
    """A sum of products of named kernels, or the default for None. `owners` is each column's parameter."""
    groups = owners if ard else np.zeros_like(owners)
    length = 0.35 * np.sqrt(owners.max() + 1)  # distances in the cube grow as √d
    if formula is None:
        return _automatic(groups, length)
    first, *others = (reduce(operator.mul, (_named(name, groups, length) for name in term)) for term in formula)
    weighted = (Weighted(_weight("*".join(term), 1.0), k) for term, k in zip(formula[1:], others, strict=True))
    return sum(weighted, start=first)


def _named(name: str, groups: Array, length: float) -> Kernel:
    if name in _PROFILES:
        return Stationary(_PROFILES[name], groups, length)
    return Periodic(groups) if name == "periodic" else Linear(groups)


def _weight(name: str, median: float) -> Hyper:
    return Hyper(f"{name} weight", median, 9.0, 1e-6, 1e5)


def _automatic(groups: Array, length: float) -> Kernel:
    trend = Weighted(_weight("quadratic", 1 / np.e), Quadratic())
    additive = Weighted(_weight("additive", 1 / np.e), Additive())
    return Stationary(matern52, groups, length) + trend + additive

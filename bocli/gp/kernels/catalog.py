"""The kernels that models are built with: the named ones, the default one, and that of the crash classifier."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from bocli.arrays import Array
from bocli.gp.kernels.base import Kernel, Weighted
from bocli.gp.kernels.inputs import InputWarping, Scales
from bocli.gp.kernels.metric import SharedMetric
from bocli.gp.kernels.stationary import (
    Periodic,
    SmoothAndRough,
    Stationary,
    exponential,
    length_scales,
    matern32,
    matern52,
    rbf,
)
from bocli.gp.kernels.trends import Additive, Linear, Quadratic
from bocli.gp.priors import Hyperparameter, Kind

_PROFILES = {"matern52": matern52, "matern32": matern32, "rbf": rbf, "exponential": exponential}
_BOWL = Hyperparameter("bowl weight", 3.0, 9.0, 1e-6, 1e7)


def named_kernel(formula: Sequence[Sequence[str]], groups: Array, parameters: int) -> Kernel:
    """A sum of products of textbook kernels; each term after the first has a weight."""
    products = [reduce(operator.mul, (_named(name, groups, parameters) for name in term)) for term in formula]
    kernel = products[0]
    for term, product in zip(formula[1:], products[1:], strict=True):
        kernel += Weighted(_weight("*".join(term), 1.0), product)
    return kernel


def automatic_kernel(groups: Array, parameters: int, scales: Scales | None = None) -> Kernel:
    """The default kernel: a smooth and a rough term, a quadratic trend, and an additive term.

    With `scales`, the first three take warped inputs.
    """
    local = SmoothAndRough(groups, length_scales("rbf", groups, _typical_length(parameters)))
    joint = local + Weighted(_weight("quadratic", 1 / np.e), Quadratic())
    if scales:
        joint = InputWarping(joint, scales, np.full(len(groups), 0.5))
    return joint + Weighted(_weight("additive", 1 / np.e), Additive())


def metric_kernel(groups: Array, parameters: int, *, trend_first: bool, shear: bool) -> Kernel:
    """The kernel of the global moves. Its length scales keep close together, since few valleys follow the axes.

    With `trend_first` a fit starts from dominant quadratics, a mode of the likelihood that it could otherwise miss.
    """
    length = _typical_length(parameters)
    scales = replace(length_scales("rbf", groups, length, start=2 * length if trend_first else None), spread=0.12)
    trend = _weight("quadratic", 1 / np.e, start=20.0 if trend_first else None)
    bowl = replace(_BOWL, start=100.0 if trend_first else None)
    joint = SharedMetric(SmoothAndRough(groups, scales), trend, bowl, shear)
    return joint + Weighted(_weight("additive", 1 / np.e), Additive())


def local_kernel(groups: Array, parameters: int, scales: Scales, centre: Array, width: float) -> Kernel:
    """The kernel of a local model, on powers of the parameters in a window. Few trials need narrow priors."""
    lengths = replace(length_scales("rbf", groups, _typical_length(parameters)), spread=0.12, variance=0.5)
    trend, bowl = (replace(each, variance=2.0) for each in (_weight("quadratic", 1 / np.e), _BOWL))
    return InputWarping(SharedMetric(SmoothAndRough(groups, lengths), trend, bowl, False), scales, centre, width)


def crash_kernel(groups: Array, parameters: int) -> Kernel:
    """The classifier's kernel. Its priors are narrow, or a few crashes would be blamed on one parameter by chance."""
    scales = Hyperparameter(
        "length scale", 0.5 * np.sqrt(parameters), 0.5, 0.02, 100.0, size=parameters, kind=Kind.LENGTH
    )
    return Stationary(matern52, groups, scales) + Weighted(
        Hyperparameter("quadratic weight", 0.5, 1.0, 1e-3, 100.0), Quadratic()
    )


def _named(name: str, groups: Array, parameters: int) -> Kernel:
    if name in _PROFILES:
        return Stationary(_PROFILES[name], groups, length_scales(name, groups, _typical_length(parameters)))
    return Periodic(groups) if name == "periodic" else Linear(groups)


def _typical_length(parameters: int) -> float:
    """The prior median of a length scale. It grows as √d, as distances in the unit cube do."""
    return float(0.35 * np.sqrt(parameters))


def _weight(name: str, median: float, start: float | None = None) -> Hyperparameter:
    return Hyperparameter(f"{name} weight", median, 9.0, 1e-6, 1e5, start=start)

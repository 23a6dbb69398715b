"""Sobol indices: the shares of a model's variance that each parameter accounts for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bocli.arrays import Array, one_thread
from bocli.surrogate.model import Model

_EVALUATIONS, _KERNEL_VALUES = 50_000, 15_000_000
_LEAST_SAMPLES = 256


@dataclass(frozen=True)
class Importance:
    """A parameter's Sobol indices. `alone` is the first-order index, and `total` adds its interactions."""

    parameter: str
    alone: float
    total: float


def importances(model: Model) -> list[Importance]:
    """The indices over the whole box, with each parameter uniform on its own scale."""
    from scipy.stats import qmc  # importing it takes longer than `status` otherwise does

    space = model.dataset.space
    uniform = qmc.Sobol(2 * len(space.axes), rng=0).random(sample_size(model, len(space.axes)))
    first, second = map(space.spread, np.hsplit(uniform, 2))
    return importances_over(model, first, second, {axis.name: where for axis, where in space.columns})


def sample_size(model: Model, parameters: int) -> int:
    """How many points each of the two samples can have, as a power of 2."""
    work = sum(len(fit.rows) + 2 * len(fit.outputs) for fit in model.fits)
    evaluations = min(_EVALUATIONS, _KERNEL_VALUES / (work or 1))
    return max(2 ** int(math.log2(evaluations / (parameters + 2))), _LEAST_SAMPLES)


def importances_over(model: Model, first: Array, second: Array, columns: Mapping[str, slice]) -> list[Importance]:
    """The indices of the median prediction, largest first, from two independent samples of encoded points.

    `columns` are those of each parameter that varies. A formula counts as its median where it has no value.
    """
    from scipy.stats import sobol_indices

    mixed = np.tile(first, (len(columns), 1, 1))
    for points, where in zip(mixed, columns.values(), strict=True):
        points[:, where] = second[:, where]
    with one_thread():
        values = np.array([model.median(model.dataset.space.canonical(u)) for u in (first, second, *mixed)])
    known = values[np.isfinite(values)]
    if not len(known) or np.ptp(known) <= 1e-13 * np.abs(known).max():
        return [Importance(name, 0.0, 0.0) for name in columns]
    # The output is given twice, since SciPy fails on a problem with one input and one output.
    scaled = np.where(np.isfinite(values), (values - np.median(known)) / np.ptp(known), 0.0)[:, None].repeat(2, axis=1)
    indices = sobol_indices(func={"f_A": scaled[0], "f_B": scaled[1], "f_AB": scaled[2:]}, n=len(first))
    totals = indices.total_order.reshape(2, -1)[0].clip(0, 1)
    alone = indices.first_order.reshape(2, -1)[0].clip(0, totals)
    return sorted(map(Importance, columns, alone.tolist(), totals.tolist()), key=lambda each: -each.total)

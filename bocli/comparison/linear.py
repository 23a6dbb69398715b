"""Linear smoothers: least squares and ridge regression on any basis, and kernel ridge regression.

Each fit is linear in y, as ŷ = H y. So the leave-one-out error of observation i is (y_i − ŷ_i) / (1 − H_ii).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.spatial.distance import cdist

from bocli.arrays import Array

_RANK_TOLERANCE = 1e-10
_LEAST_FREEDOM = 1e-7

Monomial = tuple[int, ...]
"""The columns to multiply: (0, 0, 2) is x₀² x₂."""


def monomials(columns: int, degree: int, interactions: bool = True) -> list[Monomial]:
    """The monomials of degree 1 to `degree`. Without `interactions`, each is a power of one column."""
    degrees = range(1, degree + 1)
    if not interactions:
        return [(column,) * power for power in degrees for column in range(columns)]
    return [term for power in degrees for term in combinations_with_replacement(range(columns), power)]


def expand(x: Array, terms: Sequence[Monomial]) -> Array:
    """The value of each monomial at each point, as (points, terms)."""
    return np.column_stack([x[:, term].prod(axis=1) for term in terms])


@dataclass(frozen=True)
class Smoother:
    """A fitted smoother. `errors` are the leave-one-out errors, and `freedom` is 1 − H_ii."""

    penalty: float
    weights: Array
    errors: Array
    freedom: Array

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self.errors**2)))

    def deviation(self, leverage: Array) -> Array:
        """The predictive deviation s √(1 + h) at leverage h, with s² estimated from var(e_i) = s² / (1 − H_ii)."""
        return np.asarray(np.sqrt(np.mean(self.errors**2 * self.freedom) * (1 + leverage)))


@dataclass(frozen=True)
class Ridge(Smoother):
    """The fit that minimizes |y − intercept − X w|² + penalty |w|².

    `whitener` is a matrix W with W Wᵀ = (XᵀX + penalty · I)⁻¹.
    """

    intercept: float
    centre: Array
    whitener: Array

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean, and the deviation of a new observation from it."""
        leverage = 1 / len(self.errors) + (((x - self.centre) @ self.whitener) ** 2).sum(axis=1)
        return self.intercept + x @ self.weights, self.deviation(leverage)


def ridges(x: Array, y: Array, penalties: Sequence[float]) -> Iterator[Ridge]:
    """A fit per penalty, from one SVD. A penalty of 0 is least squares, of least norm where that is not unique."""
    centre, level = x.mean(axis=0), y.mean()
    left, values, right = _svd(x - centre)
    projected = left.T @ (y - level)
    for penalty in penalties:
        shrink = values**2 / (values**2 + penalty)
        weights = right.T @ (shrink * projected / values)
        freedom = 1 - 1 / len(y) - left**2 @ shrink
        errors = (y - level - left @ (shrink * projected)) / np.maximum(freedom, _LEAST_FREEDOM)
        # A point that alone decides a weight, such as the only trial of a choice, makes the formula 0 / 0.
        for row in np.flatnonzero(freedom < _LEAST_FREEDOM).tolist():
            errors[row] = _refitted_error(x, y, penalty, row)
        whitener = right.T / np.sqrt(values**2 + penalty)
        yield Ridge(penalty, weights, errors, freedom.clip(0), level - centre @ weights, centre, whitener)


def least_squares(x: Array, y: Array) -> Ridge:
    return next(ridges(x, y, [0.0]))


def _svd(x: Array) -> tuple[Array, Array, Array]:
    left, values, right = np.linalg.svd(x, full_matrices=False)
    kept = values > _RANK_TOLERANCE * max(values[0], 1.0)
    return left[:, kept], values[kept], right[kept]


def _refitted_error(x: Array, y: Array, penalty: float, row: int) -> float:
    """One row's leave-one-out error, by fitting again without it."""
    others, targets = np.delete(x, row, axis=0), np.delete(y, row)
    left, values, right = _svd(others - others.mean(axis=0))
    weights = right.T @ (values / (values**2 + penalty) * (left.T @ (targets - targets.mean())))
    return float(y[row] - targets.mean() - (x[row] - others.mean(axis=0)) @ weights)


@dataclass(frozen=True)
class KernelRidge(Smoother):
    """The fit f(u) = k(u, X) (K + penalty · I)⁻¹ y, with k = exp(−|u − x|² / 2ℓ²).

    `whitener` is a matrix W with W Wᵀ = (K + penalty · I)⁻¹.
    """

    length: float
    x: Array
    whitener: Array

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean, and the deviation of a new observation from it."""
        k = _gaussian(x, self.x, self.length)
        leverage = (1 - ((k @ self.whitener) ** 2).sum(axis=1)).clip(0) / self.penalty
        return k @ self.weights, self.deviation(leverage)


def kernel_ridges(x: Array, y: Array, length: float, penalties: Sequence[float]) -> Iterator[KernelRidge]:
    """A fit per penalty, from one eigendecomposition. It has no intercept, so y should be centred."""
    values, vectors = np.linalg.eigh(_gaussian(x, x, length))
    for penalty in penalties:
        whitener = vectors / np.sqrt(values.clip(0) + penalty)
        weights, precision = whitener @ (whitener.T @ y), (whitener**2).sum(axis=1)
        yield KernelRidge(penalty, weights, weights / precision, penalty * precision, length, x, whitener)


def _gaussian(u: Array, x: Array, length: float) -> Array:
    return np.asarray(np.exp(np.maximum(-0.5 * cdist(u, x, "sqeuclidean") / length**2, -200)))

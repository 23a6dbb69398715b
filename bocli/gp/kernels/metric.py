"""The kernel of the search, whose terms share one fitted metric that need not follow the axes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bocli.arrays import Array, Pullback
from bocli.gp.kernels.base import Differentiable, Kernel
from bocli.gp.kernels.stationary import SmoothAndRough
from bocli.gp.priors import Hyperparameter

MOST_SHEARED_COLUMNS = 10
"""With more columns the metric stays diagonal: a hundred trials say nothing of so many shears."""


class _Metric(NamedTuple):
    """M, the inverse length scale of each of its columns, and the factor 4 / |M|² on inner products."""

    matrix: Array
    rates: Array
    normalizer: float


class SharedMetric(Kernel):
    """A stationary kernel, a quadratic trend and a bowl, all of v = (u − ½) M, with M = (I + S) diag(1 / ℓ).

    With ⟨v, v'⟩ = 4 v·v' / |M|², the trend is w₁ (1 + ⟨v, v'⟩)² and the bowl is w₂ (⟨v, v⟩ ⟨v', v'⟩ + 2 ⟨v, v'⟩ / d).
    The bowl is the covariance of c |v − v₀|² for a random c and v₀, so that d + 2 trials place its bottom, where a
    general quadratic takes d² / 2.

    The shear S has a zero diagonal, and turns the length scales towards a valley. Its entries are the last of theta,
    as they are, with no logarithm. Their prior variance falls as 1 / d³, since a wider one fits the trials by chance.
    """

    def __init__(self, stationary: SmoothAndRough, trend: Hyperparameter, bowl: Hyperparameter, shear: bool) -> None:
        self._stationary, self._groups = stationary, stationary.groups
        columns = len(self._groups)
        self._scales, self._split = stationary.hyperparameters[0].size, stationary.size
        self._sheared = ~np.eye(columns, dtype=bool) & (shear and columns <= MOST_SHEARED_COLUMNS)
        self._tilt = 2 / columns
        entry = Hyperparameter("shear", 1.0, 4 / columns**3, np.exp(-5), np.exp(5))
        self.hyperparameters = (*stationary.hyperparameters, trend, bowl, *[entry] * int(self._sheared.sum()))

    def _unpack(self, theta: Array) -> tuple[_Metric, Array, float, float]:
        """The metric, the stationary kernel's theta, and the weights of the trend and the bowl."""
        shear = np.eye(len(self._groups))
        shear[self._sheared] = theta[self._split + 2 :]
        rates = np.exp(-theta[: self._scales])[self._groups]
        matrix = shear * rates
        trend, bowl = np.exp(theta[self._split : self._split + 2])
        return _Metric(matrix, rates, float(4 / np.vdot(matrix, matrix))), theta[: self._split], trend, bowl

    def gram(self, x: Array) -> Differentiable:
        def at(theta: Array) -> tuple[Array, Pullback]:
            values, pullback = self.movable_gram(theta, x)
            return values, lambda weights: pullback(weights)[0]

        return at

    def movable_gram(self, theta: Array, x: Array) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        centred = x - 0.5
        (matrix, rates, normalizer), inner, trend_weight, bowl_weight = self._unpack(theta)
        v = centred @ matrix
        stationary, slope, to_shape = self._stationary.shape(cdist(v, v, "sqeuclidean"), inner)
        products = normalizer * (v @ v.T)
        norms, root = products.diagonal(), 1 + products
        trend, bowl = trend_weight * root * root, bowl_weight * (norms[:, None] * norms + self._tilt * products)

        def pullback(weights: Array) -> tuple[Array, Array]:
            on_distances = weights * slope
            on_products = weights * (2 * trend_weight * root + bowl_weight * self._tilt)
            on_products.flat[:: len(v) + 1] += 2 * bowl_weight * (weights @ norms)
            on_v = 4 * v * on_distances.sum(axis=1)[:, None] + (2 * normalizer * on_products - 4 * on_distances) @ v
            on_matrix = centred.T @ on_v - 0.5 * normalizer * np.vdot(on_products, products) * matrix
            by_scales = -np.bincount(self._groups, (on_matrix * matrix).sum(axis=0))
            by_weights = [np.vdot(weights, trend), np.vdot(weights, bowl)]
            by_shears = (on_matrix * rates)[self._sheared]
            return np.concatenate([by_scales, to_shape(weights), by_weights, by_shears]), on_v @ matrix.T

        return stationary + trend + bowl, pullback

    def cross(self, theta: Array, x: Array) -> Differentiable:
        (matrix, _, normalizer), inner, trend_weight, bowl_weight = self._unpack(theta)
        z = (x - 0.5) @ matrix
        heights = bowl_weight * normalizer**2 * (z * z).sum(axis=1)

        def at(u: Array) -> tuple[Array, Pullback]:
            v = (u - 0.5) @ matrix
            stationary, slope, _ = self._stationary.shape(cdist(v, z, "sqeuclidean"), inner)
            products = normalizer * (v @ z.T)
            root = 1 + products
            bowl = (v * v).sum(axis=1)[:, None] * heights + bowl_weight * self._tilt * products

            def pullback(weights: Array) -> Array:
                on_distances = weights * slope
                on_products = weights * (2 * trend_weight * root + bowl_weight * self._tilt)
                on_v = 2 * v * (on_distances.sum(axis=1) + weights @ heights)[:, None]
                return np.asarray((on_v + (normalizer * on_products - 2 * on_distances) @ z) @ matrix.T)

            return stationary + trend_weight * root * root + bowl, pullback

        return at

    def diagonal(self, theta: Array, u: Array) -> tuple[Array, Array]:
        (matrix, _, normalizer), inner, trend_weight, bowl_weight = self._unpack(theta)
        v = (u - 0.5) @ matrix
        norms = normalizer * (v * v).sum(axis=1)
        values = trend_weight * (1 + norms) ** 2 + bowl_weight * norms * (norms + self._tilt)
        by_norm = 2 * trend_weight * (1 + norms) + bowl_weight * (2 * norms + self._tilt)
        return self._stationary.diagonal(inner, u)[0] + values, 2 * normalizer * by_norm[:, None] * (v @ matrix.T)

"""The kernel of the default search, whose terms share one fitted metric that need not follow the axes."""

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
        centred = x - 0.5

        def at(theta: Array) -> tuple[Array, Pullback]:
            (matrix, rates, normalizer), inner, trend_weight, bowl_weight = self._unpack(theta)
            v = centred @ matrix
            stationary, slope, to_shape = self._stationary.shape(cdist(v, v, "sqeuclidean"), inner)
            products = normalizer * (v @ v.T)
            norms, root = products.diagonal(), 1 + products
            trend, bowl = trend_weight * root * root, bowl_weight * (norms[:, None] * norms + self._tilt * products)

            def pullback(weights: Array) -> Array:
                on_distances = weights * slope
                on_products = weights * (2 * trend_weight * root + bowl_weight * self._tilt)
                on_products.flat[:: len(v) + 1] += 2 * bowl_weight * (weights @ norms)
                on_v = 4 * v * on_distances.sum(axis=1)[:, None] + (2 * normalizer * on_products - 4 * on_distances) @ v
                on_matrix = centred.T @ on_v - 0.5 * normalizer * np.vdot(on_products, products) * matrix
                by_scales = -np.bincount(self._groups, (on_matrix * matrix).sum(axis=0))
                by_weights = [np.vdot(weights, trend), np.vdot(weights, bowl)]
                return np.concatenate([by_scales, to_shape(weights), by_weights, (on_matrix * rates)[self._sheared]])

            return stationary + trend + bowl, pullback

        return at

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


class Polynomial(Kernel):
    """A stationary kernel plus w₁ v·v' + w₂ (v·v')² + w₃ v²·v'², all of v = (u − ½) / ℓ."""

    def __init__(self, stationary) -> None:
        self._stationary, self._groups = stationary, stationary.groups
        weights = [Hyperparameter("w", median, 9.0, 1e-5, 1e5) for median in (1.0, 1 / np.e, 1 / np.e)]
        self.hyperparameters = (*stationary.hyperparameters, *weights)

    def _between(self, theta, v, z):
        linear, quadratic, additive = np.exp(theta[-3:])
        stationary, slope, to_shape = self._stationary.shape(cdist(v, z, "sqeuclidean"), theta[:-3])
        products = v @ z.T
        terms = linear * products, quadratic * products * products, additive * (v * v) @ (z * z).T

        def to_v(weights):
            on_distances = 2 * weights * slope
            on_products = weights * (linear + 2 * quadratic * products)
            return (
                v * (on_distances.sum(axis=1)[:, None] + 2 * additive * weights @ (z * z))
                + (on_products - on_distances) @ z
            )

        return (
            stationary + sum(terms),
            to_v,
            lambda weights: np.r_[to_shape(weights), [np.vdot(weights, each) for each in terms]],
        )

    def gram(self, x):
        def at(theta):
            v = (x - 0.5) * np.exp(-theta)[self._groups]
            values, to_v, to_rest = self._between(theta, v, v)
            return values, lambda weights: np.concatenate(
                [-2 * np.bincount(self._groups, (to_v(weights) * v).sum(axis=0)), to_rest(weights)]
            )

        return at

    def cross(self, theta, x):
        rates = np.exp(-theta)[self._groups]
        z = (x - 0.5) * rates

        def at(u):
            values, to_v, _ = self._between(theta, (u - 0.5) * rates, z)
            return values, lambda weights: to_v(weights) * rates

        return at

    def diagonal(self, theta, u):
        rates, (linear, quadratic, additive) = np.exp(-theta)[self._groups], np.exp(theta[-3:])
        v = (u - 0.5) * rates
        norms = (v * v).sum(axis=1)
        values = (
            self._stationary.diagonal(theta[:-3], u)[0]
            + norms * (linear + quadratic * norms)
            + additive * (v**4).sum(axis=1)
        )
        return values, rates * v * (2 * linear + 4 * quadratic * norms[:, None] + 4 * additive * v * v)

"""Predictions of a gradient-enhanced process, on its latent scale.

With an explicit trend, the formulas are those of Rasmussen and Williams, Gaussian Processes for Machine Learning
(2006), section 2.7.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from bocli.arrays import Array, Pullback, in_blocks
from bocli.gp.gradients.kernel import rational_quadratic
from bocli.gp.gradients.process import GradientProcess, Solution
from bocli.gp.gradients.system import Stacked
from bocli.gp.kernels.base import Differentiable
from bocli.gp.linalg import solve_lower
from bocli.gp.posterior import EXACT, LEAST_VARIANCE, Moments, Posterior


@dataclass(frozen=True)
class GradientPosterior(Posterior):
    """The posterior of one output, at one θ."""

    process: GradientProcess
    solution: Solution

    @classmethod
    def of(cls, process: GradientProcess, theta: Array) -> Self:
        solution = process.solve(theta)
        z, noise = solution.warp.forward(process.data.y[:, None]), max(solution.noise, EXACT)
        return cls(solution.warp, z, np.array([solution.scale]), noise, process, solution)

    @cached_property
    def _to_kernel(self) -> Array:
        """The map from offsets to the kernel's coordinates, in which the columns with derivatives come first."""
        columns, d = self.process.data.columns, len(self.process.to_kernel)
        matrix = np.zeros((len(columns), len(columns)))
        matrix[columns, :d] = self.process.to_kernel
        matrix[~columns, d:] = np.sqrt(self.solution.system.other_weight) * np.eye(len(columns) - d)
        return matrix

    def _placed(self, u: Array) -> Array:
        return np.asarray((u - self.process.frame.origin) @ self._to_kernel)

    @cached_property
    def _sites(self) -> Array:
        return self._placed(self.process.data.x)

    def _cross(self, u: Array) -> tuple[Stacked, Callable[[Stacked], Array]]:
        """The prior covariances of the observations with the values at u, and their pullback to u."""
        (m, d), points, sites = self.process.data.gradients.shape, self._placed(u), self._sites
        kernel = rational_quadratic(cdist(sites, points, "sqeuclidean"), self.solution.system.length)
        offsets = points.T[:d] - sites[:m, :d, None]

        def pullback(weights: Stacked) -> Array:
            radial = 2 * kernel.first * weights.values
            radial[:m] -= 4 * kernel.second[:m] * (offsets * weights.gradients).sum(axis=1)
            gradient = radial.sum(axis=0)[:, None] * points - radial.T @ sites
            gradient[:, :d] -= 2 * np.einsum("mq,mdq->qd", kernel.first[:m], weights.gradients)
            return np.asarray(gradient @ self._to_kernel.T)

        return Stacked(kernel.value, -2 * kernel.first[:m, None] * offsets), pullback

    def _basis(self, u: Array) -> tuple[Array, Pullback]:
        """The scaled basis functions as (functions, q), and their pullback to u."""
        frame, columns, scales = self.process.frame, self.process.data.columns, self.solution.trend_scales
        values, pull = self.process.trend.at((u - frame.origin)[:, columns] / frame.extent)

        def pullback(weights: Array) -> Array:
            gradient = np.zeros(u.shape)
            gradient[:, columns] = pull(weights.T * scales) / frame.extent
            return gradient

        return (values * scales).T, pullback

    def _projected(self, u: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        """h = W k and e = C⁻¹ (φ − Fᵀ h), with their pullback. The posterior covariance is k(u, u) − hᵀh + eᵀe."""
        solution, (cross, pull_cross), (basis, pull_basis) = self.solution, self._cross(u), self._basis(u)
        h = solution.system.whiten(cross)

        def pullback(on_h: Array, on_e: Array) -> Array:
            on_basis = solve_lower(solution.trend_factor, on_e, transposed=True)
            on_cross = solution.system.transposed(on_h - solution.basis @ on_basis)
            return np.asarray(pull_cross(on_cross) + pull_basis(on_basis))

        return h, solve_lower(solution.trend_factor, basis - solution.basis.T @ h), pullback

    @cached_property
    def _weights(self) -> Stacked:
        return self.solution.system.transposed(self.solution.residual[:, None])

    def _mean_with_gradient(self, u: Array) -> tuple[Array, Array]:
        """μ at each point and its gradient, without the cost of the variance."""
        (cross, pull_cross), (basis, pull_basis) = self._cross(u), self._basis(u)
        weights, coefficients = self._weights, self.solution.coefficients
        by_kernel = weights.values[:, 0] @ cross.values + np.tensordot(weights.gradients[:, :, 0], cross.gradients)
        gradient = pull_cross(weights) + pull_basis(np.tile(coefficients[:, None], len(u)))
        return self.z.min() + by_kernel + coefficients @ basis, gradient

    def means(self, u: Array) -> Array:
        return np.concatenate([self._mean_with_gradient(block)[0] for block in in_blocks(u)])[:, None]

    def unscaled(self, u: Array) -> Moments:
        (mean, slope), (h, e, pull) = self._mean_with_gradient(u), self._projected(u)

        def pullback(on_mean: Array, on_variance: Array) -> Array:
            through_variance = pull(-2 * on_variance * h, 2 * on_variance * e) if on_variance.any() else 0.0
            return np.asarray(on_mean * slope + through_variance)

        return mean[:, None], 1 - (h * h).sum(axis=0) + (e * e).sum(axis=0), pullback

    def covariance_with(self, others: Array) -> Differentiable:
        (their_h, their_e, _), theirs = self._projected(others), self._placed(others)

        def at(u: Array) -> tuple[Array, Pullback]:
            (h, e, pull), points = self._projected(u), self._placed(u)
            prior = rational_quadratic(cdist(points, theirs, "sqeuclidean"), self.solution.system.length)

            def pullback(weights: Array) -> Array:
                radial = 2 * prior.first * weights
                direct = (radial.sum(axis=1, keepdims=True) * points - radial @ theirs) @ self._to_kernel.T
                return np.asarray(direct + pull(-their_h @ weights.T, their_e @ weights.T))

            return prior.value - h.T @ their_h + e.T @ their_e, pullback

        return at

    def leave_one_out(self) -> tuple[Array, Array]:
        """A trial's gradient is left out with its value."""
        solution, n, (m, d) = self.solution, len(self.z), self.process.data.gradients.shape
        means, deviations = self.z.copy(), np.empty((n, 1))
        for row in range(n):
            size = d + 1 if row < m else 1
            picked = Stacked(np.zeros((n, size)), np.zeros((m, d, size)))
            picked.values[row, 0] = 1
            if row < m:
                picked.gradients[row, :, 1:] = np.eye(d)
            h = solution.system.whiten(picked)
            e = solve_lower(solution.trend_factor, solution.basis.T @ h)
            covariance = np.linalg.pinv(h.T @ h - e.T @ e, hermitian=True)[0]
            means[row] -= covariance @ (h.T @ solution.residual)
            deviations[row] = np.sqrt(self.scale * max(covariance[0], LEAST_VARIANCE))
        return means, deviations

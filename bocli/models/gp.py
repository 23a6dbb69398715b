"""The marginal likelihood of a warped Gaussian process, as a function of its hyperparameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bocli.models.arrays import Array, cholesky, inverse_from, solve_lower
from bocli.models.kernel import Differentiable, Kernel
from bocli.models.posterior import EXACT, Covariance, Posterior
from bocli.models.priors import Hyper, Prior
from bocli.models.warp import LogitWarp, Warp


@dataclass(frozen=True)
class _Profile:
    """The constant mean and the scale that suit the rest best; `residual` is L⁻¹(z − mean)."""

    mean: float
    scale: float
    residual: Array
    log_likelihood: float


class GaussianProcess:
    """warp(y) ~ N(mean, scale · (K + noise · I)), with theta = (kernel's, log noise, warp's).

    The mean and the scale are profiled out in closed form. A known noise `deviation`, in the units of y, ties the
    scale to the noise ratio instead; under a warp it holds at the lowest y, where it matters most.
    """

    def __init__(self, kernel: Kernel, x: Array, y: Array, warped: bool, deviation: float | None = None) -> None:
        self.kernel, self.x, self.y, self._deviation = kernel, x, y, deviation
        distinct = len(np.unique(y))
        self.constant = distinct == 1
        self._warp = LogitWarp.over(y) if warped and distinct > 3 else Warp.over(y)
        self._lowest, self._split = int(y.argmin()), kernel.size
        self.prior = Prior([*kernel.hypers, self._noise_hyper(), *self._warp.hypers(y)])

    def _noise_hyper(self) -> Hyper:
        if self._deviation is None:
            # Most solvers are deterministic. The search starts higher, where the likelihood still has a slope.
            return Hyper("noise", 1e-6, 25.0, EXACT, 1e3, start=1e-6 if self.constant else 1e-3)
        if self._deviation == 0:
            return Hyper("noise", EXACT, 25.0, EXACT, 1e-8)
        ratio = float(np.clip(3 * self._deviation / self._warp.span, 1e-5, 10)) ** 2
        return Hyper("noise", ratio, 25.0, EXACT, 1e3)

    @cached_property
    def _gram(self) -> Differentiable:
        return self.kernel.gram(self.x)

    def _unpack(self, theta: Array) -> tuple[Array, float, Warp]:
        return theta[: self._split], float(np.exp(theta[self._split])), self._warp.at(theta[self._split + 1 :])

    def _profile(self, factor: Array, noise: float, warp: Warp) -> _Profile:
        n, log_slopes = len(self.y), warp.log_slope(self.y)
        ones, z = solve_lower(factor, np.array([np.ones(n), warp.forward(self.y)]).T).T
        mean = ones @ z / (ones @ ones)
        residual = z - mean * ones
        misfit = residual @ residual
        if self._deviation:
            scale = max((self._deviation * np.exp(log_slopes[self._lowest])) ** 2 / noise, 1e-200)
        else:
            scale = 1 / n**2 if self.constant else misfit / n
        value = -0.5 * (misfit / scale + n * np.log(2 * np.pi * scale)) - np.log(factor.diagonal()).sum()
        return _Profile(mean, scale, residual, float(value + log_slopes.sum()))

    def log_likelihood(self, theta: Array) -> float:
        """log p(y | theta), with the warp's Jacobian."""
        of_kernel, noise, warp = self._unpack(theta)
        factor = cholesky(self._gram(of_kernel)[0] + noise * np.eye(len(self.y)))
        return self._profile(factor, noise, warp).log_likelihood

    def log_likelihood_and_gradient(self, theta: Array) -> tuple[float, Array]:
        """∂/∂θ = ½ tr((α αᵀ / scale − K⁻¹) ∂K/∂θ); the profiled mean and scale add nothing, being at their optimum."""
        of_kernel, noise, warp = self._unpack(theta)
        matrix, pullback = self._gram(of_kernel)
        factor = cholesky(matrix + noise * np.eye(len(self.y)))
        profile = self._profile(factor, noise, warp)
        alpha = solve_lower(factor, profile.residual, transposed=True)
        weights = (alpha / profile.scale)[:, None] * alpha - inverse_from(factor)
        of_z, of_log_slope = warp.sensitivities(self.y)
        by_noise = 0.5 * noise * weights.trace()
        by_warp = of_log_slope.sum(axis=1) - of_z @ alpha / profile.scale
        if self._deviation:
            by_log_scale = 0.5 * (profile.residual @ profile.residual / profile.scale - len(self.y))
            by_noise -= by_log_scale
            by_warp += 2 * by_log_scale * of_log_slope[:, self._lowest]
        return profile.log_likelihood, np.concatenate([0.5 * pullback(weights), [by_noise], by_warp])

    def posterior(self, theta: Array) -> Posterior:
        of_kernel, noise, warp = self._unpack(theta)
        covariance = Covariance(self.kernel, of_kernel)
        factor = covariance.factor(self.x, noise)
        profile = self._profile(factor, noise, warp)
        return Posterior(covariance, warp, self.x, warp.forward(self.y), profile.mean, profile.scale, noise, factor)

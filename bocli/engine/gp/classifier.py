"""Gaussian process classification by expectation propagation (EP).

A regression on labels of 0 and 1 must turn sharply at the boundary, which shrinks its length scales until it predicts
nothing between the trials. A classifier observes only the sign of a smooth function, so a straight boundary stays a
simple model. See Rasmussen and Williams, Gaussian Processes for Machine Learning (2006), section 3.6.
"""

import numpy as np
from scipy.special import log_ndtr

from bocli.engine.arrays import Array, cholesky, inverse_from
from bocli.engine.gp.kernels import Kernel
from bocli.engine.gp.posterior import Covariance, DensePosterior
from bocli.engine.gp.priors import Hyperparameter, Prior
from bocli.engine.gp.warp import Warp

_MOST_SWEEPS, _DAMPING, _TOLERANCE = 40, 0.7, 0.02
_LEAST_PRECISION = 1e-6


class Classifier:
    """The model y = sign(f + ε), with f ~ GP(0, K) and ε ~ N(0, noise). θ is the kernel's, then the log noise.

    EP replaces each label by a site, which is a normal pseudo-observation of f. A site is stored as its precision, and
    as its value times that precision.
    """

    def __init__(self, kernel: Kernel, x: Array, y: Array) -> None:
        """The labels `y` are −1 and 1."""
        self.kernel, self.x, self.y, self._gram = kernel, x, y, kernel.gram(x)
        self.prior = Prior([*kernel.hyperparameters, Hyperparameter("noise", 1e-4, 9.0, 1e-7, 10.0, start=1e-2)])
        self._precisions, self._scaled_values = np.ones(len(y)), y.astype(float)

    def _propagate(self, matrix: Array, noise: float) -> tuple[Array, Array, Array, Array, Array]:
        """Runs damped parallel EP updates of the sites, starting from those of the last call.

        Returns the Cholesky factor and the inverse of K plus the sites' variances, the sites' values, and the cavity
        mean and variance: those of f at each point given the other sites.
        """
        for sweep in range(_MOST_SWEEPS):
            variances, values = 1 / self._precisions, self._scaled_values / self._precisions
            factor = cholesky(matrix + np.diag(variances))
            inverse = inverse_from(factor)
            mean = values - inverse @ values / inverse.diagonal()
            variance = np.maximum(1 / inverse.diagonal() - variances, 1e-9)
            spread = np.sqrt(variance + noise)
            z = self.y * mean / spread
            hazard = _hazard(z)
            shrink = hazard * (z + hazard) / spread**2
            precisions = np.maximum(shrink / (1 - variance * shrink), _LEAST_PRECISION)
            scaled_values = self.y * hazard / spread * (1 + variance * precisions) + mean * precisions
            moved = np.abs(scaled_values - self._scaled_values - mean * (precisions - self._precisions)) * np.sqrt(
                variance
            )
            if (moved / (1 + variance * precisions)).max() < _TOLERANCE or sweep == _MOST_SWEEPS - 1:
                break
            self._precisions += _DAMPING * (precisions - self._precisions)
            self._scaled_values += _DAMPING * (scaled_values - self._scaled_values)
        return factor, inverse, values, mean, variance

    def log_likelihood_and_gradient(self, theta: Array) -> tuple[float, Array]:
        """EP's log likelihood, log N(sites) + Σ log Φ(z_i) − Σ log N(site_i | the others), and its gradient.

        At EP's fixed point the sites add nothing to the gradient.
        """
        (matrix, pullback), noise = self._gram(theta[:-1]), np.exp(theta[-1])
        factor, inverse, values, mean, variance = self._propagate(matrix, noise)
        alpha, z = inverse @ values, self.y * mean / np.sqrt(variance + noise)
        sites = -0.5 * values @ alpha - np.log(factor.diagonal()).sum()
        cavities = 0.5 * (np.log(inverse.diagonal()) - alpha**2 / inverse.diagonal()).sum()
        by_noise = -0.5 * noise * (_hazard(z) * z / (variance + noise)).sum()
        gradient = np.append(0.5 * pullback(np.outer(alpha, alpha) - inverse), by_noise)
        return float(sites - cavities + log_ndtr(z).sum()), gradient

    def posterior(self, theta: Array) -> DensePosterior:
        """The posterior of f, with the sites as its data."""
        noise, zero, one = float(np.exp(theta[-1])), np.zeros(1), np.ones(1)
        factor, _, values, _, _ = self._propagate(self._gram(theta[:-1])[0], noise)
        covariance = Covariance(self.kernel, theta[:-1])
        return DensePosterior(Warp(zero, one, one), values[:, None], one, noise, covariance, self.x, zero, factor)


def _hazard(z: Array) -> Array:
    """The inverse Mills ratio φ(z) / Φ(z)."""
    return np.asarray(np.exp(-0.5 * z * z - 0.5 * np.log(2 * np.pi) - log_ndtr(z)))

"""The marginal likelihood of a warped Gaussian process, as a function of its hyperparameters."""

from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bocli.arrays import Array
from bocli.gp.kernels.base import Differentiable, Kernel
from bocli.gp.linalg import cholesky, inverse_from, solve_lower, with_noise
from bocli.gp.posterior import EXACT, Covariance, DensePosterior
from bocli.gp.priors import Hyperparameter, Kind, Prior
from bocli.gp.warp import LogitWarp, Warp, Warped

_HETEROSCEDASTIC_NOISE = Hyperparameter("heteroscedastic noise", 1e-3, 16.0, 1e-12, 10.0, start=1e-2)
_SIGNAL = Hyperparameter("signal", 0.1, 16.0, 1e-10, 1e6, kind=Kind.NOISE)
_LARGEST_BAR = 1e6  # in ranges of the data; its square must not overflow


class Form(Enum):
    """How a process copes with values that lie far above the lowest."""

    PLAIN = auto()
    """It models y as it is."""
    WARPED = auto()
    """It models a fitted monotone function of y."""
    LOGARITHMIC = auto()
    """The same, with a prior that favours the logarithm if y keeps its sign and varies by a large factor."""
    HETEROSCEDASTIC = auto()
    """It models y as it is, with extra noise whose deviation grows as y − min y, such as a coarse mesh causes."""


class _Solved(NamedTuple):
    """The process at one θ. `residual` is L⁻¹(z − mean), for the Cholesky `factor` L of C.

    C is K with three noise ratios on its diagonal: `noise` for all rows, `excess` for a heteroscedastic process, and
    `bars` for the error bars.
    """

    warp: Warp
    warped: Warped
    noise: float
    excess: Array
    bars: Array
    factor: Array
    mean: Array
    scale: Array
    residual: Array
    log_likelihood: float


class GaussianProcess:
    """The model warp(y) ~ N(mean, scale · C) of each column of the values y (n, k) at the points x.

    The outputs share C, and so one factorization. Each has its own warp, and a mean and a scale whose best values have
    closed forms. θ holds the logarithms of the kernel's hyperparameters, of the noise ratio, and of those of the form.

    A single output may have `error_bars` (n,), which are its values' known standard deviations. The scale then has no
    closed form, and θ ends in its logarithm, over the squared range of z. Without `fit_noise` there is no other noise.
    `starts` are the values of θ from which a fit begins.
    """

    def __init__(
        self,
        kernel: Kernel,
        x: Array,
        y: Array,
        form: Form,
        error_bars: Array | None = None,
        fit_noise: bool = True,
    ) -> None:
        self.kernel, self.x, self.y, self._form = kernel, x, y, form
        self.varies = np.ptp(y, axis=0) > 0
        self._warp = (LogitWarp if form in (Form.WARPED, Form.LOGARITHMIC) else Warp).over(y)
        self._bars = None if error_bars is None else error_bars.clip(0, _LARGEST_BAR * self._warp.span[0])
        of_form, self._excess = self._warp.hyperparameters(y, form is Form.LOGARITHMIC), np.zeros(len(y))
        if form is Form.HETEROSCEDASTIC:
            squares = (self._warp.forward(y) ** 2).sum(axis=1)
            of_form, self._excess = (_HETEROSCEDASTIC_NOISE,), squares / (squares.mean() or 1.0)
        self._of_form = slice(kernel.size + 1, kernel.size + 1 + len(of_form))
        signal = [] if error_bars is None else [_SIGNAL]
        self.prior = Prior([*kernel.hyperparameters, self._noise_prior(fit_noise), *of_form, *signal])
        self.starts = [self.prior.start]
        # A textbook kernel's likelihood often has a second mode, at long length scales and little noise. A periodic
        # kernel is not sent there, since that mode has a period far longer than the box.
        if form is Form.PLAIN and all(each.kind is not Kind.PERIOD for each in kernel.hyperparameters):
            self.starts.append(self._smooth_start())

    def fingerprint(self) -> bytes:
        """All that the likelihood and the prior depend on, besides the kernel and the form."""
        bars = np.empty(0) if self._bars is None else self._bars
        return b"".join(
            each.tobytes()
            for each in (self.x, self.y, bars, self.prior.high, *vars(self._warp).values())
            if isinstance(each, np.ndarray)
        )

    def _noise_prior(self, is_fitted: bool) -> Hyperparameter:
        if not is_fitted:
            return Hyperparameter("noise", EXACT, 25.0, EXACT, 1e-8, kind=Kind.NOISE)
        # Most solvers are deterministic, so the median is tiny. A fit starts higher, where there is a gradient.
        return Hyperparameter(
            "noise", 1e-6, 25.0, EXACT, 1e3, kind=Kind.NOISE, start=1e-3 if self.varies.any() else 1e-6
        )

    def _smooth_start(self) -> Array:
        """The usual start, with length scales 4.5 times as long and about a thousandth of the noise."""
        start = self.prior.start.copy()
        start[: self.kernel.size] += [
            1.5 * (each.kind is Kind.LENGTH) for each in self.kernel.hyperparameters for _ in range(each.size)
        ]
        start[self.kernel.size] -= 7
        return self.prior.clip(start)

    @cached_property
    def _gram(self) -> Differentiable:
        return self.kernel.gram(self.x)

    def _solve(self, theta: Array, matrix: Array) -> _Solved:
        n, noise, warp = len(self.y), float(np.exp(theta[self.kernel.size])), self._warp.at(theta[self._of_form])
        warped, bars, scale = warp.of_data(self.y), np.zeros(n), None
        excess = self._excess * np.exp(theta[self._of_form][0]) if self._form is Form.HETEROSCEDASTIC else self._excess
        unit = np.exp(warped.log_slopes[0]) * warp.span  # the span on the latent scale, where an output is constant
        if self._bars is not None:
            scale = np.exp(theta[-1]) * np.where(self.varies, np.ptp(warped.z), unit) ** 2
            bars = (self._bars * np.exp(warped.log_slopes[:, 0])) ** 2 / scale
        factor = cholesky(with_noise(matrix, noise + excess + bars))
        whitened = solve_lower(factor, np.column_stack([np.ones(n), warped.z]))
        ones, z = whitened[:, 0], whitened[:, 1:]
        mean = ones @ z / (ones @ ones)
        residual = z - ones[:, None] * mean
        squares = np.einsum("nk,nk->k", residual, residual)
        if scale is None:
            scale = np.where(self.varies, squares / n, (~self.varies * unit / n) ** 2)
        values = warped.log_slopes.sum(axis=0) - 0.5 * (squares / scale + n * np.log(2 * np.pi * scale))
        value = (values - np.log(factor.diagonal()).sum())[self.varies].sum()
        return _Solved(warp, warped, noise, excess, bars, factor, mean, scale, residual, float(value))

    def log_likelihood(self, theta: Array) -> float:
        """log p(y | θ), with the warps' Jacobians. A constant output says nothing of θ, and is left out."""
        return self._solve(theta, self._gram(theta[: self.kernel.size])[0]).log_likelihood

    def log_posterior(self, theta: Array) -> float:
        """log p(θ | y), up to a constant."""
        return self.log_likelihood(theta) + self.prior.log_density(theta)[0]

    def log_likelihood_and_gradient(self, theta: Array) -> tuple[float, Array]:
        """The log likelihood and its gradient, ∂/∂θ = ½ Σ_outputs tr((α αᵀ / scale − C⁻¹) ∂C/∂θ).

        A mean or scale that is at its optimum adds nothing to the gradient.
        """
        matrix, pullback = self._gram(theta[: self.kernel.size])
        solved = self._solve(theta, matrix)
        _, _, z_gradient, log_slope_gradient = solved.warped
        alpha = solve_lower(solved.factor, solved.residual, transposed=True)
        scaled = alpha * (self.varies / solved.scale)
        weights = scaled @ alpha.T - self.varies.sum() * inverse_from(solved.factor)
        by_diagonal, by_signal = 0.5 * weights.diagonal(), []
        by_warp = (log_slope_gradient * self.varies - z_gradient * scaled).sum(axis=1)
        if self._bars is not None:
            by_log_bars = by_diagonal * solved.bars
            by_signal = [0.5 * (np.sum(solved.residual**2 / solved.scale) - len(self.y)) - by_log_bars.sum()]
            by_range = (z_gradient[:, self.y.argmax()] - z_gradient[:, self.y.argmin()]) / np.ptp(solved.warped.z)
            by_warp += 2 * by_log_bars @ log_slope_gradient + 2 * by_signal[0] * by_range
        by_form = [by_diagonal @ solved.excess] if self._form is Form.HETEROSCEDASTIC else by_warp.ravel()
        gradient = np.concatenate([0.5 * pullback(weights), [solved.noise * by_diagonal.sum()], by_form, by_signal])
        return solved.log_likelihood, gradient

    def posterior(self, theta: Array) -> DensePosterior:
        """The posterior. Its `noise` is that of a new run, which has a typical error bar if all earlier ones do."""
        covariance = Covariance(self.kernel, theta[: self.kernel.size])
        solved = self._solve(theta, covariance.between(self.x, self.x))
        noise = solved.noise + (float(np.median(solved.bars)) if solved.bars.all() else 0.0)
        return DensePosterior(
            solved.warp, solved.warped.z, solved.scale, noise, covariance, self.x, solved.mean, solved.factor
        )

"""A kernel on warped inputs."""

from dataclasses import dataclass

import numpy as np

from bocli.arrays import Array, Pullback
from bocli.gp.kernels.base import Differentiable, Kernel
from bocli.gp.priors import Hyperparameter, Kind

_NUDGE, _NEARLY_ZERO = 1e-7, 1e-12


@dataclass(frozen=True)
class Scales:
    """How each column of the unit cube stands for a positive value x.

    `ratios` are the upper bounds of x over the lower ones. A column is linear in x or, if `logarithmic`, in log x.
    """

    ratios: tuple[float, ...]
    logarithmic: tuple[bool, ...]


class InputWarping(Kernel):
    """A kernel on a fitted power of each parameter. Engineering models are often power laws, which that makes simple.

    The kernel sees v, with dv/du = (x / x₀)^θ / `width`, and v = ½ at the `centre`, where x is x₀. That is the Box-Cox
    transform of x: for a linear column θ = −1 gives log x, and θ = −2 gives 1 / x. So a window of the cube is stretched
    to fill it, and the kernel's usual priors suit a local model too. Outside the cube, v goes on in a straight line.
    """

    def __init__(self, kernel: Kernel, scales: Scales, centre: Array, width: float = 1.0) -> None:
        self.kernel, self._split, self._centre, self._width = kernel, kernel.size, centre.clip(0, 1), width
        ratios, self._is_log = np.array(scales.ratios), np.array(scales.logarithmic)
        self._rates = np.where(self._is_log, np.log(ratios), 1 / (self._centre + 1 / (ratios - 1)))  # d log x / du
        # θ is stored as it is, with no logarithm.
        powers = Hyperparameter("power", 1.0, 1.0, np.exp(-4), np.exp(2), len(ratios), kind=Kind.POWER, spread=0.16)
        self.hyperparameters = (*kernel.hyperparameters, powers)

    def _logs(self, u: Array) -> tuple[Array, Array]:
        """log(x / x₀) within the cube, and how far u lies beyond it."""
        inside = np.minimum(np.maximum(u, 0), 1)
        steps = (inside - self._centre) * self._rates
        return np.log1p(steps, out=steps, where=~self._is_log), u - inside

    def _warp(self, theta: Array, logs: Array, beyond: Array) -> tuple[Array, Array]:
        """v and dv/du."""
        exponents = theta[self._split :] + ~self._is_log
        exponents = np.where(np.abs(exponents) < _NEARLY_ZERO, _NEARLY_ZERO, exponents)  # at 0 the formula is 0 / 0
        slope = np.exp(theta[self._split :] * logs) / self._width
        return 0.5 + np.expm1(exponents * logs) / (exponents * self._rates * self._width) + slope * beyond, slope

    def gram(self, x: Array) -> Differentiable:
        logs = self._logs(x)

        def at(theta: Array) -> tuple[Array, Pullback]:
            v = self._warp(theta, *logs)[0]
            values, pull = self.kernel.movable_gram(theta[: self._split], v)

            def pullback(weights: Array) -> Array:
                (by_inner, on_v), by_power = pull(weights), (self._warp(theta + _NUDGE, *logs)[0] - v) / _NUDGE
                return np.concatenate([by_inner, (on_v * by_power).sum(axis=0)])

            return values, pullback

        return at

    def cross(self, theta: Array, x: Array) -> Differentiable:
        inner = self.kernel.cross(theta[: self._split], self._warp(theta, *self._logs(x))[0])

        def at(u: Array) -> tuple[Array, Pullback]:
            v, slope = self._warp(theta, *self._logs(u))
            values, pullback = inner(v)
            return values, lambda weights: pullback(weights) * slope

        return at

    def diagonal(self, theta: Array, u: Array) -> tuple[Array | float, Array | float]:
        v, slope = self._warp(theta, *self._logs(u))
        values, by_v = self.kernel.diagonal(theta[: self._split], v)
        return values, by_v * slope

"""A kernel on warped inputs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

from bocli.arrays import Array, Pullback
from bocli.gp.kernels.base import Differentiable, Kernel
from bocli.gp.priors import Hyperparameter, Kind

_NUDGE = 1e-5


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
        self.own_powers: Array = np.where(self._is_log, 0.0, 1.0)
        # θ is stored as it is, with no logarithm.
        powers = Hyperparameter("power", 1.0, 1.0, np.exp(-4), np.exp(2), len(ratios), kind=Kind.POWER, spread=0.16)
        self.hyperparameters = (*kernel.hyperparameters, powers)

    def _logs(self, u: Array) -> Array:
        """log(x / x₀), within the cube."""
        steps = (u.clip(0, 1) - self._centre) * self._rates
        return np.log1p(steps, out=steps, where=~self._is_log)

    def _warp(self, theta: Array, u: Array) -> tuple[Array, Array]:
        """v and dv/du."""
        logs, powers = self._logs(u), theta[self._split :]
        slope = np.exp(powers * logs) / self._width
        inside = logs * exprel((self.own_powers + powers) * logs) / (self._rates * self._width)
        return 0.5 + inside + slope * (u - u.clip(0, 1)), slope

    def gram(self, x: Array) -> Differentiable:
        def at(theta: Array) -> tuple[Array, Pullback]:
            inner, v = theta[: self._split], self._warp(theta, x)[0]
            values, to_theta = self.kernel.gram(v)(inner)

            def pullback(weights: Array) -> Array:
                on_v = 2 * self.kernel.cross(inner, v)(v)[1](weights)
                by_power = (self._warp(theta + _NUDGE, x)[0] - self._warp(theta - _NUDGE, x)[0]) / (2 * _NUDGE)
                return np.concatenate([to_theta(weights), (on_v * by_power).sum(axis=0)])

            return values, pullback

        return at

    def cross(self, theta: Array, x: Array) -> Differentiable:
        inner = self.kernel.cross(theta[: self._split], self._warp(theta, x)[0])

        def at(u: Array) -> tuple[Array, Pullback]:
            v, slope = self._warp(theta, u)
            values, pullback = inner(v)
            return values, lambda weights: pullback(weights) * slope

        return at

    def diagonal(self, theta: Array, u: Array) -> tuple[Array | float, Array | float]:
        v, slope = self._warp(theta, u)
        values, by_v = self.kernel.diagonal(theta[: self._split], v)
        return values, by_v * slope

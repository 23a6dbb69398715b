"""The distribution of a formula whose outputs are Gaussian processes.

Its draws use fixed normal deviates, and so are smooth functions of the point. That is the method of Astudillo and
Frazier, Bayesian Optimization of Composite Functions (ICML 2019).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

import numpy as np
from scipy.special import ndtri

from bocli.arrays import Array, Pullback
from bocli.gp.posterior import Moments, Posterior
from bocli.surrogate.dataset import Correction, Observations
from bocli.surrogate.fitting import Ball
from bocli.surrogate.formula import Formula

SEARCH_DRAWS = 32


@lru_cache(maxsize=16)
def fixed_normals(count: int, size: int) -> Array:
    """Normal deviates (count, 1, size) in opposite pairs: a Latin hypercube, made as nearly uncorrelated as can be."""
    rng, sizes = np.random.default_rng(0), ndtri((np.arange(count // 2) + 0.5) / count)
    half = rng.permuted(np.tile(sizes, (size, 1)), axis=1).T * rng.choice([-1, 1], (count // 2, size))
    left, _, right = np.linalg.svd(half, full_matrices=False)
    half = left @ right
    half /= np.sqrt(np.mean(half**2, axis=0))
    return np.vstack([half, -half])[:, None]


@dataclass(frozen=True)
class Composite:
    """The costs `sign` · formula, under one sample of the hyperparameters. Its latent scale is that of the costs.

    The `posteriors` model the costs of the `outputs`, in that order. `least_deviations` (q,) keep a formula with no
    uncertainty, such as a plain mass, from being a sharp step. With levels, each output also has a `correction`.
    """

    formula: Formula
    sign: int
    outputs: Sequence[Observations]
    posteriors: tuple[Posterior, ...]
    least_deviations: Array
    corrections: Sequence[Correction] = ()
    count: int = SEARCH_DRAWS

    @cached_property
    def _signs(self) -> Array:
        return np.array([each.sign for each in self.outputs], dtype=float)

    def parts(self, array: Array) -> Iterator[tuple[Posterior, Array]]:
        """Each posterior, and its outputs' share of the array's last axis."""
        ends = pairwise(accumulate((len(each.scale) for each in self.posteriors), initial=0))
        return ((each, array[..., start:end]) for each, (start, end) in zip(self.posteriors, ends, strict=True))

    def changed(self, change: Callable[[Posterior], Posterior]) -> "Composite":
        return replace(self, posteriors=tuple(map(change, self.posteriors)))

    def to_latent(self, y: Array) -> Array:
        return y

    def from_latent(self, z: Array) -> Array:
        return z

    def log_slope_at(self, z: Array) -> Array:
        return np.zeros(np.shape(z))

    def costs(
        self, u: Array, z: Array, errors: Array | float = 0.0
    ) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        """The costs (..., m, q) if the outputs have the latent values z (..., m, k), and are off by `errors` too.

        The pullback gives the gradient by u at fixed outputs, and the derivatives by z.
        """
        values = joined([each.from_latent(own) for each, own in self.parts(z)], z)
        signed = np.moveaxis(self._signs * values + errors, -1, 0)
        costs, pull = self.formula.evaluate(u, dict(zip((each.name for each in self.outputs), signed, strict=True)))

        def pullback(weights: Array) -> tuple[Array, Array]:
            on_u, on_outputs = pull(
                self.sign * (weights if self.outputs else weights.reshape(-1, *costs.shape).sum(axis=0))
            )
            log_slopes = joined([each.warp.log_slope(own) for each, own in self.parts(values)], z)
            on_values = joined([each[..., None] for each in on_outputs.values()], z)
            return np.nan_to_num(on_u), np.nan_to_num(self._signs * on_values * np.exp(-log_slopes), posinf=0, neginf=0)

        return self.sign * np.broadcast_to(costs, (*z.shape[:-1], costs.shape[-1])), pullback

    def latent_means(self, u: Array) -> Array:
        return joined([each.means(u) for each in self.posteriors], u)

    def means(self, u: Array) -> Array:
        return self.costs(u, self.latent_means(u))[0]

    def sensitivities(self, u: Array, weights: Array) -> Array:
        """The derivatives (m, k) of Σ weights · costs by the outputs' latent values, at their means."""
        return self.costs(u, self.latent_means(u))[1](weights)[1]

    def worst_directions(self, ball: Ball, sides: Array) -> Array:
        """For each quantity, the deviates (q, k) of length 1 that raise its side · cost most, within a trust region."""
        edge = ball.centre[None] + ball.radius / np.sqrt(len(ball.centre))
        deviations = joined([each.moments(edge)[1] for each in self.posteriors], edge)
        effects = self.sensitivities(np.tile(ball.centre, (len(sides), 1)), np.diag(sides)) * deviations
        return np.asarray(effects / np.hypot.reduce(np.abs(effects), axis=1, keepdims=True, initial=1e-300))

    def outcomes(self, u: Array, normals: Array, errors: Array | float = 0.0) -> tuple[Array, Pullback]:
        """The costs (draws, m, q) if each output comes out `normals` (draws, m or 1, k) deviations from its mean."""
        moments = [each.moments(u) for each in self.posteriors]
        mean, deviation = joined([each[0] for each in moments], u), joined([each[1] for each in moments], u)
        costs, pull = self.costs(u, mean + deviation * normals, errors)

        def pullback(weights: Array) -> Array:
            gradient, on_z = pull(weights)
            shares = self.parts(np.array([on_z.sum(axis=0), (on_z * normals).sum(axis=0)]))
            return sum((each[2](*own) for each, (_, own) in zip(moments, shares, strict=True)), gradient)

        return costs, pullback

    def normals(self, errors: Array | None) -> tuple[Array, Array | float]:
        """The fixed deviates of the outputs, and draws of further errors that have these deviations (m, k)."""
        if errors is None:
            return fixed_normals(self.count, len(self.outputs)), 0.0
        own, further = np.split(fixed_normals(self.count, 2 * len(self.outputs)), 2, axis=-1)
        return own, errors * further

    def draws(self, u: Array) -> tuple[Array, Pullback]:
        """The costs (draws, m, q), with the uncertainty of any corrections. The gradient takes that as fixed."""
        errors = np.column_stack([each.deviation(u) for each in self.corrections]) if self.corrections else None
        return self.outcomes(u, *self.normals(errors))

    def moments(self, u: Array) -> Moments:
        """A kernel density estimate from the draws, which keeps their mean and variance.

        Its normal tails give a gradient where no draw is good enough. A draw with no value is put at the others' mean.
        """
        (draws, pull), bandwidth = self.draws(u), self.count**-0.2
        is_known, unit, shrinkage = np.isfinite(draws), self.least_deviations, np.sqrt(1 - bandwidth**2)
        with np.errstate(invalid="ignore"):
            centre = np.sum(draws, axis=0, where=is_known) / is_known.sum(axis=0)
        offsets = np.where(is_known, (draws - centre) / unit, 0.0).clip(-1e100, 1e100)
        spread = np.sqrt(1 + bandwidth**2 * np.mean(offsets**2, axis=0))

        def pullback(on_means: Array, on_deviations: Array) -> Array:
            through_spread = on_deviations.mean(axis=0) * bandwidth**2 * offsets / spread
            return pull(is_known * (shrinkage * on_means + (1 - shrinkage) * on_means.mean(axis=0) + through_spread))

        return centre + shrinkage * unit * offsets, np.broadcast_to(unit * spread, draws.shape), pullback


def joined(parts: Sequence[Array], like: Array) -> Array:
    """The parts side by side along the last axis. If there are none, the other axes are those of `like`."""
    return np.concatenate([*parts] or [like[..., :0]], axis=-1)

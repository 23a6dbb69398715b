"""Acquisition functions as sums of log terms with gradients: the gains, the terms, and the boxes beyond a front.

Thresholds and bounds are on the model's latent scale, and every objective is minimized.

A *gain* is how an acquisition values the chance that Y ~ N(μ, σ²) falls below a threshold v. It takes the gap v − μ and
σ, and returns its logarithm, with the derivatives of that by the gap and by σ. Logarithms keep a gradient where the
gain itself would underflow (Ament et al. 2023, arXiv:2310.20708).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import erfcx, log_ndtr

from bocli.engine.arrays import Array, Pullback, in_blocks
from bocli.engine.surrogate.model import Correlated, Predictive

Scored = tuple[Array, Callable[[], Array]]
"""A log value for each of m points, and a function that gives its (m, d) gradient when that is wanted."""
Term = Callable[[Array], Scored]

Gain = Callable[[Array, Array], tuple[Array, Array, Array]]

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
_TINY = 1e-150

_CLIFF = 1e9  # more than any other term can make up for


def log_sum(logs: Array) -> tuple[Array, Array]:
    """log Σ exp over the last axis, and each entry's share of the sum."""
    peak = logs.max(axis=-1, keepdims=True)
    shares = np.exp(np.maximum(logs - peak, -200))
    total = shares.sum(axis=-1, keepdims=True)
    return (peak + np.log(total))[..., 0], shares / total


def averaged(samples: Sequence[Term]) -> Term:
    """The log of a term's mean over the hyperparameter samples, given the term under each."""

    def term(u: Array) -> Scored:
        values, gradients = zip(*(sample(u) for sample in samples), strict=True)
        total, shares = log_sum(np.column_stack(values))
        return total - np.log(len(samples)), lambda: np.einsum("ms,smd->md", shares, [each() for each in gradients])

    return samples[0] if len(samples) == 1 else term


@dataclass(frozen=True)
class Acquisition:
    """A sum of log terms, with two hints for the maximizer.

    `steep` says that a term falls off abruptly, as a feasibility term does at its constraint. `incumbents` are the
    encoded points near which the maximum is likely to lie.
    """

    terms: Sequence[Term]
    steep: bool = False
    incumbents: Array = field(default_factory=lambda: np.empty((0, 0)))

    def values(self, u: Array) -> Array:
        blocks = in_blocks(u, 200)
        return np.concatenate([sum((term(block)[0] for term in self.terms), np.zeros(len(block))) for block in blocks])

    def values_and_gradients(self, u: Array) -> tuple[Array, Array]:
        values, gradients = np.zeros(len(u)), np.zeros(u.shape)
        for term in self.terms:
            value, gradient = term(u)
            values += value
            gradients += gradient()
        return values, gradients


def _mills(z: Array) -> Array:
    """The Mills ratio Φ(z) / φ(z)."""
    return np.asarray(np.sqrt(np.pi / 2) * erfcx(z / -np.sqrt(2)))


def expected_improvement(gap: Array, deviation: Array) -> tuple[Array, Array, Array]:
    """E[(v − Y)⁺] = σ φ(z) (1 + z Φ(z)/φ(z)), with z = gap / σ. It is zero where σ is zero.

    Outside the range in which that formula is accurate, it follows the asymptotes: σ z above, and σ φ(z) / z² below.
    """
    sigma = np.maximum(deviation, _TINY)
    z = np.where(deviation > 0, gap, 0) / sigma
    clipped = np.minimum(np.maximum(z, -1e4), 25)
    mills = _mills(clipped)
    rest = 1 + clipped * mills
    value, by_z = np.log(sigma * rest), mills / rest
    if (z != clipped).any():
        excess = np.maximum(z / 25, 1) * np.maximum(z / -1e4, 1)
        value = value + np.where(z > 0, 1.0, -2.0) * np.log(excess)
        by_z = by_z * np.where(z > 0, 1 / excess, excess)
    value = value - 0.5 * np.minimum(z, 25) ** 2 - _LOG_ROOT_TWO_PI
    return np.where(deviation > 0, value, -np.inf), by_z / sigma, (1 - z * by_z) / sigma


def probability_below(gap: Array, deviation: Array) -> tuple[Array, Array, Array]:
    """P(Y < v) = Φ(z)"""
    sigma = np.maximum(deviation, _TINY)
    z = np.clip(gap / sigma, -1e100, 30)
    by_z = 1 / _mills(z)
    return log_ndtr(z), by_z / sigma, -z * by_z / sigma


def confidence_bound(kappa: float, softness: float) -> Gain:
    """The gain (v − (μ − κσ))⁺. Its corner is rounded over `softness`, so that it is positive and strictly monotone."""

    def gain(gap: Array, deviation: Array) -> tuple[Array, Array, Array]:
        reach = (gap + kappa * deviation) / softness
        by_gap = 1 / (softness * np.hypot(1, reach))
        return np.log(softness / 2) + np.arcsinh(reach), by_gap, kappa * by_gap

    return gain


def non_dominated(points: Array) -> Array:
    """The rows that no other row dominates, without duplicates, sorted by the first column."""
    remaining, front = points[np.lexsort(points.T[::-1])], []
    while len(remaining):
        front.append(remaining[0])
        remaining = remaining[(remaining < remaining[0]).any(axis=1)]
    return np.array(front).reshape(-1, points.shape[1])


def open_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """Disjoint boxes that cover all that lies below `reference` and is not dominated by the front.

    Returns their lower and upper corners, each (boxes, objectives). The method sweeps along the first objective, and
    keeps the boxes that are open at the sweep line. Each point closes the open boxes that it cuts into, and opens new
    ones for the parts of them that it does not dominate.
    """
    count = len(reference)
    lower, upper = np.full((1, count), -np.inf), reference[None].astype(float)
    closed = []
    for point in non_dominated(front[(front < reference).all(axis=1)]):
        cut = (upper > point).all(axis=1)
        low, high = lower[cut], upper[cut]
        closed.append((low, np.column_stack([np.full(len(high), point[0]), high[:, 1:]])))
        lower, upper, low = lower[~cut], upper[~cut], low.copy()
        low[:, 0] = point[0]
        for axis in range(1, count):
            beside = low[:, axis] < point[axis]
            piece = high[beside]
            piece[:, axis] = point[axis]
            lower, upper = np.vstack([lower, low[beside]]), np.vstack([upper, piece])
            low[:, axis] = np.maximum(low[:, axis], point[axis])
    lower, upper = (np.vstack(corners) for corners in zip(*closed, (lower, upper), strict=True))
    solid = (lower < upper).all(axis=1)
    return lower[solid], upper[solid]


def _mixed(logs: Array) -> tuple[Array, Array | float]:
    """The log mean over a mixture's components, which are the first of three axes, and each one's share of it."""
    if logs.ndim == 2:
        return logs, 1.0
    total, shares = log_sum(np.moveaxis(logs, 0, -1))
    return total - np.log(len(logs)), np.moveaxis(shares, -1, 0)


def _difference(upper: Array, lower: Array) -> tuple[Array, Array]:
    """log(e^upper − e^lower), and its derivative by `upper`. That by `lower` is one less that."""
    rest = -np.expm1(np.clip(lower - upper, -200, -1e-12))
    return upper + np.log(rest), 1 / rest


def _gains(predictive: Predictive, u: Array, thresholds: Array, gain: Gain) -> tuple[Array, Pullback]:
    """One quantity's log gain (m, thresholds) of falling below each threshold."""
    mean, deviation, pullback = predictive.moments(u)
    logs, by_gap, by_deviation = gain(thresholds - mean, deviation)
    total, shares = _mixed(logs)
    return total, lambda weights: pullback(
        *((weights * shares * each).sum(axis=-1, keepdims=True) for each in (-by_gap, by_deviation))
    )


def hypervolume_gain(predictives: Sequence[Predictive], front: Array, reference: Array, gain: Gain) -> Term:
    """Σ_boxes Π_objectives (G(upper) − G(lower)) for a gain G, over the boxes that would improve on the front.

    If G is the expected improvement and the outputs are independent and unwarped, that is the exact expected
    hypervolume improvement (Yang et al. 2019, arXiv:1904.12672). With one objective it is the gain of beating the best
    value.
    """
    lower, upper = open_boxes(front, reference)

    def of_one_objective(u: Array) -> Scored:
        logs, pullback = _gains(predictives[0], u, upper[0], gain)
        return logs[:, 0], lambda: pullback(np.ones(logs.shape))

    if len(predictives) == 1:
        return of_one_objective
    # Volume counts in the user's units, so each box is weighted by dy/dz at its middle, or at its one finite end.
    middles = np.where(np.isfinite(lower), (lower + upper) / 2, upper).T
    log_volumes = -np.sum([p.log_slope_at(z) for p, z in zip(predictives, middles, strict=True)], axis=0)
    log_volumes -= log_volumes.max()
    # Thousands of boxes share a few hundred thresholds. So G is computed once for each, and the difference once for
    # each distinct side, which is a pair of thresholds.
    sides = []
    for ends in np.stack([lower, upper]).transpose(2, 1, 0):
        distinct, of_box = np.unique(ends, axis=0, return_inverse=True)
        thresholds, of_end = np.unique(distinct, return_inverse=True)
        sides.append((thresholds[1:], of_end.reshape(-1, 2).T, of_box.ravel()))  # the lowest threshold is −inf

    def term(u: Array) -> Scored:
        logs, parts = np.tile(log_volumes, (len(u), 1)), []
        for predictive, (thresholds, (low, high), of_box) in zip(predictives, sides, strict=True):
            gains, pullback = _gains(predictive, u, thresholds, gain)
            gains = np.column_stack([np.full(len(u), -np.inf), gains])  # G(−inf) = 0
            value, by_upper = _difference(gains[:, high], gains[:, low])
            logs += value[:, of_box]
            parts.append((pullback, by_upper))
        total, shares = log_sum(logs)

        def gradient() -> Array:
            result = np.zeros(u.shape)
            for (pullback, by_upper), (_, ends, of_box) in zip(parts, sides, strict=True):
                on_sides = np.array([np.bincount(of_box, row) for row in shares])
                on_ends = np.hstack([on_sides * (1 - by_upper), on_sides * by_upper])
                result += pullback(np.array([np.bincount(ends.ravel(), row)[1:] for row in on_ends]))
            return result

        return total, gradient

    return term


def within(predictive: Predictive, low: Array, high: Array, power: float = 1.0) -> Term:
    """power · Σ log P(low ≤ Z ≤ high) over the quantities. Either bound of each may be infinite."""
    is_band = np.isfinite(high - low)

    def term(u: Array) -> Scored:
        mean, deviation, pullback = predictive.moments(u)
        # A mean below the interval's middle is mirrored, since there Φ(high) − Φ(low) would lose its digits.
        side = np.where(high - mean > mean - low, -1.0, 1.0)
        near, far = np.where(side > 0, (high - mean, low - mean), (mean - low, mean - high))
        logs, by_gap, by_deviation = probability_below(near, deviation)
        if is_band.any():
            beyond, far_by_gap, far_by_deviation = probability_below(np.where(is_band, far, near), deviation)
            logs, by_near = _difference(logs, np.where(is_band, beyond, -np.inf))
            by_gap = by_near * by_gap + (1 - by_near) * far_by_gap
            by_deviation = by_near * by_deviation + (1 - by_near) * far_by_deviation
        total, shares = _mixed(logs)
        return power * total.sum(axis=1), lambda: power * pullback(-side * shares * by_gap, shares * by_deviation)

    return term


def only_where(is_allowed: Callable[[Array], Array]) -> Term:
    """A drop that puts every point that is not allowed behind all those that are."""
    return lambda u: (np.where(is_allowed(u), 0.0, -_CLIFF), lambda: np.zeros(u.shape))


def boundary_penalty(weights: Array) -> Term:
    """−Σ w_i (2 u_i − 1)⁴, which is flat in the middle of the box and falls towards its faces."""

    def term(u: Array) -> Scored:
        centred = 2 * u - 1
        cubed = centred * centred * centred
        return -(cubed * centred) @ weights, lambda: -8 * cubed * weights

    return term


def variance_reduction(process: Correlated, references: Array, weights: Array) -> Term:
    """log Σ_r w_r cov(u, r)² / (σ²(u) + noise): how much a run at u lowers the variance over the reference points."""
    covariance_at = process.covariance_with(references)

    def term(u: Array) -> Scored:
        (covariances, pull_covariances), (mean, variance, pullback) = covariance_at(u), process.unscaled(u)
        explained, variance = covariances**2 @ weights + 1e-300, variance.clip(0) + process.noise

        def gradient() -> Array:
            through_covariances = pull_covariances(2 * covariances * weights / explained[:, None])
            return through_covariances + pullback(np.zeros(mean.shape), -1 / variance)

        return np.log(explained / variance), gradient

    return term

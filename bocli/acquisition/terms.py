"""The terms of an acquisition. Each is a logarithm. Thresholds and bounds are on the model's latent scale."""

from collections.abc import Callable, Sequence

import numpy as np

from bocli.acquisition.acquisition import Scored, Term, log_sum
from bocli.acquisition.boxes import open_boxes
from bocli.acquisition.gains import Gain, probability_below
from bocli.arrays import Array, Pullback
from bocli.surrogate.predictive import Correlated, Predictive

_CLIFF = 1e9  # more than any other term can make up for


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

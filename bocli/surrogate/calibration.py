"""Calibration of the bands. Hyperparameters that were fitted to the data make a model overconfident."""

from dataclasses import replace

import numpy as np

from bocli.arrays import Array
from bocli.gp.posterior import Posterior
from bocli.surrogate.fitting import Fit, fit, thinned_rows

_FOLDS = 5
_FEWEST_ROWS, _MOST_ROWS = 5, 120
_Z_90 = 1.6448536269514722
_MOST_WIDENING = 6.0


def calibrated(whole: Fit, domain: Array | None = None) -> Fit:
    """The fit with each σ widened until its 90% bands hold 90% of the held-out values in a cross-validation.

    Each fold refits the hyperparameters. A named kernel stays the textbook model, and a sampler already allows for
    uncertain hyperparameters, so those fits are returned as they are. So is one with too few rows.

    `domain` has points from all over the space, for a model that must hold everywhere. The mean of σ² over them is
    then at least the mean square of the held-out errors, less their noise. `learn` needs this, since it picks its
    points by the model: where the model is wrongly sure, as along a parameter that seems idle, there is no trial.
    """
    rows = thinned_rows(whole.outputs[0].costs, _MOST_ROWS)
    if whole.spec.kernel is not None or len(whole.samples) > 1 or len(rows) < _FEWEST_ROWS:
        return whole
    (posterior,), first, folds = whole.samples, whole.outputs[0].select(rows), np.arange(len(rows)) % _FOLDS
    y = whole.costs[rows]
    z_scores, held_out = np.empty(y.shape), np.empty(y.shape)
    for held in (folds == fold for fold in range(_FOLDS)):
        (partial,) = fit(whole.spec, [each.select(rows[~held]) for each in whole.outputs]).samples
        mean, deviation = partial.predict(first.x[held])
        variance = deviation**2 + _noise_variances(partial, y[held], first.error_bars[held])
        z_scores[held] = np.abs(partial.to_latent(y[held]) - mean) / np.sqrt(variance)
        held_out[held] = partial.from_latent(mean)
    least = np.ones(y.shape[1])
    if domain is not None and len(domain):
        errors = (posterior.to_latent(y) - posterior.to_latent(held_out)).clip(-1e100, 1e100)
        excess = np.mean(errors**2 - _noise_variances(posterior, y, first.error_bars), axis=0).clip(0)
        least = np.maximum(least, np.sqrt(excess / np.mean(posterior.predict(domain)[1] ** 2, axis=0)))

    def widening(scores: Array) -> Array:
        return np.asarray(np.quantile(scores.clip(0, 1e6) / _Z_90, 0.9, axis=0).clip(least).clip(0, _MOST_WIDENING))

    # A band that is scored on a trial must not have been sized on it.
    by_row = np.tile(widening(z_scores), (len(whole.rows), 1))
    by_row[rows] = np.array([widening(z_scores[folds != fold]) for fold in range(_FOLDS)])[folds]
    return replace(whole, samples=(posterior.widened(widening(z_scores)),), widening=by_row / widening(z_scores))


def _noise_variances(posterior: Posterior, y: Array, error_bars: Array) -> Array:
    """The variance of each value around the function, on the posterior's latent scale."""
    own = (error_bars[:, None] * np.exp(posterior.warp.log_slope(y))) ** 2
    return np.asarray(np.maximum(posterior.scale * posterior.noise, own))

"""The noise test: whether an output's noise is large enough to reorder the best trials, or to hide a broken limit."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from bocli.arrays import Array
from bocli.surrogate.dataset import Observations
from bocli.surrogate.fitting import Fit, fit

FEWEST_FOR_EVIDENCE = 10
_LEAST_NOISE_SHARE = 0.005  # of the observations' standard deviation
_DECISIVE_LOG_ODDS = 2.5
_LEAST_JITTER = 0.25  # of the fitted noise; that of white noise is 0.95


def known_noisy(observations: Observations) -> bool | None:
    """Whether there is noise, by what the config states or by repeated runs of a point. None if neither tells.

    Error bars on some rows alone, as of pruned runs, are no noise.
    """
    if len(observations) and observations.error_bars.all():
        return True
    if observations.noise is not None:
        return observations.noise > 0
    values_at = defaultdict(list)
    exact = observations.error_bars == 0
    for point, value in zip(observations.x[exact], observations.y[exact], strict=True):
        values_at[point.tobytes()].append(value)
    repeats = [values for values in values_at.values() if len(values) > 1]
    return any(min(values) < max(values) for values in repeats) if repeats else None


def evidence_favours_noise(dense: Fit) -> Array:
    """For each output, whether the fit has sizeable noise, and explains the data clearly better than one with none.

    The comparison is needed because a rough but deterministic function is also fitted with some noise.
    """
    posterior = dense.samples[0]
    if len(dense.rows) < FEWEST_FOR_EVIDENCE:
        return np.zeros(len(dense.outputs), dtype=bool)
    spreads = posterior.z.std(axis=0)
    noise = np.sqrt(posterior.scale * posterior.noise)
    is_sizeable = (spreads > 0) & (noise > _LEAST_NOISE_SHARE * spreads) & (_jitter(dense) > _LEAST_JITTER * noise)
    if not is_sizeable.any():
        return np.asarray(is_sizeable)
    noiseless = fit(dense.spec, [replace(each, noise=0.0) for each in dense.outputs])
    needed = 0.0 if _is_white_noise(noiseless) else _DECISIVE_LOG_ODDS * len(spreads)
    return np.asarray(is_sizeable & (_log_posterior(dense) - _log_posterior(noiseless) > needed))


def _jitter(dense: Fit) -> Array:
    """The median difference between the residuals of the closest trials.

    Noise differs however close two trials are. The misfit of a jump, a rounded value or a ripple does not.
    """
    posterior, x = dense.samples[0], dense.outputs[0].x
    distances, neighbours = _nearest_others(x)
    closest = np.argsort(distances, kind="stable")[: max(len(x) // 2, FEWEST_FOR_EVIDENCE)]
    residuals = posterior.z - posterior.means(x)
    return np.asarray(np.median(np.abs(residuals[closest] - residuals[neighbours[closest]]), axis=0))


def _log_posterior(dense: Fit) -> float:
    assert dense.process is not None
    return dense.process.log_posterior(dense.inferred.thetas[0])


def _is_white_noise(dense: Fit) -> bool:
    """Whether nine points in ten lie over two length scales from any other, so that the kernel only mimics noise."""
    assert dense.process is not None
    _, length_scales = dense.process.prior.named(dense.inferred.thetas[0])[0]
    distances, _ = _nearest_others(dense.process.x / length_scales[dense.spec.groups])
    return bool(np.quantile(distances, 0.1) > 2)


def _nearest_others(x: Array) -> tuple[Array, Array]:
    """Each point's distance to the nearest other, and its index. SciPy's KDTree has crashed on a search's trials."""
    distances = cdist(x, x)
    np.fill_diagonal(distances, np.inf)
    return distances.min(axis=1), distances.argmin(axis=1)

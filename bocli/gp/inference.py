"""Inference of the hyperparameters: a MAP or maximum-likelihood fit, or samples of their posterior."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize

from bocli.arrays import Array
from bocli.gp.classifier import Classifier
from bocli.gp.likelihood import GaussianProcess
from bocli.gp.samplers import Chain, LogDensity, metropolis, slice_sample

STEPS = 50
"""The most steps of L-BFGS in a fit."""
_RANDOM_STARTS = 4
_SAMPLES = 8
_SAMPLERS = {"metropolis": (metropolis, 800), "slice": (slice_sample, 16)}


@dataclass(frozen=True)
class Inferred:
    """The log hyperparameters `thetas`, as (samples, hyperparameters). Without a sampler's `chain` there is one row."""

    thetas: Array
    chain: Chain | None = None


def infer(process: GaussianProcess, method: str, rng: np.random.Generator, steps: int = STEPS) -> Inferred:
    """The hyperparameters of a process, by `map`, `ml`, `metropolis` or `slice`. `steps` limits a MAP fit."""
    prior = process.prior
    if not process.varies.any():
        return Inferred(prior.start[None])
    if method == "ml":
        jumps = np.minimum(prior.deviation, 2) * rng.standard_normal((_RANDOM_STARTS, len(prior.start)))
        scattered = prior.start + jumps
        peaks = [find_mode(process, prior.clip(start), with_prior=False) for start in [*process.starts, *scattered]]
        return Inferred(max(peaks, key=process.log_likelihood)[None])
    modes = [find_mode(process, start, with_prior=True, steps=steps) for start in process.starts]
    mode = max(modes, key=process.log_posterior) if len(modes) > 1 else modes[0]
    if method == "map":
        return Inferred(mode[None])
    return sample(process.log_posterior, (prior.low, prior.high), mode, _widths(process, mode), method, rng)


def find_mode(process: GaussianProcess | Classifier, start: Array, with_prior: bool, steps: int = STEPS) -> Array:
    """The local maximum of the posterior (a MAP fit), or of the likelihood alone, uphill from `start`."""
    prior = process.prior
    # In these units a step moves a hyperparameter further if its prior is wide, which halves the number of steps.
    units = np.sqrt(prior.deviation)
    # The stopping rule is relative to the loss, so the loss is shifted to start at −1000 whatever the output's units.
    baseline: float | None = None

    def loss(scaled: Array) -> tuple[float, Array]:
        nonlocal baseline
        value, gradient = process.log_likelihood_and_gradient(scaled * units)
        if with_prior:
            density, slope = prior.log_density(scaled * units)
            value, gradient = value + density, gradient + slope
        if baseline is None:
            baseline = value - 1000
        return baseline - value, -gradient * units

    bounds = Bounds(prior.low / units, prior.high / units)
    options = {"maxiter": steps, "maxfun": 7 * steps // 5, "ftol": 3e-6, "gtol": 0.02, "maxls": 8, "maxcor": 20}
    result = minimize(loss, start / units, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return prior.clip(result.x * units)


def sample(
    log_posterior: LogDensity,
    bounds: tuple[Array, Array],
    mode: Array,
    widths: Array,
    method: str,
    rng: np.random.Generator,
) -> Inferred:
    """Hyperparameter samples, evenly spaced along a Markov chain that starts at the mode with steps of these widths."""

    def density(theta: Array) -> float:
        return -np.inf if (theta < bounds[0]).any() or (theta > bounds[1]).any() else log_posterior(theta)

    sampler, steps = _SAMPLERS[method]
    chain = sampler(density, mode, widths, steps, rng)
    stride = steps // _SAMPLES
    return Inferred(chain.draws[stride - 1 :: stride], chain)


def _widths(process: GaussianProcess, mode: Array) -> Array:
    """Steps from the curvature at the mode: the data fix some hyperparameters 100 times as tightly as others."""
    prior = process.prior

    def slope(theta: Array) -> Array:
        return process.log_likelihood_and_gradient(theta)[1] + prior.log_density(theta)[1]

    at_mode, nudge = slope(mode), 0.1
    curvature = np.array([(at_mode - slope(mode + nudge * axis)) @ axis / nudge for axis in np.eye(len(mode))])
    return np.asarray(np.minimum(np.maximum(curvature, prior.deviation**-2) ** -0.5, (prior.high - prior.low) / 4))

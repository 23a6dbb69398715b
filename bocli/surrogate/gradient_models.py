"""Gradient-enhanced posteriors of one output: a local one, and those of the whole space.

Each comes with the observations that it holds, in its own order, which has those with a gradient first.
"""

import math

import numpy as np
from scipy.spatial.distance import cdist

from bocli.arrays import Array
from bocli.gp.gradients.metric import curvature_metric, sensitivity_metrics
from bocli.gp.gradients.posterior import GradientPosterior
from bocli.gp.gradients.process import Frame, GradientData, GradientProcess
from bocli.gp.inference import Inferred
from bocli.gp.posterior import Posterior
from bocli.surrogate.dataset import Observations

LOCAL_TRIALS = 12
MOST_FOR_HYPERPARAMETERS, MOST_FOR_POSTERIOR = 400, 2000
"""How many derivatives the model of the whole space takes. A gradient counts as min(trials, parameters) of them."""


def _training(data: Observations, differentiated: Array, others: Array) -> tuple[Observations, GradientData]:
    kept, columns = data.select(np.concatenate([differentiated, others])), data.known_derivatives[1]
    gradients = data.sign * data.gradients[differentiated][:, columns]
    return kept, GradientData(kept.x, kept.costs, kept.deviations, gradients, columns)


def local_posterior(data: Observations, centre: Array, radius: float) -> tuple[Observations, Posterior, Inferred]:
    """The model around `centre`, from the nearest trials that have a gradient and those among them that have none."""
    has_gradient, columns = data.known_derivatives
    nearest = np.argsort(np.linalg.norm(data.x - centre, axis=1), kind="stable")
    among = nearest[: 2 * LOCAL_TRIALS]
    kept, training = _training(data, nearest[has_gradient[nearest]][:LOCAL_TRIALS], among[~has_gradient[among]])
    metric = curvature_metric(training.x[: len(training.gradients), columns], training.gradients)
    process = GradientProcess(training, Frame.around(centre, training, metric, radius / 2), local=True)
    theta = process.fit()[0]
    return kept, GradientPosterior.of(process, theta), Inferred(theta[None])


def whole_space_posteriors(
    data: Observations, ard: bool, method: str, rng: np.random.Generator
) -> tuple[Observations, tuple[Posterior, ...], Inferred]:
    """The model of all the values and of gradients from all over, for each sample of its hyperparameters."""
    has_gradient, columns = data.known_derivatives
    candidates, dimensions = np.flatnonzero(has_gradient), int(columns.sum())
    most = MOST_FOR_POSTERIOR // min(len(data), dimensions)
    chosen = candidates[_spread_out(data.x[candidates], int(data.costs[candidates].argmin()), most)]
    kept, training = _training(data, chosen, np.setdiff1d(np.arange(len(data)), chosen))
    few = training.first(max(MOST_FOR_HYPERPARAMETERS // dimensions, math.isqrt(MOST_FOR_HYPERPARAMETERS)))
    metrics = sensitivity_metrics(few.gradients) if ard else [np.eye(dimensions)]
    frames = [Frame.around(training.x[0], training, each, 0.25) for each in metrics]
    processes = [GradientProcess(few, frame, local=False, value_range=training.y) for frame in frames]
    # The metrics are compared with only the length fitted anew.
    theta = processes[0].fit()[0]
    fits = [process.fit(theta, ["length"]) for process in processes]
    best = int(np.argmax([evidence for _, evidence in fits]))
    inferred = processes[best].infer(method, fits[best][0], rng)
    process = GradientProcess(training, frames[best], local=False)
    return kept, tuple(GradientPosterior.of(process, theta) for theta in inferred.thetas), inferred


def _spread_out(x: Array, first: int, most: int) -> list[int]:
    """Up to `most` row indexes, starting with `first`, of which each is the farthest from those before it."""
    order, gaps = [first], np.full(len(x), np.inf)
    while len(order) < min(most, len(x)):
        gaps = np.minimum(gaps, cdist(x, x[order[-1:]])[:, 0])
        gaps[order[-1]] = -1
        order.append(int(gaps.argmax()))
    return order

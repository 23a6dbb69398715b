"""What the tests of the mathematics share."""

import numpy as np

from bocli.engine.gp.inference import Form, GaussianProcess
from bocli.engine.gp.model_kernels import automatic_kernel


def finite_differences(function, at, step=1e-6):
    """The gradient of a scalar function of an array, by central differences."""
    nudges = step * np.eye(at.size).reshape(at.size, *at.shape)
    return np.array([function(at + nudge) - function(at - nudge) for nudge in nudges]).reshape(at.shape) / (2 * step)


def assert_gradient(gradient, function, at):
    expected = finite_differences(function, at)
    np.testing.assert_allclose(gradient, expected, rtol=1e-4, atol=1e-6 * max(np.abs(expected).max(initial=0), 1))


def sample_data(count=14, dimensions=3, seed=0):
    x = np.random.default_rng(seed).random((count, dimensions))
    return x, np.exp(np.sin(5 * x[:, :1] + seed) + x[:, -1:] ** 2) + 3


def sample_posterior(seed=0, form=Form.WARPED, count=10):
    x, y = sample_data(count, 2, seed)
    process = GaussianProcess(automatic_kernel(np.arange(2), 2), x, y, form)
    return process.posterior(process.prior.start)

"""Checks that every kernel passes. A new one joins with a line in KERNELS."""

import numpy as np
import pytest

from bocli.engine.gp.model_kernels import (
    Additive,
    Quadratic,
    Scales,
    automatic_kernel,
    local_kernel,
    metric_kernel,
    named_kernel,
)
from bocli.engine.gp.priors import Prior
from tests.numerics import assert_gradient

GROUPS = np.array([0, 1, 2, 2])
SCALES = Scales((30.0, 100.0, 2.0, 2.0), (False, True, False, False))
NAMES = ["rbf", "matern52", "matern32", "exponential", "periodic", "linear"]
KERNELS = {
    **{name: named_kernel([[name]], GROUPS, 3) for name in NAMES},
    **{f"isotropic {name}": named_kernel([[name]], 0 * GROUPS, 3) for name in NAMES},
    "rbf * periodic + linear": named_kernel([["rbf", "periodic"], ["linear"]], GROUPS, 3),
    "linear * linear * matern32": named_kernel([["linear", "linear", "matern32"]], GROUPS, 3),
    "quadratic": Quadratic(),
    "additive": Additive(),
    "auto": automatic_kernel(GROUPS, 3),
    "input_warping": automatic_kernel(GROUPS, 3, SCALES),
    "sheared metric": metric_kernel(GROUPS, 3, trend_first=False, shear=True),
    "diagonal metric": metric_kernel(0 * GROUPS, 3, trend_first=False, shear=False),
    "local": local_kernel(GROUPS, 3, SCALES, np.array([0.4, 0.0, 0.7, 1.0]), 1.5, of_curves=False),
    "local for curves": local_kernel(GROUPS, 3, SCALES, np.array([0.4, 0.0, 0.7, 1.0]), 1.5, of_curves=True),
}
RNG = np.random.default_rng(0)
X, U = RNG.random((9, 4)), RNG.random((5, 4))


@pytest.fixture(params=KERNELS)
def kernel(request):
    return KERNELS[request.param]


@pytest.fixture
def theta(kernel):
    return Prior(kernel.hyperparameters).start + np.linspace(-0.4, 0.4, kernel.size) if kernel.size else np.empty(0)


def test_the_gram_matrix_is_a_covariance_and_agrees_with_cross_and_diagonal(kernel, theta):
    x = np.random.default_rng(1).random((60, 4))
    gram = kernel.gram(x)(theta)[0]
    assert np.linalg.eigvalsh(gram).min() > -1e-10
    np.testing.assert_allclose(kernel.cross(theta, x)(x)[0], gram, atol=1e-12)
    np.testing.assert_allclose(gram.diagonal(), kernel.diagonal(theta, x)[0])


def test_the_gradient_by_the_hyperparameters(kernel, theta):
    weights = np.random.default_rng(2).standard_normal((9, 9))
    weights += weights.T
    gram = kernel.gram(X)
    assert_gradient(gram(theta)[1](weights), lambda at: (weights * gram(at)[0]).sum(), theta)


def test_the_gradient_by_the_point(kernel, theta):
    weights, cross = np.random.default_rng(3).standard_normal((5, 9)), kernel.cross(theta, X)
    assert_gradient(cross(U)[1](weights), lambda at: (weights * cross(at)[0]).sum(), U)


def test_the_gradient_of_the_diagonal(kernel, theta):
    slope = np.broadcast_to(kernel.diagonal(theta, U)[1], U.shape)
    assert_gradient(slope, lambda at: np.sum(kernel.diagonal(theta, at)[0]), U)


def test_the_additive_kernel_is_a_mean_of_one_dimensional_rbf_kernels_less_a_constant():
    exact = np.exp(-0.5 * ((U[:, None] - X) / 0.2) ** 2).mean(axis=2)
    constant = np.sqrt(2 * np.pi) * 0.2 / 2.5  # the series' term of frequency zero, which the GP's mean stands for
    np.testing.assert_allclose(Additive().cross(np.log([0.2]), X)(U)[0], (exact - constant) / (1 - constant), atol=1e-8)

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as oracle

from bocli.engine.arrays import cholesky
from bocli.engine.gp.inference import Form, GaussianProcess
from bocli.engine.gp.model_kernels import automatic_kernel, named_kernel
from tests.numerics import assert_gradient, sample_data, sample_posterior

SCALES = np.array([0.4, 0.9, 0.6])
NOISE = 1e-3
BARS = 0.3 * np.random.default_rng(0).random(14) * (np.arange(14) % 3 > 0)
SAME_MODELS = {
    "rbf": (3, SCALES, oracle.RBF(SCALES)),
    "matern52": (3, SCALES, oracle.Matern(SCALES, nu=2.5)),
    "matern32": (3, SCALES, oracle.Matern(SCALES, nu=1.5)),
    "exponential": (3, SCALES, oracle.Matern(SCALES, nu=0.5)),
    "matern52 ": (3, [0.7], oracle.Matern(0.7, nu=2.5)),
    "linear": (3, [0.5], 4 * oracle.DotProduct(0.5)),
    "periodic": (1, [0.8, 0.6], oracle.ExpSineSquared(0.8, 0.6)),
    "rbf * periodic + linear": (
        1,
        [0.5, 0.8, 0.6, 0.3, 1.0],
        oracle.RBF(0.5) * oracle.ExpSineSquared(0.8, 0.6) + 0.3 * oracle.DotProduct(1.0),
    ),
}


@pytest.mark.parametrize("formula", SAME_MODELS)
def test_mean_variance_and_likelihood_match_scikit_learn(formula):
    dimensions, hyperparameters, same = SAME_MODELS[formula]
    (x, y), u = sample_data(14, dimensions), np.random.default_rng(5).random((20, dimensions))
    groups = np.arange(dimensions) * (len(hyperparameters) > 1)
    kernel = named_kernel([term.replace("*", " ").split() for term in formula.split("+")], groups, dimensions)
    process, theta = GaussianProcess(kernel, x, y, Form.PLAIN), np.log([*hyperparameters, NOISE])
    posterior, span = process.posterior(theta), np.ptp(y)
    level, scale = y.min() + span * posterior.mean[0], span**2 * posterior.scale[0]

    def reference(level, scale):
        return GaussianProcessRegressor(scale * same, alpha=scale * NOISE, optimizer=None).fit(x - 0.5, y - level)

    mean, deviation = np.squeeze(posterior.predict(u))
    expected_mean, expected_deviation = reference(level, scale).predict(u - 0.5, return_std=True)
    np.testing.assert_allclose(posterior.warp.inverse(mean), level + expected_mean, rtol=0, atol=1e-8)
    np.testing.assert_allclose((span * deviation) ** 2, expected_deviation**2, rtol=0, atol=1e-8)
    likelihood = reference(level, scale).log_marginal_likelihood_value_
    assert process.log_likelihood(theta) == pytest.approx(likelihood, rel=0, abs=1e-8)
    for other in [(level + 0.01, scale), (level - 0.01, scale), (level, scale * 1.01), (level, scale / 1.01)]:
        assert reference(*other).log_marginal_likelihood_value_ < likelihood


def several_outputs():
    """Three that vary, and a constant."""
    x, y = sample_data()
    return x, np.column_stack([y, 1e6 / y**3, x[:, 1] - x[:, 2], np.full(len(x), 7.0)])


@pytest.mark.parametrize(
    ("data", "error_bars", "fit_noise"),
    [
        (sample_data, None, True),
        (several_outputs, None, True),
        (sample_data, BARS, True),
        (sample_data, BARS + 0.05, False),
    ],
)
@pytest.mark.parametrize("form", Form)
def test_the_gradients_of_the_likelihood_and_the_prior(form, data, error_bars, fit_noise):
    process = GaussianProcess(automatic_kernel(np.arange(3), 3), *data(), form, error_bars, fit_noise)
    theta = process.prior.start + np.linspace(-0.5, 0.5, len(process.prior.start))
    value, gradient = process.log_likelihood_and_gradient(theta)
    assert value == pytest.approx(process.log_likelihood(theta))
    assert_gradient(gradient, process.log_likelihood, theta)
    assert_gradient(process.prior.log_density(theta)[1], lambda at: process.prior.log_density(at)[0], theta)


def test_each_output_counts_by_its_weight():
    (x, y), kernel, weights = several_outputs(), automatic_kernel(np.arange(3), 3), np.array([1, 0.5, 0.1, 1])
    process = GaussianProcess(kernel, x, y, Form.CURVE, BARS, weights=weights)
    theta = process.prior.start + np.linspace(-0.5, 0.5, len(process.prior.start))
    alone = [GaussianProcess(kernel, x, y[:, [index]], Form.CURVE, BARS).log_likelihood(theta) for index in range(4)]
    value, gradient = process.log_likelihood_and_gradient(theta)
    assert value == pytest.approx(weights @ alone)
    assert_gradient(gradient, process.log_likelihood, theta)


def test_a_given_noise_is_the_models_noise():
    x, y = sample_data()
    process = GaussianProcess(named_kernel([["rbf"]], np.arange(3), 3), x, y, Form.PLAIN, np.full(14, 0.05), False)
    posterior = process.posterior(process.prior.start)
    assert np.ptp(y) * np.sqrt(posterior.scale * posterior.noise) == pytest.approx(0.05)


def test_error_bars_predict_as_scikit_learn_does_with_a_variance_per_row():
    (x, y), u = sample_data(), np.random.default_rng(5).random((5, 3))
    process = GaussianProcess(named_kernel([["rbf"]], np.arange(3), 3), x, y, Form.PLAIN, BARS + 0.05, False)
    ours = process.posterior(np.log([*SCALES, 1e-11, 0.2]))
    level, span, (mean, deviation) = ours.from_latent(ours.mean), np.ptp(y), np.squeeze(ours.predict(u))
    theirs = GaussianProcessRegressor(0.2 * span**2 * oracle.RBF(SCALES), alpha=(BARS + 0.05) ** 2, optimizer=None)
    expected = theirs.fit(x, y - level).predict(u, return_std=True)
    np.testing.assert_allclose([ours.from_latent(mean) - level, span * deviation], expected, atol=1e-6)


def test_outputs_that_share_a_fit_are_each_what_they_would_be_alone():
    (x, y), u = several_outputs(), np.random.default_rng(5).random((5, 3))
    kernel, own, offsets = (
        named_kernel([["matern52"]], np.arange(3), 3),
        np.log([*SCALES, NOISE]),
        np.linspace(-2, 3, 8),
    )
    shared, theta, total = GaussianProcess(kernel, x, y, Form.WARPED), np.r_[own, offsets], 0.0
    for index in range(4):
        alone, its = GaussianProcess(kernel, x, y[:, [index]], Form.WARPED), np.r_[own, offsets[index::4]]
        np.testing.assert_allclose(shared.posterior(theta).select([index]).predict(u), alone.posterior(its).predict(u))
        total += alone.log_likelihood(its)
    assert shared.log_likelihood(theta) == pytest.approx(total)


def test_the_warp_has_its_inverse_and_slope_beyond_the_data_too():
    warp = sample_posterior().warp.at(np.log([0.02, 3.0]))
    y = np.linspace(warp.low - 2, warp.high + 2, 41)
    np.testing.assert_allclose(warp.inverse(warp.forward(y)), y)
    assert_gradient(np.exp(warp.log_slope(y)), lambda at: warp.forward(at).sum(), y)


def test_leave_one_out_matches_refitting():
    posterior = sample_posterior()
    covariance = posterior.scale * (
        posterior.covariance.between(posterior.x, posterior.x) + posterior.noise * np.eye(10)
    )
    for row, (mean, deviation) in enumerate(zip(*posterior.leave_one_out(), strict=True)):
        rest = np.arange(10) != row
        weights = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, row])
        assert mean == pytest.approx(posterior.mean + weights @ (posterior.z[rest] - posterior.mean))
        assert deviation**2 == pytest.approx(covariance[row, row] - weights @ covariance[rest, row])


@pytest.mark.parametrize("prior", [False, True])
def test_draws_have_the_mean_and_covariance_of_scikit_learns_process(prior):
    (x, y), u = sample_data(6), np.random.default_rng(1).random((5, 3))
    process = GaussianProcess(named_kernel([["matern52"]], np.arange(3), 3), x, y, Form.PLAIN)
    ours = process.posterior(np.log([*SCALES, NOISE]))
    theirs = GaussianProcessRegressor(
        ours.scale[0] * oracle.Matern(SCALES, nu=2.5), alpha=ours.scale[0] * NOISE, optimizer=None
    )
    mean, covariance = (theirs if prior else theirs.fit(x, ours.z - ours.mean)).predict(u, return_cov=True)
    draws = ours.draw(u, 200_000, np.random.default_rng(2), prior)[..., 0]
    np.testing.assert_allclose(draws.mean(axis=0), ours.mean + mean, atol=0.01 * np.sqrt(covariance.max()))
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.015 * covariance.max())


def test_believing_a_running_trial_keeps_the_mean_and_removes_the_doubt_there():
    posterior, u = sample_posterior(count=5), np.array([[0.3, 0.9], [0.9, 0.1]])
    (before, doubt), (after, left) = posterior.predict(u), posterior.kriging_believer(u[:1]).predict(u)
    np.testing.assert_allclose(after, before)
    assert left[0] ** 2 < posterior.scale * posterior.noise < doubt[0] ** 2


def test_a_matrix_that_rounding_left_indefinite_is_still_factorized():
    matrix = np.ones((30, 30)) - 1e-12 * np.eye(30)
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.cholesky(matrix)
    factor = cholesky(matrix)
    np.testing.assert_allclose(factor @ factor.T, matrix, atol=1e-9)

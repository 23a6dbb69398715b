import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as oracle

from bocli.engine.gp.inference import Chain, Form, GaussianProcess, infer, metropolis, slice_sample
from bocli.engine.gp.model_kernels import named_kernel


def noisy_process(count):
    rng = np.random.default_rng(0)
    x = rng.random((count, 1))
    y = np.sin(7 * x[:, 0]) + 0.1 * rng.standard_normal(count)
    return GaussianProcess(named_kernel([["matern52"]], np.zeros(1, int), 1), x, y[:, None], Form.PLAIN)


@pytest.mark.parametrize(("sampler", "steps"), [(metropolis, 8000), (slice_sample, 800)])
@pytest.mark.slow
def test_a_sampler_recovers_a_posterior_known_by_quadrature(sampler, steps):
    process = noisy_process(20)
    prior = process.prior

    def density(theta):
        inside = (prior.low <= theta).all() and (theta <= prior.high).all()
        return process.log_likelihood(theta) + prior.log_density(theta)[0] if inside else -np.inf

    grid = np.array(np.meshgrid(np.linspace(-4, 2, 40), np.linspace(-16, 2, 50))).reshape(2, -1).T
    masses = np.exp([density(theta) for theta in grid])
    mean = np.average(grid, axis=0, weights=masses)
    deviation = np.sqrt(np.average((grid - mean) ** 2, axis=0, weights=masses))
    chain = sampler(density, prior.start, np.ones(2), steps, np.random.default_rng(1))
    assert (np.abs(chain.draws.mean(axis=0) - mean) < 0.2 * deviation).all()
    np.testing.assert_allclose(chain.draws.std(axis=0), deviation, rtol=0.2)


def test_metropolis_tunes_a_step_that_starts_far_too_long():
    chain = metropolis(lambda at: -0.5 * (at @ at) / 0.01**2, np.zeros(3), np.ones(3), 4000, np.random.default_rng(0))
    assert 0.2 < chain.acceptance < 0.4


def test_the_diagnostics_of_a_chain_with_known_autocorrelation():
    draws = np.random.default_rng(0).standard_normal((20_000, 1))
    for index in range(1, len(draws)):
        draws[index] += 0.8 * draws[index - 1]
    assert Chain(draws, 0).effective_sizes[0] == pytest.approx(20_000 * 0.2 / 1.8, rel=0.2)
    assert Chain(draws, 0).split_r_hats[0] < 1.01 < 1.5 < Chain(np.sort(draws, axis=0), 0).split_r_hats[0]


def test_maximum_likelihood_is_at_least_as_high_as_scikit_learns():
    process = noisy_process(30)
    kernel = oracle.ConstantKernel() * oracle.Matern(nu=2.5) + oracle.WhiteKernel()
    theirs = GaussianProcessRegressor(kernel, n_restarts_optimizer=2, random_state=0).fit(process.x, process.y)
    (theta,) = infer(process, "ml", np.random.default_rng(0)).thetas
    assert process.log_likelihood(theta) > theirs.log_marginal_likelihood_value_ - 0.01


@pytest.mark.parametrize("method", ["map", "ml", "metropolis", "slice"])
def test_each_method_finds_the_noise_and_is_seeded(method):
    process = noisy_process(40)
    thetas, again = (infer(process, method, np.random.default_rng(3)).thetas for _ in range(2))
    np.testing.assert_array_equal(thetas, again)
    noises = [each.warp.span * np.sqrt(each.scale * each.noise) for each in map(process.posterior, thetas)]
    assert np.mean(noises) == pytest.approx(0.1, rel=0.3)
    assert (len(np.unique(thetas, axis=0)) > 1) == (method in ("metropolis", "slice"))


@pytest.mark.parametrize("seed", [7, 9])
def test_clustered_trials_do_not_trap_a_named_kernel(seed):
    """In each case one of the two starts climbs to a peak near −100, whose model knows nothing between the trials."""
    rng = np.random.default_rng(seed)
    x = np.vstack([rng.random((12, 2)), 0.75 + rng.standard_normal((25, 2)) * np.logspace(-1, -5, 25)[:, None]])
    a, b = 4 * x.T - 2
    y = 100 * (b - a * a) ** 2 + (1 - a) ** 2
    process = GaussianProcess(named_kernel([["rbf"]], np.arange(2), 2), x, y[:, None], Form.PLAIN)
    assert process.log_posterior(infer(process, "map", rng).thetas[0]) > -20

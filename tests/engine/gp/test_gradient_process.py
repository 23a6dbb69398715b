"""The gradient-enhanced process against finite differences and the dense closed form."""

import math

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from bocli.engine.gp.gradient_process import RANGES, Frame, GradientData, GradientPosterior, GradientProcess
from bocli.engine.gp.gradient_system import SHAPE, rational_quadratic, trend_in

THETA = np.array([-0.3, -5, 0.8, -3, -9, 0.4, -1, 0.5, -2, -1.5])
SHAPES = {
    "more trials than parameters": (9, 9, 3, 0),
    "more parameters than trials": (4, 4, 11, 0),
    "trials and columns with no derivative": (6, 3, 8, 2),
    "one parameter": (3, 2, 1, 0),
}


def differences(function, u, step=1e-6):
    """The derivatives by each entry of u, on a new first axis."""
    shifts = step * np.eye(u.size).reshape(-1, *u.shape)
    return np.array([(function(u + shift) - function(u - shift)) / (2 * step) for shift in shifts])


@pytest.fixture(params=SHAPES.values(), ids=SHAPES)
def posterior(request):
    n, m, d, others = request.param
    rng = np.random.default_rng(1)
    x, columns, weights = rng.random((n, d + others)), rng.permutation(d + others) < d, rng.normal(size=d + others)
    data = GradientData(
        x, np.sin(x @ weights), np.zeros(n), np.outer(np.cos(x[:m] @ weights), weights[columns]), columns
    )
    metric = np.eye(d) + 0.2 * rng.normal(size=(d, d))
    process = GradientProcess(data, Frame.around(x[0], data, metric, 0.1), local=True)
    return GradientPosterior.of(process, THETA)


class Dense:
    """The same model as one matrix over all the observations, in the original coordinates."""

    def __init__(self, posterior):
        process, data = posterior.process, posterior.process.data
        self.frame, self.columns, self.length = process.frame, data.columns, math.exp(THETA[0])
        (self.m, self.d), self.n, self.x = data.gradients.shape, len(data.y), data.x
        self.form = np.diag(np.where(self.columns, 0, math.exp(THETA[5]) * self.length**2))
        self.form[np.ix_(self.columns, self.columns)] = inner = self.frame.metric @ self.frame.metric.T
        self.variances = np.exp(np.append(3, THETA[6:] - 2 * THETA[0]))[trend_in(self.d).groups]
        of_values, of_gradients = process.noise(THETA)
        self.matrix = self.joint(self.x, self.x)[: self.n + self.m * self.d, : self.n + self.m * self.d]
        self.matrix[: self.n, : self.n] += np.diag(of_values)
        self.matrix[self.n :, self.n :] += np.kron(np.diag(of_gradients), inner)
        warp = posterior.solution.warp
        z, self.slopes = warp.forward(data.y), np.exp(warp.log_slope(data.y))
        self.offset = z.min()
        self.data = np.concatenate([z - z.min(), (data.gradients * self.slopes[: self.m, None]).ravel()])
        self.scale = self.data @ np.linalg.solve(self.matrix, self.data) / len(self.data)

    def basis(self, points):
        v, trend = (points - self.frame.origin)[:, self.columns] / self.frame.extent, trend_in(self.d)
        return np.vstack([trend.at(v)[0], *(trend.gradients(v) / self.frame.extent)])

    def joint(self, a, b):
        """The covariance of the values and then the gradients at a, with those at b."""
        offsets = a[:, None] - b
        k, first, second = rational_quadratic(np.einsum("abi,ij,abj->ab", offsets, self.form, offsets), self.length)
        pulled, inner = (offsets @ self.form)[:, :, self.columns], self.form[np.ix_(self.columns, self.columns)]
        by_a = 2 * first[:, :, None] * pulled
        by_both = -2 * np.kron(first, inner) - 4 * np.einsum("ab,abi,abj->aibj", second, pulled, pulled).reshape(
            len(a) * self.d, -1
        )
        stationary = np.block([[k, -by_a.reshape(len(a), -1)], [by_a.transpose(0, 2, 1).reshape(-1, len(b)), by_both]])
        return stationary + self.basis(a) * self.variances @ self.basis(b).T

    def predict(self, u, rows=slice(None)):
        cross = self.joint(u, self.x)[: len(u), : len(self.data)][:, rows]
        weights = np.linalg.solve(self.matrix[rows][:, rows], cross.T).T
        prior = self.joint(u, u)[: len(u), : len(u)]
        return self.offset + weights @ self.data[rows], self.scale * (prior - weights @ cross.T)


def points_for(posterior, count=3, seed=2):
    return np.random.default_rng(seed).random((count, posterior.process.data.x.shape[1]))


def test_the_kernel_is_the_rational_quadratic():
    kernels = pytest.importorskip("sklearn.gaussian_process.kernels")
    x = np.linspace(0, 2, 5)[:, None]
    assert rational_quadratic((x - x.T) ** 2, 0.7).value == pytest.approx(kernels.RationalQuadratic(0.7, SHAPE)(x))


def test_the_derivative_kernels_match_finite_differences(posterior):
    dense, (a, b) = Dense(posterior), points_for(posterior, 2)[:, None]
    joint = dense.joint(a, b)
    assert joint[0, 1:] == pytest.approx(differences(lambda u: dense.joint(a, u)[0, 0], b)[dense.columns], abs=1e-6)
    assert joint[1:] == pytest.approx(differences(lambda u: dense.joint(u, b)[0], a)[dense.columns], abs=1e-6)


def test_the_posterior_matches_the_dense_closed_form(posterior):
    u = points_for(posterior)
    (mean, covariance), (means, deviations) = Dense(posterior).predict(u), np.squeeze(posterior.predict(u))
    assert means == pytest.approx(mean, abs=1e-8)
    assert deviations == pytest.approx(np.sqrt(covariance.diagonal()), abs=1e-8)
    assert posterior.scale * posterior.covariance_with(u)(u)[0] == pytest.approx(covariance, abs=1e-8)


def test_the_likelihood_matches_the_dense_closed_form(posterior):
    dense, (means, deviations) = Dense(posterior), np.array(list(RANGES.values()))[:, :2].T
    expected = multivariate_normal(cov=dense.scale * dense.matrix).logpdf(dense.data)
    expected += np.log(dense.slopes).sum() + dense.d * np.log(dense.slopes[: dense.m]).sum()
    constant, prior = len(dense.data) / 2 * math.log(2 * math.pi * math.e), ((THETA - means) / deviations) ** 2 / 2
    assert posterior.process.log_posterior(THETA) + prior.sum() - constant == pytest.approx(expected, abs=1e-6)


def test_a_trial_is_left_out_together_with_its_gradient(posterior):
    dense, (means, deviations) = Dense(posterior), np.squeeze(posterior.leave_one_out())
    owners = np.concatenate([np.arange(dense.n), np.repeat(np.arange(dense.m), dense.d)])
    for row, noise in enumerate(posterior.process.noise(THETA)[0]):
        mean, variance = dense.predict(dense.x[[row]], owners != row)
        assert (means[row], deviations[row] ** 2) == pytest.approx((mean[0], variance[0, 0] + dense.scale * noise))


def test_conditioning_matches_the_closed_form(posterior):
    u, z = points_for(posterior, 5), np.array([0.3, 0.9])
    mean, covariance = Dense(posterior).predict(u)
    gain = covariance[2:, :2] @ np.linalg.inv(covariance[:2, :2] + 1e-3 * np.eye(2))
    given, expected = (
        posterior.given(u[:2], z[:, None], 1e-3 / posterior.scale[0]),
        covariance[2:, 2:] - gain @ covariance[:2, 2:],
    )
    assert given.means(u[2:])[:, 0] == pytest.approx(mean[2:] + gain @ (z - mean[:2]), abs=1e-8)
    assert given.moments(u[2:])[1][:, 0] ** 2 == pytest.approx(expected.diagonal(), abs=1e-8)
    assert given.scale * given.covariance_with(u[2:])(u[2:])[0] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("conditioned", [False, True])
def test_the_pullbacks_match_finite_differences(posterior, conditioned):
    u, others, weights = points_for(posterior), points_for(posterior, 2, 3), np.array([[1, -2, 3], [0.5, 2, -1]])
    normal = posterior.given(others, np.array([[0.3], [0.9]]), 1e-3) if conditioned else posterior
    expected = differences(lambda u: (np.squeeze(normal.predict(u)) * weights).sum(), u)
    assert normal.moments(u)[2](*weights[..., None]).ravel() == pytest.approx(expected, rel=1e-4, abs=1e-5)
    covariance = normal.covariance_with(points_for(posterior, 2, 4))
    expected = differences(lambda u: (covariance(u)[0] * weights.T).sum(), u)
    assert covariance(u)[1](weights.T).ravel() == pytest.approx(expected, rel=1e-4, abs=1e-5)

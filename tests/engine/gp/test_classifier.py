import numpy as np
import pytest
from scipy.stats import multivariate_normal

from bocli.engine.gp import classifier
from bocli.engine.gp.classifier import Classifier
from bocli.engine.gp.model_kernels import crash_kernel
from tests.numerics import assert_gradient

X, LABELS = np.random.default_rng(0).random((6, 2)), np.array([1.0, -1, -1, 1, -1, -1])
KERNEL, THETA = crash_kernel(np.arange(2), 2), np.log([0.3, 0.5, 0.2, 0.05])


@pytest.fixture
def converged(monkeypatch):
    monkeypatch.setattr(classifier, "_TOLERANCE", 1e-11)
    return Classifier(KERNEL, X, LABELS)


def test_the_evidence_and_the_posterior_are_close_to_the_exact_ones(converged):
    covariance = KERNEL.gram(X)(THETA[:-1])[0]
    rng = np.random.default_rng(1)
    latent = multivariate_normal(cov=covariance).rvs(2_000_000, random_state=rng)
    agreeing = latent[(np.sign(latent + np.sqrt(0.05) * rng.standard_normal(latent.shape)) == LABELS).all(axis=1)]
    assert converged.log_likelihood_and_gradient(THETA)[0] == pytest.approx(np.log(len(agreeing) / 2e6), abs=0.1)
    mean, deviation = np.squeeze(converged.posterior(THETA).predict(X))
    np.testing.assert_allclose(mean, agreeing.mean(axis=0), atol=0.04)
    np.testing.assert_allclose(deviation, agreeing.std(axis=0), atol=0.04)


def test_the_gradient(converged):
    gradient = converged.log_likelihood_and_gradient(THETA)[1]
    assert_gradient(gradient, lambda at: converged.log_likelihood_and_gradient(at)[0], THETA)

import moocore
import numpy as np
import pytest
from scipy.stats import norm

from bocli.engine.gp.inference import Form
from bocli.engine.search.terms import (
    Acquisition,
    averaged,
    confidence_bound,
    expected_improvement,
    hypervolume_gain,
    non_dominated,
    open_boxes,
    probability_below,
    variance_reduction,
    within,
)
from tests.numerics import assert_gradient, sample_posterior


def below(predictive, threshold, gain):
    return hypervolume_gain([predictive], np.array([[threshold]]), np.array([np.inf]), gain)


U, REFERENCES = np.random.default_rng(7).random((4, 2)), np.random.default_rng(8).random((30, 2))
A, B, C = (sample_posterior(seed, count=6) for seed in range(3))
FRONT = np.array([[0.1, 0.5, 0.2], [0.3, 0.1, 0.4], [0.5, 0.3, 0.0]])
TERMS = {
    "ei": below(A, 0.1, expected_improvement),
    "greedy ei": below(A.widened(0.15), 0.1, expected_improvement),
    "pi": below(A, 0.1, probability_below),
    "ucb": below(A, 0.1, confidence_bound(2, 1e-3)),
    "upper limit": within(A, *np.array([[-np.inf], [0.2]]), 3),
    "lower limit": within(A, *np.array([[0.2], [np.inf]])),
    "band": within(A, *np.array([[0.1], [0.3]])),
    "two objectives": hypervolume_gain([A, B], FRONT[:, :2], np.ones(2), expected_improvement),
    "three objectives": hypervolume_gain([A, B, C], FRONT, np.ones(3), expected_improvement),
    "learning": variance_reduction(A, REFERENCES, np.linspace(1, 2, 30)),
    "averaged": averaged([below(each, 0.1, expected_improvement) for each in (A, B, C)]),
    "with running trials": below(A.kriging_believer(REFERENCES[:2]), 0.1, expected_improvement),
}


@pytest.mark.parametrize("name", TERMS)
def test_the_gradient_of_each_term(name):
    acquisition = Acquisition([TERMS[name], TERMS["band"]])
    assert_gradient(acquisition.values_and_gradients(U)[1], lambda at: acquisition.values(at).sum(), U)


def test_a_band_has_the_normal_probability():
    belief = norm(*np.squeeze(A.predict(U)))
    np.testing.assert_allclose(np.exp(TERMS["band"](U)[0]), belief.cdf(0.3) - belief.cdf(0.1), atol=1e-12)


def test_samples_are_averaged_before_the_logarithm():
    each = [np.exp(below(posterior, 0.1, expected_improvement)(U)[0]) for posterior in (A, B, C)]
    np.testing.assert_allclose(np.exp(TERMS["averaged"](U)[0]), np.mean(each, axis=0))


def test_the_learning_term_is_the_variance_that_a_run_removes():
    before = A.unscaled(REFERENCES)[1]
    removed = [(before - A.kriging_believer(u[None]).unscaled(REFERENCES)[1]) @ np.linspace(1, 2, 30) for u in U]
    np.testing.assert_allclose(np.exp(TERMS["learning"](U)[0]), removed)


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_the_open_boxes_are_the_volume_that_the_front_leaves(objectives):
    points, reference = np.random.default_rng(0).random((60, objectives)).round(1), np.full(objectives, 0.95)
    assert {*map(tuple, non_dominated(points))} == {*map(tuple, moocore.filter_dominated(points))}
    lower, upper = open_boxes(points, reference)
    left = (upper - lower.clip(-1)).prod(axis=1).sum()
    assert left == pytest.approx(1.95**objectives - moocore.hypervolume(points, ref=reference))


@pytest.mark.parametrize("objectives", [2, 3])
def test_expected_hypervolume_improvement_matches_monte_carlo(objectives):
    posteriors = [sample_posterior(seed, Form.PLAIN, 5) for seed in range(objectives)]
    front, reference, u = FRONT[:, :objectives] + 0.4, np.full(objectives, 1.2), np.array([[0.9, 0.2]])
    means, deviations = np.array([posterior.predict(u) for posterior in posteriors])[:, :, 0, 0].T
    draws = means + deviations * np.random.default_rng(0).standard_normal((20_000, objectives))
    volume = moocore.Hypervolume(reference)
    expected = np.mean([volume(np.vstack([front, draw])) for draw in draws]) - volume(front)
    exact = np.exp(hypervolume_gain(posteriors, front, reference, expected_improvement)(u)[0][0])
    assert exact == pytest.approx(expected, rel=0.03)

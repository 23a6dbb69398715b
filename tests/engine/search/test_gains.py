import numpy as np
import pytest

from bocli.engine.search.terms import confidence_bound, expected_improvement, probability_below
from tests.numerics import assert_gradient

GAPS, DEVIATIONS = np.array([-1.0, -0.2, 0.0, 0.7, 3.0]), np.array([1.0, 0.3, 2.0, 0.5, 0.05])


def test_expected_improvement_and_its_probability_match_monte_carlo():
    gains = GAPS - DEVIATIONS * np.random.default_rng(0).standard_normal((1_000_000, 1))
    np.testing.assert_allclose(np.exp(expected_improvement(GAPS, DEVIATIONS)[0]), gains.clip(0).mean(axis=0), rtol=0.01)
    np.testing.assert_allclose(np.exp(probability_below(GAPS, DEVIATIONS)[0]), (gains > 0).mean(axis=0), rtol=0.01)


def test_expected_improvement_is_zero_where_the_variance_is():
    values, *slopes = expected_improvement(np.array([-1.0, 0.0, 1.0]), np.zeros(3))
    assert np.exp(values).tolist() == [0, 0, 0]
    assert np.isfinite(slopes).all()


def test_expected_improvement_keeps_its_order_far_below_the_smallest_float():
    gaps = -np.logspace(9, 2, 60)
    values = expected_improvement(gaps, np.ones(60))[0]
    assert (np.diff(values) > 0).all()
    np.testing.assert_allclose(values, -0.5 * gaps**2 - np.log(np.sqrt(2 * np.pi) * gaps**2), rtol=1e-6)


def test_the_confidence_bound_is_the_reach_beyond_the_level():
    reach, gains = GAPS + 0.5 * DEVIATIONS, np.exp(confidence_bound(0.5, 1e-9)(GAPS, DEVIATIONS)[0])
    np.testing.assert_allclose(gains, reach.clip(0), atol=1e-8)
    assert gains.argsort().tolist() == reach.argsort().tolist()


@pytest.mark.parametrize("gain", [expected_improvement, probability_below, confidence_bound(2.0, 1e-2)])
def test_the_derivatives(gain):
    gaps, deviations = np.r_[GAPS, -20.0], np.r_[DEVIATIONS, 0.5]
    _, by_gap, by_deviation = gain(gaps, deviations)
    assert_gradient(by_gap, lambda at: gain(at, deviations)[0].sum(), gaps)
    assert_gradient(by_deviation, lambda at: gain(gaps, at)[0].sum(), deviations)

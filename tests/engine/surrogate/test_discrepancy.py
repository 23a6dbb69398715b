import numpy as np
import pytest

from bocli.engine.surrogate.discrepancy import Coarse, Discrepancy

X = np.random.default_rng(0).random((60, 3))
COARSE = Coarse(X, ((X - 0.4) ** 2).sum(axis=1), np.zeros(len(X)))
NONE = COARSE.select(np.arange(0))
FINE = 1.2 * COARSE.values + 5 + 0.1 * X[:, 0]


def fitted(count, fine=FINE, coarse=COARSE, error_bar=0.0):
    rows = np.arange(count)
    return Discrepancy(coarse.select(rows), fine[rows], np.full(count, error_bar), coarse.values[:10])


def test_with_no_pairs_nothing_is_corrected_and_one_pair_gives_the_offset():
    assert fitted(0).corrected(COARSE) == pytest.approx(COARSE.values)
    assert fitted(1).corrected(COARSE) == pytest.approx(FINE, abs=0.3)


def test_a_smooth_discrepancy_is_learnt_and_is_nearly_exact_at_the_pairs():
    discrepancy = fitted(12)
    errors = np.abs(discrepancy.corrected(COARSE) - FINE)
    assert errors[:12].max() < 1e-3
    assert errors.max() < 0.05
    assert np.mean(errors[12:] < 3 * np.sqrt(discrepancy.variance(COARSE, NONE))[12:]) > 0.8


def test_the_uncertainties_agree_with_each_other_and_lessen_where_the_finer_level_has_run():
    discrepancy, others = fitted(4), COARSE.select(np.arange(4, 10))
    variances = discrepancy.variance(others, NONE)
    assert discrepancy.covariance(others, NONE).diagonal() == pytest.approx(variances)
    assert discrepancy.variance(others, others.select([0]))[0] < 0.1 * variances[0]


def test_a_pair_that_is_left_out_is_as_far_off_as_if_it_had_not_run():
    fine = FINE + 0.2 * np.sin(9 * X[:, 1])
    _, errors, variances = fitted(8, fine).left_out
    assert errors[7] == pytest.approx(fitted(7, fine).corrected(COARSE)[7] - fine[7])
    assert variances[7] == pytest.approx(fitted(7, fine).variance(COARSE, NONE)[7])


def test_the_units_of_an_output_do_not_matter():
    scaled = Coarse(X, 1e-9 * COARSE.values + 1e-7, COARSE.change)
    corrected = fitted(6, 1e-9 * FINE + 1e-7, scaled).corrected(scaled)
    assert (corrected - 1e-7) / 1e-9 == pytest.approx(fitted(6).corrected(COARSE), abs=1e-5)


def test_the_evidence_tells_an_unrelated_level_from_a_biased_one():
    assert fitted(8).log_odds_unrelated < -3
    assert fitted(8, fine=0.3 * X[:, 1]).log_odds_unrelated > 3

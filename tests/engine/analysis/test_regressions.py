import math

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from bocli.engine.analysis.regressions import (
    REGRESSIONS,
    Regression,
    TooFewTrialsError,
    expand,
    kernel_ridges,
    least_squares,
    monomials,
    ridges,
)
from tests.sample_studies import PLANE, SAMPLES, WING, Sample

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1, 1, (30, 3)), RNG.uniform(-1.2, 1.2, (10, 3))
Y = 4 + np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * RNG.normal(size=30)


def on_basis(degree, columns=3, penalty=0.0):
    terms = monomials(columns, degree)
    fit = next(ridges(expand(X[:, :columns], terms), Y, [penalty]))
    theirs = make_pipeline(
        PolynomialFeatures(degree, include_bias=False), Ridge(penalty) if penalty else LinearRegression()
    )
    return fit, expand(NEW[:, :columns], terms), theirs, columns


CASES = {
    "simple": on_basis(1, columns=1),
    "multiple": on_basis(1),
    "polynomial": on_basis(3),
    "ridge": on_basis(1, penalty=2.0),
    "ridge with more terms than points": on_basis(5, penalty=0.01),
    "kernel ridge": (
        next(kernel_ridges(X, Y, 0.8, [0.01])),
        NEW,
        KernelRidge(alpha=0.01, kernel="rbf", gamma=0.5 / 0.8**2),
        3,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_predictions_match_scikit_learn(name):
    ours, new, theirs, columns = CASES[name]
    expected = theirs.fit(X[:, :columns], Y).predict(NEW[:, :columns])
    np.testing.assert_allclose(ours.predict(new)[0], expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_leave_one_out_matches_refitting(name):
    ours, _, theirs, columns = CASES[name]
    refitted = cross_val_predict(theirs, X[:, :columns], Y, cv=LeaveOneOut())
    np.testing.assert_allclose(Y - ours.errors, refitted, rtol=0, atol=1e-8)


def test_a_choice_tried_once_among_collinear_columns_is_left_out_by_refitting():
    x = np.column_stack([X, np.eye(3)[[0, 1] * 14 + [0, 2]]])
    refitted = cross_val_predict(LinearRegression(), x, Y, cv=LeaveOneOut())
    np.testing.assert_allclose(Y - least_squares(x, Y).errors, refitted, rtol=0, atol=1e-8)


def test_bands_hold_new_observations_inside_and_beyond_the_data():
    rng, held = np.random.default_rng(1), []
    for _ in range(200):
        x = np.r_[rng.uniform(-1, 1, (40, 3)), rng.uniform(-5, 5, (10, 3))]
        y = x @ [1, -2, 3] + 0.5 * rng.normal(size=50)
        mean, deviation = least_squares(x[:40], y[:40]).predict(x[40:])
        held.append(np.abs(y[40:] - mean) < 1.96 * deviation)
    assert 0.92 < np.mean(held) < 0.97


def test_slopes_are_in_the_users_units():
    def solver(p):
        return {"f": 2 * p["angle"] - 3 * math.log10(p["tol"]) + 0.5 * p["layers"] + 7 * (p["scheme"] == "linear")}

    fitted = Regression("multiple", Sample({"parameters": WING["parameters"]}, solver, 20).surrogate(), "f").fitted
    assert {(each.parameter, each.unit): each.value for each in fitted} == pytest.approx(
        {
            ("angle", ""): 2,
            ("tol", "per decade"): -3,
            ("layers", ""): 0.5,
            ("gap", ""): 0,
            ("scheme", "for linear against upwind"): 7,
            ("scheme", "for limited linear against upwind"): 0,
        },
        abs=1e-8,
    )


def test_simple_regression_is_scikit_learns_on_the_best_parameter():
    surrogate = Sample(PLANE, lambda p: {"f": math.sin(p["x"]) + 3 * p["y"]}, 15).surrogate()
    data, regression = surrogate.dataset.observations("f"), Regression("simple", surrogate, "f")
    y = [[surrogate.dataset.space.decode(u)["y"]] for u in data.x]
    np.testing.assert_allclose(regression.left_out, cross_val_predict(LinearRegression(), y, data.y, cv=LeaveOneOut()))
    np.testing.assert_allclose(
        regression.predict(surrogate.dataset.space.encode([{"x": 1, "y": 4}])).mean,
        LinearRegression().fit(y, data.y).predict([[4]]),
    )


def test_the_polynomial_has_the_lowest_degree_that_fits():
    surrogate = Sample(PLANE, lambda p: {"f": p["x"] ** 2 * p["y"] - 5}, 30).surrogate()
    regression = Regression("polynomial", surrogate, "f")
    assert regression.fitted[0].value == 3
    assert regression.predict(surrogate.dataset.space.encode([{"x": 2, "y": 3}])).mean == pytest.approx([7])


@pytest.mark.parametrize("kind", REGRESSIONS)
def test_a_constant_is_predicted_exactly(kind):
    prediction = Regression(kind, SAMPLES["constant"].surrogate(), "f").predict(np.array([[0.3, 0.6]]))
    assert (prediction.mean, prediction.sd) == ([2.5], [0])


def test_too_few_trials_are_named():
    with pytest.raises(TooFewTrialsError, match="needs 6 done trials"):
        Regression("polynomial", SAMPLES["two"].surrogate(trials=5), "f")

import math

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from bocli.engine.analysis.regressions import REGRESSIONS, Regression, TooFewTrialsError
from tests.sample_studies import PLANE, SAMPLES, WING, Sample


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

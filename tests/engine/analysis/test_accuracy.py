import numpy as np
import pytest

from bocli.engine.analysis.accuracy import Accuracy
from tests.sample_studies import SAMPLES, Sample, box


def test_scores_of_a_right_model_are_those_of_the_noise():
    rng = np.random.default_rng(0)
    settings = {"parameters": box(1), "objectives": {"f": "maximize"}, "search": {"kernel": "linear"}}
    sample = Sample(settings, lambda p: {"f": 100 * p["x1"] + 5 * rng.normal()}, 400)
    accuracy = Accuracy.of(sample.surrogate(), "f")
    assert accuracy.rmse == pytest.approx(5, rel=0.1)
    assert accuracy.r2 == pytest.approx(1 - 25 / (25 + 100**2 / 12), abs=0.01)
    assert accuracy.coverage == pytest.approx(0.95, abs=0.025)
    assert accuracy.log_density == pytest.approx(-0.5 * np.log(2 * np.pi * np.e * 25), abs=0.1)


def test_the_bands_are_widened_as_those_of_predict_and_the_error_is_that_of_run():
    surrogate = SAMPLES["learn"].surrogate(trials=15)
    accuracy, fitted = Accuracy.of(surrogate, "f"), surrogate.model("f").leave_one_out()[0]
    assert (accuracy.band[1] > fitted.high).all()
    assert accuracy.rmse == pytest.approx(surrogate.loo_rmse("f"))

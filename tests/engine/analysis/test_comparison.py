import math

import numpy as np
import pytest

from bocli.engine.analysis.comparison import hyperparameters
from tests.sample_studies import Sample, box


def fitted(parameter, function, kernel, trials=40):
    settings = {"parameters": {"x": parameter}, "objectives": {"f": "maximize"}, "search": {"kernel": kernel}}
    surrogate = Sample(settings, lambda p: {"f": function(p["x"])}, trials).surrogate()
    return {each.name: each for each in hyperparameters(surrogate.fit_of("f"), surrogate.dataset.problem.parameters)}


def test_a_period_is_in_the_parameters_units():
    period = fitted({"min": 100, "max": 150}, lambda x: math.sin(2 * math.pi * x / 30), "periodic")["period"]
    assert (period.parameter, period.value) == ("x", pytest.approx(30, rel=0.01))


def test_a_log_parameters_length_scale_is_in_decades():
    plain = fitted({"min": -6, "max": 0}, math.sin, "matern32")["matern32 length scale"]
    logged = fitted({"min": 1e-6, "max": 1, "log": True}, lambda x: math.sin(math.log10(x)), "matern32")
    assert logged["matern32 length scale"].unit == "decades"
    assert logged["matern32 length scale"].value == pytest.approx(plain.value, rel=0.01)


def test_the_mean_and_the_noise_are_in_the_outputs_units():
    rng = np.random.default_rng(0)
    found = fitted({"min": 0, "max": 20}, lambda x: 5000 + 100 * math.sin(x) + 10 * rng.normal(), "rbf", 100)
    assert found["mean"].value == pytest.approx(5000, abs=50)
    assert found["noise sd"].value == pytest.approx(10, rel=0.25)


def test_a_power_belongs_to_its_parameter_and_takes_a_positive_range():
    parameters = {"c": {"choices": ["a", "b", "c"]}, "x": {"min": 1, "max": 50}, "y": {"min": 0.1, "max": 1}}
    parameters["z"] = {"min": 0, "max": 1}
    settings = {"parameters": parameters, "objectives": {"f": "learn"}}
    surrogate = Sample(settings, lambda p: {"f": math.sin(math.log(p["x"]) + 3 * p["y"])}, 40).surrogate()
    values = hyperparameters(surrogate.fit_of("f"), surrogate.dataset.problem.parameters)
    powers = {each.parameter: each.value for each in values if each.name == "power"}
    assert list(powers) == ["x", "y"]
    assert powers == pytest.approx({"x": 0, "y": 1}, abs=0.15)


def test_the_default_models_signal_is_that_of_all_its_terms():
    sample = Sample({"parameters": box(3)}, lambda p: {"f": sum(math.sin(6 * x) for x in p.values())}, 40)
    surrogate = sample.surrogate()
    values = hyperparameters(surrogate.fit_of("f"), surrogate.dataset.problem.parameters, whole=True)
    found = {each.name: each.value for each in values}
    assert found["additive weight"] > 1000
    assert 0.5 < found["signal sd"] / surrogate.dataset.observations("f").y.std() < 10

import math

import pytest

from bocli.engine.analysis.effects import importances
from tests.sample_studies import SAMPLES, Sample, box


def test_ishigami():
    first, second = (1 + 0.1 * math.pi**4 / 5) ** 2 / 2, 7**2 / 8
    joint = 0.1**2 * math.pi**8 * (1 / 18 - 1 / 50)
    variance = first + second + joint
    exact = {"x1": (first, first + joint), "x2": (second, second), "x3": (0, joint)}
    found = importances(SAMPLES["learn"].surrogate(trials=200).model("f"))
    assert [each.parameter for each in found] == ["x1", "x2", "x3"]
    for each in found:
        assert (each.alone, each.total) == pytest.approx([part / variance for part in exact[each.parameter]], abs=0.03)


def test_a_choice_counts_as_one_parameter_and_a_log_parameter_by_its_logarithm():
    parameters = {"c": {"choices": ["a", "b", "c"]}, "tol": {"min": 1e-4, "max": 1, "log": True}}
    sample = Sample({"parameters": parameters}, lambda p: {"f": 1e6 + "abc".index(p["c"]) + math.log10(p["tol"])}, 25)
    found = {each.parameter: each.total for each in importances(sample.surrogate().model("f"))}
    assert found == pytest.approx({"c": 1 / 3, "tol": 2 / 3}, abs=0.01)


def test_one_parameter_has_it_all_and_a_constant_has_none():
    assert (
        importances(Sample({"parameters": box(1)}, lambda p: {"f": p["x1"]}, 6).surrogate().model("f"))[0].total > 0.99
    )
    assert [each.total for each in importances(SAMPLES["constant"].surrogate().model("f"))] == [0, 0]

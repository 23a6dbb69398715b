"""The chain rule against finite differences of the plain evaluator."""

import numpy as np
import pytest

from bocli.config.load import load_config
from bocli.engine.surrogate.observe import observe
from bocli.expressions.evaluation import FUNCTIONS
from bocli.trial import History, Status, Trial

POINT = {"x": 0.3, "y": 0.6}
SLOPES = {"d(f)/d(x)": 0.7, "d(f)/d(y)": -0.2}
WITH_TWO_ARGUMENTS = ("atan2", "hypot", "copysign", "min", "max", "pow", "log")


def problem_of(formula):
    return load_config(
        {
            "parameters": {"x": {"min": 0, "max": 1}, "y": {"min": 0, "max": 1}},
            "outputs": {"f": {}, "g": {}},
            "derived": {"a": "x * f + 0.1", "q": formula},
            "objectives": {"f": "minimize"},
        }
    ).problem


def values_at(problem, x, y):
    return problem.derive({"x": x, "y": y, "f": 0.5 + 0.7 * (x - 0.3) - 0.2 * (y - 0.6), "g": 1.0})


def gradient(formula):
    problem = problem_of(formula)
    trial = Trial(1, Status.DONE, POINT, values_at(problem, **POINT), gradients=SLOPES)
    return observe(problem, History([trial])).gradients["q"][0]


@pytest.mark.parametrize(
    "formula",
    [
        *(f"{name}(a)" for name in FUNCTIONS if name not in (*WITH_TWO_ARGUMENTS[:-1], "acosh")),
        *(f"{name}(a, y)" for name in WITH_TWO_ARGUMENTS),
        *(f"a {operator} y" for operator in ("+", "-", "*", "/", "**", "//")),
        "acosh(1 + a)",
        "y % a",
        "(-a) ** 2 + (+y)",
        "abs(a - 1)",
        "f if x < y else a",
        "(x > y) * f + (x < y and a)",
        "sum([a, f]) * mean([x, f]) + dot([1, 2], [f, y])",
    ],
)
def test_a_gradient_matches_finite_differences(formula):
    problem, step = problem_of(formula), 1e-6
    expected = [
        (values_at(problem, 0.3 + dx, 0.6 + dy)["q"] - values_at(problem, 0.3 - dx, 0.6 - dy)["q"]) / (2 * step)
        for dx, dy in step * np.eye(2)
    ]
    assert gradient(formula) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("formula", ["f + g", "sqrt(x - 0.3) + f"])
def test_an_unknown_or_infinite_derivative_is_not_zero(formula):
    assert np.isnan(gradient(formula)[0])


@pytest.mark.parametrize("formula", ["f + 0 * g", "min(f, g)", "f if x < y else g"])
def test_an_output_that_has_no_effect_needs_no_gradient(formula):
    assert gradient(formula).tolist() == [0.7, -0.2]

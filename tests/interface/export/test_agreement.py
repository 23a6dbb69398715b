"""The exported files give the numbers of `predict`, for each kind of model and of study."""

import math
from pathlib import Path

import numpy as np
import pytest

from bocli.expressions.evaluation import FUNCTIONS
from tests.commands import configure
from tests.interface.export.exports import assert_agrees, designs, in_python, probes, study

pytestmark = pytest.mark.usefixtures("configured")
slow = pytest.mark.slow

XY = {"x": {"min": -1, "max": 2}, "y": {"min": 0.5, "max": 20, "log": True}}
LEVELS = XY | {"mesh": {"fidelity": [10, 40, 160], "cost": [1, 4, 16]}}
TIMES = [0.1, 0.4, 0.9, 1.5, 2.2, 3.0]


def wavy(point):
    return math.exp(math.sin(3 * point["x"])) + point["x"] * math.log(point["y"])


def two(point):
    return {"f": wavy(point), "g": 3 + math.cos(2 * point["x"]) / point["y"]}


def curve(point):
    values = [math.sin(point["x"] * t + 1) * point["y"] ** 0.3 + t / point.get("mesh", math.inf) for t in TIMES]
    return {"T": (TIMES, values)}


def check(solver, count=12, **keys):
    optimizer, trials = study(solver, count, **{"parameters": XY} | keys)
    assert_agrees(optimizer, probes(trials))


NAMED = ["matern52", "matern32", "rbf", "exponential", "periodic", "linear", "linear * linear + matern32 * rbf"]


@pytest.mark.parametrize(
    "search",
    [
        {"kernel": "rbf * periodic + linear"},
        *(pytest.param({"kernel": each}, marks=slow) for each in NAMED),
        pytest.param({"ard": False}, marks=slow),
        pytest.param({"kernel": "periodic + matern52", "ard": False, "inference": "ml"}, marks=slow),
    ],
    ids=str,
)
def test_kernels(search):
    check(wavy, search=search)


@pytest.mark.parametrize("goal", ["learn", pytest.param("minimize", marks=slow), pytest.param("maximize", marks=slow)])
def test_the_default_kernel_with_an_optimizing_compiler(goal):
    optimizer, trials = study(wavy, 14, parameters=XY, objectives={"f": goal})
    assert_agrees(optimizer, probes(trials), "-O2")


@slow
@pytest.mark.parametrize("inference", ["slice", "metropolis"])
def test_sampled_hyperparameters(inference):
    check(wavy, 8, derived={"h": "f**2 + x"}, outputs={"f": {}}, search={"inference": inference})


@slow
@pytest.mark.parametrize("scale", [1e-200, 1e200, 0.0])
def test_huge_tiny_and_constant_outputs(scale):
    check(lambda point: scale * wavy(point), 6)


@slow
def test_a_catalogue_with_formulas_of_its_columns():
    rows = (f"part {n},{1 + n % 4},{1.7**n:.3f},{'steel' if n % 3 else 'brass'}" for n in range(14))
    Path("parts.csv").write_text("\n".join(["name,bore,rating,metal", *rows]))
    check(
        lambda point: math.sin(int(point["part"][5:]) / 4) + point["x"] ** 2,
        parameters={"part": {"catalogue": "parts.csv"}, "x": XY["x"]},
        derived={"h": "f * bore + (rating if metal == 'steel' else 0)"},
        outputs={"f": {}},
    )


@slow
def test_a_robust_study_gives_its_outputs_at_the_nominal_conditions_too():
    parameters = {"x": XY["x"] | {"scatter": 0.1}, "y": {"nominal": 5, "scatter": 1}}
    optimizer, trials = study(two, 12, parameters=parameters, constraints=["chance(g <= 3.1) >= 0.9"])
    assert_agrees(optimizer, probes(trials))
    assert in_python({"x": 0.3})[0] == in_python({"x": 0.3, "y": 5})[0]


@slow
def test_noise_and_error_bars():
    rng = np.random.default_rng(0)

    def noisy(point):
        return {name: value + rng.normal(0, 0.1) for name, value in two(point).items()} | {"bar": rng.uniform(0.1, 0.3)}

    check(noisy, outputs={"f": {}, "g": {}, "bar": {}}, search={"noise": {"f": "bar", "g": 0.1}})


def test_every_kind_of_parameter():
    parameters = {
        "u": {"size": 2, "min": 0, "max": 1},
        "n": {"min": 1, "max": 64, "type": "int", "log": True},
        "gap": {"min": 0.1, "max": 0.9, "step": 0.1},
        "cells": {"choices": [64, 16, 32]},
        "fixed": {"choices": [2]},
        "flag": {"choices": [False, True]},
        "model": {"choices": ["laminar", "sst", 3]},
        "level": {"min": 0.01, "max": 0.2, "log": True, "when": "model == 'sst'", "otherwise": 0},
        "wall": {"choices": ["a", "b"], "when": "1 / level > 8", "otherwise": "none"},
        "never": {"min": 0, "max": 1, "when": "off"},
    }
    derived = {"off": False, "h": "f * (gap <= 0.3) + cells + level * n + (wall == 'none') - flag * u[1] * fixed"}

    def solver(point):
        labels = len(str(point["model"])) + len(point["wall"]) + point["flag"]
        return math.sin(point["u[0]"] + point["gap"]) + math.log(point["n"] * point["cells"]) + labels + point["level"]

    check(solver, parameters=parameters, derived=derived, outputs={"f": {}}, search={"kernel": "matern52"})


@slow
def test_every_function_and_operator():
    binary = {"atan2", "hypot", "copysign", "min", "max", "pow"}
    formulas = [f"{name}(s, x)" if name in binary else f"{name}(s)" for name in FUNCTIONS if name != "acosh"]
    formulas += ["acosh(1 + s)", "log(s, 3)", "round(s, 2)", "hypot(s, x, y)", "mean([s, x])", "sum([s, y, -x])"]
    formulas += ["f // 0.7", "f % -0.7", "-f % 0.3", "+f ** 2", "2 ** f / y", "floor(4 * x) * f", "sqrt(f - 1)"]
    formulas += ["(f > 1) + (f <= 2) - (0 < f < x)", "f if not f >= 1 else x", "(f > 1 and x) or y", "pi * e * f"]
    formulas += ["f * (c == 'b')", "f * (c < d)", "f * (c != d)", "f * (c + '!' == 'a!')", "f + (kind == 'far')"]
    formulas += ["f * (m if m != 'auto' else 7)", "f * (m == 2)", "f if c else x", "f * (c + d == 'ab')"]
    choices = {"c": ["a", "b", "c"], "d": ["b", "a"], "m": [1, 2, "auto"]}
    derived = {"s": "0.1 + 0.8 / (1 + f * f)", "kind": "'far' if x > 1 else c"}
    optimizer, trials = study(
        wavy,
        7,
        parameters=XY | {name: {"choices": each} for name, each in choices.items()},
        derived=derived | {f"d{index}": each for index, each in enumerate(formulas)},
        outputs={"f": {}},
        search={"kernel": "matern52"},
    )
    at_steps = [trials[0] | {"x": x} for x in np.arange(-1, 2.1, 0.25).tolist()]
    assert_agrees(optimizer, [*probes(trials), *at_steps])


@slow
def test_cases_and_an_objective_that_needs_no_model():
    check(
        lambda point: {"cd": [wavy(point), wavy(point) ** 2]},
        cases={"cruise": {"w": 0.7}, "climb": {"w": 0.3}},
        outputs={"cd": {}},
        derived={"drag": "sum(w * cd)", "worst": "max(cd)", "mass": "x * y"},
        objectives={"drag": "maximize", "mass": "minimize"},
    )


@slow
def test_a_fit_that_many_outputs_share():
    names = [f"s{index}" for index in range(70)]
    check(
        lambda point: {name: 5 + index * point["x"] + math.log(point["y"]) for index, name in enumerate(names)},
        outputs={name: {} for name in names},
        derived={"f": f"max({', '.join(names)})"},
        search={"kernel": "linear"},
    )


def at_levels(count):
    """Designs at the first level, of which some have also run at finer ones, and one that ran only at the last."""
    configure(parameters=LEVELS)
    *points, alone = designs(count + 1)
    counts = {10: count, 40: count // 2, 160: count // 3}
    return [each | {"mesh": mesh} for mesh, most in counts.items() for each in points[:most]] + [alone | {"mesh": 160}]


@slow
def test_levels():
    def solver(point):
        return {name: value + math.cos(point["x"]) * 4 / point["mesh"] for name, value in two(point).items()}

    keys = {"parameters": LEVELS, "outputs": {"f": {}, "g": {}}, "derived": {"h": "f * g", "rate": "f / mesh"}}
    check(solver, points=at_levels(9), **keys)


@slow
def test_levels_that_share_no_design():
    points = [each | {"mesh": mesh} for each, mesh in zip(at_levels(9), [10] * 5 + [40] * 3, strict=False)]
    check(wavy, points=points, parameters=LEVELS, derived={"h": "f * f"}, outputs={"f": {}})


@slow
def test_a_curve_with_levels():
    keys = {"parameters": LEVELS, "outputs": {"T": {"column": 2, "over": 1, "at": TIMES[:3]}}, "derived": {"f": "T[1]"}}
    check(curve, points=at_levels(6), search={"kernel": "matern52"}, **keys)


@pytest.mark.parametrize(
    ("size", "count", "inference"),
    [(6, 4, "map"), pytest.param(2, 12, "map", marks=slow), pytest.param(1, 4, "slice", marks=slow)],
)
def test_gradients(size, count, inference):
    rates = np.arange(1, size + 1) / size

    def solver(point):
        return math.exp(np.sin([point[f"u[{index}]"] for index in range(size)]) @ rates) + len(point["c"])

    def gradients(point):
        slopes = np.cos([point[f"u[{index}]"] for index in range(size)]) * rates
        return {"f": {"u": (solver(point) - len(point["c"])) * slopes}}

    parameters = {"c": {"choices": ["a", "bb"]}, "u": {"size": size, "min": 0, "max": 3}}
    check(solver, count, gradients=gradients, parameters=parameters, search={"inference": inference})


@pytest.mark.parametrize(
    ("sd", "inference"), [({"sd": 0.1}, "map"), pytest.param({}, "slice", marks=slow)], ids=["given", "estimated"]
)
def test_curves_and_a_misfit(sd, inference, tmp_path):
    measured = zip(*curve({"x": 0.5, "y": 3})["T"], strict=True)
    (tmp_path / "T.csv").write_text("t,T\n" + "".join(f"{t},{value:.2f}\n" for t, value in measured))
    check(
        curve,
        8,
        outputs={"T": {"column": 2, "over": 1}},
        match={"T": {"file": "T.csv", "column": "T", "over": "t"} | sd},
        derived={"kelvin": "T + 273.15"},
        objectives={"misfit": "minimize"},
        search={"inference": inference},
    )

"""Studies with gradients, through the Python interface."""

import math

import numpy as np
import pytest

from bocli import Optimizer
from bocli.engine.search.local_move import FIRST_RADIUS

WEIGHTS, OPTIMUM = np.geomspace(1, 30, 8), 0.6 * np.cos(2.4 * np.arange(8))
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]


def config(**keys):
    parameters = {"u": {"size": 8, "min": -1, "max": 1}} | keys.pop("parameters", {})
    return {"parameters": parameters, "objectives": {"f": "minimize"}, "seed": 1} | keys


def bowl(point):
    """A rotated, ill-conditioned bowl whose least value is 0."""
    z = TURN @ (point["u"] - OPTIMUM)
    return {"f": WEIGHTS @ z**2}, {"f": {"u": 2 * (WEIGHTS * z) @ TURN}}


def run(optimizer, solver, count, workers=1):
    trials, waiting = [], []
    while len(trials) < count:
        waiting += [optimizer.ask() for _ in range(workers - len(waiting))]
        trial = waiting.pop(0)
        outputs, gradients = solver(trial.parameters) or (None, None)
        trials.append(optimizer.tell(trial.id, outputs, gradients=gradients))
    return trials


def best_of(keys, solver, count, workers=1):
    optimizer = Optimizer(keys)
    run(optimizer, solver, count, workers)
    return optimizer.best()[0]


def test_the_search_descends_from_the_first_trial():
    trials = run(Optimizer(config()), bowl, 14)
    assert {trial.origin for trial in trials[1:]} == {"model"}
    assert trials[1].outputs["f"] < trials[0].outputs["f"]
    assert min(trial.outputs["f"] for trial in trials) < 1e-3


def test_an_imported_descent_goes_on_at_the_scale_of_its_last_trials():
    optimizer, rng = Optimizer(config(parameters={"u": {"size": 40, "min": -1, "max": 1}})), np.random.default_rng(0)
    matrix = rng.normal(size=(40, 40)) / math.sqrt(40)
    for number in range(50):
        u = 0.08 * 0.95**number * rng.normal(size=40)
        optimizer.add({"u": u}, {"f": np.log(np.cosh(matrix @ u)).sum()}, gradients={"f": np.tanh(matrix @ u) @ matrix})
    assert np.linalg.norm(optimizer.ask().parameters["u"]) < 5 * np.linalg.norm(u)


def test_a_design_that_the_config_sizes_still_runs():
    trials = run(Optimizer(config(search={"design_size": 4})), bowl, 5)
    assert [trial.origin for trial in trials] == ["design"] * 4 + ["model"]


def test_a_study_that_is_reopened_at_each_step_proposes_the_same(tmp_path):
    straight = run(Optimizer(config()), bowl, 6)
    resumed = [run(Optimizer(config(), study=tmp_path / "study"), bowl, 1)[0] for _ in straight]
    assert [trial.parameters for trial in resumed] == [trial.parameters for trial in straight]


def test_inexact_and_missing_gradients_still_lead_down():
    rng = np.random.default_rng(0)

    def solver(point):
        outputs, gradients = bowl(point)
        return outputs, {"f": gradients["f"]["u"] * rng.uniform(0.9, 1.1, 8)} if rng.random() < 0.75 else None

    assert best_of(config(), solver, 22).outputs["f"] < 0.02


@pytest.mark.slow
def test_constraints_on_outputs_and_parameters_hold_at_a_derived_optimum():
    def solver(point):
        u = np.array(point["u"])
        return {"square": u @ u}, {"square": 2 * u}

    keys = config(outputs={"square": {}}, derived={"f": "sum(u)"}, objectives={"f": "maximize"})
    keys["constraints"] = ["sqrt(square) <= 1", "u[0] + u[1] <= 0"]
    assert best_of(keys, solver, 12).outputs["f"] == pytest.approx(math.sqrt(6), abs=2e-3)


@pytest.mark.parametrize("relation", [">=", "=="])
def test_steps_slide_along_a_parameter_constraint(relation):
    slopes = np.linspace(1, 2, 8)

    def solver(point):
        return {"f": slopes @ point["u"]}, {"f": slopes}

    keys = config(constraints=[f"sum(u) {relation} 0"], start=[{"u": 0}])
    values = [trial.outputs["f"] for trial in run(Optimizer(keys), solver, 4)]
    steepest = np.linalg.norm(slopes - slopes.mean())
    assert values[1] == pytest.approx(-steepest * 2 * FIRST_RADIUS * math.sqrt(8), rel=1e-3)
    assert values == sorted(values, reverse=True)


def test_a_constraint_with_no_gradient_is_learnt_from_its_values():
    def solver(point):
        u = np.array(point["u"])
        return {"f": ((u - 0.3) ** 2).sum(), "g": u[0]}, {"f": 2 * (u - 0.3)}

    keys = config(parameters={"u": {"size": 5, "min": -1, "max": 1}}, constraints=["g <= 0.1"])
    assert best_of(keys, solver, 18).outputs["f"] == pytest.approx(0.04, abs=2e-3)


def test_a_descent_follows_the_edge_of_a_region_that_crashes():
    def solver(point):
        u = np.array(point["u"])
        return None if u[0] > 0.3 else ({"f": ((u - 0.6) ** 2).sum()}, {"f": 2 * (u - 0.6)})

    keys = config(parameters={"u": {"size": 3, "min": -1, "max": 1}})
    assert best_of(keys, solver, 25).outputs["f"] < 0.09 + 0.04


@pytest.mark.slow
def test_log_and_discrete_parameters_are_optimized_too():
    def solver(point):
        u, decades = np.array(point["u"]), math.log10(point["tol"]) + 5
        f = ((u - 0.4) ** 2).sum() + decades**2 / 9 + 0.05 * (point["n"] - 2) ** 2 + (point["scheme"] != "c")
        return {"f": f}, {"f": {"u": 2 * (u - 0.4), "tol": 2 * decades / (9 * math.log(10) * point["tol"])}}

    more = {"tol": {"min": 1e-9, "max": 1e-3, "log": True}, "n": {"min": 1, "max": 4, "type": "int"}}
    best = best_of(config(parameters=more | {"scheme": {"choices": ["a", "b", "c"]}}), solver, 30)
    assert (best.parameters["n"], best.parameters["scheme"]) == (2, "c")
    assert best.outputs["f"] < 1e-3


@pytest.mark.slow
def test_parallel_workers_get_different_points_and_converge():
    assert best_of(config(), bowl, 28, workers=4).outputs["f"] < 0.01


@pytest.mark.slow
def test_another_basin_is_found_once_the_first_is_done():
    def solver(point):
        u = np.array(point["u"])
        return {"f": ((u**2 - 0.4) ** 2 + 0.1 * u).sum()}, {"f": 4 * u * (u**2 - 0.4) + 0.1}

    keys = config(parameters={"u": {"size": 2, "min": -1, "max": 1}}, start=[{"u": 0.5}])
    assert best_of(keys, solver, 42).parameters["u"] == pytest.approx([-0.6617, -0.6617], abs=0.01)


@pytest.mark.parametrize(("start", "workers"), [([], 1), ([{"u": 0}], 1), ([{"u": 0}], 3)])
def test_a_descent_climbs_the_levels_and_corrects_a_biased_coarse_optimum(start, workers):
    def solver(point):
        if point["level"] == "fine":
            return bowl(point)
        outputs, gradients = bowl({"u": point["u"] + 0.08 * np.sin(np.arange(8))})
        return {"f": 0.8 * outputs["f"] + 3}, {"f": 0.8 * gradients["f"]["u"]}

    levels = {"level": {"fidelity": ["coarse", "fine"], "cost": [1, 8]}}
    optimizer = Optimizer(config(parameters=levels, budget=10, start=start))
    trials = run(optimizer, solver, 16 if workers == 1 else 30, workers)
    fine = [trial.outputs["f"] for trial in trials if trial.parameters["level"] == "fine"]
    assert 3 <= len(fine) <= len(trials) - 7
    assert fine[len(start)] > 0.1 > 5 * min(fine)


def test_a_held_parameter_stays_where_it_is_put():
    optimizer = Optimizer(config())
    before = min(trial.outputs["f"] for trial in run(optimizer, bowl, 3))
    trial = optimizer.ask(fixed={"u[2]": OPTIMUM[2]})
    assert trial.parameters["u"][2] == pytest.approx(OPTIMUM[2])
    assert bowl(trial.parameters)[0]["f"] < before


@pytest.mark.parametrize("goal", ["learn", "maximize"])
def test_predictions_are_far_better_with_gradients(goal):
    def ridge(point):
        z = TURN[:2] @ point["u"]
        return {"f": math.sin(2 * z[0]) + z[1] ** 2}, {"f": np.array([2 * math.cos(2 * z[0]), 2 * z[1]]) @ TURN[:2]}

    points, errors = [{"u": u} for u in np.random.default_rng(1).uniform(-1, 1, (64, 8))], []
    truth = np.array([ridge(point)[0]["f"] for point in points[14:]])
    for with_gradients in (False, True):
        optimizer = Optimizer(config(objectives={"f": goal}))
        for point in points[:14]:
            optimizer.add(point, ridge(point)[0], gradients=ridge(point)[1] if with_gradients else None)
        predicted = optimizer.predict(points[14:])
        errors.append(np.abs(predicted["f_mean"] - truth).mean())
    assert errors[1] < errors[0] / 3
    assert ((predicted["f_low"] < truth) & (truth < predicted["f_high"])).mean() >= 0.8
    assert [trial.origin for trial in run(optimizer, ridge, 5, workers=2)][-1] == "model"


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda gradient: -gradient, "sign"),
        (lambda gradient: gradient / 1000, "scale"),
        (lambda gradient: gradient * 57.3, "scale"),
        (lambda gradient: np.roll(gradient, 3), "order"),
    ],
)
def test_gradients_that_contradict_the_values_are_reported_once(spoil, words, caplog):
    def solver(point):
        outputs, gradients = bowl(point)
        return outputs, {"f": spoil(gradients["f"]["u"])}

    run(Optimizer(config()), solver, 14)
    (warning,) = caplog.messages
    assert "gradients of f contradict" in warning
    assert words in warning

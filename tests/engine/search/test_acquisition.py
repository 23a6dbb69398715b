"""Each feature of a real study, and every pair of them."""

import itertools
import math

import numpy as np
import pytest

from bocli.trial import Origin, Status
from tests.engine.search.studies import best, bowl, optimizer, points, run
from tests.sample_studies import box

pytestmark = pytest.mark.filterwarnings("error")
PAIR = {"f": "minimize", "g": "minimize"}


@pytest.mark.slow
def test_a_small_feasible_region_is_found_and_its_best_corner_reached():
    def solver(point):
        return {"f": point["x1"] + point["x2"], "g": bowl(point)}

    trials = run(study := optimizer(constraints=["g <= 0.0025"]), solver, 22)
    assert all(trial.outputs["g"] > 0.0025 for trial in trials if trial.origin is Origin.DESIGN)
    assert best(study) == pytest.approx(1 - 0.05 * math.sqrt(2), abs=0.005)


@pytest.mark.slow
def test_the_search_keeps_out_of_a_crashing_region_and_reaches_its_edge():
    trials = run(optimizer(), lambda point: None if point["x1"] > 0.6 else bowl(point), 35)
    at_edge = next(trial for trial in trials if trial.outputs and trial.outputs["f"] < 0.2**2 + 0.01)
    assert sum(trial.status is Status.FAILED for trial in trials[: at_edge.id]) < 12
    # What crashes later is the edge being narrowed down.
    assert np.median([trial.parameters["x1"] for trial in trials[at_edge.id :]]) == pytest.approx(0.6, abs=0.02)


@pytest.mark.slow
def test_a_study_whose_design_all_crashed_goes_on():
    run(study := optimizer(), lambda point: bowl(point) if point["x1"] > 0.8 and point["x2"] < 0.3 else None, 30)
    assert best(study) < 0.02


@pytest.mark.slow
def test_integers_steps_and_choices_are_searched_exactly():
    space = {
        "n": {"min": 1, "max": 30, "type": "int"},
        "gap": {"min": 0.5, "max": 4, "step": 0.25},
        "kind": {"choices": ["a", "b", "c"]},
    }

    def solver(point):
        return (point["n"] - 23) ** 2 / 50 + (point["gap"] - 1.25) ** 2 + (point["kind"] != "c")

    run(study := optimizer(space), solver, 28)
    assert study.best()[0].parameters == {"n": 23, "gap": 1.25, "kind": "c"}


@pytest.mark.parametrize("search", [{}, {"noise": 0.05}], ids=str)
def test_under_noise_the_best_is_not_the_luckiest(search):
    study, rng = optimizer(1, search=search), np.random.default_rng(0)
    for x1 in np.linspace(0, 1, 60).tolist():
        study.add({"x1": x1}, bowl({"x1": x1}) + 0.05 * rng.standard_normal())
    study.add({"x1": 0.5}, -0.11)
    assert bowl(study.best()[0].parameters) < 0.05 < bowl({"x1": 0.5})


@pytest.mark.slow
def test_a_rugged_solver_is_not_taken_for_a_noisy_one():
    trials = run(study := optimizer(), lambda point: bowl(point) + 0.02 * math.sin(60 * point["x1"]), 35)
    assert best(study) == min(trial.outputs["f"] for trial in trials)


def test_a_given_noise_allows_replicates():
    study = optimizer({"n": {"min": 1, "max": 3, "type": "int"}}, search={"noise": 0.5})
    rng = np.random.default_rng(0)
    run(study, lambda point: point["n"] + 0.5 * rng.standard_normal(), 12)
    assert study.best()[0].parameters == {"n": 1}


def trade_off(point):
    return {"f": point["x1"] + point["x2"], "g": (1 - point["x1"]) ** 2 + point["x2"]}


def test_two_objectives_fill_the_front():
    run(study := optimizer(objectives=PAIR), trade_off, 20)
    front = np.array(sorted(point for point in points(study.best()) if point[1] < 0.01))
    assert front[-1, 0] > 0.7
    assert np.diff([0, *front[:, 0]]).max() < 0.15


def test_a_constraint_on_an_objective_focuses_the_front():
    trials = run(optimizer(objectives=PAIR, constraints=["f <= 0.3"]), trade_off, 20)
    assert sum(trial.outputs["f"] <= 0.3 for trial in trials[-10:]) >= 8


@pytest.mark.slow
def test_four_objectives():
    corners = dict(zip("abcd", itertools.product((0.3, 0.7), repeat=2), strict=True))

    def solver(point):
        return {name: math.dist(corner, point.values()) ** 2 for name, corner in corners.items()}

    tried = np.array(points(run(optimizer(objectives=dict.fromkeys(corners, "minimize")), solver, 20)))
    assert (np.abs(tried[-8:] - 0.5).max(axis=1) < 0.25).sum() >= 7


@pytest.mark.parametrize("acquisition", ["ei", "ucb", "pi", "thompson"])
@pytest.mark.slow
def test_each_acquisition_works_with_constraints_crashes_and_workers(acquisition):
    def solver(point):
        return None if point["x2"] > 0.7 else {"f": -bowl(point), "g": point["x1"]}

    study = optimizer(objectives={"f": "maximize"}, constraints=["g <= 0.7"], search={"acquisition": acquisition})
    assert len(set(points(run(study, solver, 24, workers=3)))) == 24
    assert best(study) > -0.03


@pytest.mark.parametrize(
    ("timid", "bold"), [({"type": "ei"}, {"xi": 0.5}), ({"type": "ucb", "kappa": 0.1}, {"kappa": 50})]
)
def test_xi_and_kappa_make_the_search_explore(timid, bold):
    def late_regret(acquisition):
        trials = run(optimizer(search={"acquisition": acquisition, "kernel": "matern52"}), bowl, 16)
        return np.mean([trial.outputs["f"] for trial in trials[-6:]])

    assert late_regret(timid | bold) > 3 * late_regret(timid)


def test_running_trials_keep_new_points_away():
    run(study := optimizer(), lambda point: math.sin(9 * point["x1"]) * math.cos(7 * point["x2"]), 7)
    asked = np.array(points([study.ask() for _ in range(5)]))
    assert np.sort(np.linalg.norm(asked[:, None] - asked, axis=2))[:, 1].min() > 0.01


@pytest.mark.slow
def test_learning_maps_the_feasible_part_and_not_just_its_corners():
    def solver(point):
        return math.sin(6 * point["x1"]) * math.cos(4 * point["x2"])

    tried = np.array(points(run(study := optimizer(objectives={"f": "learn"}, constraints=["x1 <= 0.6"]), solver, 22)))
    assert ((np.abs(tried - [0.3, 0.5]) < [0.29, 0.49]).all(axis=1)).mean() > 0.6
    unseen = [{"x1": 0.6 * a, "x2": b} for a, b in np.random.default_rng(0).random((200, 2)).tolist()]
    assert np.std(study.predict(unseen)["f_mean"] - [*map(solver, unseen)]) < 0.02


FEATURES = ["known limit", "learnt limit", "crashes", "discrete", "noise", "two objectives", "workers"]


@pytest.mark.slow
@pytest.mark.parametrize("pair", list(itertools.combinations(FEATURES, 2)), ids=" and ".join)
def test_the_optimum_is_found_with_any_two_features(pair):
    rng = np.random.default_rng(0)

    def cost(point):
        return bowl(point) + 0.3 * (point.get("kind") == "a") + 0.01 * (point.get("n", 3) - 3) ** 2

    def solver(point):
        if "crashes" in pair and point["x2"] > 0.6:
            return None
        outputs = {"f": cost(point) + 0.003 * rng.standard_normal() * ("noise" in pair)}
        outputs |= {"g": cost(point) + 0.3 * point["x2"]} if "two objectives" in pair else {}
        return outputs | ({"load": point["x1"] ** 2} if "learnt limit" in pair else {})

    discrete = {"kind": {"choices": ["a", "b"]}, "n": {"min": 1, "max": 8, "type": "int"}}
    limits = {"known limit": "x1 + x2 <= 0.95", "learnt limit": "load <= 0.5625"}
    study = optimizer(
        box(2) | (discrete if "discrete" in pair else {}),
        objectives=PAIR if "two objectives" in pair else {"f": "minimize"},
        constraints=[text for feature, text in limits.items() if feature in pair],
    )
    trials = run(study, solver, 28 if "discrete" in pair else 18, 3 if "workers" in pair else 1)
    assert len(set(points(trials))) == len(trials)
    assert "known limit" not in pair or all(point[0] + point[1] <= 0.95 for point in points(trials))
    assert "learnt limit" not in pair or all(point[0] <= 0.75 for point in points(study.best()))
    assert min(cost(trial.parameters) for trial in study.best()) < 0.015

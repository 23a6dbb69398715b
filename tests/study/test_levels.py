"""Studies with fidelity levels, from the config to the commands."""

import csv
import io
import json
import logging
import math
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from bocli import InputError, Optimizer, SpaceExhaustedError
from bocli.config.load import load_config
from tests.commands import bocli, configure, imported, trials

UNIT = {"min": 0, "max": 1}
MESH = {"fidelity": ["coarse", "fine"], "cost": [1, 5]}
ON_MESHES = {"parameters": {"x": UNIT, "mesh": MESH}}
SOLVER = """awk 'BEGIN {print "f =", ({{x}} - 0.3)^2 + {{1 if mesh == 'coarse' else 0}}}'"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def optimize(solver, budget, mesh=MESH, workers=1, **keys):
    """The optimizer and its trials, once the budget is spent. `solver(x, y, error)` has an error of 0 when fine."""
    config = {"parameters": {"x": UNIT, "y": UNIT, "mesh": mesh}, "objectives": {"f": "minimize"}, "seed": 1}
    optimizer = Optimizer(config | {"budget": budget} | keys)
    costs = {level: cost / mesh["cost"][-1] for level, cost in zip(mesh["fidelity"], mesh["cost"], strict=True)}
    errors = {level: np.linspace(1, 0, len(costs))[index] ** 2 for index, level in enumerate(costs)}
    ended, waiting, spent = [], [], 0.0
    while waiting or spent <= budget - 1 + 1e-9:
        while len(waiting) < workers and spent <= budget - 1 + 1e-9:
            waiting.append(optimizer.ask())
            spent += costs[waiting[-1].parameters["mesh"]]
        trial = waiting.pop(0)
        x, y, level = trial.parameters.values()
        ended.append(optimizer.tell(trial.id, solver(x, y, errors[level])))
    assert spent <= budget + 1e-9
    return optimizer, ended


def bowl(x, y, error):
    return (x - 0.6 + 0.08 * error) ** 2 + (y - 0.3) ** 2 - error


def levels_of(ended):
    return Counter(trial.parameters["mesh"] for trial in ended)


@pytest.mark.parametrize(
    ("entries", "line", "words"),
    [
        ("a: {fidelity: [1, 2]}\n  b: {fidelity: [1, 2]}", 4, "at most one fidelity parameter"),
        ("a:\n    fidelity: [1, 2]\n    cost: [2, 2]", 5, "must rise"),
        ("a: {fidelity: [1, 2], cost: [0, 2]}", 3, "above 0"),
        ("a: {fidelity: [1, 2], cost: [1, 2, 3]}", 3, "needs 2 costs, not 3"),
        ("a: {fidelity: [1]}", 3, "2 to 6 levels"),
        ("a: {fidelity: [1, 2, 3, 4, 5, 6, 7]}", 3, "2 to 6 levels"),
        ("a: {fidelity: [1, 1]}", 3, "twice"),
        ("a: {fidelity: [1, 2], size: 2}", 3, "takes no size"),
        ("a: {choices: [1, 2], cost: [1, 2]}", 3, "belongs to a list of levels"),
        ("a: {fidelity: [1, 2]}\n  b: {min: 0, max: 1, when: a == 2}", 4, "the same at every level"),
    ],
)
def test_bad_levels_are_refused_with_their_line(entries, line, words):
    Path("c.yaml").write_text(f"parameters:\n  x: {{min: 0, max: 1}}\n  {entries}\n")
    with pytest.raises(InputError, match=rf"c\.yaml:{line}: .*{words}"):
        load_config("c.yaml")


@pytest.mark.parametrize(("workers", "budget"), [(1, 8), (4, 11)])
@pytest.mark.slow
def test_the_answer_is_the_last_levels_optimum_not_the_coarse_one(workers, budget):
    mesh = {"fidelity": [1, 2, 3], "cost": [1, 3, 10]}
    optimizer, ended = optimize(bowl, budget, mesh, workers)
    (best,) = optimizer.best()
    assert best.parameters["mesh"] == ended[-1].parameters["mesh"] == 3
    assert best.outputs["f"] < 0.08**2 / 4
    assert levels_of(ended)[1] > 3 * levels_of(ended)[3]
    assert len({tuple(trial.parameters.values()) for trial in ended}) == len(ended)


@pytest.mark.slow
def test_a_constraint_that_no_coarse_run_meets_is_met_at_the_last_level():
    optimizer, ended = optimize(lambda x, y, error: {"f": x + y, "g": x * y - error}, 9, constraints=["g >= 0.25"])
    assert all(trial.outputs["g"] < 0.25 for trial in ended if trial.parameters["mesh"] == "coarse")
    assert optimizer.best()[0].outputs["f"] == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_the_search_leaves_a_region_where_only_the_last_level_crashes():
    optimizer, _ = optimize(lambda x, y, error: None if x > 0.45 and not error else bowl(x, y, error), 14)
    assert optimizer.best()[0].outputs["f"] < 0.3**2


@pytest.mark.slow
def test_an_optimum_is_found_where_only_the_coarse_level_crashes():
    optimizer, _ = optimize(lambda x, y, error: None if x > 0.35 and error else bowl(x, y, error), 14)
    assert optimizer.best()[0].outputs["f"] < 0.1**2


@pytest.mark.slow
def test_a_front_is_made_of_last_level_runs_along_its_length():
    def solver(x, y, error):
        return {"f": x + (y - 0.5) ** 2 - error, "g": (1 - x) ** 2 + (y - 0.5) ** 2 + 0.1 * error * x}

    optimizer, _ = optimize(solver, 9, objectives={"f": "minimize", "g": "minimize"})
    front = [trial.parameters for trial in optimizer.best()]
    assert len(front) >= 4
    assert np.ptp([point["x"] for point in front]) > 0.5
    assert all(point["mesh"] == "fine" and abs(point["y"] - 0.5) < 0.15 for point in front)


@pytest.mark.slow
def test_a_learnt_model_predicts_each_level_and_its_bands_allow_for_the_correction():
    def solver(x, y, error):
        return math.sin(5 * x) + y**2 + error * (0.5 + 0.3 * x)

    optimizer, _ = optimize(solver, 8, objectives={"f": "learn"})
    points = [{"x": x, "y": y} for x, y in np.random.default_rng(0).random((20, 2)).tolist()]
    mixed = optimizer.predict([*points, *(point | {"mesh": "coarse"} for point in points)])
    truth = np.array([solver(**point, error=error) for error in (0, 1) for point in points])
    assert np.abs(mixed["f_mean"] - truth).mean() < 0.03
    assert np.mean((mixed["f_low"] <= truth) & (truth <= mixed["f_high"]), where=np.arange(40) < 20) >= 0.8


@pytest.mark.parametrize(
    ("solver", "cost", "reason"),
    [
        (lambda x, y, error: bowl(1 - x, 1 - y, 0) * -1 if error else bowl(x, y, 0), 8, "do not help to predict"),
        (lambda x, y, error: None if error else bowl(x, y, 0), 8, "all its runs have failed"),
        (bowl, 1.5, "over half as much"),
    ],
)
@pytest.mark.slow
def test_a_level_that_does_not_help_is_dropped_and_that_is_said_once(solver, cost, reason, caplog):
    with caplog.at_level(logging.WARNING):
        optimizer, ended = optimize(solver, 18, MESH | {"cost": [1, cost]})
    (message,) = caplog.messages
    assert message.startswith("Level coarse is dropped")
    assert reason in message
    assert levels_of(ended[-8:]) == {"fine": 8}
    assert optimizer.best()[0].outputs["f"] < 0.01


@pytest.mark.slow
def test_the_worst_of_several_cases_is_minimized_at_the_last_level():
    def solver(x, y, error):
        return {"cd": [bowl(x, y, error), bowl(x + 0.2, y, error)]}

    keys = {"cases": {"cruise": {}, "climb": {}}, "outputs": {"cd": {}}, "derived": {"f": "max(cd)"}}
    optimizer, _ = optimize(solver, 8, **keys)
    assert optimizer.best()[0].outputs["f"] < 0.02  # it is 0.01 at the optimum, and 0.032 at the coarse one


@pytest.mark.slow
def test_a_level_that_cannot_resolve_the_optimum_gives_way_to_the_last_one(caplog):
    def solver(x, y, error):
        return max(bowl(x, y, 0), 0.03) + 0.002 * math.sin(90 * x * y) if error else bowl(x, y, 0)

    with caplog.at_level(logging.WARNING):
        optimizer, ended = optimize(solver, 25)
    assert "Level coarse is dropped" in caplog.text
    assert levels_of(ended[-4:]) == {"fine": 4}
    assert optimizer.best()[0].outputs["f"] < 1e-4


@pytest.mark.slow
def test_gradients_at_both_levels_lead_to_the_last_levels_optimum():
    optimizer = Optimizer({"parameters": {"x": UNIT, "y": UNIT, "mesh": MESH}, "budget": 8, "seed": 1})
    spent = 0
    while spent <= 7 + 1e-9:
        trial = optimizer.ask()
        x, y, mesh = trial.parameters.values()
        error, cost = (1, 0.2) if mesh == "coarse" else (0, 1)
        gradient = {"x": 2 * (x - 0.6 + 0.08 * error), "y": 2 * (y - 0.3)}
        optimizer.tell(trial.id, bowl(x, y, error), gradients={"value": gradient})
        spent += cost
    assert optimizer.best()[0].parameters["x"] == pytest.approx(0.6, abs=0.01)


def test_every_design_of_a_finite_space_reaches_the_last_level_before_it_is_exhausted():
    optimizer = Optimizer({"parameters": {"shape": {"choices": ["a", "b", "c"]}, "mesh": MESH}, "seed": 1})
    points = []
    for _ in range(6):
        trial = optimizer.ask()
        points.append(tuple(trial.parameters.values()))
        optimizer.tell(trial.id, "bca".index(trial.parameters["shape"]))
    assert points[3] == ("b", "fine")
    assert len(set(points)) == 6
    with pytest.raises(SpaceExhaustedError):
        optimizer.ask()


@pytest.mark.parametrize("parallel", [1, 3])
@pytest.mark.slow
def test_a_run_spends_its_budget_by_cost_and_ends_at_the_last_level(parallel):
    configure(**ON_MESHES, command=SOLVER, budget=4, start=[{"x": 0.9}], parallel=parallel)
    closing = bocli("run")
    meshes = [trial.parameters["mesh"] for trial in trials()]
    assert meshes[0] == meshes[-1] == "fine"
    status = json.loads(bocli("status", "--json"))
    assert 3 < status["spent"] == pytest.approx(meshes.count("fine") + meshes.count("coarse") / 5)
    assert status["spent"] <= 4
    assert [level["trials"] for level in status["levels"]] == [meshes.count("coarse"), meshes.count("fine")]
    for text in (closing, bocli("status")):
        assert f"mesh=coarse: {meshes.count('coarse')} trials in" in text
        assert "f is 1 higher than at the last level" in text
    bocli("run")
    assert len(trials()) == len(meshes)
    bocli("report")


def test_the_line_of_a_trial_with_many_parameters_starts_with_its_level(bench, monkeypatch):
    monkeypatch.undo()  # the bench ends every process that works in its folder
    bench.configure("echo 1", parameters={"u": UNIT | {"size": 12}, "mesh": MESH}, budget=1)
    assert re.search(r"trial 1 +done +mesh=fine ", bench.call("run"))


def test_patience_counts_cost_and_waits_for_the_last_level():
    configure(**ON_MESHES, command=SOLVER, stop={"patience": 2}, start=[{"x": 0.3}])
    assert "2 units of budget brought no improvement" in bocli("run")
    assert len(trials()) > 6
    assert trials()[-1].parameters["mesh"] == "fine"


def test_a_coarse_study_becomes_the_first_level_of_a_finer_one():
    configure(derived={"mesh": "'coarse'"}, command=SOLVER, budget=8)
    bocli("run")
    configure(parameters={"x": UNIT, "mesh": MESH | {"was": "coarse"}}, command=SOLVER, budget=3)
    assert "no trial is done at the last level" in bocli("best", code=1)
    bocli("run")
    best = json.loads(bocli("best", "--json"))[0]
    assert best["parameters"] == {"x": pytest.approx(0.3, abs=0.02), "mesh": "fine"}


def test_imported_fine_results_are_run_coarse_first_and_predicted_at_the_last_level():
    configure(**ON_MESHES, budget=10)
    assert "mesh" in imported("x,f\n0.1,3\n", code=2)
    imported("x,mesh,f\n0.1,fine,3\n0.5,fine,1\n0.9,fine,2\n")
    assert json.loads(bocli("ask", "--json"))[0]["parameters"] == {"x": 0.5, "mesh": "coarse"}
    Path("points.csv").write_text("x\n0.5\n")
    for words in ("x=0.5", "points.csv"):
        (row,) = csv.DictReader(io.StringIO(bocli("predict", words)))
        assert (row["mesh"], float(row["f_mean"])) == ("fine", pytest.approx(1, abs=0.1))
    assert "no trial is done at mesh=coarse" in bocli("predict", "x=0.5", "mesh=coarse", code=1)


def test_a_design_that_was_added_with_more_digits_than_a_solver_gets_is_run_coarse_only_once():
    optimizer = Optimizer(ON_MESHES | {"seed": 1})
    optimizer.add({"x": 1 / 3, "mesh": "fine"}, 1.0)
    first = optimizer.ask()
    optimizer.tell(first.id, 2.0)
    assert first.parameters == {"x": pytest.approx(1 / 3), "mesh": "coarse"}
    assert optimizer.ask().parameters != first.parameters


def test_a_serial_study_with_declared_costs_resumes_exactly():
    configure(**ON_MESHES, budget=4)
    in_memory = Optimizer(json.loads(Path("c.yaml").read_text()))
    for _ in range(11):
        one, other = in_memory.ask(), Optimizer("c.yaml").ask()
        assert one.parameters == other.parameters
        value = bowl(one.parameters["x"], 0, one.parameters["mesh"] == "coarse")
        in_memory.tell(one.id, value)
        Optimizer("c.yaml").tell(other.id, value)
    assert "fine" in levels_of(trials())


def test_solver_time_ends_any_study_and_holds_after_a_restart():
    configure(command="sleep 0.1; echo f = {{x}}", stop={"solver_time": 0.35})
    assert "the solver time is spent" in bocli("run")
    seconds = [trial.seconds for trial in trials()]
    assert sum(seconds[:-1]) < 0.35 <= sum(seconds)
    bocli("run")
    assert len(trials()) == len(seconds)


def test_solver_time_with_estimated_costs_keeps_a_run_at_the_last_level():
    config = {"parameters": {"x": UNIT, "mesh": {"fidelity": ["coarse", "fine"]}}, "stop": {"solver_time": 500}}
    optimizer, seconds = Optimizer(config | {"seed": 1}), []
    while sum(seconds) <= 400:
        trial = optimizer.ask()
        seconds.append(100 if trial.parameters["mesh"] == "fine" else 10)
        optimizer.tell(trial.id, {"value": (trial.parameters["x"] - 0.3) ** 2, "seconds": seconds[-1]})
    assert seconds[-1] == 100
    assert sum(seconds) <= 500

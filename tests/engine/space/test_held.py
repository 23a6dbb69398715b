"""`ask` with some parameters held at given values."""

import json

import pytest

from bocli import InputError, SpaceExhaustedError
from tests.commands import bocli, configure
from tests.engine.search.studies import bowl, optimizer, run
from tests.sample_studies import box

pytestmark = pytest.mark.filterwarnings("error")

WING = {
    "kind": {"choices": ["plain", "flap"]},
    "angle": {"min": 5, "max": 30, "log": True, "when": "kind == 'flap'", "otherwise": 0},
    "ribs": {"min": 2, "max": 9, "type": "int"},
    "u": {"min": 0, "max": 1, "size": 3},
}


def wing(**config):
    return optimizer(WING, constraints=["sum(u) == 1"], **config)


@pytest.mark.slow
def test_values_are_held_in_the_design_and_by_the_model_for_one_call():
    study, origins = wing(), set()
    for _ in range(9):
        trial = study.ask(fixed={"ribs": 4.0, "u": [None, 0.25, None], "angle": 12.3})
        kind, angle, ribs, u = trial.parameters.values()
        assert (kind, angle, repr(ribs), u[1]) == ("flap", 12.3, "4", 0.25)
        assert sum(u) == pytest.approx(1, abs=1e-9)
        origins.add(study.tell(trial.id, (u[0] - 0.3) ** 2).origin)
    assert origins == {"design", "model"}
    assert study.ask().parameters["u"][1] != 0.25


def test_the_other_parameters_become_the_best_for_the_held_value():
    def valley(point):
        return (point["x2"] - point["x1"]) ** 2 + (point["x3"] - 0.4) ** 2 + 2 * (point["x1"] - 0.2) ** 2

    study = optimizer(3)
    run(study, valley, 14)
    ended = [study.tell((trial := study.ask({"x1": 0.7})).id, valley(trial.parameters)) for _ in range(5)]
    assert min(trial.outputs["f"] for trial in ended) == pytest.approx(0.5, abs=0.005)


def test_a_held_search_keeps_a_constraint_on_an_output():
    def solver(point):
        return {"f": point["x2"], "g": point["x2"] - point["x1"]}

    study = optimizer(outputs={"f": {}, "g": {}}, constraints=["g >= 0"])
    run(study, solver, 8)
    ended = [study.tell((trial := study.ask({"x1": 0.7})).id, solver(trial.parameters)) for _ in range(4)]
    assert min(trial.outputs["f"] for trial in ended if trial.outputs["g"] >= 0) < 0.75


@pytest.mark.slow
def test_holding_an_otherwise_outside_the_range_makes_the_parameter_inactive():
    study = wing()
    assert {study.ask({"angle": 0}).parameters["kind"] for _ in range(6)} == {"plain"}


def test_a_start_point_waits_for_an_ask_that_it_suits():
    study = optimizer(start=[{"x1": 0.1, "x2": 0.2}])
    assert study.ask({"x1": 0.5}).origin == "design"
    assert study.ask({"x1": 0.1}).parameters == {"x1": 0.1, "x2": 0.2}


def test_a_slice_can_run_out_before_the_space():
    study = optimizer({"n": {"choices": [1, 2]}, "x1": {"min": 0, "max": 1}})
    run(study, bowl, 6)
    assert {study.ask({"x1": 0.123}).parameters["n"] for _ in range(2)} == {1, 2}
    with pytest.raises(SpaceExhaustedError, match=r"every allowed point with x1 = 0\.123 has been tried"):
        study.ask({"x1": 0.123})
    assert study.ask().id == 9


@pytest.mark.parametrize(
    ("fixed", "words"),
    [
        ({"rib": 3}, "Did you mean 'ribs'"),
        ({"u[3]": 0}, r"'u\[3\]' is not a name"),
        ({"ribs": 10}, "ribs cannot be held at 10: it takes 2 to 9 in whole numbers"),
        ({"ribs": 2.5}, "whole numbers"),
        ({"kind": "flapp"}, "Did you mean 'flap'"),
        ({"u": [0.5, 0.5]}, "3 elements"),
        ({"angle": float("nan")}, "angle"),
        ({"u[0]": 0.8, "u[1]": 0.8}, r"no point with u\[0\] = 0.8, u\[1\] = 0.8 within .*'sum\(u\) == 1'"),
        ({"kind": "plain", "angle": 12}, "angle is active"),
        ("ribs=3", "mapping"),
    ],
)
def test_a_bad_value_is_named_and_nothing_is_recorded(fixed, words):
    study = wing()
    with pytest.raises(InputError, match=words):
        study.ask(fixed=fixed)
    assert study.ask().id == 1


@pytest.mark.usefixtures("configured")
def test_the_command_holds_values_in_each_point():
    configure(parameters=WING)
    points = [trial["parameters"] for trial in json.loads(bocli("ask", "u[1]=0.5", "kind=plain", "-n", 3, "--json"))]
    assert {(point["kind"], point["angle"], point["u"][1]) for point in points} == {("plain", 0, 0.5)}
    assert len({point["u"][0] for point in points}) == 3
    assert "not NAME=VALUE" in bocli("ask", "3", code=2)
    assert "it takes 0 to 1" in bocli("ask", "u=2", code=2)


def test_a_level_is_the_last_unless_it_is_held():
    study = optimizer({"level": {"fidelity": [1, 2], "cost": [1, 5]}, **box(2)})
    for fixed, level in [({"x1": 0.5}, 2), ({"level": 1}, 1), ({"level": 1, "x1": 0.5}, 1)] * 3:
        trial = study.ask(fixed)
        assert fixed.items() <= trial.parameters.items()
        assert trial.parameters["level"] == level
        study.tell(trial.id, bowl(trial.parameters))

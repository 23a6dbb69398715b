import json

import numpy as np
import pytest

from bocli import InputError, Optimizer
from tests.commands import X, bocli, configure, trials

pytestmark = pytest.mark.usefixtures("configured")


def test_python_and_the_shell_propose_the_same_points():
    configure(start=[{"x": 0.9}])
    optimizer = Optimizer(X | {"start": [{"x": 0.9}]})
    for _ in range(8):
        (asked,), trial = json.loads(bocli("ask", "--json")), optimizer.ask()
        assert (asked["trial"], asked["parameters"]) == (trial.id, trial.parameters)
        value = (trial.parameters["x"] - 0.3) ** 2
        bocli("tell", trial.id, f"f={value}")
        optimizer.tell(trial.id, {"f": value})
    assert (trials()[0].parameters, trials()[-1].origin) == ({"x": 0.9}, "model")
    assert json.loads(bocli("best", "--json"))[0]["parameters"] == optimizer.best()[0].parameters
    assert optimizer.predict({"x": 0.6})["f_mean"] == pytest.approx([0.09], abs=0.01)
    with pytest.raises(InputError, match="already done"):
        optimizer.tell(1, {"f": 1})


@pytest.mark.parametrize(("a", "note"), [(0, "has no value"), (9, "fail_if: a > 5")])
def test_a_told_result_fails_on_an_expression_and_keeps_its_outputs(a, note):
    trial = Optimizer(X | {"derived": {"f": "1 / a"}, "fail_if": ["a > 5"]}).add({"x": 0.5}, {"a": a})
    assert (trial.status, trial.outputs["a"]) == ("failed", a)
    assert note in trial.note


def test_failures_cost_one_trial_each_and_never_stop_it():
    optimizer = Optimizer(X)
    for _ in range(7):
        optimizer.tell(optimizer.ask().id, None)
    assert (optimizer.best(), optimizer.ask().id) == ([], 8)


@pytest.mark.parametrize(
    ("point", "outputs", "words"),
    [({}, 1, "x has no value"), ({"x": 1, "y": 1}, 1, "'y'"), ({"x": 1}, {}, "value for f"), ({"x": 1}, "a", "number")],
)
def test_a_bad_call_records_nothing(point, outputs, words):
    with pytest.raises(InputError, match=words):
        Optimizer("c.yaml").add(point, outputs)
    assert trials() == []


def test_a_config_may_hold_numpy_arrays():
    optimizer = Optimizer({"parameters": {"n": {"choices": np.array([4])}, "on": {"choices": [np.True_]}}})
    assert optimizer.ask().parameters == {"n": 4, "on": True}


def test_an_argument_of_the_wrong_kind_is_named():
    optimizer = Optimizer({"parameters": {"x": {"min": 0, "max": 1}}})
    with pytest.raises(InputError, match=r"not a dict: pass trial\.id"):
        optimizer.tell({"x": 0.5}, 1)
    with pytest.raises(InputError, match="a point is a mapping of x"):
        optimizer.add([0.5], 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Optimizer(None),
        lambda: Optimizer([X]),
        lambda: Optimizer(b"c.yaml"),
        lambda: Optimizer("c\0.yaml"),
        lambda: Optimizer(X, study=5),
        lambda: Optimizer(X | {"budget": 10**5000}),
        lambda: Optimizer({"parameters": {"x": {"min": 0, "max": 10**400}}}),
        lambda: Optimizer(X).predict(0.5),
        lambda: Optimizer(X).predict(None),
        lambda: Optimizer(X).predict(np.array(0.5)),
        lambda: Optimizer(X).predict({"x": 10**400}),
        lambda: Optimizer(X).add({"x": 10**400}, 1),
        lambda: Optimizer(X).add({"x": [0.5]}, 1),
        lambda: Optimizer(X).add(10**5000, 1),
        lambda: Optimizer(X).add({"x": 0.5}, 10**5000),
        lambda: Optimizer(X).add({"x": 0.5}, {1: 2}),
        lambda: Optimizer(X).tell(10**5000, 1),
        lambda: Optimizer(X).tell(float("nan"), 1),
    ],
)
def test_any_bad_argument_is_an_input_error(call):
    with pytest.raises(InputError):
        call()


@pytest.mark.parametrize("more", [{}, {"log": True}, {"step": 1.1111111111111112e-7}])
def test_rounding_takes_no_point_out_of_the_bounds(more):
    low, high = 3.3333333333333337e-7, 6.666666666666667e-7
    for sign in (1, -1):
        config = {"parameters": {"x": {"min": low, "max": high, **more}}, "start": [{"x": low}, {"x": high}], "seed": 1}
        optimizer = Optimizer(config)
        for _ in range(4 if "step" in more else 8):
            trial = optimizer.ask()
            assert low <= trial.parameters["x"] <= high
            optimizer.tell(trial.id, sign * trial.parameters["x"])

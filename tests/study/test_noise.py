"""Noise for each output, error bars, small gains, and what is best when results cannot be trusted."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from bocli import InputError, Optimizer
from bocli.config.load import load_config
from bocli.execution.driver.stopping import Rule, Rules
from bocli.interface.cli import group
from bocli.study.study import Study
from bocli.trial import Origin, Status, Trial
from tests.commands import X, bocli, configure

PAIR = {"objectives": {"f": "minimize", "g": "minimize"}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study_of(rows, **keys):
    """A study on disk whose model has proposed these rows of (x, outputs)."""
    configure(**keys)
    study = Study(load_config("c.yaml"))
    with study.editing() as history:
        for number, (x, outputs) in enumerate(rows, 1):
            history.put(Trial(number, Status.DONE, {"x": float(x)}, outputs, Origin.MODEL))
    return study


def rule_of(study):
    ending = Rules(study, keep_going=True).ending(study.read())
    return ending and ending.rule


def test_an_exact_objective_keeps_its_front_beside_a_noisy_one():
    rng = np.random.default_rng(0)
    rows = [
        (x, {"f": 1000 * x + 20 * rng.normal(), "g": 0.03 + 0.01 * (1 - x)}) for x in np.linspace(0, 1, 20).tolist()
    ]
    study_of(rows, **PAIR, search={"noise": {"f": 20, "g": 0}})
    front = json.loads(bocli("best", "--json"))
    assert len(front) == 20
    assert {name for trial in front for name in trial["model_means"]} == {"f"}


@pytest.mark.parametrize(
    "keys",
    [{"search": {"noise": {"f": "error"}}}, {"derived": {"f": "2 * half"}, "search": {"noise": {"half": "error"}}}],
)
def test_a_result_with_a_wide_error_bar_counts_for_less(keys):
    optimizer, name, factor = (Optimizer(X | keys), *(("half", 0.5) if "derived" in keys else ("f", 1)))
    for x in np.linspace(0, 1, 11).tolist():
        optimizer.add({"x": x}, {name: factor * (x - 0.3) ** 2, "error": 0.001})
    optimizer.add({"x": 0.85}, {name: -0.5 * factor, "error": 1})
    assert optimizer.best()[0].parameters["x"] == pytest.approx(0.3)
    assert optimizer.predict({"x": 0.85})["f_mean"] == pytest.approx(0.55**2, abs=0.02)
    assert optimizer.ask().parameters["x"] == pytest.approx(0.3, abs=0.1)


def test_an_entry_holds_for_each_case():
    cases = {"cases": {"a": None, "b": None}, "derived": {"f": "sum(cd)"}, "constraints": ["cm <= 1"]}
    noise = {"cm[b]": 0, "cd": "cd_error", "cm": "1e-3", "f": "auto"}
    expected = {"cd[a]": "cd_error[a]", "cd[b]": "cd_error[b]", "cm[a]": 0.001, "cm[b]": 0}
    assert load_config(X | cases | {"search": {"noise": noise}}).problem.noise == expected


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"search": {"noise": {"ff": 1}}}, "'ff' is not an output"),
        ({"search": {"noise": {"x": 1}}}, "'x' is not an output"),
        ({"search": {"noise": {"f": "x"}}}, "'x' is not an output"),
        ({"search": {"noise": {"f": "f"}}}, "its own error bar"),
        ({"search": {"noise": {"f": -1}}}, "0 or more"),
        ({"search": {"noise": {"f": "2%"}}}, "not '2%'"),
        ({"search": {"noise": {"f": [1]}}}, "must be a standard deviation"),
        ({"search": {"noise": -1}}, "search.noise must be greater"),
        ({"outputs": {"f": {}}, "search": {"noise": {"f": "error"}}}, "'error' is not"),
        ({"stop": {"min_gain": 1}}, "needs that too"),
        ({"stop": {"patience": 3, "min_gain": "some"}}, "stop.min_gain must be an amount"),
        ({"stop": {"patience": 3, "min_gain": "-1%"}}, "stop.min_gain must be an amount"),
        (PAIR | {"stop": {"patience": 3, "min_gain": 1}}, "must be a percentage"),
    ],
)
def test_a_mistake_gets_a_message_with_its_line(keys, words):
    configure(**keys)
    with pytest.raises(InputError, match=words) as caught:
        load_config("c.yaml")
    assert caught.value.where == "c.yaml:1"


@pytest.mark.parametrize(
    ("values", "min_gain", "stops"),
    [
        ([100, 99.9, 99.8, 99.7], 0, False),
        ([100, 99.9, 99.8, 99.7], "0.5%", True),
        ([-100, -100.1, -100.2, -100.3], "0.5%", True),
        ([100, 99.9, 99.8, 99.7], 0.5, True),
        ([100, 99.8, 99.6, 99.4], 0.5, False),
        ([0, 0, 0, 0], "1%", True),
    ],
)
def test_a_small_gain_does_not_reset_patience(values, min_gain, stops):
    rows = [(index / 10, {"f": value}) for index, value in enumerate(values)]
    study = study_of(rows, stop={"patience": 3, "min_gain": min_gain}, search={"noise": 0})
    assert rule_of(study) == (Rule.PATIENCE if stops else None)


@pytest.mark.parametrize(("last", "stops"), [((9.99, 10.01), True), ((12, 9), False)])
def test_a_front_gains_when_any_objective_does(last, stops):
    rows = [(index / 10, {"f": f, "g": g}) for index, (f, g) in enumerate([(10, 10), (10.01, 9.99), last])]
    study = study_of(rows, **PAIR, stop={"patience": 2, "min_gain": "1%"}, search={"noise": 0})
    assert rule_of(study) == (Rule.PATIENCE if stops else None)


@pytest.mark.parametrize("stop", [{"target": 0.95}, {"patience": 8}])
def test_under_noise_a_lucky_result_ends_no_study_and_status_says_what_it_shows(stop):
    rows = [(x, {"f": 2 - x}) for x in np.linspace(0, 0.9, 20).tolist()]
    rows.insert(12, (0.85, {"f": 0.9}))
    assert rule_of(study_of(rows, stop=stop, search={"noise": 0})) is not None
    assert rule_of(study_of(rows, stop=stop, search={"noise": 0.1})) is None
    assert "best 0.9 (trial 13), as observed" in bocli("status")
    assert "Best: trial 21" in bocli("best")


@pytest.mark.parametrize(("value", "warns"), [(0.2, True), (1.0, False)])
def test_best_warns_of_a_result_that_disagrees_with_its_neighbours(value, warns):
    rows = [(x, {"f": 1 + (x - 0.35) ** 2}) for x in np.linspace(0, 1, 11).tolist()]
    study_of([*rows, (0.35, {"f": value})], search={"noise": 0})
    result = CliRunner().invoke(group, ["best", "c.yaml", "--json"])
    assert json.loads(result.stdout)[0]["trial"] == 12
    assert ("trial 12 disagrees with its neighbours" in result.stderr) == warns

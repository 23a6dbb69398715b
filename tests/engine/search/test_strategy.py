"""The engine never stops a study, never wastes a run, and depends on nothing but the history."""

import math

import numpy as np
import pytest
from scipy.linalg import lapack

from bocli.config.load import load_config
from bocli.engine.search.strategy import Strategy
from bocli.engine.surrogate import fitting
from bocli.engine.surrogate.observe import observe
from bocli.errors import SpaceExhaustedError
from bocli.trial import History, Origin
from tests.engine.search.studies import best, bowl, optimizer, points, run
from tests.sample_studies import box

pytestmark = pytest.mark.filterwarnings("error")


def test_a_constant_objective_spreads_the_points():
    tried = np.array(points(run(optimizer(), lambda point: 7.0, 16)))
    assert np.sort(np.abs(tried[:, None] - tried).max(axis=2))[:, 1].min() > 0.05


@pytest.mark.parametrize("apart", [0, 1e-12, 1e-7])
@pytest.mark.parametrize("differ", [0, 1e-3])
@pytest.mark.slow
def test_duplicate_points(apart, differ):
    study = optimizer()
    for index in range(12):
        point = {"x1": 0.3 + apart * index, "x2": 0.5}
        study.add(point, bowl(point) + differ * (index % 3))
    run(study, bowl, 18)
    assert best(study) < 0.01


def test_one_parameter():
    run(study := optimizer(1), bowl, 10)
    assert best(study) < 1e-5


@pytest.mark.slow
def test_a_hundred_parameters():
    trials = run(study := optimizer(100), lambda point: point["x7"] + point["x50"], 20)
    assert best(study) < min(trial.outputs["f"] for trial in trials if trial.origin is Origin.DESIGN)


def test_a_budget_below_the_designs_size():
    trials = run(optimizer(8, budget=3, search={"design_size": 20}), bowl, 3)
    assert [trial.origin for trial in trials] == [Origin.DESIGN] * 3
    assert len(set(points(trials))) == 3


@pytest.mark.parametrize(
    "stretch",
    [
        lambda y: 1e-200 * y,
        lambda y: 1e200 * y,
        lambda y: 1e9 + y,
        lambda y: -1e-9 + 1e-15 * y,
        lambda y: math.exp(30 * math.sqrt(y)),
        lambda y: y if y < 0.4 else 1e30,
    ],
    ids=["tiny", "huge", "offset", "tiny offset", "thirteen decades", "a penalty value"],
)
@pytest.mark.slow
def test_outputs_of_any_scale_offset_or_spread(stretch):
    run(study := optimizer(), lambda point: stretch(bowl(point)), 22)
    assert bowl(study.best()[0].parameters) < 0.01


def test_factorizations_that_fail(monkeypatch):
    factorize, calls = lapack.dpotrf, []

    def failing(matrix, lower):
        calls.append(None)
        return factorize(matrix if len(calls) % 3 else -matrix, lower=lower)

    monkeypatch.setattr(lapack, "dpotrf", failing)
    run(study := optimizer(seed=77), bowl, 14)
    assert len(calls) > 100
    assert best(study) < 0.01


@pytest.mark.parametrize("solver", [lambda point: sum(point.values()), lambda point: round(4 * bowl(point))])
def test_a_point_is_never_proposed_twice(solver):
    assert len(set(points(run(optimizer(), solver, 25)))) == 25


def test_a_finite_space_is_used_up_and_says_so():
    space = {"n": {"min": 1, "max": 4, "type": "int"}, "kind": {"choices": ["a", "b", "c"]}}
    study = optimizer(space, constraints=["n <= 3"])
    assert len(set(points(run(study, lambda point: None if point["n"] == 2 else point["n"], 9, workers=2)))) == 9
    with pytest.raises(SpaceExhaustedError, match="every allowed point"):
        study.ask()


@pytest.mark.parametrize("search", [{}, *({"acquisition": name} for name in ("ucb", "pi", "thompson"))], ids=str)
@pytest.mark.slow
def test_maximizing_gives_the_points_of_minimizing_the_negative(search):
    down = run(optimizer(search=search), bowl, 16)
    up = run(study := optimizer(search=search, objectives={"f": "maximize"}), lambda point: -bowl(point), 16)
    assert points(up) == points(down)
    assert best(study) > -0.02


@pytest.mark.parametrize(
    "search",
    [{}, *(pytest.param({"inference": name}, marks=pytest.mark.slow) for name in ("ml", "metropolis", "slice"))],
    ids=str,
)
def test_an_engine_rebuilt_at_every_step_proposes_the_same_points(search):
    def solver(point):
        return None if point["x1"] < 0.2 else bowl(point)

    count = 7 if search else 20
    config = {"parameters": box(2), "objectives": {"f": "minimize"}, "search": search, "budget": count}
    trials, loaded = run(optimizer(**config), solver, count), load_config(config)
    for index, trial in enumerate(trials):
        fitting._infer.cache_clear()
        rebuilt = Strategy.of(loaded.problem, loaded.search, 1)
        assert (
            rebuilt.propose(observe(loaded.problem, History(trials[:index])), trial.id).parameters == trial.parameters
        )


def test_a_long_history_is_thinned_and_keeps_its_best(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_FOR_POSTERIOR", 60)
    monkeypatch.setattr(fitting, "MOST_FOR_HYPERPARAMETERS", 30)
    study = optimizer()
    for x1, x2 in np.random.default_rng(0).random((300, 2)).tolist():
        study.add({"x1": x1, "x2": x2}, bowl({"x1": x1, "x2": x2}))
    before = best(study)
    run(study, bowl, 3)
    assert best(study) < before / 10


@pytest.mark.parametrize("design", ["sobol", "lhs"])
def test_a_design_has_one_point_in_each_stratum(design):
    tried = np.array(points(run(optimizer(3, search={"design": design, "design_size": 8}), bowl, 8)))
    assert np.sort((8 * tried).astype(int), axis=0).T.tolist() == [list(range(8))] * 3


def test_a_grid_runs_from_bound_to_bound_and_then_the_model_takes_over():
    trials = run(optimizer(search={"design": "grid", "design_size": 10}), bowl, 10)
    assert set(points(trials[:9])) == {(a, b) for a in (0, 0.5, 1) for b in (0, 0.5, 1)}
    assert trials[9].origin is Origin.MODEL


def test_seeds_differ():
    assert not set(points(run(optimizer(seed=1), bowl, 5))) & set(points(run(optimizer(seed=2), bowl, 5)))

"""Which moves a study gets, and the rules of the global ones."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from bocli.config.schema import AcquisitionSettings
from bocli.engine.search.global_move import GlobalMoves
from bocli.engine.search.policy import EXPLOIT, EXPLORE, EXTEND, LOCAL, NEUTRAL, TREND, cycle, off_plateau
from bocli.engine.space.region import Region, is_new
from bocli.trial import Origin, Status, Trial
from tests.engine.search.studies import best, bowl, optimizer, run
from tests.sample_studies import Sample, box

BOWL = Sample({"parameters": box(2)}, lambda p: {"f": bowl(p)}, 30)
GRID = np.indices((21, 21)).reshape(2, -1).T / 20
STRUCTURED = (LOCAL, LOCAL, LOCAL, EXPLOIT)


def moves_of(surrogate):
    dataset = surrogate.dataset
    return GlobalMoves(surrogate, AcquisitionSettings(), Region(dataset.problem, dataset.space))


@pytest.mark.parametrize(
    ("settings", "trials", "expected"),
    [
        ({}, 5, (TREND, EXPLOIT, LOCAL)),
        ({"search": {"kernel": "rbf"}}, 5, (TREND, EXPLOIT, LOCAL)),
        ({"derived": {"h": "2 * f + 1"}, "objectives": {"h": "minimize"}}, 5, (TREND, EXPLOIT, LOCAL)),
        ({"constraints": ["x1 <= 0.9"]}, 5, (TREND, EXPLOIT, LOCAL)),
        ({"constraints": ["g <= 0.9"]}, 5, STRUCTURED),
        ({"constraints": ["g <= 0.9"], "search": {"acquisition": "ucb"}}, 5, (LOCAL, LOCAL, NEUTRAL)),
        ({"constraints": ["g <= 0.9"]}, 4, (LOCAL,)),
        ({"derived": {"h": "max(f, g)"}, "objectives": {"h": "minimize"}}, 5, STRUCTURED),
        ({"objectives": {"f": "minimize", "g": "minimize"}}, 5, (EXTEND, NEUTRAL, EXPLOIT, NEUTRAL)),
        ({"objectives": {"f": "learn", "g": "minimize"}}, 5, (NEUTRAL,)),
    ],
)
def test_what_a_study_tells_of_its_problem_decides_the_moves(settings, trials, expected):
    sample = Sample({"parameters": box(4)} | settings, lambda p: {"f": bowl(p), "g": p["x1"]}, trials)
    assert cycle(sample.surrogate().dataset, sample.config.search) == expected


def test_the_boundary_penalty_fades_except_in_an_exploring_move():
    early, late = (moves_of(BOWL.surrogate(trials=count))._boundary_weight for count in (3, 25))
    assert (early(NEUTRAL), late(NEUTRAL), late(EXPLORE)) == pytest.approx((4, 0.8, 1))


def test_a_move_that_would_gain_nothing_gives_way_to_an_exploring_one(monkeypatch):
    def moves_made(sample):
        made, surrogate = [], sample.surrogate(trials=12)
        moves, is_untried = moves_of(surrogate), partial(is_new, taken=surrogate.dataset.x)
        monkeypatch.setattr(moves, "_boundary_weight", lambda move: made.append(move) or 0.0)
        moves.ranked(EXPLOIT, is_untried, np.random.default_rng(0))
        return made

    optimum = Trial(13, Status.DONE, {"x1": 0.8, "x2": 0.2}, {"f": 0.0}, Origin.MODEL)
    assert moves_made(BOWL) == [EXPLOIT]
    assert moves_made(replace(BOWL, extra=[optimum])) == [EXPLOIT, EXPLORE]


@pytest.mark.parametrize(("ties", "allowed"), [(1, [True, True]), (2, [False, True]), (3, [False, False])])
def test_each_tie_for_the_best_value_rules_out_a_wider_plateau(ties, allowed):
    values = iter([0.0] * ties + [1.0] * 5)
    surrogate = replace(BOWL, solver=lambda p: {"f": next(values)}).surrogate(trials=5)
    beside = surrogate.dataset.x[0] + np.array([[0.02, 0], [0.05, 0]])
    assert off_plateau(surrogate.dataset, beside).tolist() == allowed


def test_copies_of_the_best_trial_are_no_plateau():
    study, point = optimizer(), {"x1": 0.79, "x2": 0.21}
    for _ in range(2):
        study.add(point, bowl(point))
    run(study, bowl, 16)
    assert best(study) < bowl(point) / 100


def test_the_trend_model_finds_the_bowl_under_ripples():
    rippled = replace(BOWL, solver=lambda p: {"f": bowl(p) + 0.03 * math.sin(90 * p["x1"] + 70 * p["x2"])})
    moves = moves_of(rippled.surrogate())
    assert moves._trend_model is not moves._models[0]
    assert GRID[moves._trend_model.median(GRID).argmin()] == pytest.approx([0.8, 0.2], abs=0.11)


def test_the_metric_model_predicts_a_slanted_valley_better_than_the_model_along_the_axes():
    def valley(u):
        return np.sin(7 * (u[0] - u[1])) + 0.3 * (u[0] + u[1])

    surrogate = replace(BOWL, solver=lambda p: {"f": valley([p["x1"], p["x2"]])}).surrogate(trials=24)
    metric, axes = (model.predict(GRID).mean for model in (*moves_of(surrogate)._models, surrogate.model("f")))
    assert np.std(metric - valley(GRID.T)) < 0.5 * np.std(axes - valley(GRID.T))

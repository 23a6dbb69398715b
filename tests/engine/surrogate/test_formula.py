"""Quantities as formulas of modelled outputs and exact parameters."""

import numpy as np
import pytest

from bocli.engine.search.terms import expected_improvement, hypervolume_gain
from tests.engine.search.test_local_move import CASES, drags
from tests.numerics import assert_gradient
from tests.sample_studies import Sample, box

UNSEEN = np.random.default_rng(0).random((50, 2))


def surrogate_of(formula, trials=6, solver=drags, **keys):
    return Sample({"parameters": box(2), **CASES, "derived": {"f": formula}} | keys, solver, trials).surrogate()


def test_a_formula_of_the_parameters_is_exact():
    prediction = surrogate_of("x1 * exp(x2)").model("f").predict(UNSEEN)
    assert prediction.mean == pytest.approx(UNSEEN[:, 0] * np.exp(UNSEEN[:, 1]), rel=1e-12)
    assert prediction.sd.max() == 0


def test_a_numeric_choice_enters_with_its_own_value():
    parameters = {"v": {"choices": [3.1, 4.2, 9]}, "x": {"min": 0, "max": 1}}
    settings = {"parameters": parameters, "derived": {"f": "2 * v + (x - 0.3)**2"}}
    surrogate = Sample(settings, lambda point: {}, 4).surrogate()
    u = surrogate.dataset.space.encode([{"v": 3.1, "x": 0.9}, {"v": 4.2, "x": 0.3}])
    assert surrogate.model("f").predict(u).mean == pytest.approx([6.56, 8.4])


def test_a_weighted_sum_has_the_distribution_and_the_improvement_of_the_summed_normals():
    surrogate, u = surrogate_of("sum(w * cd)", search={"kernel": "matern52"}), np.array([[0.5, 0.05]])
    a, b = (surrogate.model(name).predict(u) for name in ("cd[a]", "cd[b]"))
    mean, deviation, model = a.mean + 2 * b.mean, np.hypot(a.sd, 2 * b.sd), surrogate.model("f")
    prediction = model.predict(u)
    assert (prediction.mean, prediction.sd) == (pytest.approx(mean), pytest.approx(deviation))
    assert prediction.high - prediction.low == pytest.approx(2 * 1.96 * deviation, rel=0.1)
    term = hypervolume_gain(model.for_search(u[:0]).predictives, mean[None], mean + 1, expected_improvement)
    assert term(u)[0] == pytest.approx(expected_improvement(np.zeros(1), deviation)[0], abs=0.05)


@pytest.mark.parametrize("text", ["max(cd)", "cd['a'] / cd['b'] + x1 * x2"])
def test_the_gradient_of_its_improvement(text):
    predictives, u = surrogate_of(text).model("f").for_search(UNSEEN[:0]).predictives, np.array([0.41, 0.33])
    term = hypervolume_gain(predictives, np.array([[1.3]]), np.array([2.0]), expected_improvement)
    assert_gradient(term(u[None])[1]()[0], lambda at: term(at[None])[0][0], u)


@pytest.mark.parametrize(
    ("text", "side", "count"),
    [
        ("max(cd)", 1, 2),
        ("max(cd)", -1, 1),
        ("x1 - 2 * max(cd)", -1, 2),
        ("-3 * min(cd) + abs(cd['a'] - 1.5)", 1, 4),
        ("sqrt(max(cd) / 2)", 1, 2),
        ("max(cd) * (x1 - 0.5)", 1, 1),
    ],
)
def test_a_worst_case_is_the_extreme_of_its_branches(text, side, count):
    dataset = surrogate_of(text).dataset
    branches = dataset.formula("f").branches(side)
    values = dataset.formula(*branches).evaluate(
        dataset.x, {name: dataset.columns[name] for name in drags({"x1": 0, "x2": 0})}
    )[0]
    assert len(branches) == count
    assert side * (side * values).max(axis=1) == pytest.approx(dataset.columns["f"])


def test_a_small_difference_of_rough_outputs_is_modelled_whole():
    def solver(point):
        rough = np.sin(40 * point["x1"] * point["x2"])
        return {"cd[a]": rough + 0.01 * point["x1"], "cd[b]": rough}

    prediction = surrogate_of("cd['a'] - cd['b']", 15, solver).model("f").predict(UNSEEN)
    assert prediction.mean == pytest.approx(0.01 * UNSEEN[:, 0], abs=1e-4)


def test_many_outputs_share_a_fit_and_one_that_it_does_not_suit_gets_its_own():
    def solver(point):
        return {f"o{index}": (1 + index) * point["x1"] ** 2 for index in range(80)} | {"o7": np.sin(6 * point["x2"])}

    settings = {"parameters": box(2), "derived": {"f": f"max([{', '.join(f'o{index}' for index in range(80))}])"}}
    surrogate = Sample(settings, solver, 25).surrogate()
    assert len(surrogate.fit_of("o3").outputs) == 80
    for name, truth in ("o3", 4 * UNSEEN[:, 0] ** 2), ("o7", np.sin(6 * UNSEEN[:, 1])):
        assert surrogate.model(name).predict(UNSEEN).mean == pytest.approx(truth, abs=0.02)


def test_stated_noise_is_carried_through_a_formula_whose_parts_keep_their_own_models():
    surrogate = surrogate_of("sum(w * cd)", search={"noise": {"cd": 0.1}})
    assert surrogate.dataset.error_bars["f"] == pytest.approx([np.hypot(0.1, 0.2)] * 6)
    assert surrogate.formula("f").outputs == ["cd[a]", "cd[b]"]
    assert surrogate.is_noisy("f")

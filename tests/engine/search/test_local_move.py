"""Design problems with known optima, which the local move solves as the user has stated them."""

import numpy as np
import pytest

from tests.engine.search.studies import best, bowl, optimizer, points, run
from tests.sample_studies import box

CASES = {"cases": {"a": {"w": 1}, "b": {"w": 2}}, "outputs": {"cd": {}}}


def drags(point):
    x, y = point["x1"], point["x2"]
    return {"cd[a]": np.hypot(1, 3 * (x - 0.2)) + (y - 0.5) ** 2, "cd[b]": np.hypot(1, 3 * (x - 0.7)) + (y - 0.5) ** 2}


@pytest.mark.parametrize(("text", "goal"), [("max(cd)", "minimize"), ("min(-cd)", "maximize")])
def test_the_kink_of_a_worst_case_is_found_in_few_trials(text, goal):
    run(study := optimizer(**CASES, derived={"f": text}, objectives={"f": goal}), drags, 14, workers=2)
    assert abs(best(study)) == pytest.approx(1.25, abs=2e-3)


@pytest.mark.slow
def test_a_mass_that_is_a_formula_is_minimized_at_a_vertex_of_many_limits():
    loads = np.linspace(1, 3, 6)

    def stresses(point):
        return {f"s{index}": load / area**2 for index, (load, area) in enumerate(zip(loads, point["a"], strict=True))}

    keys = {"derived": {"f": "sum(a)"}, "constraints": [f"s{index} <= 1" for index in range(6)]}
    run(study := optimizer({"a": {"size": 6, "min": 0.2, "max": 5}}, **keys), stresses, 18)
    assert best(study) == pytest.approx(np.sqrt(loads).sum(), rel=0.01)


@pytest.mark.slow
def test_a_sliver_is_reached_although_the_outputs_span_decades():
    def solver(point):
        x, y, z = point.values()
        return {"f": x + y + z, "flow": x**4 * y**2 * z**3}

    run(study := optimizer(box(3, 0.1, 10), constraints=["flow >= 50", "flow <= 51"]), solver, 26)
    powers = np.array([4, 2, 3])  # by Lagrange's rule, each parameter is in proportion to its power
    assert best(study) == pytest.approx(9 * (50 / (powers**powers).prod()) ** (1 / 9), rel=0.01)


def test_real_parameters_make_up_for_the_rounding_of_a_whole_number():
    parameters = {"n": {"min": 1, "max": 12, "type": "int"}, "t": {"min": 0.2, "max": 3}}
    study = optimizer(parameters, derived={"f": "n + 6 * t"}, constraints=["strength >= 5"])
    run(study, lambda point: {"strength": point["n"] * point["t"] ** 2}, 18)
    assert best(study) == pytest.approx(4 + 6 * np.sqrt(5 / 4), rel=0.005)


def test_the_first_steps_show_a_slope_in_every_direction():
    def solver(point):
        return {"f": point["x1"], "g": point["x2"]}

    trials = np.array(points(run(optimizer(12, constraints=["g <= 0.9"]), solver, 13)))
    assert np.linalg.svd(trials[1:] - trials[0], compute_uv=False).min() > 0.02


def test_no_run_is_spent_on_the_terrace_of_a_coarse_mesh_where_two_have_tied():
    study = optimizer()
    earlier = [*np.random.default_rng(0).random((9, 2)).tolist(), [0.79, 0.21], [0.81, 0.2]]
    for x, y in earlier:
        study.add({"x1": x, "x2": y}, round(bowl({"x1": x, "x2": y}), 2))
    trials = np.array(points(run(study, lambda point: round(bowl(point), 2), 3)))
    assert np.linalg.norm(trials[:, None] - earlier[-2:], axis=2).min() > 0.03

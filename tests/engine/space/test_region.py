"""Constraints on parameters hold for every value that a solver gets."""

import numpy as np
import pytest

from bocli.errors import InputError
from tests.engine.search.studies import best, bowl, optimizer, points, run
from tests.sample_studies import box

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.slow
def test_a_region_of_a_thousandth_of_the_box():
    study = optimizer(4, derived={"r": "hypot(x1 - 0.3, x2 - 0.3, x3 - 0.3, x4 - 0.3)"}, constraints=["r <= 0.119"])
    tried = np.array(points(run(study, bowl, 18)))
    assert np.linalg.norm(tried - 0.3, axis=1).max() <= 0.119
    assert best(study) == pytest.approx((np.sqrt(0.52) - 0.119) ** 2, rel=0.01)


@pytest.mark.parametrize("design", ["sobol", "lhs", "random", "grid"])
def test_a_mixture_sums_to_one(design):
    study = optimizer(3, constraints=["x1 + x2 + x3 == 1"], search={"design": design})
    np.testing.assert_allclose(np.sum(points(run(study, bowl, 14)), axis=1), 1, rtol=1e-9)
    assert best(study) == pytest.approx(0.22, abs=0.005)


@pytest.mark.slow
def test_a_chain_holds_after_rounding_to_steps():
    space = {"n": {"min": 1, "max": 40, "type": "int"}, "gap": {"min": 0.1, "max": 2, "step": 0.1}, **box(1)}
    study = optimizer(space, constraints=["9 <= n * gap + x1 <= 10", "gap < x1"])
    for n, gap, x1 in points(run(study, lambda point: -point["n"] * point["x1"], 14)):
        assert 9 <= n * gap + x1 <= 10
        assert gap < x1
        assert isinstance(n, int)
        assert gap == round(gap, 1)


def test_an_equality_among_integers():
    space = {name: {"min": 0, "max": 60, "type": "int"} for name in "abcd"}
    tried = points(run(optimizer(space, constraints=["a + 2 * b + c + d == 77"]), lambda point: point["a"], 10))
    assert {a + 2 * b + c + d for a, b, c, d in tried} == {77}
    assert len(set(tried)) == 10


def test_a_constraint_that_depends_on_a_choice():
    study = optimizer({"kind": {"choices": ["a", "b"]}, **box(1)}, constraints=["x1 <= (0.2 if kind == 'a' else 0.6)"])
    assert all(x1 <= {"a": 0.2, "b": 0.6}[kind] for kind, x1 in points(run(study, bowl, 12)))
    assert study.best()[0].parameters == {"kind": "b", "x1": pytest.approx(0.6, abs=1e-4)}


def test_an_empty_region_names_the_constraint():
    with pytest.raises(InputError, match=r"'x1 - x2 >= 0\.8' together with 'x1 \+ x2 <= 0\.5'"):
        optimizer(constraints=["x1 + x2 <= 0.5", "x1 - x2 >= 0.8"]).ask()

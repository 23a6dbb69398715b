import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bocli.config.load import load_config
from bocli.problem.given import parse_value
from bocli.problem.parameters import Choice, Real, Stepped
from bocli.problem.placeholders import Text
from bocli.problem.standing import Standing, at_bounds
from bocli.trial import History, Status, Trial


def problem_of(**keys):
    return load_config({"parameters": {name: {"min": 0, "max": 1} for name in "xy"}, **keys}).problem


def done(number, x=0.5, **outputs):
    return Trial(number, Status.DONE, {"x": x, "y": 0.5}, outputs)


def test_placeholders():
    text = Text.parse("{{n}} {{n:04d}} {{n / 7}} {{on}} ${{n}} {{'{{'}} \\frac{{{n}}}")
    assert text.fill({"n": 36.0, "on": True}) == "36 0036 5.14285714286 true ${{n}} {{ \\frac{36}"


def test_steps_are_exact_and_end_within_the_bounds():
    steps = Stepped("s", -0.3, 0.35, 0.1)
    assert [steps.level(index) for index in range(steps.count)] == [-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3]
    assert (steps.contains(0.1), steps.contains(0.15), steps.nearest(9)) == (True, False, 0.3)


@pytest.mark.parametrize(("text", "value"), [("12", "0012"), ("UPWIND", "upwind"), ("WAHR", True), ("new", "new")])
def test_a_choice_as_a_spreadsheet_spells_it(text, value):
    assert parse_value(Choice("c", ("0012", "upwind", True)), text) == value


def test_constraints_on_parameters():
    problem = problem_of(constraints=["x + y == 0.3", "0 < x <= y"])
    points = [(0.1, 0.2), (0.1, 0.2000001), (0.2, 0.1), (0, 0.3)]
    assert [problem.allows({"x": x, "y": y}) for x, y in points] == [True, False, False, False]


def test_a_missing_output_called_e_is_no_constant():
    problem = problem_of(outputs={"e": {}}, derived={"value": "2 * e"})
    assert (problem.derive({}), problem.derive({"e": 2})["value"]) == ({}, 4)


def test_the_best_is_done_feasible_and_within_bounds():
    problem = problem_of(objectives={"f": "maximize"}, constraints=["g <= 1"])
    failed = Trial(1, Status.FAILED, {"x": 0, "y": 0}, {"f": 9, "g": 0})
    misses = [failed, done(2, x=2, f=9, g=0), done(3, f=9, g=5), done(4, f=8, g=2)]
    assert problem.best(misses) == []
    assert Standing(problem, History(misses)).nearest_miss.id == 4
    assert [each.id for each in problem.best([*misses, done(6, f=1, g=1), done(5, f=1, g=1)])] == [5]
    assert at_bounds(problem, {"x": 0.9995, "y": 0.01}) == {"x": "max"}


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_the_front_is_what_nothing_dominates(pairs):
    problem = problem_of(objectives={"f": "minimize", "g": "maximize"})
    front = problem.best(done(number, f=f, g=g) for number, (f, g) in enumerate(pairs))
    free = {(f, g) for f, g in pairs if not any(a <= f and b >= g and (a, b) != (f, g) for a, b in pairs)}
    assert [(each.outputs["f"], each.outputs["g"]) for each in front] == sorted(free)


def test_a_history_is_in_order_of_number():
    history = History([done(3), done(1)])
    history.put(done(2, f=math.pi))
    history.remove(3)
    assert ([each.id for each in history], history.last_id, history.having(Status.FAILED)) == ([1, 2], 2, [])


def test_a_position_in_the_range_and_its_inverse():
    for parameter, value in ((Real("x", 1, 100, log=True), 10), (Real("x", -1, 3), 1), (Stepped("x", 0, 5, 2), 2)):
        assert (parameter.position(value), parameter.value_at(0.5)) == pytest.approx((0.5, value))


def test_a_bound_that_an_earlier_version_rounded_outwards_is_within_the_range():
    for parameter in (Real("x", 1000 / 3, 334), Stepped("x", 1000 / 3, 334, 1e-4)):
        assert parameter.contains(333.333333333) and parameter.nearest(-math.inf) == 333.333333334

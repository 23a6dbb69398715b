"""The child of an inactive parent is inactive."""

import numpy as np
import pytest

from bocli.config.load import load_config
from bocli.engine.space.region import space_of
from bocli.errors import InputError

DERIVED = {"geared": "gear", "reduction": "2 * gear if drive == 'prop' else 1"}


def problem_of(when, **gear):
    parameters = {
        "drive": {"choices": ["fan", "prop"]},
        "gear": {"choices": [True, False], "when": "drive == 'prop'", **gear},
        "ratio": {"choices": [2, 3], "when": when},
        "oil": {"choices": ["thin", "thick"], "when": "ratio >= 2"},
    }
    return load_config({"parameters": parameters, "derived": DERIVED}).problem


@pytest.mark.parametrize(
    ("when", "gear", "active"),
    [
        ("gear", {}, [False, True, False]),
        ("geared", {}, [False, True, False]),
        ("not gear", {"choices": [False, True]}, [False, False, True]),
        ("gear", {"otherwise": True}, [True, True, False]),
        ("gear or drive == 'fan'", {}, [True, True, False]),
        ("not (gear and drive == 'prop')", {}, [True, False, True]),
        ("not (not gear or drive == 'prop')", {}, [False, False, False]),
        ("reduction >= 1", {}, [True, True, False]),
    ],
)
def test_a_condition_counts_only_where_it_needs_no_inactive_parameter(when, gear, active):
    problem = problem_of(when, **gear)
    designs = [("fan", True), ("prop", True), ("prop", False)]
    points = [{"drive": drive, "gear": gear, "ratio": 3, "oil": "thick"} for drive, gear in designs]
    columns = problem.inactive_columns({name: np.array([p[name] for p in points], dtype=object) for name in points[0]})
    for name in ("ratio", "oil"):
        assert [name not in problem.inactive(point) for point in points] == (~columns[name]).tolist() == active


def test_designs_that_differ_only_below_an_inactive_parent_are_one():
    assert len(space_of(problem_of("gear")).every_point()) == 1 + 1 + 2 * 2


def test_a_long_chain_loads_and_a_tangle_is_refused():
    def chain(logic):
        later = {f"p{n}": {"choices": [True, False], "when": f"p{n - 1} {logic} p{n - 2}"} for n in range(2, 60)}
        return {"parameters": {"p0": {"choices": [True, False]}, "p1": {"choices": [True, False]}, **later}}

    point = {f"p{n}": n > 0 for n in range(60)}
    assert len(load_config(chain("and")).problem.inactive(point)) == 58
    with pytest.raises(InputError, match="too many other conditions"):
        load_config(chain("or"))


def test_a_start_point_is_judged_by_the_digits_that_it_runs_with():
    parameters = {"x": {"min": 0, "max": 1}, "k": {"min": 1, "max": 5, "when": "x > 0.3"}}
    assert load_config({"parameters": parameters, "start": {"x": 0.1 + 0.2}}).start == ({"x": 0.3, "k": 1},)

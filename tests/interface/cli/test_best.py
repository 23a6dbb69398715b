import json
from pathlib import Path

import pytest

from tests.commands import bocli, configure, imported

pytestmark = pytest.mark.usefixtures("configured")


def test_best_shows_the_nearest_miss_and_then_margins_and_bounds():
    configure(constraints=["g <= 1"], search={"noise": 0})
    imported("x,f,g\n0.2,1,5\n0.4,2,1.5\n")
    assert "nearest miss is trial 2" in bocli("best", code=1)
    imported("x,f,g\n1,3,0.75\n")
    assert {"  x = 1  (at its max)", "  g <= 1: margin 0.25"} <= set(bocli("best").splitlines())


def test_under_noise_best_goes_by_the_mean():
    imported("x,f\n" + "0.2,1\n0.2,1.4\n0.2,0.6\n0.8,3\n0.8,3.5\n0.8,2.5\n" * 3 + "0.8,0.1\n")
    said = bocli("best")
    assert "x = 0.2" in said and "model's mean" in said and "Best observed f: 0.1, in trial 19" in said


def test_the_front_has_only_feasible_trials_that_nothing_beats():
    configure(objectives={"f": "minimize", "h": "maximize"}, constraints=["f <= 5"], search={"noise": 0})
    imported("x,f,h,status\n0.1,1,1,\n0.2,2,3,\n0.3,3,2,\n0.4,6,9,\n0.5,0,9,failed\n7,0,9,\n")
    front = json.loads(bocli("best", "--json"))
    assert [(each["trial"], each["outputs"]) for each in front] == [(1, {"f": 1, "h": 1}), (2, {"f": 2, "h": 3})]
    assert "Pareto front: 2 of 5" in bocli("best")


def test_an_empty_study_has_no_best_and_stays_unwritten():
    assert "no trial is done" in bocli("best", code=1)
    assert not Path("c.study").exists()


def test_top_lists_the_best_feasible_trials_in_order():
    configure(constraints=["g <= 1"], search={"noise": 0})
    imported("x,f,g\n0.1,4,0\n0.2,1,5\n0.3,2,0\n0.4,3,0\n")
    assert [each["trial"] for each in json.loads(bocli("best", "--top", 9, "--json"))] == [3, 4, 1]
    heading, _, *rows = bocli("best", "--top", 2).splitlines()
    assert (heading, [row.split()[:2] for row in rows]) == (
        "The best 2 of 3 feasible trials:",
        [["3", "2"], ["4", "3"]],
    )


def test_top_of_a_front_begins_with_the_balanced_design_and_goes_on_behind_the_front():
    configure(objectives={"f": "minimize", "h": "minimize"}, search={"noise": 0})
    imported("x,f,h\n0.1,0,9\n0.2,9,0\n0.3,2,2\n0.4,4,4\n0.5,3,3\n")
    rows = [line.split()[:2] for line in bocli("best", "--top", 4).splitlines()[2:]]
    assert rows == [["3", "yes"], ["1", "yes"], ["2", "yes"], ["5", "no"]]


@pytest.mark.parametrize(
    ("result", "line"),
    [
        (["f=8", "g=0"], "Start: trial 1, f = 8. The best is 75% lower."),
        (["f=1", "g=0"], "Start: trial 1, which no trial has beaten."),
        (["f=1", "g=2"], "Start: trial 1 (infeasible), f = 1. The best is 100% higher."),
        (["--failed"], "Start: trial 1 (failed)."),
    ],
)
def test_best_compares_with_the_first_start_point(result, line):
    configure(start=[{"x": 0.5}], constraints=["g <= 1"], search={"noise": 0})
    bocli("ask")
    bocli("tell", 1, *result)
    imported("x,f,g\n0.1,2,0\n")
    assert bocli("best").splitlines()[-1] == line

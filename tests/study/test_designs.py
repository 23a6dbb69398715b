"""Vectors, conditional parameters and cases where users meet them: Python, the commands and tables."""

import csv
import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from bocli import InputError, Optimizer, SpaceExhaustedError
from bocli.config.load import json_schema
from tests.commands import bocli, configure, imported, trials

pytestmark = pytest.mark.usefixtures("configured")

WING = {
    "parameters": {"u": {"size": 3, "min": 0, "max": [1, 1, 2]}},
    "cases": {"cruise": {"w": 0.75}, "climb": {"w": 0.25}},
    "derived": {"drag": "sum(w * cd)"},
    "objectives": {"drag": "minimize"},
    "constraints": ["diff(u) >= 0", "cd <= 9"],
    "seed": 1,
}
FLAP = {
    "parameters": {
        "kind": {"choices": ["plain", "flap"]},
        "angle": {"min": 5, "max": 30, "when": "kind == 'flap'", "otherwise": 0},
        "x": {"min": 0, "max": 1},
    },
    "objectives": {"f": "minimize"},
    "seed": 1,
}


def test_the_schema_takes_them():
    for config in (WING | {"start": [{"u": [0, 0, 1]}], "derived": {"k": [1, 2]}}, FLAP):
        jsonschema.validate(config, json_schema())


def test_python_has_lists():
    optimizer = Optimizer(WING)
    added = optimizer.add({"u": 0.5, "u[2]": 1}, {"cd": {"climb": 8, "cruise": 4}})
    assert (added.parameters, added.outputs["cd"], added.outputs["drag"]) == ({"u": [0.5, 0.5, 1]}, [4, 8], 5)
    for _ in range(7):
        trial = optimizer.ask()
        u = np.array(trial.parameters["u"])
        assert (np.diff(u) >= 0).all()
        optimizer.tell(trial.id, np.array([2 * u.sum(), 16 * u[0]]))
    (best,) = optimizer.best()
    predicted = optimizer.predict(best.parameters)
    assert predicted["cd[cruise]_mean"] == pytest.approx([2 * sum(best.parameters["u"])], abs=0.15)


def test_a_case_with_no_result_is_none_in_its_list():
    trial = Optimizer(WING).add({"u": 0}, {"cd": [1, float("nan")]})
    assert (trial.status, trial.outputs["cd"], trial.note) == ("failed", [1, None], "cd[climb] is nan")


@pytest.mark.parametrize(
    ("point", "outputs", "words"),
    [
        ({"u": [0, 1]}, [1, 2], "3 elements, but 2"),
        ({"u": [[0], [1], [1]]}, [1, 2], "one value"),
        ({"u[0]": 0}, [1, 2], r"u\[1\] has no value"),
        ({"u": 0}, 1, "list of 2"),
        ({"u": 0}, {"cd[cruise]": 1}, r"cd\[climb\]"),
        ({"u": 0}, {"cd": {"cruise": 1, "clim": 1}}, "Did you mean"),
    ],
)
def test_a_bad_list_is_named(point, outputs, words):
    with pytest.raises(InputError, match=words):
        Optimizer(WING).add(point, outputs)


def test_the_commands_take_elements_and_print_lists():
    configure(**WING, start=[{"u": [0, 0.5, 2]}])
    assert json.loads(bocli("ask", "-n", 2, "--json"))[0]["parameters"] == {"u": [0, 0.5, 2]}
    assert "list of 2" in bocli("tell", 1, "cd=4", code=2)
    assert "one number or two" in bocli("tell", 1, "cd=4,8", code=2)
    bocli("tell", 1, "cd[cruise]=4", "cd[climb]=8")
    bocli("tell", 2, "cd=6.0,7.0")
    imported("u[0],u[1],u[2],cd[cruise],cd[climb]\n0,0,0,1,10\n")
    (best,) = json.loads(bocli("best", "--json"))
    assert (best["outputs"]["cd"], best["margins"]["cd[climb] <= 9"]) == ([4, 8], 1)
    assert "cd[climb] = 8" in bocli("best") and "w[climb]" not in bocli("best")
    Path("points.csv").write_text("u[2],u[1],u[0]\n0.5,0.1,0.1\n")
    assert (
        bocli("predict", "u[2]=0.5", "u=0.1") == bocli("predict", "u=[0.1, 0.1, 0.5]") == bocli("predict", "points.csv")
    )
    assert "value for u[1], u[2]," in bocli("predict", "u[0]=1", code=2)


def queue(**cells):
    path = Path("c.study/trials.csv")
    header = next(csv.reader(path.read_text().splitlines()))
    path.write_text(path.read_text() + ",".join(str(cells.get(name, "")) for name in header) + "\n")


def test_a_point_is_canonical_wherever_it_enters():
    configure(**FLAP)
    imported(
        "kind,angle,x,f,status\nplain,,0.1,1,done\nplain,12,0.2,2,done\nflap,12,0.3,3,done\nplain,nan,0.4,,failed\n"
    )
    imported("kind,x,f\nplain,0.5,4\n")
    assert "angle has no value" in imported("kind,angle,x,f\nflap,,0.5,4\n", code=2)
    queue(kind="plain", angle=20, x=0.6)
    queue(kind="plain", x=0.7)
    Optimizer("c.yaml").add({"kind": "plain", "angle": 7, "x": 0.8}, 5)
    assert [trial.parameters["angle"] for trial in trials()] == [0, 0, 12, 0, 0, 0, 0, 0]
    assert "angle = 0  (inactive)" in bocli("best")
    Path("points.csv").write_text("kind,angle,x\nplain,,0.3\n")
    predicted = bocli("predict", "points.csv")
    assert predicted == bocli("predict", "kind=plain", "x=0.3") == bocli("predict", "kind=plain", "x=0.3", "angle=9")
    assert "needs a value for angle" in bocli("predict", "kind=flap", "x=0.3", code=2)


def test_no_two_trials_are_the_same_run():
    parameters = {"kind": {"choices": ["a", "b"]}, "n": {"choices": [1, 2, 3], "when": "kind == 'b'", "otherwise": 0}}
    optimizer, seen = Optimizer({"parameters": parameters, "seed": 1}), []
    with pytest.raises(SpaceExhaustedError):
        for _ in range(6):
            trial = optimizer.ask()
            seen.append(tuple(trial.parameters.values()))
            optimizer.tell(trial.id, trial.parameters["n"])
    assert sorted(seen) == [("a", 0), ("b", 1), ("b", 2), ("b", 3)]


def test_the_search_sees_an_otherwise_that_is_off_the_axis():
    parameters = FLAP["parameters"] | {"angle": FLAP["parameters"]["angle"] | {"log": True}}
    optimizer = Optimizer(FLAP | {"parameters": parameters, "constraints": ["x + angle / 10 <= 1"]})
    for _ in range(12):
        trial = optimizer.ask()
        kind, angle, x = trial.parameters.values()
        assert (angle == 0) == (kind == "plain") and x + angle / 10 <= 1
        optimizer.tell(trial.id, (x - 0.8) ** 2 + angle / 10)
    assert optimizer.best()[0].parameters == {"kind": "plain", "angle": 0, "x": pytest.approx(0.8, abs=0.03)}

"""`match`, `over` and `at`: what they define, how measurements are read, and what is refused."""

import math
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from bocli import InputError, Optimizer
from bocli.config.load import load_config
from bocli.study.study import Study

CONFIG = """parameters:
  a: {min: 0, max: 4}
  k: {min: 0, max: 4}
command: solve
outputs:
  y: {column: y, over: t}
  f: {}
match:
"""
ENTRY = "  y: {file: m.csv, column: load, over: time, sd: 0.5}\n"
CLEAN = "time,load\n0.5,1.25\n1,2.5\n2,4\n"
X = {"x": {"min": 0, "max": 1}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(table=CLEAN, entry=ENTRY, config=CONFIG):
    Path("m.csv").write_text(table)
    Path("c.yaml").write_text(config + entry)
    return load_config("c.yaml")


def points(config):
    (measurement,) = config.problem.match.measurements
    return list(zip(measurement.abscissae.tolist(), measurement.values.tolist(), strict=True))


def told(results, **keys):
    optimizer = Optimizer({"parameters": X} | keys)
    return optimizer.add({"x": 0.5}, results)


@pytest.mark.parametrize(
    "table",
    [
        "Tensile test, 2 May\n\nTime;Load\n0,5;1,25\n\n1;2,5\n2;4\n",
        "\ufeffload\tnote\ttime\r\n1.25\t\t0.5\r\n2.5\tslipped\t1\r\n4\t\t2\r\n",
        "time,load\ns,kN\n0.5,1.25\n1,2.5\n2,4\nMean,2.58\n",
        "time,load\n0.5,1.25\n0.7,\n0.8,#N/A\n1,2.5\n,3\n2,4\n3,-\n",
        "# time load\n0.5 1.25\n1 2.5\n2 4\n",
    ],
)
def test_a_table_is_read_as_users_save_it(table):
    assert points(load(table)) == [(0.5, 1.25), (1, 2.5), (2, 4)]


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        "0.5,1.25\n1,2.5\n2,4\n",
        "0,5;1,25\n1;2,5\n2;4\n",
        "Rig 2, run 7, dry\nt;F\n0,5;1,25\n1;2,5\n2;4\n",
        "0.5  1.25\n1  2.5\n2  4\n",
        "Gain\t20\nt\tF\n0,5\t1,25\t\n1\t2,5\tslipped\n2\t4\t\n",
    ],
)
def test_columns_by_number_need_no_header(table):
    assert points(load(table, "  y: {file: m.csv, column: 2, over: 1}\n")) == [(0.5, 1.25), (1, 2.5), (2, 4)]


def test_a_row_that_is_left_out_is_named():
    assert [each.split(": ", 1)[1] for each in load(CLEAN + "3,\n").warnings] == [
        "Left 1 row: no value for load, at line 5."
    ]


def test_a_workbook_gives_the_named_sheet():
    book = openpyxl.Workbook()
    for title, load_ in (("dry", 1), ("wet", 7)):
        sheet = book.create_sheet(title)
        for row in (["time", "load"], [1, load_], [2, 1.234]):
            sheet.append(row)
    book.save("m.xlsx")
    assert points(load(entry="  y: {file: m.xlsx, sheet: wet, column: load, over: time}\n")) == [(1, 7), (2, 1.234)]


@pytest.mark.parametrize(
    ("table", "entry", "where", "words"),
    [
        (CLEAN, ENTRY.replace("load", "lood"), "m.csv:1", "no column 'lood'. Did you mean 'load'"),
        (CLEAN, ENTRY.replace("m.csv", "n.csv"), "c.yaml:9", "there is no file"),
        (CLEAN, ENTRY.replace("0.5", "0"), "c.yaml:9", "sd must be above 0"),
        (CLEAN, ENTRY.replace("0.5", "-1%"), "c.yaml:9", "an amount or a percentage"),
        (CLEAN + "3,0\n", ENTRY.replace("0.5", "2%"), "m.csv:5", "Give `sd` as an amount"),
        ("time,load,e\n1,2,0.1\n2,3,0\n", ENTRY.replace("0.5", "e"), "m.csv:3", "an sd of 0"),
        ("time,load,e\n1,2,0.1\n2,3,\n", ENTRY.replace("0.5", "e"), "m.csv:3", "has no sd"),
        ("O.5,1\n1,2\n2,4\n", "  y: {file: m.csv, column: 2, over: 1}\n", "m.csv:1", "'O.5' is not a number"),
        ("1,5\n2,25\n", "  f: {file: m.csv, column: 1}\n", "m.csv:1", "two columns, or one with decimal commas"),
        (CLEAN + "3,4 kN\n", ENTRY, "m.csv:5", "'4 kN' is not a number"),
        ("time;load\n1;1,234\n2;3\n", ENTRY, "m.csv:2", "could be 1234 or 1.234"),
        ("time,load\n1,2\n", ENTRY, "c.yaml:8", "1 measurement cannot fix 2 parameters"),
        ("time,load\n1,\n", ENTRY, "m.csv:1", "no row below the header"),
        (CLEAN, "  y: {file: m.csv, column: load}\n", "c.yaml:6", "no points to be taken at"),
        (CLEAN, ENTRY + "  f: {file: m.csv, column: load, over: time}\n", "c.yaml:10", "needs `over` too"),
        (CLEAN, ENTRY + "  g: {value: 1}\n", "c.yaml:10", "'g' is not a parameter, an output"),
        (CLEAN, ENTRY + "  f: {value: [1, x]}\n", "c.yaml:10", "takes finite numbers"),
        (CLEAN, ENTRY + "  f: {value: 1, column: a}\n", "c.yaml:10", "both value and column"),
        (CLEAN, ENTRY + "  f: {sd: 1}\n", "c.yaml:10", "give `value`, or `file`"),
        (CLEAN, ENTRY + "  c: {value: 1}\nderived: {c: 3}\n", "c.yaml:10", "no number that varies"),
        (CLEAN, ENTRY + "  g: {value: [1, 2]}\nderived: {g: 2 * f}\n", "c.yaml:10", "g is one number, but 2 are"),
        (CLEAN, ENTRY + "  g: {value: 1}\nderived: {g: misfit + f}\n", "c.yaml:", "cycle"),
        (CLEAN, ENTRY + "objectives: {y: minimize}\n", "c.yaml:10", "is a curve. Make one number"),
        (CLEAN, ENTRY + "derived: {g: 'y - [1, 2]'}\n", "c.yaml:10", "unequal length, 3 and 2"),
        (CLEAN, ENTRY + "objectives: {f: minimize}\nsearch: {noise: {y: 1}}\n", "c.yaml:11", "y is a curve, and only"),
        (CLEAN, ENTRY + "constraints: ['y[3] <= 1']\n", "c.yaml:10", "out of range"),
        (CLEAN, ENTRY + "gradients: {y: {file: g}}\n", "c.yaml:10", "only a single value can have a gradient"),
        (CLEAN, ENTRY + "search: {noise: 0.1}\n", "c.yaml:10", "Give each measurement its `sd`"),
        (CLEAN, ENTRY + "cases: {cold: {}, hot: {}}\n", "c.yaml:9", "Put {{case}} in"),
    ],
)
def test_bad_input_is_refused_with_its_line(table, entry, where, words):
    with pytest.raises(InputError) as raised:
        load(table, entry)
    assert where in raised.value.where and words in raised.value.message


@pytest.mark.slow
def test_measurements_are_limited():
    with pytest.raises(InputError, match="limited to 100,000"):
        load("time,load\n" + "1,2\n" * 120_000)
    with pytest.raises(InputError, match="limited to 100,000"):
        Optimizer({"parameters": X, "match": {"y": {"value": np.ones(100_001)}}})


@pytest.mark.parametrize(("sd", "misfit"), [(0.5, 4 + 16 + 4), ("10%", 25 + 25 + 100 / 64), ("error", 1 + 1 + 100)])
def test_the_misfit_is_the_sum_of_squares_in_standard_deviations(sd, misfit):
    Path("m.csv").write_text("t,y,error\n1,2,1\n2,4,2\n2,8,0.1\n")
    trial = told({"y": [3, 6, 7]}, match={"y": {"file": "m.csv", "column": "y", "over": "t", "sd": sd}})
    assert trial.outputs == {"y": [3, 6, 7], "misfit": pytest.approx(misfit), "rms(y)": pytest.approx(math.sqrt(2))}


def test_without_an_sd_the_misfit_is_the_log_likelihood():
    match = {"y": {"value": [10.0] * 6}, "f": {"value": 1, "sd": 0.5}}
    near, far = (told({"y": [10 + error] * 6, "f": 2}, match=match).outputs["misfit"] for error in (0.1, 0.3))
    assert far - near == pytest.approx(6 * math.log(9))


def test_a_curve_is_interpolated_at_unordered_and_repeated_points_from_either_end():
    Path("m.csv").write_text("t,y\n3,0\n0.5,0\n3,0\n")
    match = {"y": {"file": "m.csv", "column": "y", "over": "t", "sd": 1}}
    for step in (1, -1):
        assert told({"y": ([0, 1, 1, 4][::step], [0, 2, 5, 11][::step])}, match=match).outputs["y"] == [9, 1, 9]


@pytest.mark.parametrize("size", [4, 5000])
def test_a_curve_is_a_vector_in_expressions(size):
    y, outputs = np.cos(np.arange(size)), {"y": {"column": 2, "over": 1, "at": list(range(size))}, "f": {}}
    derived = {
        "z": "2 * y + f * x",
        "peak": "max(abs(z))",
        "ends": "z[0] - y[-1]",
        "steepest": "min(diff(y[1:]))",
        "spread": "dot(y - mean(y), y) / len(y)",
        "first": "sum(y[:2] * [3, f])",
        "above": "sum(1 if y > 0 else 0)",
    }
    found = told({"y": y, "f": 4}, outputs=outputs, derived=derived, objectives={"peak": "minimize"}).outputs
    expected = [np.abs(2 * y + 2).max(), 4 - y[-1], np.diff(y[1:]).min(), y.var(), 3 + 4 * y[1], (y > 0).sum()]
    assert [found[name] for name in list(derived)[1:]] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("limit", "holds"),
    [
        ("y <= 3", True),
        ("y <= 2.9", False),
        ("1.1 <= y", False),
        ("diff(y) >= -1", True),
        ("y >= [0, 3, 2.1]", False),
        ("y < 2 * y", True),
    ],
)
def test_a_limit_on_a_curve_holds_at_every_point(limit, holds):
    optimizer = Optimizer({"parameters": X, "match": {"y": {"value": [0, 0, 0], "sd": 1}}, "constraints": limit})
    optimizer.add({"x": 0.5}, [1, 3, 2])
    assert bool(optimizer.best()) == holds


def test_a_trial_that_breaks_a_limit_on_a_curve_is_the_nearest_miss():
    study = Study(load_config({"parameters": X, "match": {"y": {"value": [0, 0], "sd": 1}}, "constraints": "y <= 1"}))
    assert study.add({"x": 0.5}, {"y": [0, 2]}).id == study.standing().nearest_miss.id


def test_fail_if_holds_at_any_point():
    keys = {"match": {"y": {"value": [0, 0], "sd": 1}}, "fail_if": "y > 5"}
    assert [told({"y": y}, **keys).status for y in ([1, 5], [1, 6])] == ["done", "failed"]


def test_a_derived_curve_is_matched_at_its_own_points_beside_at():
    Path("m.csv").write_text("t,s\n1,0\n3,0\n")
    keys = {
        "outputs": {"y": {"column": 2, "over": 1, "at": [0, 4]}},
        "derived": {"stress": "y / x", "peak": "max(stress)"},
        "match": {"stress": {"file": "m.csv", "column": "s", "over": "t", "sd": 1}},
    }
    outputs = told({"y": ([0, 4], [0, 8])}, **keys).outputs
    assert (outputs["peak"], outputs["misfit"]) == (16, 4**2 + 12**2)


def test_the_order_of_the_entries_changes_nothing():
    Path("early.csv").write_text("t,s\n1,0\n2,0\n")
    Path("late.csv").write_text("t,s\n3,0\n")
    keys = {"outputs": {"y": {"column": 2, "over": 1}}, "derived": {"a": "y / max(y)", "b": "2 * y"}}
    entries = [
        (name, {"file": f"{when}.csv", "column": 2, "over": 1, "sd": 1})
        for name, when in [("a", "early"), ("b", "late")]
    ]
    for step in (1, -1):
        trial = told({"y": ([0, 4], [0, 4])}, **keys, match=dict(entries[::step]))
        assert trial.outputs["misfit"] == pytest.approx(1 / 9 + 4 / 9 + 36)


@pytest.mark.parametrize(("formula", "words"), [("y + z", "taken at different points"), ("y * [1, 2]", "other points")])
def test_values_at_different_points_are_never_combined(formula, words):
    Path("m.csv").write_text(CLEAN)
    outputs = {name: {"column": name, "over": 1, "at": [0, end]} for name, end in (("y", 1), ("z", 2))}
    match = {"d": {"file": "m.csv", "column": 2, "over": 1}}
    with pytest.raises(InputError, match=words):
        Optimizer({"parameters": X, "outputs": outputs, "derived": {"d": formula}, "match": match})


def test_rows_that_name_the_cases_need_no_order():
    Path("m.csv").write_text("case,f\nHot,7\ncold,1\n")
    keys = {"cases": {"cold": {}, "hot": {}}, "match": {"f": {"file": "m.csv", "column": "f", "sd": 1}}}
    assert told({"f": {"cold": 1, "hot": 9}}, **keys).outputs["misfit"] == 4


def test_a_case_may_have_its_own_sd():
    Path("m.csv").write_text("t,y\n1,0\n")
    match = {"y": {"file": "m.csv", "column": "y", "over": "t", "sd": "{{e}}"}}
    assert told({"y": [[2], [2]]}, cases={"a": {"e": 0.5}, "b": {"e": 2}}, match=match).outputs["misfit"] == 17


def test_a_lone_value_without_sd_is_as_precise_as_another_entry():
    match = {"y": {"value": [10.0] * 6, "sd": 0.1}, "f": {"value": 3000}}
    assert told({"y": [10] * 6, "f": 3060}, match=match).outputs["misfit"] == pytest.approx(4)


def test_each_case_has_its_own_measurements():
    Path("cold.csv").write_text("t,y\n1,1\n2,1\n")
    Path("hot.csv").write_text("t,y\n1,5\n2,5\n3,5\n")
    keys = {
        "cases": {"cold": {"w": 1}, "hot": {"w": 10}},
        "derived": {"peak": "max(w * y)", "gap": "y[hot][0] - y[cold][1]"},
        "match": {"y": {"file": "{{case}}.csv", "column": "y", "over": "t", "sd": 1}, "f": {"value": [1, 2], "sd": 1}},
    }
    outputs = told({"y": [[1, 3], [5, 6, 8]], "f": {"cold": 1, "hot": 7}}, **keys).outputs
    assert (outputs["peak"], outputs["gap"], outputs["misfit"]) == ([3, 80], 2, 4 + 1 + 9 + 25)
    assert outputs["rms(y[cold])"] == math.sqrt(2)


def test_the_misfit_is_a_name_like_any_other_and_gives_way_to_the_users():
    match = {"f": {"value": 1, "sd": 1}}
    keys = {"derived": {"total": "misfit + x"}, "objectives": {"total": "minimize"}}
    assert told({"f": 3}, match=match, **keys).outputs["total"] == 4.5
    outputs = told({"f": 3}, match=match, derived={"misfit": "abs(f - 1)"}).outputs
    assert (outputs["misfit"], outputs["misfit(match)"]) == (2, 4)


@pytest.mark.parametrize("given", [[1, 2], 1.0, "abc", [[1, 2, 3]], [1, 2, "x"], [1j, 2, 3]])
def test_a_told_curve_of_the_wrong_shape_records_nothing(given):
    optimizer = Optimizer({"parameters": X, "match": {"y": {"value": [0, 0, 0], "sd": 1}}})
    trial = optimizer.ask()
    with pytest.raises(InputError, match="y "):
        optimizer.tell(trial.id, {"y": given})
    assert optimizer.tell(trial.id, [1, math.nan, 3]).note == "y has a value that is not finite"

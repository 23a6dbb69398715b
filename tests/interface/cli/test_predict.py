import csv
import io

import numpy as np
import pytest
from click.testing import CliRunner

from bocli import Optimizer
from bocli.engine.analysis import prediction
from bocli.interface.cli import group
from tests.sample_studies import PLANE, SAMPLES, Sample, box, branin

POINT = {"angle": "6", "tol": "1e-6", "layers": "10", "gap": "2", "scheme": "linear"}


@pytest.fixture(scope="module")
def wing(tmp_path_factory):
    return SAMPLES["wing"].save(tmp_path_factory.mktemp("wing"))


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    return SAMPLES["two"].save(tmp_path_factory.mktemp("plane"))


def predict(config, *words):
    return CliRunner().invoke(group, ["predict", str(config), *map(str, words)], catch_exceptions=False)


def typed(**changes):
    return [f"{name}={value}" for name, value in {**POINT, **changes}.items() if value is not None]


def rows(result):
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(io.StringIO(result.stdout)))


def table(folder, text):
    (path := folder / "points.csv").write_text(text)
    return path


def test_a_point_gets_what_python_gives_and_near_what_the_solver_would(wing):
    result = predict(wing, *typed())
    (row,), expected = rows(result), Optimizer(wing).predict(POINT)
    assert list(row) == [*POINT, *expected]
    assert {name: float(row[name]) for name in expected} == {name: values[0] for name, values in expected.items()}
    assert float(row["lift_mean"]) == pytest.approx(0.86, abs=0.01)
    assert result.stderr == ""


def test_chances_of_being_feasible_and_of_not_crashing(wing):
    changes = [{}, {"angle": 2}, {"layers": 20, "gap": 4}, {"angle": 11.5}]
    good, stalled, ruled_out, crashing = (rows(predict(wing, *typed(**each)))[0] for each in changes)
    assert float(good["p_feasible"]) > 0.9 > 0.1 > float(stalled["p_feasible"])
    assert ruled_out["p_feasible"] == "0"
    assert float(good["p_no_crash"]) > 0.5 > float(crashing["p_no_crash"])


@pytest.mark.parametrize(
    "text",
    [
        "Sweep of May\n\nY;label;X\n2,5;a;1,5\n\n10;b;-3\n",
        "x\ty\n1.5\t2.5\n-3\t10\n",
        "\ufeffx,y\r\n1.5,2.5\r\n-3,1e1\r\n,\r\n",
    ],
)
def test_a_table_as_people_save_it(plane, tmp_path, text):
    clean = rows(predict(plane, table(tmp_path, "x,y\n1.5,2.5\n-3,10\n")))
    assert [(row["x"], row["y"]) for row in clean] == [("1.5", "2.5"), ("-3", "10")]
    assert rows(predict(plane, table(tmp_path, text))) == clean


def test_blocks_join_into_one_table(plane, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction, "_BLOCK", 2)
    found = rows(predict(plane, table(tmp_path, "x,y\n" + "".join(f"{k},5\n" for k in range(5)))))
    assert [float(row["f_mean"]) for row in found] == pytest.approx([branin(k, 5) for k in range(5)], abs=5)


def test_points_outside_the_bounds_get_one_warning(plane, tmp_path):
    result = predict(plane, table(tmp_path, "x,y\n10,1\n11,1\n-6,1\n"))
    assert len(rows(result)) == 3
    assert result.stderr.startswith("Warning: x = 11 (point 2 and 1 more) is outside the bounds, -5 to 10.")
    assert result.stderr.count("\n") == 1


def test_draws_are_joint_seeded_and_agree_with_the_band(plane, tmp_path):
    points = table(tmp_path, "x,y\n-5,0\n-4.99,0\n0,10\n")

    def draws(*flags):
        return np.array(
            [list(row.values())[2:] for row in rows(predict(plane, points, "--samples", 2000, *flags))], float
        )

    posterior, prior, summary = draws(), draws("--prior"), rows(predict(plane, points))[0]
    assert np.mean((posterior[0] > float(summary["f_low"])) & (posterior[0] < float(summary["f_high"]))) == (
        pytest.approx(0.95, abs=0.02)
    )
    assert np.corrcoef(posterior[:2])[0, 1] > 0.99
    assert posterior[2].mean() == pytest.approx(branin(0, 10), rel=0.02)  # the start, which was run
    assert prior[2].std() > 10 * posterior[2].std()
    np.testing.assert_array_equal(draws(), posterior)


def test_a_model_by_name(tmp_path):
    config = Sample(PLANE, lambda p: {"f": p["x"] * p["y"]}, 15).save(tmp_path)

    def mean(model):
        return float(rows(predict(config, "x=-4", "y=14", "--model", model))[0]["f_mean"])

    assert mean("polynomial") == pytest.approx(-56)
    assert mean("linear * linear") == pytest.approx(-56, abs=0.1)
    assert abs(mean("multiple") + 56) > 10


def test_a_choice_does_not_become_a_formula(tmp_path):
    parameters = {**box(1), "c": {"choices": ["=1+1", "a,b"]}}
    config = Sample({"parameters": parameters}, lambda p: {"f": p["x1"]}, 5).save(tmp_path)
    assert [rows(predict(config, "x1=0", f"c={c}"))[0]["c"] for c in ("=1+1", "a,b")] == ["'=1+1", "a,b"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (typed(gap=None), "needs a value for gap"),
        (typed(angel=1), "Did you mean 'angle'?"),
        (typed(scheme="upwnd"), "Did you mean 'upwind'?"),
        (typed(tol=0), "must be above 0"),
        (typed(angle="nan"), "not a finite number"),
        (typed(angle=1e300), "too far"),
        ([*typed(), "--prior"], "Add --samples"),
        ([*typed(), "--samples", 10_001], "limited to 10,000"),
        ([*typed(), "--samples", 1, "--model", "ridge"], "ridge is a regression"),
        ([*typed(), "--model", "rigde"], "Did you mean 'ridge'?"),
        ([*typed(), "--sheet", "a"], "goes with a workbook"),
        (["absent.csv"], "absent.csv: cannot read"),
    ],
)
def test_a_bad_call(wing, words, message):
    result = predict(wing, *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\n1\n", "points.csv:1: there is no column 'y'"),
        ("x,y\n", "no points"),
        ("x;y\n1.234;2\n", "could be 1234 or 1.234"),
        ("x,y\n1,2\n1e300,2\n", "points.csv:3: x: 1e+300 is too far"),
        ("x,y\n1,2\n1,inf\n", "points.csv:3: y: 'inf' is not a finite"),
        ("x,y\n1,2\n3,\n", "points.csv:3: y has no value"),
        ("x,y\n" + "1,2\n" * 2001, "limited to 2,000 points"),
    ],
    ids=range(7),
)
def test_a_bad_table(plane, tmp_path, text, message):
    result = predict(plane, table(tmp_path, text), "--samples", 1)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("name", "flags", "message"), [("empty", [], "no trial is done"), ("few", ["--model", "simple"], "needs 3 done")]
)
def test_too_few_trials(tmp_path, name, flags, message):
    result = predict(SAMPLES[name].save(tmp_path), "x=1", "y=1", *flags)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr

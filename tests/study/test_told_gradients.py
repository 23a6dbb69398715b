"""Gradients that are told, imported or typed, and how trials.csv keeps them."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from bocli import InputError, Optimizer
from bocli.config.load import load_config
from bocli.interface.cli import group
from bocli.study.study import Study

CONFIG = """
parameters:
  u: {size: 3, min: -1, max: 1}
  re: {min: 1, max: 100, log: true}
  scheme: {choices: [a, b]}
outputs: {drag: {}, lift: {}}
derived: {ratio: lift / drag}
objectives: {drag: minimize}
seed: 1
"""
CSV = Path("config.study/trials.csv")
BY_U = {"d(drag)/d(u[0])": 1.0, "d(drag)/d(u[1])": 2.0, "d(drag)/d(u[2])": 3.0}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.yaml").write_text(CONFIG)


def bocli(command, *words):
    return CliRunner().invoke(group, [command, "config.yaml", *words])


def stored(number=1):
    return Study(load_config("config.yaml")).read().get(number)


def tell(gradients):
    optimizer = Optimizer("config.yaml")
    return optimizer.tell(optimizer.ask().id, {"drag": 1, "lift": 2}, gradients=gradients)


@pytest.mark.parametrize(
    ("gradient", "expected"),
    [
        ({"u": [1, 2, 3]}, BY_U),
        ({"u": np.array([1.0, 2.0, 3.0])}, BY_U),
        ({"u[1]": 2}, {"d(drag)/d(u[1])": 2.0}),
        ([1, 2, 3, 0.1 + 0.2], BY_U | {"d(drag)/d(re)": 0.1 + 0.2}),
    ],
)
def test_told_gradients_are_stored_exactly(gradient, expected):
    assert tell({"drag": gradient}).gradients == expected == stored().gradients


def test_the_columns_appear_with_the_first_gradient():
    tell(None)
    assert "d(" not in CSV.read_text()
    tell({"drag": {"u": [1, 2, 3]}})
    first, second = csv.DictReader(CSV.read_text().splitlines())
    assert [first[name] for name in BY_U] == ["", "", ""]
    assert {name: float(cell) for name, cell in second.items() if name.startswith("d(")} == BY_U


@pytest.mark.parametrize(
    ("gradients", "message"),
    [
        ({"drag": {"u": [1, 2]}}, "u has 3 elements, but 2"),
        ({"drag": {"u": 1}}, "u has 3 elements, but 1"),
        ({"drag": [1, 2, 3]}, "has 3 values, but needs 4"),
        ({"drag": {"scheme": 1}}, "'scheme' is not a name"),
        ({"darg": {"re": 1}}, "'drag'"),
        ({"ratio": {"re": 1}}, "ratio is derived"),
        ({"drag": {"re": "steep"}}, "must be a number"),
        ([1, 2, 3, 4], "by output and then by parameter"),
    ],
)
def test_a_slip_is_refused_and_the_trial_still_waits(gradients, message):
    with pytest.raises(InputError, match=message):
        tell(gradients)
    assert stored().status == "asked"


def test_a_gradient_that_is_not_finite_is_left_out_with_a_warning(caplog):
    trial = tell({"drag": {"u": [1, math.nan, 3]}, "lift": {"re": 5}})
    assert (trial.status, trial.gradients) == ("done", {"d(lift)/d(re)": 5.0})
    assert "the gradient of drag in trial 1 is not finite" in caplog.text


def test_the_command_line_takes_elements_and_vectors():
    bocli("ask")
    assert "but 2 values" in bocli("tell", "1", "drag=1", "d(drag)/d(u)=1,2").output
    assert bocli("tell", "1", "drag=1", "d(drag)/d(u)=1,2,3", "d(drag)/d(re)=-4e-3").exit_code == 0
    assert stored().gradients == BY_U | {"d(drag)/d(re)": -0.004}


def test_import_adds_gradients_to_new_and_known_rows():
    Path("old.csv").write_text("u[0],u[1],u[2],re,scheme,drag\n0,0,0,5,a,1\n")
    bocli("import", "old.csv")
    rows = ["u[0];u[1];u[2];re;scheme;drag;D(Drag)/d(Re)", "0;0;0;5;a;1;0,5", "0;0;1;5;a;2;", "0;1;1;5;a;3;nan"]
    Path("new.csv").write_text("\n".join(rows))
    assert "not finite, 1 in all" in bocli("import", "new.csv").output
    assert [stored(number).gradients for number in (1, 2, 3)] == [{"d(drag)/d(re)": 0.5}, {}, {}]
    assert stored(3).status == "done"


def test_a_spreadsheet_s_rounding_is_undone_and_a_correction_is_kept():
    tell({"drag": {"u[0]": 0.12345678912345, "u[1]": 77.5}})
    CSV.write_text(CSV.read_text().replace("0.12345678912345", "0.123456789").replace("77.5", "-77.5"))
    assert stored().gradients == {"d(drag)/d(u[0])": 0.12345678912345, "d(drag)/d(u[1])": -77.5}


def test_the_derivatives_of_a_removed_output_stay_in_the_file():
    tell({"lift": {"re": 5.25}})
    Path("config.yaml").write_text(CONFIG.replace(", lift: {}", "").replace("derived: {ratio: lift / drag}", ""))
    Optimizer("config.yaml").ask()
    assert next(csv.DictReader(CSV.read_text().splitlines()))["d(lift)/d(re)"] == "5.25"

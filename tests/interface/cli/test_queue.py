"""A typed design is queued once and as typed, or the user is told."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from bocli.config.load import load_config
from bocli.interface.cli import group
from tests.commands import bocli, configure, imported, trials

pytestmark = pytest.mark.usefixtures("configured")

MODELS = {"m": {"choices": ["lam", "sst"]}, "ti": {"min": 0.01, "max": 0.2, "when": "m == 'sst'", "otherwise": 0}}


def remarks(command, *words):
    result = CliRunner().invoke(group, [command, "c.yaml", *words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stderr


def xs():
    return [trial.parameters["x"] for trial in trials()]


def test_rows_that_differ_only_in_an_inactive_parameter_are_one_run():
    configure(parameters=MODELS)
    Path("p.csv").write_text("m,ti\nsst,0.1\nlam,0.15\nlam,0.05\nlam,0\n")
    said = remarks("queue", "p.csv")
    assert "ti is inactive in point 2 and 1 more" in said and "Left out 2" in said
    assert [trial.parameters["ti"] for trial in trials()] == [0.1, 0]


def test_only_a_typed_value_of_an_inactive_parameter_gets_a_word():
    configure(parameters=MODELS, start=[{"m": "lam", "ti": 0.1}, {"m": "lam"}])
    (warning,) = load_config("c.yaml").warnings
    assert warning == "c.yaml:1: ti is inactive in this design (when: m == 'sst'), so it is 0 there and not 0.1."
    assert remarks("queue", "m=sst", "ti=0.1") == remarks("queue", "--from", "1", "m=lam") == ""
    assert "ti is inactive" in remarks("queue", "m=lam", "ti=0.1")


@pytest.mark.parametrize(("flap", "result"), [("true", "f = 1.5"), ("false", "f = 0")])
def test_eval_sets_constants_before_it_decides_what_is_active(flap, result):
    y = {"min": 1, "max": 2, "when": "flap", "otherwise": 0}
    configure(parameters={"y": y}, derived={"flap": flap != "true"}, command="echo f = {{y}}")
    assert result in bocli("eval", f"flap={flap}", "y=1.5", "-o", "out")


def test_a_pending_design_is_not_queued_again_and_a_done_one_only_with_a_word():
    imported("x,f\n0.5,1\n")
    assert "design of trial 1 again" in remarks("queue", "x=0.5")
    assert "has already: trial 2" in remarks("queue", "x=0.5")
    assert bocli("queue", "x=0.50") == "Nothing was queued.\n" and xs() == [0.5, 0.5]


def test_a_sweep_leaves_out_what_the_study_has():
    imported("x,f\n0.5,1\n")
    assert "has already: trial 1" in remarks("queue", "--sweep", "3")
    assert xs() == [0.5, 0, 1]


def test_rounding_stays_within_a_long_bound():
    configure(parameters={"x": {"min": 0, "max": 2 / 3}})
    bocli("queue", f"x={2 / 3}")
    assert xs() == [0.666666666666]


def test_designs_that_a_format_makes_equal_are_one_run():
    configure(command="echo f = {{x:.1f}}")
    assert "Rounded x" in remarks("queue", "x=0.31")
    assert "has already" in remarks("queue", "x=0.32") and xs() == [0.3]

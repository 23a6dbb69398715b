import pytest

from tests.commands import bocli, configure, imported, trials

pytestmark = pytest.mark.usefixtures("configured")

PARAMETERS = {"u": {"size": 3, "min": 0, "max": 1}, "fixed": {"choices": ["a"]}}


def test_a_grid_must_vary_every_parameter():
    configure(parameters=PARAMETERS, search={"design": "grid", "design_size": 7})
    assert "`search.design_size` to 8" in bocli("check", code=2)
    assert "cannot vary all 3" in bocli("ask", code=2)
    configure(parameters=PARAMETERS, search={"design": "grid", "design_size": 8})
    bocli("ask", "-n", 8)
    assert all({trial.parameters[f"u[{index}]"] for trial in trials()} == {0, 1} for index in range(3))


def test_a_study_that_is_past_its_grid_goes_on():
    configure(parameters=PARAMETERS, search={"design": "grid", "design_size": 2})
    imported("u[0],u[1],u[2],fixed,f\n" + "".join(f"0.{n},0.5,0.{9 - n},a,{n}\n" for n in range(4)))
    assert "valid" in bocli("check") and bocli("ask").startswith("trial 5")


def test_a_small_grid_is_large_enough_by_default_and_a_large_one_must_be_asked_for():
    configure(parameters={"u": {"size": 20, "min": 0, "max": 1}}, search={"design": "grid"})
    assert "cannot vary all 20" in bocli("ask", code=2)
    configure(parameters={"u": {"size": 4, "min": 0, "max": 1}}, search={"design": "grid"})
    bocli("ask", "-n", 16)
    assert len({tuple(trial.parameters.values()) for trial in trials() if {*trial.parameters.values()} <= {0, 1}}) == 16

"""What a format writes is what is recorded, and fits its field."""

from pathlib import Path

import numpy as np
import pytest

from bocli import Optimizer
from bocli.config.load import load_config
from bocli.engine.space.region import Region, require_points, space_of
from bocli.errors import InputError
from bocli.expressions.evaluation import EvaluationError
from bocli.problem.placeholders import Text
from bocli.problem.points import as_run
from bocli.setup.formats import held_to_formats
from bocli.setup.template import TextFile
from tests.commands import bocli, configure, imported, trials

UNIT = {"min": 0, "max": 1}


def problem_of(t=UNIT, **keys):
    return load_config({"parameters": {"t": t}, **keys}).problem


def held(source, t=UNIT, **keys):
    problem = problem_of(t, **keys)
    text = Text.parse(source).expanded(problem.expander(next(iter(problem.cases), None)))
    return held_to_formats(problem, (("command", each) for each in text.placeholders))


def decoded(problem, count=60):
    space = space_of(problem)
    return [space.decode(u) for u in Region(problem, space).sample(count, np.random.default_rng(0))]


@pytest.mark.parametrize(
    ("source", "t", "written"),
    [
        ("{{t:.1f}}", {"min": 0.04, "max": 0.96}, lambda t: f"{t:.1f}"),
        ("{{t:.6f}} {{t:.4f}}", {"min": -1, "max": 1}, lambda t: f"{t:.4f}"),
        ("{{t:.3f}}", {"min": 1e-9, "max": 10, "log": True}, lambda t: f"{t:.3f}"),
        ("{{t:10.3e}}", {"min": 1e-6, "max": 0.99999, "log": True}, lambda t: f"{t:.3e}"),
        ("{{t:.2g}} {{t:.2f}}", {"min": -30, "max": 30}, lambda t: f"{round(t, 2):.2g}"),
        ("{{t:.2}}", {"min": 1, "max": 10}, lambda t: f"{t:.1f}"),
        ("{{t:d}}", {"min": 0.5, "max": 7.5}, round),
        ("{{t:.0%}}", UNIT, lambda t: f"{t:.2f}"),
        ("{{t}} {{1000 * t:.0f}}", UNIT, lambda t: f"{t:.3f}"),
        ("{{-mm / 10:.0f}}", UNIT, lambda t: f"{t:.2f}"),
        ("{{t / 2:.1f}}", UNIT, lambda t: round(t * 5) / 5),
    ],
)
def test_the_search_has_only_values_that_the_format_holds(source, t, written):
    values = [point["t"] for point in decoded(held(source, t, derived={"k": 1e3, "mm": "t * k"}))]
    assert all(float(written(value)) == value and t["min"] <= value <= t["max"] for value in values)
    assert len(set(values)) > 4


@pytest.mark.parametrize(
    ("source", "t"),
    [
        ("{{t}} {{t:12}} {{t:.15e}} {{t * t:.1f}} {{t + 1:.1f}} {{t / 3:.1f}}", UNIT),
        ("{{t + 273.15:.4f}} {{pi:.1f}}", UNIT),
        ("{{round(1 + 10 * t):.0f}}", UNIT),
        ("{{t:.1f}} {{t / 3:.1f}}", {"choices": [0.5, 2]}),
        ("{{t:.2}}", {"choices": ["laminar", "sst"]}),
    ],
)
def test_other_formats_change_nothing(source, t):
    assert held(source, t).parameters == problem_of(t).parameters


def test_a_scale_that_differs_by_case_is_the_users_own_rounding():
    problem = held("{{t}} {{t * k:.0f}}", cases={"a": {"k": 10}, "b": {"k": 7}}, derived={"value": "sum(f)"})
    assert problem.parameters[0].grid is None


@pytest.mark.parametrize(
    ("source", "t", "words"),
    [
        ("{{t:.1f}}", {"choices": [0.1, 0.25]}, "rounds t = 0.25"),
        ("{{t:d}}", {"choices": [1, 1.5]}, "rounds t = 1.5"),
        ("{{100 * t:.0f}}", UNIT | {"step": 0.125}, "rounds t = 0.125"),
        ("{{t:.2e}}", {"min": 1, "max": 2000, "type": "int"}, "rounds t = 1998"),
        ("{{t:.1f}}", {"min": 0.001, "max": 0.1}, "fewer than two values of t"),
        ("{{t:.1f}}", UNIT | {"when": "true", "otherwise": 0.05}, "another `otherwise`"),
        ("{{t:.2s}}", {"choices": ["komega", "kowalski"]}, "komega and kowalski alike"),
        ("{{t + 273.15:.0f}}", {"min": 20, "max": 22}, "another t than is recorded"),
        ("{{radians(t):.2f}}", {"min": 1, "max": 5}, "another t than is recorded"),
        ("{{t}} {{nu:f}}", UNIT, "writes nu = 1.5e-07 as 0"),
        ("{{t}} {{dt:.3f}}", UNIT, "writes dt = 0.00125 as 0.001"),
    ],
)
def test_a_format_that_changes_a_given_value_is_refused(source, t, words):
    with pytest.raises(InputError, match=f"command: the format .*{words}"):
        held(source, t, derived={"nu": 1.5e-7, "dt": 0.00125})


@pytest.mark.parametrize("specification", [".1f", ".6f", ".3e"])
def test_a_mixture_adds_up_after_rounding(specification):
    problem = held("{{join(t, ','):" + specification + "}}", UNIT | {"size": 4}, constraints=["sum(t) == 1"])
    points = decoded(problem, 20)
    assert sum(map(problem.allows, points)) >= 18
    assert all(float(format(value, specification)) == value for point in points for value in point.values())


def test_a_point_on_a_constraints_boundary_is_rounded_inwards():
    problem = held("{{t:.5f}}", constraints=["t >= 0.333333"])
    assert space_of(problem).decode(np.array([0.3333331])) == {"t": 0.33334}


def test_an_equality_that_no_written_value_meets_names_the_format():
    problem = held("{{t:.4f}}", constraints=["3 * t == 1"])
    with pytest.raises(InputError, match="format holds"):
        require_points(Region(problem, space_of(problem)))


def test_trials_off_the_grid_keep_their_place():
    t, point = {"min": 0.04, "max": 0.96}, {"t": 0.0456}
    problem = held("{{t:.1f}}", t)
    assert problem.contains(point) and space_of(problem).encode([point]) == space_of(problem_of(t)).encode([point])


@pytest.mark.parametrize(("typed", "run"), [(0.52, 0.5), (0.34, 0.4), (0.96, 0.9), (0.12, 0.1), (1.26, 1.3)])
def test_a_typed_point_is_rounded_within_what_it_kept(typed, run):
    problem = held("{{t:.1f}}", {"min": 0, "max": 0.96}, constraints=["t >= 0.34"])
    assert as_run(problem, {"t": typed}) == as_run(problem, {"t": run}) == {"t": run}


def test_a_typed_point_that_cannot_be_rounded_is_not_run():
    with pytest.raises(EvaluationError, match="breaks the constraint"):
        as_run(held("{{t:.1f}}", constraints=["0.32 <= t <= 0.38"]), {"t": 0.34})


def test_each_row_shows_what_ran_and_a_start_runs_once(configured):
    configure(command="echo f = {{x:.1f}}", constraints=["x >= 0.34"], start=[{"x": 0.77}], budget=3)
    imported("x,f\n0.345,0.345\n")
    bocli("run")
    bocli("run", "--budget", 4)
    rows = [(trial.parameters["x"], trial.outputs["f"]) for trial in trials()]
    assert rows[1] == (0.8, 0.8) and len(set(rows)) == 5 and all(x == f >= 0.34 for x, f in rows)
    assert "x = 0.345" in bocli("best")


def test_a_coarse_trial_off_the_grid_is_promoted_once(configured):
    levels = {"x": UNIT, "m": {"fidelity": ["a", "b"], "cost": [1, 5]}}
    configure(parameters=levels, command="echo {{x:.1f}}", budget=8)
    imported("x,m,f\n" + "".join(f"{x},a,{(x - 0.42) ** 2 + 0.01}\n" for x in (0.13, 0.44, 0.67, 0.91, 0.26)))
    optimizer = Optimizer("c.yaml")
    for _ in range(9):
        point = (trial := optimizer.ask()).parameters
        optimizer.tell(trial.id, (point["x"] - 0.42) ** 2 + 0.01 * (point["m"] == "a"))
    assert [trial.parameters for trial in trials()].count({"x": 0.4, "m": "b"}) == 1


def text_file(folder: Path, line: str, t) -> TextFile:
    (folder / "deck").write_text(f"title\n{line}\n")
    return TextFile(folder / "deck", problem_of(t))


@pytest.mark.parametrize(
    "line",
    [
        "GRID    {{t:8.6f}}     1.0",
        "GRID     1.0{{t:8.6f}}",
        " {{t:8.6f}}{{1:8d}}",
        " {{t:8.6f}} {{1:8d}}",
        " {{[t, t]:8.6f}}",
        " {{2 * t:8.6f}} 1",
        "MAT1    1       {{t:8.6f}}",
    ],
)
def test_a_value_that_overflows_its_field_is_refused(tmp_path, line):
    file = text_file(tmp_path, line, {"min": -0.5, "max": 1})
    with pytest.raises(InputError, match=r"deck:2: .* wider than the 8 columns"):
        file.check_widths(file.problem)
    with pytest.raises(EvaluationError, match="wider than the 8 columns"):
        file.fill(tmp_path / "out", {"t": -0.25})
    file.check_widths(problem_of())


def test_a_field_is_tried_between_the_bounds_too(tmp_path):
    file = text_file(tmp_path, "{{t:8}}{{1:8}}", UNIT)
    with pytest.raises(InputError, match="wider"):
        file.check_widths(file.problem)


@pytest.mark.parametrize(
    "line",
    [
        "z {{t:4.2f}}",
        "z = {{t:4.2f}};",
        "{{t:4.2f}}  # z",
        "{{t:4.2f}}, 1",
        "z_{{t:4.2f}}.dat",
        "( ({{t:4.2f}} {{t:4.2f}} 0) )",
        "{{t:1.2f}} {{t:1.2f}} 0",
        "{{join([t, t], ','):4.2f}}",
    ],
)
def test_a_width_that_only_pads_may_overflow(tmp_path, line):
    file = text_file(tmp_path, line, {"min": -0.5, "max": 1})
    file.check_widths(file.problem)
    file.fill(tmp_path / "out", {"t": -0.25})
    assert "-0.25" in (tmp_path / "out").read_text()

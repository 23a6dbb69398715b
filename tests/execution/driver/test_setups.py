"""A result belongs to the setup that made it."""

import json
import shutil

import pytest

from tests.execution.driver.test_between_stages import two_stages
from tests.staged import CASES, starts

POINTS = [3, 1, 2]


def best(bench):
    """The best trial's number and value, and whether it is confirmed."""
    (entry,) = bench.best()
    return entry["trial"], entry["outputs"]["value"], entry["confirmed"]


def with_offset(bench, kind, offset, **keys):
    """A study in which value is x + offset, and the offset comes from one part of the setup."""
    printing = "awk 'BEGIN {print ARGV[1] + ARGV[2]}'"
    if kind == "template":
        bench.write("case/deep/offset", f"{offset}\n")
        keys |= {"command": printing + " {{x}} $(cat deep/offset)", "template": "case"}
    elif kind == "large file":
        bench.write("case/mesh", "#" * 1_500_000 + f"\n{offset}\n")
        keys |= {"command": printing + " {{x}} $(tail -1 mesh)", "template": "case", "link": ["mesh"]}
    elif kind == "script":
        bench.write("solve", f"{printing} $1 {offset}\n")
        keys |= {"command": "sh solve {{x}}"}
    elif kind == "inner script":
        bench.write("inner.sh", f"{printing} $1 {offset}\n")
        bench.write("outer.sh", 'sh "$(dirname "$0")"/inner.sh $1; : inner.sh\n')
        keys |= {"command": "sh {{config_dir}}/outer.sh {{x}}"}
    elif kind == "constant":
        keys |= {"command": "echo {{x + shift}}", "derived": {"shift": "1 * base", "base": offset}}
    elif kind == "env":
        keys |= {"command": printing + " {{x}} $OFFSET", "env": {"OFFSET": offset}}
    else:
        keys |= {"command": f"echo {{{{x + {offset}}}}}"}
    bench.configure(points=POINTS, **keys)


@pytest.mark.parametrize("kind", ["template", "large file", "script", "inner script", "constant", "env", "command"])
def test_after_an_edit_the_best_design_runs_again_and_is_the_answer(bench, kind):
    with_offset(bench, kind, 0)
    bench.call("run")
    assert best(bench) == (2, 1, True)
    with_offset(bench, kind, 5)
    assert best(bench) == (2, 1, False)
    assert all("The setup has changed since trial 3" in bench.call(command) for command in ("best", "status", "run"))
    assert best(bench) == (4, 6, True) and bench.column("origin")[3:] == ["check"]
    assert "2 outdated" in bench.call("status") and bench.status()["spent"] == 3


def test_taking_an_edit_back_makes_the_earlier_results_stand_again(bench):
    for offset in (5, 0, 5):
        with_offset(bench, "template", offset)
        bench.call("run")
    assert best(bench) == (2, 6, True) and len(bench.rows()) == 4


@pytest.mark.parametrize("objectives", [{"value": "minimize"}, {"value": "minimize", "area": "maximize"}])
def test_a_comment_costs_one_run(bench, objectives):
    for comment in ("", "# a remark\n", "# a remark\n# and another\n"):
        bench.write("case/solve.sh", comment + "echo value = {{x}} area = {{x * x}}\n")
        bench.configure("sh solve.sh", POINTS, template="case", objectives=objectives)
        output = bench.call("run")
    assert len(bench.rows()) == 5 and "gives the same values as trial 4" in output
    assert (
        "outdated" not in bench.call("status") and best(bench) == (5, 1, True)
        if len(objectives) == 1
        else len(bench.best()) == 3
    )


def test_same_setup_costs_no_run_and_covers_only_the_latest_edit(bench):
    with_offset(bench, "template", 0)
    bench.call("run")
    with_offset(bench, "template", 5)
    bench.call("run")
    with_offset(bench, "template", "5 ")
    assert "stay valid" in bench.call("run", "--same-setup")
    assert "does nothing" in bench.call("run", "--same-setup")
    assert best(bench) == (4, 6, True) and len(bench.rows()) == 4 and "Setup:" not in bench.call("status")


def test_an_edit_beside_a_live_driver_outdates_the_trials_before_it(bench):
    bench.write("case/offset", "0\n")
    command = "awk '{print $1 + {{x}}}' offset; [ {{trial}} != 2 ] || echo 5 > {{config_dir}}/case/offset"
    bench.configure(command, POINTS, template="case")
    assert "the template's offset" in bench.call("run")
    assert best(bench) == (4, 6, True) and bench.column("value") == ["3", "1", "7", "6"]


def test_what_the_runs_write_and_what_editors_leave_is_no_edit(bench):
    bench.write("make.sh", 'echo "echo $1" > "job"\'.sh\'; echo $1 >> history.txt\n')
    bench.configure("sh make.sh {{x}} && sh job.sh", POINTS)
    bench.call("run")
    bench.call("check", "--run")
    bench.call("run")
    assert best(bench) == (2, 1, True) and len(bench.rows()) == 3


def test_a_template_that_is_the_configs_folder_may_gain_notes(bench):
    bench.write("solve.sh", "echo {{x}}\n")
    bench.configure("sh solve.sh", POINTS, template=".")
    bench.call("run")
    for name in ("notes.txt", ".solve.sh.swp", "run.log"):
        bench.write(name, "text")
    assert best(bench) == (2, 1, True)
    bench.write("solve.sh", "echo {{x + 1}}\n")
    assert best(bench) == (2, 1, False)


def test_a_study_that_has_left_its_template_behind_is_not_outdated(bench):
    with_offset(bench, "template", 0)
    bench.call("run")
    shutil.rmtree(bench.folder / "case")
    assert best(bench) == (2, 1, True)


def test_a_constant_that_becomes_a_parameter_outdates_nothing(bench):
    bench.configure("echo {{x + cells}}", POINTS, derived={"cells": 1})
    bench.call("run")
    parameters = {"x": {"min": 0, "max": 10}, "cells": {"min": 0, "max": 9}}
    bench.configure("echo {{x + cells}}", parameters=parameters, budget=3)
    assert best(bench) == (2, 2, True)


def test_outdated_results_guide_the_search_after_their_correction(bench):
    bench.configure("echo {{(x - 6.3) ** 2}}", list(range(0, 11, 2)))
    bench.call("run")
    bench.configure("echo {{(x - 6.3) ** 2 + 100}}", budget=8)
    bench.call("run")
    mean = float(bench.call("predict", "x=2").splitlines()[1].split(",")[1])
    assert mean == pytest.approx(118.5, abs=5) and 100 <= best(bench)[1] <= 100.1


def test_a_finite_space_is_searched_again_under_a_new_setup(bench):
    for sign in ("", "-"):
        bench.configure(f"echo {sign}{{{{x}}}}", parameters={"x": {"choices": [1, 2, 3]}}, budget=9)
        bench.call("run")
    assert best(bench)[1:] == (-3, True)


def test_a_broken_setup_does_not_run_every_earlier_design(bench):
    bench.configure("echo {{x}}", list(range(8)))
    bench.call("run")
    bench.configure("exit 3", list(range(8)))
    bench.call("run")
    assert bench.column("status")[8:] == ["failed"] * 4 and "no result stands" in bench.call("best", code=1)


def with_cases(bench, cases, points, works="true"):
    steps = ["echo start {{trial}} {{case}} >> {{config_dir}}/ledger", works, "echo cd = {{re * x}}"]
    bench.configure(steps, points, cases=cases, outputs={"cd": {}}, derived={"value": "sum(cd)"})


def test_an_added_case_is_run_for_the_best_design_and_no_total_lacks_it(bench):
    with_cases(bench, CASES, POINTS)
    bench.call("run")
    with_cases(bench, CASES | {"top": {"re": 100}}, POINTS)
    bench.call("best", code=1)
    bench.call("run")
    assert best(bench) == (2, 111, True) and bench.column("value") == ["", "111", ""]
    assert [name for name in starts(bench) if "top" in name] == ["2 top"] and set(starts(bench).values()) == {1}
    bench.call("retry", "3")
    bench.call("run")
    assert bench.column("value")[2] == "222" and set(starts(bench).values()) == {1}


def test_a_removed_case_outdates_nothing(bench):
    with_cases(bench, CASES, POINTS)
    bench.call("run")
    with_cases(bench, {"high": CASES["high"]}, POINTS)
    assert best(bench) == (2, 10, True)


def test_a_retry_runs_only_the_case_that_failed(bench):
    with_cases(bench, CASES, [2], works="[ {{case}} = low -o -f {{config_dir}}/mended ]")
    bench.call("run")
    bench.write("mended", "")
    bench.call("retry", "--failed")
    bench.call("run")
    assert starts(bench) == {"1 low": 1, "1 high": 2} and best(bench) == (1, 22, True)


def test_a_retry_from_a_stage_is_refused_if_a_kept_stage_had_another_constant(bench):
    for cells in (10, 160):
        two_stages(bench, "echo {{cells}} > mesh", "cat mesh", derived={"cells": cells})
        message = bench.call("run") if cells == 10 else bench.call("retry", "1", "--stage", "post", code=2)
    assert "ran solve with another cells" in message


def test_stages_that_are_kept_across_an_edit_are_confirmed_by_a_full_run(bench):
    bench.write("case/load", "1\n")
    two_stages(bench, "cp load result", "cat result", template="case")
    bench.call("run")
    bench.write("case/load", "5\n")
    bench.call("retry", "1", "--stage", "post")
    bench.call("run")
    assert bench.column("bocli_shortcuts") == ["kept", ""] and best(bench) == (2, 5, True)


def test_a_kept_stage_is_judged_by_todays_fail_if(bench):
    for early in ({}, {"fail_if": {"regex": "DIVERGED"}}):
        two_stages(bench, "echo DIVERGED", "echo 1", early=early)
        bench.call("reread" if early else "run")
    bench.call("retry", "--failed", "--stage", "post")
    bench.call("run")
    assert bench.column("status") == ["failed"]


def test_run_reads_earlier_trials_by_todays_outputs(bench):
    for name in ("a", "b"):
        bench.configure("echo a {{x}} b {{9 - x}}", POINTS, outputs={"value": {"regex": name + r" (\S+)"}})
        assert name == "a" or best(bench) == (2, 1, False)
        bench.call("run")
    assert best(bench) == (1, 6, True) and len(bench.rows()) == 3


def test_results_that_cannot_be_read_again_are_outdated(bench):
    for name in ("a", "b"):
        outputs = {"value": {"file": "shared", "regex": name + r" (\S+)"}}
        bench.configure("echo a {{x}} b {{x + 5}} > shared", POINTS, outputs=outputs)
        bench.call("run")
    assert best(bench) == (4, 6, True)


def test_keep_best_spares_what_a_new_fail_if_needs(bench):
    bench.write("case/input", "")
    keys = {"template": "case", "keep": "best", "outputs": {"value": {"file": "result"}}}
    command = "echo value = {{x}} steps = {{600 if x < 3 else 50}} > result; touch fields"
    bench.configure(command, POINTS, **keys)
    bench.call("run")
    keys["outputs"]["steps"] = {"file": "result"}
    bench.configure(command, POINTS, fail_if="steps >= 600", **keys)
    bench.call("reread")
    assert best(bench) == (1, 3, True) and not (bench.study / "trials/0001/fields").exists()


def test_the_report_says_that_the_setup_has_changed(bench):
    with_offset(bench, "script", 0)
    bench.call("run")
    with_offset(bench, "script", 5)
    bench.call("report")
    page = (bench.study / "report.html").read_text()
    assert "The setup has changed" in page and "unconfirmed" in page
    assert json.loads((bench.study / "study.json").read_text())["setups"]["number"] == 1


@pytest.mark.parametrize(("same", "other"), [("2.5", "7"), ("2,5", "7,25"), ("", "high")])
def test_an_imported_row_that_ran_with_another_constant_is_not_the_answer(bench, same, other):
    bench.configure(points=[3], command="echo {{x + shift}}", derived={"shift": 2.5, "unused": 1})
    bench.write("old.csv", f"x;Shift;unused;value\n2;{same};9;4\n1;{other};1;-50\n")
    assert "1 row ran with another constant" in bench.call("import", str(bench.config.parent / "old.csv"))
    assert best(bench) == (1, 4, True)


def test_a_case_that_comes_back_with_another_constant_runs_again(bench):
    for cases in ({"a": 1, "b": 2}, {"a": 1, "c": 3}, {"a": 1, "c": 3, "b": 7}):
        loads = {name: {"load": load} for name, load in cases.items()}
        bench.configure("echo g = {{load * x}}", [1], cases=loads, outputs={"g": {}}, derived={"value": "sum(g)"})
        bench.call("run")
        assert best(bench)[1:] == (sum(cases.values()), True)


def test_a_cases_constant_that_the_solver_takes_from_parameters_json(bench):
    command = "awk '/load/ {print \"g =\", $2 + 0}' parameters.json"
    for load in (2, 7):
        bench.configure(command, [1], cases={"a": {"load": load}}, outputs={"g": {}}, derived={"value": "sum(g)"})
        bench.call("run")
        assert best(bench)[1:] == (load, True)


def test_an_edit_of_otherwise(bench):
    for otherwise in (0, 0.5):
        parameters = {"x": {"min": 0, "max": 9}, "y": {"min": 1, "max": 2, "when": "x > 5", "otherwise": otherwise}}
        bench.configure("echo {{x + y}}", [1], parameters=parameters)
        bench.call("run")
        assert best(bench)[1:] == (1 + otherwise, True)


def test_an_outputs_name_that_comes_back_for_another_quantity(bench):
    def configure(name, label):
        outputs, objectives = {name: {"regex": label + r" = (\S+)"}}, {name: "minimize"}
        bench.configure("echo a = 1; echo b = 2", [1], outputs=outputs, objectives=objectives)

    for name in ("value", "other"):
        configure(name, "a")
        bench.call("run")
    configure("value", "b")
    assert best(bench) == (1, 1, False)
    bench.call("run")
    assert best(bench) == (1, 2, True)


def test_an_import_from_a_study_in_which_an_edit_was_undone(bench):
    for offset in (5, 0, 5):
        with_offset(bench, "command", offset)
        bench.call("run")
    bench.call("import", str(bench.study.rename(bench.folder / "first.study") / "trials.csv"))
    assert best(bench) == (2, 6, True)

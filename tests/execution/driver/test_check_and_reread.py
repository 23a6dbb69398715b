import os
import shutil
import subprocess
import sys

from tests.bench import BOCLI, GATED


def test_check_shows_the_filled_trial_and_writes_nothing(bench):
    bench.write("case/input", "first\nx = {{x:.1f}}\n")
    bench.configure("solve {{x}}", template="case", objectives={"drag": "minimize"}, constraints=["lift > 1"], budget=3)
    output = bench.call("check")
    for expected in ("solve 5", "input:2: x = 5.0", "`drag = 1.2`", "`lift = 1.2`"):
        assert expected in output
    assert sorted(os.listdir(bench.folder)) == ["case", "config.yaml"]


def test_a_format_that_fits_the_step_gets_no_warning(bench):
    bench.configure("echo {{x:.2f}}", parameters={"x": {"min": 0, "max": 9, "step": 0.25}}, budget=3)
    assert "Warning" not in bench.call("check")


def test_check_points_out_a_parameter_that_no_placeholder_names(bench):
    keys = {"parameters": {name: {"min": 0, "max": 1} for name in "xyz"}, "derived": {"w": "2 * v", "v": "y"}}
    bench.configure("solve {x} {{w}}", env={"PATH": "/opt/{{z}}:$PATH"}, budget=3, **keys)
    output = bench.call("check")
    assert "only in parameters.json: x\n" in output


def test_a_check_that_is_terminated_ends_its_trial(bench):
    bench.configure(GATED, [1])
    with subprocess.Popen([*BOCLI, "check", bench.config, "--run"], stderr=subprocess.PIPE, text=True) as check:
        bench.await_starts(1)
        check.terminate()
        assert (check.stderr.read(), check.wait(), bench.processes()) == ("", 143, [])


def test_check_runs_one_trial_outside_the_study(bench):
    bench.configure("echo start; echo 'final drag: {{x}} N'", [2], objectives={"drag": "minimize"})
    assert "stdout:2: final drag: 2.0 N" in bench.call("check", "--run")
    assert os.listdir(bench.folder) == ["config.yaml"]
    bench.configure("echo 'Error: no mesh'", [2], objectives={"drag": "minimize"})
    assert "Error: no mesh" in bench.call("check", "--run", code=1)
    assert len(list(bench.folder.glob("bocli-check-*/trial/stdout.log"))) == 1


COMMAND = "echo 'a = {{x}}'; echo 'b = {{10 * x}}' > result; [ {{x}} != 4 ]"
ONE, BOTH = {"a": {}}, {"a": {}, "b": {"file": "result"}}


def configure(bench, outputs, template="case", **keys):
    bench.write("case/input", "b = 0")
    keys |= {"template": template} if template else {}
    bench.configure(COMMAND, [1, 2, 3, 4], outputs=outputs, objectives={"a": "minimize"}, **keys)


def test_reread_fills_a_new_output_and_applies_todays_failure_conditions(bench):
    configure(bench, ONE, fail_if=["a == 1"])
    bench.call("run")
    before = (bench.study / "trials.csv").read_bytes()
    shutil.rmtree(bench.study / "trials/0003")
    configure(bench, BOTH, fail_if=["b == 20"])
    output = bench.call("reread")
    assert "trial 1: failed -> done; b: empty -> 10" in output and "files: trial 3" in output
    assert bench.column("status") == ["done", "failed", "done", "failed"]
    assert bench.column("b") == ["10", "20", "", "40"]
    assert before in [path.read_bytes() for path in (bench.study / "backups").iterdir()]
    assert "changed 0" in bench.call("reread")


def test_reread_lets_a_failure_stand_that_a_user_declared(bench):
    configure(bench, ONE)
    bench.call("run", "--budget", "1")
    row = (bench.study / "trials.csv").read_text().splitlines()[1]
    bench.edit(row, row.replace("done", "failed") + "the mesh is not fine enough")
    assert "changed 0" in bench.call("reread")


def test_reread_never_takes_a_shared_file_for_a_trials_own(bench):
    configure(bench, BOTH, template=None)
    bench.call("run")
    assert "changed 0" in bench.call("reread")


def test_reread_holds_nothing_against_an_emptied_folder(bench):
    configure(bench, ONE, keep="best")
    bench.call("run")
    configure(bench, BOTH, keep="best", constraints=["b > 0"])
    bench.call("reread")
    assert bench.column("status") == ["done", "done", "done", "failed"]
    assert bench.column("b") == ["10", "", "", "40"]


def test_a_new_output_that_old_runs_never_printed_costs_none_of_them(bench):
    configure(bench, ONE)
    bench.call("run")
    configure(bench, {"a": {}, "c": {}, "d": {"file": "absent"}}, constraints=["c > 0"])
    assert "No c was found for trials 1, 2, 3" in bench.call("reread")
    assert bench.column("status") == ["done", "done", "done", "failed"]


def test_check_does_not_run_over_a_live_trials_files(bench):
    bench.configure(GATED, [1], outputs={"value": {"file": "result"}})
    bench.spawn()
    bench.await_starts(1)
    assert "would share" in bench.call("check", "--run", code=1)


def test_reread_of_a_copied_study_still_knows_the_templates_files(bench):
    configure(bench, ONE)
    bench.call("run")
    shutil.copytree(bench.study.rename(bench.folder / "old"), bench.study, copy_function=shutil.copy)
    configure(bench, {"a": {}, "b": {"file": "input"}})
    bench.call("reread")
    assert bench.column("b") == [""] * 4


def test_help_and_status_load_no_numpy(bench):
    configure(bench, ONE)
    bench.call("run")
    for arguments in (["--help"], ["status", bench.config]):
        command = [sys.executable, "-X", "importtime", "-m", "bocli", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "click" in imports and "numpy" not in imports

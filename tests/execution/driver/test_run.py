"""`bocli run` from end to end, with real commands."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.bench import ledgered


def test_a_study_runs_continues_and_is_then_left_as_it_is(bench):
    bench.configure("awk 'BEGIN {print ({{x}} - 3)^2}'", budget=6)
    assert "Best: trial" in bench.call("run")
    first = (bench.study / "trials.csv").read_bytes()
    bench.call("run")
    assert (bench.study / "trials.csv").read_bytes() == first
    bench.call("run", "--budget", "10")
    assert (bench.study / "trials.csv").read_bytes().startswith(first)
    assert bench.column("status") == ["done"] * 10
    assert min(map(float, bench.column("value"))) < 0.01
    assert json.loads((bench.study / "trials/0010/parameters.json").read_text()) == {"x": float(bench.column("x")[-1])}


@pytest.mark.parametrize(
    ("misbehaviour", "note"),
    [
        ("echo 0; echo 'Error: diverged' >&2; echo bye >&2; exit 3", "exit code 3: Error: diverged"),
        ("kill -SEGV $$", "exit code 139 (killed by SIGSEGV)"),
        ("false | echo 0", "exit code 1"),
        ("echo 0; sleep 100", "timeout after 0.5 s"),
        ("echo nan", "value is not finite"),
        ("cat", "value is missing: in stdout, it is empty"),
        (r"printf '\xff\xfe\n'", "value is missing"),
    ],
)
def test_a_solver_that_misbehaves_costs_one_trial(bench, misbehaviour, note):
    timeout = {"timeout": 0.5} if "sleep" in misbehaviour else {}
    bench.configure("if [ {{x}} = 1 ]; then " + misbehaviour + "; else echo {{x}}; fi", [1, 2], **timeout)
    output = bench.call("run")
    assert bench.column("status") == ["failed", "done"]
    assert bench.column("note")[0].startswith(note)
    assert "Best: trial 2" in output and "trials/0001" in output


def test_a_failure_shows_the_step_and_keeps_partial_outputs(bench):
    steps = ["echo a = 1", "sh -c 'echo \"--> FOAM FATAL ERROR:\"; echo no mesh; exit 1' >&2", "echo b = 2"]
    bench.configure(steps, [1], objectives={"a": "minimize", "b": "minimize"})
    output = bench.call("run")
    assert "exit code 1 in step 2 (sh)" in output and "solver: --> FOAM FATAL ERROR: no mesh" in output
    assert (bench.column("a"), bench.column("b")) == (["1"], [""])


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("(echo '[1] --> FOAM FATAL ERROR:'; echo no mesh; echo FOAM aborting) > log.foam; exit 1", "ERROR: no mesh"),
        ("echo 'Error: old' > log.mesh; sleep 0.02; echo diverged > run.log; exit 1", "diverged"),
        ("printf 'Time = 9\\n#0  Foam::error::printStack\\n#1  ? in libc\\n----\\n' >&2; exit 1", "Time = 9"),
        ("echo Time = 9; sh -c 'kill -FPE $$'; exit", "Time = 9"),
        ("exit 1", "exit code 1"),
    ],
    ids=["redirected", "the newest log", "stack", "signal", "the template's log"],
)
def test_a_failure_gives_the_line_that_says_most(bench, command, line):
    bench.write("case/log.earlier", "Error: of another day")
    bench.configure(command, [1], template="case")
    bench.call("run")
    assert bench.column("note")[0].endswith(line)


def test_exit_codes_environment_and_failure_conditions(bench):
    command = "echo y = $Y; [ {{x}} = 2 ] && echo Diverged; exit 4"
    keys = {"ok_exit_codes": [4], "env": {"Y": "{{2 * x}}"}, "fail_if": [{"regex": "^Diverged$"}, "y > 5"]}
    bench.configure(command, [1, 2, 3], objectives={"y": "maximize"}, **keys)
    assert "Best: trial 1" in bench.call("run")
    assert bench.column("status") == ["done", "failed", "failed"]
    assert [each["reason"] for each in bench.status()["failures"]] == ["fail_if '^Diverged$'", "fail_if: y > 5"]


def test_five_failures_alike_are_taken_back(bench):
    bench.configure("cat result", range(8))
    output = bench.call("run", code=1)
    assert "No such file" in output.partition("Error:")[2] and "--keep-going" in output
    assert bench.column("status") == ["pending"] * 5
    bench.write("result", "1")
    bench.call("run")
    assert bench.column("status") == ["done"] * 8


def test_keep_going_takes_failures_as_real_and_a_later_run_lets_them_stand(bench):
    bench.configure("no-such-solver", range(7))
    bench.call("run", "--keep-going", "--budget", "6")
    bench.configure("exit 1", range(7))
    bench.call("run")
    assert bench.column("status") == ["failed"] * 7


def test_failures_that_differ_or_end_before_a_slow_success_are_real(bench):
    bench.configure("exit {{1 + x % 2}}", range(6))
    bench.call("run")
    assert bench.column("status") == ["failed"] * 6
    bench.study.rename(bench.folder / "first.study")
    bench.configure("[ {{x}} = 0 ] && sleep 1 && echo 1", range(7), parallel=2)
    bench.call("run")
    assert bench.column("status") == ["done"] + ["failed"] * 6


def test_a_command_that_is_not_found_stops_at_once(bench):
    bench.configure("no-such-solver {{x}}", [1, 2, 3])
    assert "no-such-solver: command not found" in bench.call("run", code=1)
    assert bench.column("status") == ["pending"]


@pytest.mark.slow
def test_a_retried_exit_code_is_never_held_against_the_design(bench):
    away = "[ -e licence ] || { touch licence; exit 75; }"
    bench.configure(ledgered(away), [1, 2], retry={"exit_codes": [75], "times": 1})
    bench.call("run")
    assert bench.column("status") == ["done", "done"]
    assert [entry[1] for entry in bench.ledger("start")] == ["1", "1", "2"]
    bench.configure("exit 75", [1, 2, 3], retry={"exit_codes": [75], "times": 1})
    assert "used up its 1 retries" in bench.call("run", "--same-setup", code=1)
    assert bench.column("status") == ["done", "done", "pending"]


def test_a_template_is_filled_and_the_rest_is_copied_as_it_is(bench):
    binary = b"\x89\x00{{x}}\xff\r\n"
    bench.write("case/deep/input", b"caf\xe9 {{x * 2}} {{x:.2f}} ${{ $a }} {{'{{'}}\r\n").chmod(0o444)
    bench.write("case/mesh.bin", binary)
    bench.write("case/solve", "#!/bin/sh\necho {{x}}\n").chmod(0o755)
    (bench.folder / "case/alias").symlink_to("deep/input")
    (bench.folder / "case/outside").symlink_to(bench.write("original", "kept"))
    bench.configure("echo spoilt > outside; ./solve", [18 / 4], template="case")
    bench.call("run")
    trial = bench.study / "trials/0001"
    assert (trial / "alias").read_bytes() == b"caf\xe9 9.0 4.50 ${{ $a }} {{\r\n"
    assert (trial / "mesh.bin").read_bytes() == binary
    assert (bench.folder / "original").read_text() == "kept"
    assert bench.column("value") == ["4.5"]


def test_a_template_never_includes_the_study_or_the_config(bench):
    bench.write("input", "{{x}}")
    bench.configure("cat input", [1, 2], template=".")
    bench.call("run")
    assert {*os.listdir(bench.study / "trials/0002")} == {
        ".bocli",
        "input",
        "parameters.json",
        "stdout.log",
        "stderr.log",
    }


def test_a_template_that_names_nothing_is_refused_before_any_run(bench):
    bench.write("case/input", "a\nb {{y}}\n")
    bench.configure(ledgered(), [1], template="case")
    assert "case/input:2: the placeholder names 'y'" in bench.call("run", code=2)
    assert not bench.study.exists()


def test_a_placeholder_without_a_value_fails_that_trial(bench):
    bench.configure("echo {{1 / x}}", [0, 2])
    bench.call("run")
    assert bench.column("status") == ["failed", "done"]


@pytest.mark.parametrize("template", [{"template": "case"}, {}])
def test_a_file_from_before_is_never_a_result(bench, template):
    for name in ("case/result", "result"):
        bench.write(name, "1\n")
    bench.configure("[ {{x}} = 2 ] || echo 1 > result", [2, 1, 2], outputs={"value": {"file": "result"}}, **template)
    bench.call("run")
    assert bench.column("status") == ["failed", "done", "failed"]
    assert "was there before the run" in bench.column("note")[2]


def test_workers_that_would_share_a_file_are_refused(bench):
    bench.configure("echo 1 > result", [1, 2], outputs={"value": {"file": "result"}})
    assert "{{trial}}" in bench.call("run", "--parallel", "2", code=2)


def test_linked_files_are_not_copied_and_must_not_change(bench):
    mesh = bench.write("case/constant/mesh", "{{big}}")
    command = "touch constant/new; [ {{x}} = 1 ] || echo more >> constant/mesh; echo 1"
    bench.configure(command, [1, 2, 3], template="case", link=["constant"])
    assert str(mesh) in bench.call("run", code=1)
    assert (bench.study / "trials/0001/constant/mesh").readlink() == mesh
    assert os.listdir(mesh.parent) == ["mesh"]
    assert bench.column("status") == ["done", "pending"]


def test_keep_best_empties_the_other_done_trials_and_follows_no_link(bench):
    precious = bench.write("case/constant/mesh", "precious")
    command = "mkdir 100; touch 100/U log.solver; ln -s {{config_dir}}/case out; echo {{x}}; [ {{x}} != 4 ]"
    bench.configure(command, [2, 1, 3, 4], template="case", link=["constant"], keep="best")
    bench.call("run")
    assert [(bench.study / f"trials/000{n}/100").exists() for n in (1, 2, 3, 4)] == [False, True, False, True]
    logs = {".bocli", "log.solver", "parameters.json", "stdout.log", "stderr.log"}
    assert {*os.listdir(bench.study / "trials/0001")} == logs
    assert precious.read_text() == "precious"


def test_keep_best_leaves_a_folder_that_was_moved_out_of_the_study(bench):
    bench.configure("touch {{trial_dir}}/field; echo {{x}}", [2, 1], keep="best")
    bench.call("run", "--budget", "1")
    (bench.study / "trials/0001").symlink_to((bench.study / "trials/0001").rename(bench.folder / "archive"))
    bench.call("run")
    assert (bench.folder / "archive/field").exists()


@pytest.mark.parametrize(
    ("stop", "goal", "count", "reason"),
    [
        ({"target": 4}, "minimize", 3, "target"),
        ({"target": 6}, "maximize", 2, "target"),
        ({"time": 1}, "minimize", 1, "time is up"),
    ],
)
def test_stopping_rules(bench, stop, goal, count, reason):
    bench.configure(f"sleep {stop.get('time', 0)}; echo {{{{x}}}}", [5, 6, 4, 3], stop=stop, objectives={"value": goal})
    assert reason in bench.call("run")
    assert bench.column("status") == ["done"] * count


def test_patience_counts_the_models_proposals(bench):
    bench.configure("echo {{max(x, 5)}}", budget=30, stop={"patience": 2}, search={"design_size": 4})
    assert "no improvement" in bench.call("run")
    assert bench.column("origin") == ["design"] * 4 + ["model"] * 2


def test_a_finite_space_that_is_used_up_ends_the_study(bench):
    bench.configure("echo {{x}}", parameters={"x": {"choices": [1, 2, 3]}}, budget=9, parallel=2)
    bench.call("run")
    assert sorted(bench.column("x")) == ["1", "2", "3"]


def test_a_study_with_no_end_is_refused(bench):
    bench.configure("echo 1")
    assert "budget" in bench.call("run", code=2)


def test_learning_shows_the_error_and_stops_at_its_target(bench):
    bench.configure("echo {{sin(x / 3)}}", objectives={"value": "learn"}, budget=30, stop={"target": 0.02})
    output = bench.call("run")
    errors = [float(each) for each in re.findall(r"leave-one-out error of value (\S+)", output)]
    assert errors[-1] <= 0.02 < errors[0]


def test_several_objectives_show_the_fronts_size_and_then_its_table(bench):
    objectives = {"a": "minimize", "b": "maximize"}
    bench.configure("echo a={{x}} b={{2 * x}}", [0, 2, 3], objectives=objectives, constraints=["b <= 5"])
    output = bench.call("run")
    assert "front of 2" in output
    *table, start = output.splitlines()[-4:]
    assert start == "Start: trial 1, which no trial has beaten."
    assert [line.rpartition("  ")[0].split() for line in table] == [
        ["trial", "a", "b", "x", "margin(b", "<=", "5)"],
        ["1", "0", "0", "0", "(min)", "5"],
        ["2", "2", "4", "2", "1"],
    ]


def test_with_nothing_feasible_the_summary_shows_the_nearest_miss(bench):
    bench.configure("echo a={{x}} b={{x}}", [1, 2], objectives={"a": "minimize"}, constraints=["b >= 5"])
    output = bench.call("run")
    assert "nearest miss is trial 2" in output and "b >= 5: missed by 3" in output


def test_under_noise_the_summary_goes_by_the_mean_and_shows_the_luckiest_too(bench):
    lucky = "echo {{-1 if trial == 12 else x}}"
    bench.configure(lucky, [1, 5, 9] * 4, search={"noise": 3})
    output = bench.call("run")
    assert "\n  x = 1\n" in output and "Best observed value: -1, in trial 12" in output


def test_edits_between_runs(bench):
    bench.configure(ledgered(), [1, 2, 3])
    bench.call("run", "--budget", "2")
    bench.call("ask")
    bench.edit("1,done,", "1,pending,")
    bench.edit("\n3,asked", "\n,,7\n3,asked")
    bench.call("run")
    assert [entry[2] for entry in bench.ledger("start")] == ["1", "2", "1", "7"]
    assert bench.column("status") == ["done", "done", "asked", "done"]
    assert (bench.study / "attempts/0001-1/stdout.log").exists()


def test_windows_gets_a_pointer_to_wsl():
    windows = "import sys; sys.modules['fcntl'] = None; from bocli.interface.cli import main; "
    windows += "sys.platform = 'win32'; main()"
    result = subprocess.run([sys.executable, "-c", windows, "run", "config.yaml"], capture_output=True, text=True)
    assert result.returncode == 1 and "WSL" in result.stderr and "Traceback" not in result.stderr


def test_a_choice_reaches_the_command_literally(bench):
    choices = ["a b; touch made", "$(id)"]
    command = """printf '%s|' {{c}} "{{c}}" '{{c}}' "$C" > {{trial}}.txt; echo 1"""
    bench.configure(command, parameters={"c": {"choices": choices}}, env={"C": "{{c}}"}, budget=2)
    bench.call("run")
    assert sorted(path.read_text() for path in bench.folder.glob("*.txt")) == sorted(f"{c}|" * 4 for c in choices)
    assert not (bench.folder / "made").exists()


@pytest.mark.parametrize("call", ["./tool eval {{model}}", "sh tool eval {{model}}", "A=1 ./tool eval {{model}}"])
def test_a_programs_own_word_is_not_taken_for_the_shells(bench, call):
    bench.write("tool", '#!/bin/sh\nfor last; do :; done; echo "$last" > got; echo 1\n').chmod(0o755)
    bench.configure(call, parameters={"model": {"choices": ["k omega"]}}, budget=1)
    bench.call("run")
    assert (bench.folder / "got").read_text() == "k omega\n"


def test_an_infeasible_trial_has_one_word_in_the_terminal(bench):
    bench.configure("echo a={{x}} b={{x}}", [1, 6], objectives={"a": "minimize"}, constraints=["b >= 5"])
    output = bench.call("run")
    assert "trial 1   infeasible" in output and "1 done, 1 infeasible, 0 failed" in output
    assert "1 done, 1 infeasible" in bench.call("status")
    assert (bench.column("status"), bench.status()["counts"]["done"]) == (["done", "done"], 2)

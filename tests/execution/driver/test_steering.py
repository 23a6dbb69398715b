"""Steering a study, beside a live driver and with none."""

import json
import subprocess
from collections import Counter

import pytest

from tests import staged
from tests.bench import BOCLI, GATED, ledgered, until

pytestmark = pytest.mark.slow
TWO = {"x": {"min": 0, "max": 10}, "c": {"choices": ["a", "b"]}}


@pytest.fixture(params=["local", "slurm"])
def executor(request):
    if request.param == "slurm":
        request.getfixturevalue("slurm")
    return request.param


def test_queued_designs_run_next(bench, executor):
    bench.configure(GATED, [1, 2], budget=4, executor=executor)
    assert "`bocli run` starts it" in bench.call("queue", "x=7")
    driver = bench.spawn()
    bench.await_starts(1)
    assert "The driver starts it" in bench.call("queue", "--from", "1", "x=8")
    bench.write("go", "")
    assert driver.wait() == 0
    assert (bench.column("x"), bench.column("origin")[:2]) == (["7", "8", "1", "2"], ["user", "user"])
    bench.assert_each_ran_once(4)
    assert "Raise it to 5" in bench.call("queue", "x=9")


def test_a_sweep_varies_each_parameter_in_turn_within_the_constraints(bench):
    bench.configure("true", parameters=TWO, constraints=["x <= 9"], budget=9)
    assert "Left out 1" in bench.call("queue", "x=5", "c=a", "--sweep", "3")
    assert list(zip(bench.column("x"), bench.column("c"), strict=True)) == [("0", "a"), ("5", "a"), ("5", "b")]


def test_a_table_is_queued_whole_or_not_at_all(bench):
    bench.configure("true", parameters=TWO, constraints=["x <= 9"], budget=9)
    assert "point 2 breaks" in bench.call("queue", str(bench.write("p.csv", "x,c\n1,a\n9.5,b\n")), code=2)
    bench.call("queue", str(bench.write("p.csv", "My points\n\nX;C\n1,5;a\n2;B\n")))
    assert (bench.column("x"), bench.column("c")) == (["1.5", "2"], ["a", "b"])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("queue x=9.5", "breaks the constraint 'x <= 9'"),
        ("queue x=-1", "must be 0 to 10"),
        ("queue y=1", "'y' is not a name"),
        ("queue --from 9", "no trial 9"),
        ("stop 1", "already done"),
        ("stop 2 9", "no trial 9"),
        ("retry 1 9", "no trial 9"),
        ("retry", "either"),
        ("retry 1 --stage mesh", "has no stages"),
        ("logs 9", "no trial 9"),
        ("eval x=1 -o FULL", "not an empty folder"),
        ("eval x=1 n=many -o NEW", "n must be a number"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(bench, call, words):
    bench.configure("echo {{x * n}}", [1], constraints=["x <= 9"], derived={"n": 1})
    bench.call("run")
    bench.call("queue", "x=2")
    before, paths = bench.rows(), {"FULL": str(bench.study), "NEW": str(bench.folder / "new")}
    message = bench.call(*(paths.get(word, word) for word in call.split()), code=2)
    assert words in message and message.count("\n") == 1
    assert bench.rows() == before and not (bench.folder / "new").exists()


@pytest.mark.parametrize("driven", [True, False])
def test_a_dropped_trial_ends_alone_and_costs_no_budget(bench, executor, driven):
    bench.configure(GATED, [1, 2, 3], parallel=2, budget=2, executor=executor)
    driver = bench.spawn()
    bench.await_starts(2)
    if not driven:
        driver.kill()
        driver.wait()
    bench.call("stop", "1")
    bench.write("go", "")
    assert (driver if driven else bench.spawn()).wait() == 0
    assert bench.column("status") == ["dropped", "done", "done"]
    assert sorted(entry[1] for entry in bench.ledger("end")) == ["2", "3"]
    bench.call("retry", "1")
    bench.call("run", "--budget", "3")
    assert bench.column("value") == ["1", "2", "3"]


def test_a_finished_trial_is_not_dropped(bench):
    bench.configure(GATED, [1])
    driver = bench.spawn()
    bench.await_starts(1)
    driver.kill()
    bench.write("go", "")
    until(lambda: bench.status()["counts"]["uncollected"])
    assert "has finished" in bench.call("stop", "1", code=2)


def test_failed_trials_are_retried_with_todays_template(bench):
    bench.write("case/solve", "[ {{x}} = 1.0 ] && echo {{x}}")
    bench.configure("sh solve", [1, 2, 3], template="case")
    bench.call("run")
    bench.write("case/solve", "echo {{x}}")
    assert "Queued trials 2, 3" in bench.call("retry", "--failed")
    bench.call("run")
    assert bench.column("value") == ["1", "2", "3", "1"]  # the last checks the result of the earlier template
    assert "backups" in bench.call("retry", "1")


@pytest.mark.parametrize(("flags", "repeated"), [(["--stage", "post"], ["post-low", "post-high"]), ([], staged.RUNS)])
def test_a_retry_from_a_stage_keeps_the_work_before_it(bench, executor, flags, repeated):
    bench.write("case/post", "echo cd = {{-re}}")
    bench.write("case/helper", "old")
    staged.configure(bench, [2], post="sh post", template="case", executor=executor, parallel=2)
    bench.call("run")
    bench.write("case/post", "grep -q new helper && [ {{re}} ] && cat flow")
    bench.write("case/helper", "new")
    assert "Did you mean 'post'" in bench.call("retry", "1", "--stage", "pots", code=2)
    bench.call("retry", "1", *flags)
    bench.call("run")
    confirming = {f"2 {name}": 1 for name in staged.RUNS if flags}
    assert set(bench.column("value")) == {"22"}
    assert staged.starts(bench) == staged.ONCE | {f"1 {name}": 2 for name in repeated} | confirming


def test_logs_and_status_show_what_a_run_is_doing(bench, executor):
    wait = "[ {{x}} = 1 ] || until [ -e {{config_dir}}/go ]; do sleep 0.05; done"
    work = f"echo meshing > log.mesh; sleep 0.05; printf 'Time = \\033[1m7\\033[0m\\n'; {wait}"
    bench.write("case/log.old", "of another day\n")
    bench.configure(ledgered(work), [1, 2], template="case", executor=executor)
    driver = bench.spawn()
    bench.await_starts(2)
    until(lambda: bench.status()["in_flight"][0]["runs"][0]["overdue"])
    status = bench.call("status")
    assert all(words in status for words in ("trials/0002", "log:    Time = 7", "(usually ", "far over"))
    logs = bench.call("logs")
    assert "0002/log.mesh <==\nmeshing\n" in logs and logs.endswith("Time = 7\n") and "another day" not in logs
    with subprocess.Popen([*BOCLI, "logs", bench.config, "-f"], stdout=subprocess.PIPE, text=True) as follow:
        next(line for line in follow.stdout if line.startswith("Time"))
        bench.write("go", "")
        assert (follow.stdout.read(), follow.wait(), driver.wait()) == ("2\n", 0, 0)


def test_eval_runs_the_best_design_with_another_constant_outside_the_study(bench, executor):
    bench.write("case/input", "{{x * cells}}\n")
    bench.configure("cat input | tee out", [3, 2], template="case", derived={"cells": 1}, executor=executor)
    bench.call("run")
    before = bench.rows()
    assert "value = 200.0" in bench.call("eval", "cells=100", "-o", str(bench.folder / "fine"))
    assert (bench.folder / "fine/out").read_text() == "200.0\n" and bench.rows() == before
    assert "in the template" in bench.call("eval", "-o", str(bench.folder / "case/fine"), code=2)


def test_eval_fills_each_case_without_running(bench):
    bench.write("case/input", "{{x * re}}\n")
    staged.configure(bench, [2], template="case")
    assert "Warning: this design has x = 11" in bench.call("eval", "x=11", "--no-run", "-o", str(bench.folder / "a"))
    assert (bench.folder / "a/high/input").read_text() == "110.0\n" and not bench.ledger()


def edit_config(bench, **keys):
    bench.config.write_text(json.dumps(json.loads(bench.config.read_text()) | keys))


def test_a_live_driver_follows_budget_parallel_and_stop(bench):
    bench.configure(GATED, [1, 2, 3, 4, 5], budget=1)
    driver = bench.spawn()
    bench.await_starts(1)
    edit_config(bench, budget=5, parallel=3)
    bench.await_starts(3)
    assert bench.status()["budget"] == 5
    for keys, words in (
        ({"budget": "many"}, "goes on with the config as it was"),
        ({"budget": 5, "timeout": 9}, "needs a restart"),
        ({"stop": {"time": 0.01}}, "stop changed"),
    ):
        edit_config(bench, **keys)
        until(lambda words=words: words in bench.log())
    bench.write("go", "")
    assert driver.wait() == 0 and "the time is up" in bench.log()
    bench.assert_each_ran_once(3)


def test_a_flag_stands_against_an_edit_and_a_second_driver_learns_how_to_replace_the_first(bench):
    bench.configure(GATED, [1, 2, 3], budget=2)
    driver = bench.spawn("--budget", "1")
    bench.await_starts(1)
    edit_config(bench, budget=3)
    until(lambda: "flag stands" in bench.log())
    assert f"`kill {driver.pid}`" in bench.call("run", code=1)
    bench.write("go", "")
    assert driver.wait() == 0
    bench.assert_each_ran_once(1)


def test_a_row_typed_for_a_new_parameter_waits_for_a_driver_that_knows_it(bench):
    bench.configure(GATED, [1, 2])
    driver = bench.spawn()
    bench.await_starts(1)
    edit_config(bench, parameters={"x": {"min": 0, "max": 10}, "z": {"min": 0, "max": 10, "was": 0}})
    until(lambda: "needs a restart" in bench.log())
    bench.edit(",note\n", ",note,z\n,,7,,,,,,10\n")
    bench.write("go", "")
    assert driver.wait() == 0
    assert [entry[2] for entry in bench.ledger("start")] == ["1", "2"]


def test_twenty_processes_that_queue_stop_and_retry_at_once_lose_nothing(bench, executor):
    """Trials 1 to 6 fail and are retried, and 7 to 12 are running and are dropped."""
    gate = "[ {{trial}} -gt 6 ] || [ -e mended ] || exit 1; until [ -e go ]; do sleep 0.2; done"
    bench.configure(ledgered(gate), [number / 10 for number in range(1, 13)], parallel=6, budget=14, executor=executor)
    bench.call("run", "--budget", "6", "--keep-going")
    bench.write("mended", "")
    driver = bench.spawn("--keep-going")
    bench.await_starts(12)
    calls = [("retry", str(n)) for n in range(1, 7)] + [("stop", str(n)) for n in range(7, 13)]
    calls += [("queue", f"x={x}") for x in range(2, 10)]
    processes = [subprocess.Popen([*BOCLI, name, bench.config, word]) for name, word in calls]
    assert [process.wait() for process in processes] == [0] * 20
    bench.write("go", "")
    assert driver.wait() == 0, bench.log()
    rows = bench.rows()
    assert [row["status"] for row in rows[:12]] == ["done"] * 6 + ["dropped"] * 6
    assert sorted(int(row["x"]) for row in rows if row["origin"] == "user") == list(range(2, 10))
    done = Counter((row["trial"], row["value"]) for row in rows if row["status"] == "done")
    assert Counter((trial, x) for _, trial, x, _ in bench.ledger("end")) == done and len(done) == 14


def test_queueing_says_when_a_stopping_rule_keeps_the_design_from_running(bench):
    bench.configure("echo {{x}}", [1], budget=5, stop={"target": 2})
    bench.call("run")
    assert "the target of 2 is reached" in bench.call("queue", "x=3")
    assert "Change `stop` in the config to go on" in bench.call("run")


def test_a_dropped_trials_time_is_that_of_its_runs(bench):
    bench.configure(None, [2], stages={"mesh": {"command": "sleep 0.1"}, "solve": {"command": "ehco"}})
    bench.call("run", code=1)
    bench.edit("1,pending,2,,start,,", "1,running,2,,start,2001-01-01T00:00:00+00:00,")
    (bench.study / "trials/0001/.bocli-solve/exit.json").unlink()
    bench.call("stop", "1")
    assert 0.1 <= float(bench.column("seconds")[0]) < 60

"""Runs that are ended early, and runs that start from another's files."""

import sys

import pytest

from tests.bench import until
from tests.storm import weather_savings

pytestmark = pytest.mark.slow
# f halves its distance to x at each iteration. On TERM or ABORT the solver writes a restart file and, as SU2 does,
# claims convergence and exits 0. From x = 9 on, it diverges.
SOLVER = """\
import os, signal, sys, time
x, count = float(sys.argv[1]), int(sys.argv[2])
def finish(*_):
    open("restart", "w").write(str(x))
    os.write(1, b"converged\\nf = 0.0" if _ else b"converged\\n")
    os._exit(0)
signal.signal(signal.SIGTERM, finish)
for n in range(1, count + 1):
    os.write(1, f"n = {n}\\nf = {x + 0.5**n if x < 9 else 10.0**min(n, 99)}\\n".encode())
    if os.path.exists("ABORT"):
        break
    time.sleep(0.01)
finish()
"""
LONG = 5000


def configure(bench, points, watch, count=LONG, after=(), **keys):
    """The listed trials would take `count` iterations. A check, which runs to its end, takes 70."""
    bench.write("case/solver.py", SOLVER)
    steps = [f"{sys.executable} -S solver.py {{{{x}}}} {{{{{count} if trial <= {len(points)} else 70}}}}", *after]
    keys = {"outputs": {"f": {}, "n": {}}, "objectives": {"f": "minimize"}, "template": "case", **keys}
    bench.configure(steps, points, watch=watch, **keys)


SETTLE = {"settle": {"f": "0.1%"}, "last": 5}


@pytest.mark.parametrize("executor", ["local", "slurm"])
def test_a_diverging_run_ends_at_once(bench, request, executor):
    if executor == "slurm":
        request.getfixturevalue("slurm")
    configure(bench, [9], {"fail_if": "f > 1e3"}, executor=executor)
    bench.call("run")
    (row,) = bench.rows()
    assert row["status"] == "failed" and row["note"].startswith("fail_if: f > 1e3: ended after")
    assert int(row["n"]) < LONG


def test_a_pattern_ends_a_run_and_fails_one_that_nobody_watched(bench):
    watch = {"fail_if": {"regex": r"e\+20"}}
    configure(bench, [9], watch)
    bench.call("run")
    assert "stdout has 'e+20'" in bench.column("note")[0] and int(bench.column("n")[0]) < LONG
    bench.configure("echo 1e+20 > log; echo 1", [1], watch={"fail_if": {"regex": r"e\+20", "file": "log"}})
    assert "failed" in bench.call("run", "--study", str(bench.folder / "quick"))


def test_a_settled_run_is_done_with_its_last_whole_value_and_skips_its_later_steps(bench):
    configure(bench, [2], SETTLE, after=["touch later"], fail_if=f"n < {LONG} and not settled")
    bench.call("run")
    row, check = bench.rows()
    assert (check["status"], check["settled"], check["n"]) == ("done", "false", "70")
    assert (row["status"], row["settled"]) == ("done", "true") and "f settled at value" in row["note"]
    assert float(row["f"]) == pytest.approx(2, abs=1e-3) and int(row["n"]) < LONG
    assert (bench.study / "trials/0001/restart").exists() and not (bench.study / "trials/0001/later").exists()
    assert "changed 0" in bench.call("reread")


def test_stop_with_lets_the_later_steps_run(bench):
    configure(bench, [2], SETTLE | {"stop_with": "touch ABORT"}, after=["touch later"])
    assert "no `fail_if` names `settled`" in bench.call("check", "--run")
    bench.call("run")
    assert bench.column("settled") == ["true", "false"] and (bench.study / "trials/0001/later").exists()


def test_a_run_that_ends_by_itself_has_not_settled(bench):
    configure(bench, [2], SETTLE, count=4, fail_if="n >= 4 and not settled")
    bench.call("run")
    assert (bench.column("status"), bench.column("settled")) == (["failed"], ["false"])
    bench.call("ask")
    assert "failed" in bench.call("tell", "2", "f=1", "n=4")


@pytest.mark.parametrize("constraint", ["f <= 2.001", "2 * f >= 3.998"])
def test_a_run_does_not_settle_while_a_margin_is_within_the_tolerance(bench, constraint):
    configure(bench, [2], SETTLE, count=100, constraints=[constraint])
    bench.call("run")
    assert (bench.column("n"), bench.column("settled")) == (["100"], ["false"])


def test_each_case_settles_by_its_own_numbers_and_later_stages_run(bench):
    bench.write("case/solver.py", SOLVER)
    solve = {
        "command": f"{sys.executable} -S solver.py {{{{x * re}}}} {{{{{LONG} if trial == 1 else 30}}}}",
        "outputs": {"f": {}},
    }
    stages = {"solve": solve | {"watch": {"settle": {"g": 1e-3}, "last": 5}}}
    stages["post"] = {"command": "echo h = $(cat restart)", "outputs": {"h": {}}, "fail_if": "not settled"}
    keys = {"cases": {"a": {"re": 1}, "b": {"re": 2}}, "derived": {"g": "-f", "value": "sum(h)"}}
    bench.configure(None, [2], stages=stages, template="case", parallel=2, **keys)
    bench.call("run")
    assert [bench.column(name)[0] for name in ("settled[a]", "settled[b]", "value")] == ["true", "true", "6"]


def test_a_hopeless_run_is_partial_with_an_error_bar_and_never_best(bench):
    configure(bench, [2, 7, 1], {"prune": True, "last": 5, "settle": {"f": 1e-12}}, fail_if="not settled")
    assert "Best: trial 4" in bench.call("run")
    assert bench.column("status") == ["done", "partial", "done", "done"]
    pruned = bench.rows()[1]
    assert "pruned" in pruned["note"] and 0 < float(pruned["sd(f)"]) < 1 and bench.column("sd(f)")[0] == ""
    assert bench.call("predict", "x=7").splitlines()[0] == "x,f_mean,f_sd,f_low,f_high" + "".join(
        f",{name}" for name in ("n_mean", "n_sd", "n_low", "n_high", "p_feasible", "p_no_crash")
    )


def test_a_run_that_is_ended_just_before_its_driver_dies_is_read_as_ended(bench):
    configure(bench, [2], SETTLE | {"stop_with": "until [ -e {{config_dir}}/go ]; do sleep 0.05; done; touch ABORT"})
    driver = bench.spawn()
    until((bench.study / "trials/0001/.bocli/asked").exists)
    driver.kill()
    driver.wait()
    bench.write("go", "")
    bench.call("run")
    assert (bench.column("status")[0], bench.column("settled")[0]) == ("done", "true")


def configure_warm(bench, points, check="true", **keys):
    """`source` is the x of the trial whose file the run got, or -1."""
    bench.write("case/mode", "{{'warm' if warm else 'cold'}}")
    steps = [check, "echo source = $(cat start 2>/dev/null || echo -1)", "echo {{x}} > flow", "echo value = {{x}}"]
    keys = {"warm_start": {"copy": {"flow": "start"}}, "outputs": {"source": {}, "value": {}}, **keys}
    bench.configure(steps, points, template="case", **keys)


def test_a_run_starts_from_the_nearest_done_trial_and_of_equals_the_newest(bench):
    configure_warm(bench, [2, 6, 4, 1, 7], keep="best")
    bench.call("run")
    assert bench.column("source")[:5] == ["-1", "2", "6", "2", "6"]
    assert bench.column("note")[:2] == ["", "started from trial 1"]
    assert [(bench.study / f"trials/000{number}/flow").exists() for number in (1, 5)] == [True, True]
    assert (bench.study / "trials/0007/mode").read_text() == "cold" and bench.column("origin")[6] == "check"


def test_a_source_that_is_too_far_or_has_lost_its_files_is_not_used(bench):
    configure_warm(bench, [2, 9, 3, 8], warm_start={"copy": {"flow": "start"}, "within": 0.15})
    bench.call("run", "--budget", "3")
    (bench.study / "trials/0002/flow").unlink()
    bench.call("run")
    assert bench.column("source") == ["-1", "-1", "2", "-1", "-1"] and bench.column("origin")[3] == "check"


@pytest.mark.parametrize("keys", [{"check": "grep -q cold mode"}, {"fail_if": "source > 0"}])
def test_a_warm_run_that_fails_runs_once_more_from_cold(bench, keys):
    configure_warm(bench, [2, 3], **keys)
    assert "once more from cold" in bench.call("run")
    assert (bench.column("status"), bench.column("source")) == (["done", "done"], ["-1", "-1"])


def test_a_design_that_fails_from_cold_too_is_a_crash(bench):
    configure_warm(bench, [2, 3], check="echo start {{trial}} >> {{config_dir}}/ledger; [ {{x}} = 2 ]")
    bench.call("run")
    assert bench.column("status") == ["done", "failed"] and len(bench.ledger()) == 3


def test_a_folder_is_merged_and_a_cold_run_gets_the_templates_files_back(bench):
    bench.write("case/0/U", "fresh\n")
    bench.write("case/0/p", "kept\n")
    solve = (
        "cat 0/U 0/p > seen; mkdir 20 100; echo old > 20/U; echo from {{x}} > 100/U; ! grep -q 'from 3' seen; echo $?"
    )
    stages = {"mesh": {"command": "echo start {{trial}} >> {{config_dir}}/ledger"}}
    stages["solve"] = {"command": solve, "warm_start": {"copy": {"[0-9]*": "0"}}}
    bench.configure(None, [2, 3, 4], stages=stages, template="case", fail_if="value != 0")
    bench.call("run")
    seen = [(bench.study / f"trials/000{number}/seen").read_text() for number in (2, 3)]
    assert seen == ["from 2\nkept\n", "fresh\nkept\n"] and len(bench.ledger()) == len(bench.rows())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"watch": {"settle": {"f": "1%"}}}, "need `last`"),
        ({"watch": {"settle": {"ff": "1%"}, "last": 5}}, "Did you mean 'f'"),
        ({"watch": {"settle": {"x": "1%"}, "last": 5}}, "x is no series"),
        ({"watch": {"settle": {"j": "1%"}, "last": 5}}, "j is no series"),
        ({"watch": {"settle": {"f": 0}, "last": 5}}, "must be above 0"),
        ({"watch": {"last": 5}}, "nothing to do"),
        ({"watch": {"prune": True, "last": 5}, "objectives": {"f": "learn"}}, "a single objective"),
        ({"watch": SETTLE, "constraints": ["settled > 0"]}, "for `fail_if` alone"),
        ({"fail_if": "not settled"}, "'settled' is not a parameter"),
        ({"warm_start": {"copy": {"../flow": "start"}}}, "within the trial's folder"),
        ({"warm_start": {"copy": {"flow": "/tmp/start"}}}, "within the trial's folder"),
        ({"warm_start": {"copy": {"a": "b"}}, "template": None}, "needs a template"),
        ({"env": {"A": "{{warm}}"}}, "needs `warm_start`"),
    ],
)
def test_a_mistake_gets_a_message_with_its_line(bench, keys, words):
    bench.write("case/input", "")
    base = {"outputs": {"f": {}, "j": {"json": "a"}}, "objectives": {"f": "minimize"}, "template": "case"}
    bench.configure("true", [1], **base | keys)
    message = bench.call("check", code=2)
    assert words in message and "config.yaml:1:" in message


def test_storm_with_levels_watching_and_warm_starts(bench):
    weather_savings(bench, SOLVER)

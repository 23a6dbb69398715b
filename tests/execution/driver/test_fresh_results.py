"""A result is only what its own run wrote, and only a run that finished has one."""

import os
import sys

import pytest

from tests import needs
from tests.execution.driver.test_between_stages import two_stages
from tests.staged import WAIT, starts

PEAK = {"value": {"file": "h", "column": "s", "reduce": "max"}}


def test_rows_that_an_earlier_trial_appended_are_not_this_ones(bench):
    rows = "[ -f h ] || echo 'n s' > h; echo '# start' >> h; [ {{x}} = 5 ] || printf '1 {{x}}\\n2 1\\n' >> h"
    bench.configure(rows, [9, 2, 5], outputs=PEAK)
    bench.call("run")
    assert (bench.column("status"), bench.column("value")) == (["done", "done", "failed"], ["9", "2", ""])


def test_a_file_that_is_rewritten_with_the_same_beginning_is_all_new(bench):
    bench.configure("(echo 'n s'; echo 1 50; seq {{x}} | sed 's/$/ 1/') > h", [2, 3, 3], outputs=PEAK)
    bench.call("run")
    assert bench.column("value") == ["50"] * 3


def test_a_file_that_is_only_touched_is_no_result(bench):
    bench.write("case/h", "n s\n1 7\n")
    bench.configure("touch h", [1], outputs=PEAK, template="case")
    bench.call("run")
    assert "was there before the run" in bench.column("note")[0]


def test_a_rewrite_counts_where_times_have_whole_seconds(bench):
    command = "printf 'n s\\n1 4\\n' 1<> h; touch -d @$(date +%s) h"  # in place, and the same every time
    bench.configure(command, [1, 2, 3, 4], outputs=PEAK)
    bench.call("run")
    assert bench.column("value") == ["4"] * 4


def test_a_pattern_does_not_match_what_the_template_brought(bench):
    bench.write("case/log", "diverged\n")
    fail_if = {"file": "log", "regex": "diverged"}
    bench.configure("echo {{'diverged' if x > 1 else 'fine'}} >> log; echo 1", [1, 2], template="case", fail_if=fail_if)
    bench.call("run")
    assert bench.column("status") == ["done", "failed"]


def test_a_stage_sees_its_own_rows_and_the_top_level_those_of_all_stages(bench):
    bench.write("case/h", "n s\n1 900\n")
    own = {"outputs": {"own": PEAK["value"]}}
    two_stages(bench, "echo 2 50 >> h", "echo 3 7 >> h", late=own, outputs=PEAK, template="case")
    bench.call("run")
    assert (bench.column("own"), bench.column("value")) == (["7"], ["50"])


def test_a_history_from_a_warm_start_is_no_result(bench):
    bench.write("case/input", "")
    command = "[ -f h ] || echo 'n s' > h; echo '# start' >> h; [ {{x}} = 5 ] || echo 1 {{x}} >> h"
    bench.configure(command, [9, 5], outputs=PEAK, template="case", warm_start={"copy": {"h": "h"}})
    bench.call("run")
    assert bench.column("status") == ["done", "failed"]


def test_a_run_does_not_settle_on_rows_from_the_template(bench):
    bench.write("case/h", "n s\n0 9\n" + "".join(f"{n} 1\n" for n in range(1, 40)))
    command = "echo '# start' >> h; sleep 0.5; echo 41 5 >> h"
    outputs, watch = {"value": {"file": "h", "column": "s"}}, {"settle": {"value": "1%"}, "last": 5}
    bench.configure(command, [1], outputs=outputs, template="case", watch=watch)
    bench.call("run")
    assert bench.column("value") == ["5"] and "bocli_shortcuts" not in bench.rows()[0]


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ("false\necho 1\n", "failed"),
        ("false | cat\necho 1\n", "failed"),
        ("(exit 3)\necho 1\n", "done"),
        ("false || true\nif false; then :; fi\necho 1\n", "done"),
        ("false\n[ $? = 1 ] && echo 1\n", "done"),
        (". ./environment\necho 1\n", "done"),
        ("cat <<END\n1\nEND\n", "done"),
    ],
)
def test_a_failed_line_ends_a_command(bench, lines, status):
    bench.write("environment", "false\ntrue\n")
    bench.configure(lines, [1], ok_exit_codes=[0, 3])
    bench.call("run")
    assert bench.column("status") == [status]


@pytest.mark.parametrize(
    ("solver", "result"),
    [
        pytest.param("for n in $(seq 99); do echo $n $n >> h; sleep 0.3; done", "", marks=pytest.mark.slow),
        pytest.param("exec >> h; echo 1 1; sleep 60", "", marks=pytest.mark.slow),
        ("sleep 0.2; echo 1 1 >> h; exit 3", ""),
        ("sleep 0.2; echo 1 8 >> h", "8"),
    ],
)
def test_a_solver_in_the_background_has_a_result_only_if_it_finishes(bench, solver, result):
    bench.write("solve", solver)
    bench.configure("echo 'n s' > h; sh solve > /dev/null &", [1], outputs=PEAK)
    bench.call("run")
    (row,) = bench.rows()
    assert (row["status"], row["value"]) == ("done", result) if result else "ended before its solver" in row["note"]
    assert bench.processes() == []


@pytest.mark.parametrize(
    "write",
    [
        "echo {{x}} > input.txt",
        f"{sys.executable} -S -c \"open('input.txt', 'w').write('{{{{x}}}}'); __import__('time').sleep(0.1)\"",
    ],
)
@pytest.mark.slow
def test_trials_that_overwrite_each_others_input_are_not_recorded(bench, write):
    bench.write("input.txt", "0\n")
    bench.configure([write, "sleep 0.6", "cat input.txt"], [1, 2, 3], parallel=3)
    assert "overwrote input.txt" in bench.call("run", code=1)
    assert bench.column("status") == ["pending"] * 3
    bench.call("run", "--parallel", "1")
    assert bench.column("value") == ["1", "2", "3"]


def test_trials_may_share_a_folder_with_files_of_their_own_and_a_common_ledger(bench):
    steps = [
        "echo {{x}} > in-{{trial}}.txt",
        "echo {{x}} >> all.txt",
        "echo > solver.log",
        "sleep 0.3",
        "cat in-{{trial}}.txt",
    ]
    bench.configure(steps, [1, 2, 3], parallel=3)
    bench.call("run")
    assert bench.column("value") == ["1", "2", "3"]


def test_a_retry_from_a_stage_that_rewrote_its_input_is_refused(bench):
    two_stages(bench, "echo 2 > force", "sed -i 's/$/000/' force; cat force")
    bench.call("run")
    assert "no longer has force as it was before post" in bench.call("retry", "1", "--stage", "post", code=2)
    assert bench.column("value") == ["2000"]


def test_a_retry_from_a_stage_takes_back_what_it_appended(bench):
    two_stages(bench, "echo 2 > sums", "echo 5 >> sums; awk '{sum += $1} END {print sum}' sums")
    bench.call("run")
    bench.call("retry", "1", "--stage", "post")
    bench.call("run")
    assert bench.column("value") == ["7"] and starts(bench) == {"1 solve": 1, "1 post": 2}


@pytest.mark.parametrize("interruption", ["stop", "reboot"])
def test_an_interrupted_stage_that_rewrote_its_input_has_that_made_again(bench, interruption):
    two_stages(
        bench, "echo 2 > force", "sed -i 's/$/000/' force; echo start >> {{config_dir}}/seen; " + WAIT + "; cat force"
    )
    driver = bench.spawn()
    bench.await_file("seen")
    bench.call("stop") if interruption == "stop" else bench.close()
    driver.wait()
    bench.write("go", "")
    bench.call("run")
    assert bench.column("value") == ["2000"] and starts(bench)["1 solve"] == 2


# It needs a second to write its restart file after TERM.
SLOW_WRITER = """\
trap 'trap "" TERM; for part in 1 2 3 4 5 6; do echo $part >> restart; sleep 1; done; exit 0' TERM
echo 'value = 9'; for n in $(seq 900); do echo 'value = 1'; sleep 0.01; done; seq 6 > restart
"""


@pytest.mark.slow
def test_a_restart_file_that_mpirun_cut_off_seeds_no_trial(bench):
    needs.programs("mpirun")
    bench.write("case/solve.sh", SLOW_WRITER)
    root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    command = ["echo parts = $(cat start 2>/dev/null | wc -l)", " ".join(["mpirun", *root, "-n 1 sh solve.sh"])]
    keys = {"watch": {"settle": {"value": "1%"}, "last": 5}, "warm_start": {"copy": {"restart": "start"}}}
    bench.configure(command, [1, 2], template="case", outputs={"value": {}, "parts": {}}, **keys)
    assert "Give `watch` a `stop_with`" in bench.call("run")
    assert bench.column("settled")[0] == "true" and bench.column("parts")[:2] == ["0", "0"]


def test_a_later_stage_does_not_get_the_files_of_a_solver_that_died_of_term(bench):
    solver = (
        "echo f = 9; for n in $(seq 900); do echo f = 1; [ -d ../../attempts ] || sleep 0.01; done; echo 7 > fields"
    )
    solve = {"outputs": {"f": {}}, "watch": {"settle": {"f": "1%"}, "last": 3}}
    two_stages(bench, "echo 0 > fields; " + solver, "cat fields", early=solve)
    assert "`settle` has failed its check" in bench.call("run")
    assert bench.column("value") == ["7"]


def test_a_unit_that_changes_between_trials_fails_the_trial(bench):
    bench.configure("echo value = {{x}} {{'N' if x < 5 else 'kN'}}", [2, 9, 3], outputs={"value": {}})
    bench.call("run")
    assert bench.column("status") == ["done", "failed", "done"] and "`regex`" in bench.column("note")[1]
    assert "changed 0" in bench.call("reread")


def test_a_pattern_sees_stderr_and_a_missing_file_is_pointed_out(bench):
    fail_if = [{"regex": "not converge"}, {"regex": "bad", "file": "log.msh"}]
    bench.configure("[ {{x}} = 1 ] || echo did not converge >&2; echo 1", [1, 2], fail_if=fail_if)
    assert "log.msh" in bench.call("check", "--run") and "log.msh" in bench.call("run")
    assert bench.column("status") == ["done", "failed"]


@pytest.mark.parametrize(
    ("message", "where"), [("echo DIVERGED > log.flow", {"file": "log.flow"}), ("echo DIVERGED", {})]
)
def test_a_top_level_pattern_fails_a_trial_whose_last_stage_gives_only_gradients(bench, message, where):
    stages = {"flow": {"command": [message, "echo value = 1"], "outputs": {"value": {}}}}
    stages["adjoint"] = {"command": "echo 1 > slope", "gradients": {"value": {"file": "slope"}}}
    bench.configure(None, [1], stages=stages, fail_if={"regex": "DIVERGED", **where})
    bench.call("run")
    assert bench.column("status") == ["failed"]

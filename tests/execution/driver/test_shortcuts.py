"""A shortcut is checked on its first use, and the answer is a full run."""

import pytest

from tests.execution.driver.test_setups import best

SETTLE = {"settle": {"value": "0.1%"}, "last": 5}


def printing(bench, formula, points, pause, **keys):
    """A solver that prints `value = formula` for i from 1 to 300. After each it runs the shell command `pause`."""
    program = f"""BEGIN {{ for (i = 1; i <= 300; i++) {{
        print "value =", {formula}; fflush()
        command = {pause}; if (command && system(command)) exit
    }} }}"""
    bench.write("case/solver.awk", program)
    command = "awk -v OFMT=%.9g -v x={{x}} -v trial={{trial}} -f solver.awk"
    bench.configure(command, points, template="case", outputs={"value": {}}, **keys)


PROBED = '"until [ -e .bocli/probes.json ]; do sleep 0.02; done"'
# The first three trials wait for the driver to probe them or to end them, so that nothing hangs on timing.
UNTIL_ENDED = f'trial > 3 ? "" : i == 30 && trial < 3 ? {PROBED} : i == 200 ? "sleep 60" : ""'


def test_the_first_runs_go_on_and_the_best_is_run_to_its_end(bench):
    printing(bench, "x + 0.5^i + 0.0002 * (i == 300)", [4, 3, 2], UNTIL_ENDED, watch=SETTLE)
    output = bench.call("run")
    assert bench.column("bocli_shortcuts") == ["settle-passed settled", "settle-passed settled", "settled", ""]
    assert best(bench) == (4, 2.0002, True) and "is a full run of the design of trial 3, which settled" in output
    assert bench.status()["spent"] == 3 and "1 repeated" in output


def test_settle_is_switched_off_if_its_first_run_moves_on(bench):
    printing(bench, "x + 0.3^i + (i > 30)", [4, 3], f'trial == 1 && i == 30 ? {PROBED} : ""', watch=SETTLE)
    assert "`settle` has failed its check" in bench.call("run")
    assert bench.column("value") == ["5", "4"] and bench.column("bocli_shortcuts") == ["settle-failed", ""]
    assert "would have settled at value" in bench.column("note")[0] and best(bench) == (2, 4, True)


def test_a_full_run_that_belies_the_settled_ones_leaves_none_of_them_the_answer(bench):
    printing(bench, "x + 0.5^i + 7 * (i == 300)", [4, 3, 2], UNTIL_ENDED, watch=SETTLE)
    assert "`settle` has failed its check" in bench.call("run")
    assert best(bench) == (4, 9, True)


def test_prune_is_switched_off_if_its_first_victim_wins(bench):
    formula, pause = "(x == 1 ? 5 : i <= 20 ? 9 + 0.7^i : 1)", f'trial == 2 && i == 20 ? {PROBED} : ""'
    printing(bench, formula, [1, 2, 3], pause, watch={"prune": True, "last": 5})
    assert "`prune` has failed its check" in bench.call("run")
    assert bench.column("value") == ["5", "1", "1"] and bench.column("bocli_shortcuts") == ["", "prune-failed", ""]


def test_a_full_run_whose_values_have_settled_passes_a_fail_if_that_asks_for_that(bench):
    printing(bench, "x + 0.5^i", [2], '""', watch=SETTLE, fail_if="not settled")
    bench.call("run")
    bench.call("eval", "-o", str(bench.folder / "alone"))
    assert (bench.column("status")[-1], bench.column("settled")[-1]) == ("done", "false")


def warm(bench, memory, points, **keys):
    """A solver whose result keeps a share of the state that it starts from."""
    bench.write("case/input", "")
    result = (
        f"awk -v x={{{{x}}}} -v s=$(cat start 2>/dev/null || echo {{{{x}}}}) 'BEGIN {{print x + {memory} * (s - x)}}'"
    )
    keys = {"warm_start": {"copy": {"state": "start"}}, "template": "case", **keys}
    bench.configure([result, "echo {{x}} > state"], points, **keys)


def test_the_first_warm_design_also_runs_from_cold_and_so_does_the_best(bench):
    warm(bench, 0.001, [8, 6, 4, 2])
    bench.call("run")
    assert bench.column("origin") == ["start"] * 4 + ["check"] * 2 and bench.column("x")[4:] == ["6", "2"]
    assert bench.column("bocli_shortcuts") == ["", "warm", "warm", "warm", "", ""] and best(bench) == (6, 2, True)


def test_a_warm_start_that_changes_the_result_is_switched_off_until_its_settings_change(bench):
    warm(bench, 0.5, [1, 9, 5])
    assert "`warm_start` has failed its check: value is 5 in trial 2 and 9 in trial 4" in bench.call("run")
    assert bench.column("value") == ["1", "5", "5", "9"] and bench.column("note")[2] == ""
    warm(bench, 0.5, [1, 9, 5, 7], warm_start={"copy": {"state": "start"}, "within": 0.9})
    bench.call("run")
    assert "started from" in bench.column("note")[4] and best(bench) == (1, 1, True)


def test_best_calls_a_warm_result_unconfirmed_until_the_study_finishes(bench):
    warm(bench, 0, [8, 6, 4])
    bench.call("run", "--budget", "2")
    bench.call("run")
    bench.edit("\n5,done,", "\n5,dropped,")
    assert best(bench) == (4, 4, False) and "Unconfirmed: trial 4 had a warm start" in bench.call("best")


def test_a_best_design_whose_full_run_breaks_a_limit_is_not_the_answer(bench):
    bench.write("case/input", "")
    steps = ["echo value = {{x}} load = {{x + 0.01 * warm}}", "touch state"]
    keys = {"warm_start": {"copy": {"state": "start"}}, "template": "case", "constraints": "load >= 2.005"}
    bench.configure(steps, [8, 2, 2.001, 2.002, 3], objectives={"value": "minimize"}, **keys)
    bench.call("run")
    assert best(bench) == (7, 3, True) and len(bench.rows()) == 7


def test_patience_does_not_take_a_check_for_a_gain(bench):
    bench.write("case/input", "")
    keys = {"warm_start": {"copy": {"state": "start"}}, "template": "case", "stop": {"patience": 2}}
    search = {"design_size": 0, "noise": 0}
    bench.configure(
        "touch state; echo {{0 if x == 3 else 1 + x}}", start=[{"x": 9}, {"x": 8}, {"x": 3}], search=search, **keys
    )
    assert "no improvement" in bench.call("run")
    assert bench.column("origin").count("model") == 2 and best(bench)[1:] == (0, True)


def test_a_warm_start_seeds_each_processor_and_spares_the_files_that_hold_the_design(bench):
    bench.write("case/0.orig/U", "inlet {{x}}\n")
    bench.write("case/0.orig/T", "wall {{heat}}\n")
    split = "for n in 0 1; do mkdir processor$n; cp -r 0.orig processor$n/0; done"
    solve = (
        "cat processor1/0/U processor1/0/T > seen; ls processor1/0 >> seen; "
        "for p in processor*; do mkdir -p $p/0.5/uniform; touch $p/0.5/uniform/time; "
        "echo $p {{x}} | tee $p/0.5/U > $p/0.5/T; done; echo {{x}}"
    )
    stages = {"split": {"command": split}, "solve": {"command": solve}}
    stages["solve"]["warm_start"] = {"copy": {"processor*/[0-9]*": "processor*/0"}}
    bench.configure(None, [2, 3], stages=stages, template="case", derived={"heat": 300})
    assert "Warning" not in bench.call("check")
    bench.call("run")
    assert (bench.study / "trials/0002/seen").read_text() == "inlet 3.0\nprocessor1 2\nT\nU\n"


def test_a_warm_start_that_can_never_happen_is_pointed_out(bench):
    warm(bench, 0, [1, 2], warm_start={"copy": {"staet": "start"}})
    for output in (bench.call("check", "--run"), bench.call("run")):
        assert output.count("it wrote nothing that matches 'staet'") == 1


@pytest.mark.parametrize("key", [{"watch": SETTLE}, {"warm_start": {"copy": {"a": "b"}}}])
def test_a_shortcut_with_no_clear_stage_is_refused_only_where_trials_run(bench, key):
    stages = {"solve": {"command": "echo 1 > h"}, "post": {"command": "true"}}
    bench.configure(None, [1], stages=stages, outputs={"value": {"file": "h"}}, **key)
    assert "could belong to any of the stages solve, post" in bench.call("run", code=2)
    assert "none yet" in bench.call("status")


def test_check_shows_the_stage_of_each_shortcut(bench):
    stages = {"mesh": {"command": "true"}, "solve": {"command": "echo 1", "outputs": {"value": {}}}}
    bench.configure(None, [1], stages=stages, watch=SETTLE, warm_start={"copy": {"a": "b"}})
    output = bench.call("check")
    assert "settle value  (in the stage solve)" in output and "a to b  (in the stage solve)" in output


LEVELS = {"x": {"min": 0, "max": 10}, "cells": {"fidelity": [10, 160], "cost": [1, 16]}}


def test_a_study_that_stops_with_only_coarse_results_runs_the_best_at_the_last_level(bench):
    start = [{"x": x, "cells": 10} for x in (3, 1, 2)]
    command = "sleep 0.2; echo {{x + 10 / cells}}"
    bench.configure(command, parameters=LEVELS, start=start, stop={"time": 0.1})
    bench.call("ask")
    bench.call("tell", "1", "value=4")
    bench.call("run")
    assert bench.column("cells")[-1] == "160" and best(bench)[2]


def test_a_coarse_retry_runs_on_what_is_left_of_the_budget(bench):
    start = [{"x": 1, "cells": 10}, {"x": 2, "cells": 160}]
    bench.configure("echo {{x}}", parameters=LEVELS, start=start, budget=2)
    bench.call("run")
    bench.call("retry", "1")
    bench.call("run")
    assert bench.column("status") == ["done", "done"]

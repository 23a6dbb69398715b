"""The result of a run that was pruned or has settled never passes for a converged one, nor for a crash."""

import sys

import pytest

from tests.execution.driver.test_watch import SOLVER, configure

pytestmark = pytest.mark.slow
WATCH = {"prune": True, "last": 5, "settle": {"f": 1e-12}}


def test_a_pruned_run_is_no_crash_for_lacking_what_a_solver_prints_at_its_end(bench):
    outputs = {"f": {}, "memory": {}}
    configure(bench, [2, 7], {"prune": True, "last": 5}, count=200, after=["echo memory = 3"], outputs=outputs)
    bench.call("run")
    assert (bench.column("status"), bench.column("memory")) == (["done", "partial"], ["3", ""])


def test_a_pruned_trial_keeps_its_error_bar_through_import_reread_and_a_changed_config(bench):
    configure(bench, [2, 7], WATCH, fail_if="not settled")
    bench.call("run")
    columns = ("status", "f", "settled", "sd(f)")
    recorded = [bench.column(name) for name in columns]
    assert "changed 0" in bench.call("reread")

    table = str(bench.study.rename(bench.folder / "first.study") / "trials.csv")
    bench.call("import", table)
    bench.call("import", table)
    assert [bench.column(name) for name in columns] == recorded

    configure(bench, [2, 7], None)
    bench.call("ask")
    assert [bench.column(name)[:3] for name in columns] == recorded
    assert "needs a value for f" in bench.call("tell", "2", "n=1", code=2)
    assert "pruned" in bench.call("import", table, "--study", str(bench.folder / "unwatched"))


def test_reread_keeps_the_result_that_was_told_for_a_pruned_trial(bench):
    configure(bench, [2, 7], WATCH)
    bench.call("run")
    bench.call("tell", "2", "f=6.5", "n=900")
    bench.call("reread")
    assert (bench.column("status")[1], bench.column("f")[1]) == ("done", "6.5")


def test_a_case_that_fails_is_not_hidden_by_another_that_is_pruned(bench):
    bench.write("case/solver.py", SOLVER)
    solve = f"{sys.executable} -S solver.py {{{{x}}}} {{{{count}}}}"
    cases = {"quick": {"count": 20}, "slow": {"count": 200}}
    keys = {"outputs": {"f": {}}, "derived": {"value": "sum(f)"}, "watch": {"prune": True, "last": 5}, "parallel": 2}
    bench.configure(solve, [2, 7], cases=cases, template="case", fail_if="f > 5", **keys)
    bench.call("run", "--budget", "1")
    bench.call("run")
    assert (bench.column("status"), bench.column("f[quick]")[1]) == (["done", "failed"], "")


def test_a_stop_with_that_reaches_other_trials_is_refused(bench):
    watch = {"settle": {"value": "1%"}, "last": 5, "stop_with": "touch ABORT"}
    bench.configure("echo {{x}}", [2], watch=watch)
    assert "which all trials share" in bench.call("check", code=2)
    bench.configure("echo {{x}}", [2], watch=watch | {"stop_with": "touch {{trial_dir}}/ABORT"})
    assert "which all trials share" not in bench.call("check")

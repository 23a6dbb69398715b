"""Stages and cases from end to end."""

import json

import pytest

from tests.bench import until
from tests.staged import CASES, ONCE, WAIT, configure, starts

pytestmark = pytest.mark.slow


def test_the_mesh_is_made_once_and_each_case_runs_in_a_copy(bench):
    configure(bench, [2])
    bench.call("run")
    assert starts(bench) == ONCE
    assert [bench.column(name) for name in ("gap", "cd[low]", "cd[high]", "value")] == [["1"], ["2"], ["20"], ["22"]]
    trial = bench.study / "trials/0001"
    assert (trial / "mesh.stdout.log").read_text() == "gap = 1\n"
    assert (trial / "high/post.stdout.log").read_text() == "cd = 20\n"
    assert json.loads((trial / "high/parameters.json").read_text()) == {"case": "high", "re": 10, "x": 2}


def test_cases_with_no_stages_and_no_template(bench):
    keys = {"cases": CASES, "outputs": {"cd": {"file": "out"}}, "derived": {"value": "max(cd)"}, "parallel": 2}
    bench.configure("echo {{x * re}} > out", [2, 3], **keys)
    bench.call("run")
    assert (bench.column("cd[low]"), bench.column("value")) == (["2", "3"], ["20", "30"])
    assert (bench.study / "trials/0002/high/stdout.log").exists()


def test_a_rejected_trial_skips_the_later_stages_and_costs_no_budget(bench):
    configure(bench, [0, 2], budget=1)
    output = bench.call("run")
    assert (bench.column("status"), bench.column("gap")) == (["rejected", "done"], ["-1", "1"])
    assert [name for name in starts(bench) if name.startswith("1 ")] == ["1 mesh"]
    assert "the stage mesh requires gap >= 0" in output and "1 done, 0 failed, 1 rejected" in output


def test_a_told_result_meets_the_same_gate(bench):
    configure(bench, [0])
    bench.call("ask")
    assert "rejected" in bench.call("tell", "1", "gap=-1")


@pytest.mark.parametrize(("gap", "budget", "count"), [("-1", 30, 20), ("{{1 if trial == 1 else -1}}", 2, 21)])
def test_a_study_whose_trials_are_rejected_stops_and_says_why(bench, gap, budget, count):
    stages = {"a": {"command": f"echo gap = {gap}", "outputs": {"gap": {}}, "require": "gap > 0"}}
    stages["b"] = {"command": "echo 1", "outputs": {"value": {}}}
    bench.configure(None, stages=stages, budget=budget, search={"design_size": 50})
    assert "most often since the stage a requires gap > 0" in bench.call("run", code=1)
    assert len(bench.rows()) == count


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"solve": "[ {{case}} != high ]"}, "(stage solve, case high)"),
        ({"fail_if": "cd > 10"}, "fail_if: cd[high] > 10 (stage post, case high)"),
    ],
)
def test_a_failed_case_is_named_and_the_finished_ones_are_kept(bench, keys, note):
    configure(bench, [2], **keys)
    bench.call("run")
    (row,) = bench.rows()
    assert (row["status"], row["cd[low]"], row["cd[high]"]) == ("failed", "2", "") and note in row["note"]


def test_cases_that_have_not_started_are_skipped_after_a_failure(bench):
    configure(bench, [2], solve="false")
    bench.call("run")
    assert set(starts(bench)) == {"1 mesh", "1 solve-low"}


def test_one_designs_cases_take_the_free_workers_first(bench):
    configure(bench, [2, 3], solve=WAIT, parallel=2, budget=1)
    driver = bench.spawn()
    bench.await_starts(3)
    (running,) = bench.status()["in_flight"]
    assert [(run["stage"], run["case"]) for run in running["runs"]] == [("solve", "low"), ("solve", "high")]
    assert "solve[high]" in bench.call("status")
    bench.write("go", "")
    assert driver.wait() == 0


def test_a_file_is_filled_just_before_the_first_stage_that_knows_its_names(bench):
    bench.write("case/early", "{{x}}\n")
    bench.write("case/deep/late", "cd = {{gap * re}}\n").chmod(0o755)
    configure(bench, [4], post="test -x deep/late && cat deep/late", template="case")
    preview = bench.call("check")
    assert "deep/late: filled just before solve[low]" in preview and "Command of post[high]" in preview
    bench.call("run")
    assert (bench.column("cd[low]"), bench.column("cd[high]")) == (["3"], ["30"])
    assert (bench.study / "trials/0001/high/early").read_text() == "4.0\n"


def test_a_file_that_no_stage_can_fill_is_refused(bench):
    bench.write("case/input", "\n{{cd}}\n")
    configure(bench, [4], template="case")
    assert "case/input:2: the placeholder names cd[low]" in bench.call("check", code=2)


def test_check_shows_each_stage_and_case(bench):
    configure(bench, [2])
    output = bench.call("check", "--run")
    assert all(text in output for text in ("mesh ran in", "post[high] ran in", "cd = 20.0", "value = 22"))
    configure(bench, [0])
    assert "was rejected" in bench.call("check", "--run", code=1)


@pytest.mark.parametrize("interruption", ["stop", "reboot"])
def test_only_the_stage_that_was_interrupted_runs_again(bench, interruption):
    post = "test ! -e scratch && touch scratch && if [ {{case}} = high ]; then " + WAIT + "; fi && cat flow"
    configure(bench, [2], post=post)
    driver = bench.spawn()
    until(lambda: (bench.study / "trials/0001/high/scratch").exists())
    if interruption == "stop":
        bench.call("stop")
    else:
        bench.close()
    driver.wait()
    bench.write("go", "")
    bench.call("run")
    assert starts(bench) == ONCE | {"1 post-high": 2} and bench.column("value") == ["22"]
    assert (bench.study / "attempts/0001-1/high/scratch").exists()
    assert not (bench.study / "attempts/0001-1/high/flow").exists()


def test_a_case_that_is_cut_off_runs_again_beside_the_other(bench):
    configure(bench, [2], solve=WAIT, parallel=2)
    driver = bench.spawn()
    bench.await_starts(3)
    next(each for each in bench.processes() if each.cwd().endswith("high/.bocli-solve")).kill()
    bench.await_starts(4)
    bench.write("go", "")
    assert driver.wait() == 0
    assert starts(bench) == ONCE | {"1 solve-high": 2} and bench.column("value") == ["22"]


@pytest.mark.parametrize(("typo", "count"), [("cta flow", 1), ("cat flwo", 5)])
def test_a_typo_in_post_processing_repeats_neither_the_mesh_nor_the_solve(bench, typo, count):
    configure(bench, [2, 3, 4, 5, 6], post=typo)
    bench.call("run", code=1)
    configure(bench, [2, 3, 4, 5, 6])
    bench.call("run")
    assert bench.column("value") == ["22", "33", "44", "55", "66"]
    assert [name for name, times in starts(bench).items() if times > 1] == [f"{n + 1} post-low" for n in range(count)]


def test_a_finished_stage_runs_again_if_its_command_has_changed(bench):
    configure(bench, [2], post="cta flow")
    bench.call("run", code=1)
    configure(bench, [2], solve="echo 7 > mesh")
    bench.call("run")
    assert bench.column("value") == ["77"] and starts(bench)["1 mesh"] == 1


def test_a_done_trial_that_is_set_to_pending_runs_whole(bench):
    configure(bench, [2])
    bench.call("run")
    bench.edit("1,done,", "1,pending,")
    bench.call("run")
    assert set(starts(bench).values()) == {2}


def test_reread_takes_each_stages_own_files(bench):
    def stages(first, second):
        return {
            "a": {"command": "echo 1 > own; echo 2 > both", "outputs": {"early": {"file": "both"}, **first}},
            "b": {"command": "echo 3 > both; echo {{x}}", "outputs": {"value": {}, **second}},
        }

    bench.configure(None, [5], stages=stages({}, {}))
    bench.call("run")
    bench.configure(None, [5], stages=stages({"own": {"file": "own"}}, {"late": {"file": "both"}}))
    bench.call("reread")
    assert [bench.column(name) for name in ("early", "own", "late", "status")] == [["2"], ["1"], ["3"], ["done"]]


def test_reread_revives_a_trial_whose_cases_all_ran(bench):
    configure(bench, [2], fail_if="cd > 10")
    bench.call("run")
    configure(bench, [2])
    bench.call("reread")
    assert (bench.column("status"), bench.column("value")) == (["done"], ["22"])


def test_keep_best_leaves_each_cases_logs(bench):
    configure(bench, [3, 2], keep="best")
    bench.call("run")
    first = bench.study / "trials/0001"
    assert (first / "low/post.stdout.log").exists() and not (first / "low/flow").exists()
    assert "changed 0" in bench.call("reread")


def test_a_changed_case_constant_does_not_relabel_old_rows(bench):
    configure(bench, [2])
    bench.call("run")
    config = json.loads(bench.config.read_text())
    config["cases"]["high"]["re"] = 100
    bench.config.write_text(json.dumps(config | {"start": [{"x": 2}, {"x": 3}], "budget": 2}))
    bench.call("run")
    assert (bench.column("re[high]"), bench.column("cd[high]")) == (["10", "100", "100"], ["20", "300", "200"])


def test_runs_at_the_same_time_have_different_slots(bench):
    bench.write("case/device", "{{slot}}\n")
    command = "mkdir {{config_dir}}/gpu{{slot}} && sleep {{x / 20}} && rmdir {{config_dir}}/gpu{{slot}} && cat device"
    bench.configure(command, [6, 5, 3, 2, 2, 1], template="case", parallel=3)
    bench.call("run")
    assert bench.column("status") == ["done"] * 6 and {"0", "1"} <= set(bench.column("value")) <= {"0", "1", "2"}


def test_a_vector_is_one_word_for_each_element_and_a_list_in_files(bench):
    bench.write("case/input", "{{join(u, ', ')}} | {{u:.1f}}\n")
    parameters = {"u": {"size": 3, "min": 0, "max": 9}, "c": {"size": 2, "choices": ["a b"]}}
    command = """printf '<%s>' {{c}} "{{u}}" > words; sh -c 'printf "<%s>" {{c}}' >> words; echo 1"""
    bench.configure(command, parameters=parameters, start=[{"u": [1, 2, 3], "c": "a b"}], template="case", budget=1)
    bench.call("run")
    trial = bench.study / "trials/0001"
    assert (trial / "words").read_text() == "<a b><a b><1 2 3><a b><a b>"
    assert (trial / "input").read_text() == "1.0, 2.0, 3.0 | 1.0 2.0 3.0\n"
    assert json.loads((trial / "parameters.json").read_text())["u"] == [1, 2, 3]


def test_with_many_parameters_the_result_comes_first_in_aligned_columns(bench):
    parameters = {"u": {"size": 12, "min": 0, "max": 1}}
    bench.configure("echo {{1 / 3 if trial == 1 else 2}}", parameters=parameters, budget=2)
    lines = [line for line in bench.call("run").splitlines() if line.startswith("trial ")]
    assert [line.split()[3] for line in lines] == ["value=0.333333", "value=2"]
    assert len({line.index("best") for line in lines}) == 1

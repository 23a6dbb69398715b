"""What a stage takes over from the stages before it, also across an interruption, an edit or a move."""

import shutil

import pytest

from tests.bench import Bench, until
from tests.staged import WAIT, logged, starts


def two_stages(bench, first, second, points=(2,), early=None, late=None, **keys):
    stages = {
        "solve": {"command": logged("solve", first), **(early or {})},
        "post": {"command": logged("post", second), **(late or {})},
    }
    keys = {"objectives": {"value": "minimize"}, **({} if late else {"outputs": {"value": {}}}), **keys}
    bench.configure(None, list(points), stages=stages, **keys)


def test_the_top_level_reads_and_checks_the_files_of_earlier_stages(bench):
    keys = {"outputs": {"value": {"file": "result"}}, "fail_if": {"regex": "residual 9", "file": "log.*"}}
    two_stages(bench, "echo {{x}} > result; echo residual {{x}} > log.solve", "touch log.post", [2, 9], **keys)
    bench.call("run")
    assert (bench.column("status"), bench.column("value")[0]) == (["done", "failed"], "2")
    assert "changed 0" in bench.call("reread")


@pytest.mark.parametrize("content", ["7", "{{slot}}"])
def test_a_file_of_the_template_is_no_stages_result(bench, content):
    bench.write("case/result", content)
    two_stages(bench, "true", "true", outputs={"value": {"file": "result"}}, template="case")
    bench.call("run")
    assert "was there before the run" in bench.column("note")[0]


def test_a_warm_starts_file_is_no_stages_result(bench):
    keys = {"outputs": {"value": {"file": "result"}}, "warm_start": {"copy": {"result": "result"}}}
    two_stages(bench, "true", "{{warm}} || echo {{x}} > result", [2, 3], **keys)
    bench.call("run")
    assert bench.column("value") == ["2", "3"]


def test_a_stages_own_output_is_not_taken_from_an_earlier_stage(bench):
    two_stages(bench, "echo 7 > result", "true", late={"outputs": {"value": {"file": "result"}}})
    bench.call("run")
    assert "an earlier stage wrote result" in bench.column("note")[0]


def test_a_gate_rejects_a_design_for_which_later_values_cannot_be_computed(bench):
    gate = {"outputs": {"gap": {}}, "require": "gap >= 0"}
    two_stages(bench, "echo gap = {{x - 1}}", "echo {{root}}", [0, 5], gate, derived={"root": "sqrt(gap)"}, budget=1)
    bench.call("run")
    assert bench.column("status") == ["rejected", "done"]


def test_a_reboot_repeats_no_finished_stage_although_the_template_has_changed(bench):
    bench.write("case/factor", "3")
    two_stages(bench, "true", WAIT + "; cat factor", template="case")
    bench.spawn()
    bench.await_starts(2)
    bench.close()
    bench.write("case/factor", "40")
    bench.write("go", "")
    bench.call("run")
    assert starts(bench) == {"1 solve": 1, "1 post": 2, "2 solve": 1, "2 post": 1}
    assert bench.column("value") == ["3", "40"]


@pytest.mark.slow
def test_a_trial_whose_folder_is_deleted_in_a_later_stage_starts_afresh(bench):
    two_stages(bench, "echo {{x}} > flow", WAIT + "; cat flow")
    driver = bench.spawn()
    bench.await_starts(2)
    shutil.rmtree(bench.study / "trials/0001")
    bench.await_starts(4)
    bench.write("go", "")
    assert driver.wait() == 0 and bench.column("value") == ["2"]


def test_a_log_that_grows_in_the_template_repeats_no_stage(bench):
    bench.write("case/nohup.out", "")
    two_stages(bench, "true", "ehco 1", template="case")
    bench.call("run", code=1)
    bench.write("case/nohup.out", "more")
    two_stages(bench, "true", "echo 1", template="case")
    bench.call("run")
    assert starts(bench)["1 solve"] == 1


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_moved_study_does_not_go_on_with_files_that_name_its_old_place(bench, ending):
    old, new = Bench(bench.folder / "old"), Bench(bench.folder / "new")
    old.write("case/post.sh", "cat {{trial_dir}}/flow")
    wait = f"until [ -e {bench.folder}/go ]; do sleep 0.05; done; "
    first, second = (wait, "") if ending == "kill" else ("", wait)
    two_stages(old, first + "echo {{x}} > flow", second + "sh post.sh", template="case")
    driver = old.spawn()
    old.await_starts(1 if ending == "kill" else 2)
    old.call("stop") if ending == "stop" else driver.kill()
    driver.wait()
    bench.write("go", "")
    until((old.study / "trials/0001/.bocli-solve/exit.json").exists)
    old.folder.rename(new.folder)
    new.call("run")
    assert (new.column("status"), new.column("value")) == (["done"], ["2"])


def test_a_retry_from_a_stage_keeps_what_earlier_stages_did_to_a_filled_file(bench):
    bench.write("case/field", "{{x}}\n")
    bench.write("case/post.sh", "false")
    two_stages(bench, "echo 100 >> field", "sh post.sh", template="case")
    bench.call("run")
    bench.write("case/post.sh", "awk '{sum += $1} END {print sum}' field")
    bench.call("retry", "1", "--stage", "post")
    bench.call("run")
    assert bench.column("value")[0] == "102"


@pytest.mark.parametrize("slip", [r"lift (\S+)", r"darg (\S+)"])
def test_a_retry_from_a_stage_reads_the_earlier_stages_as_todays_config_says(bench, slip):
    for regex in (slip, r"drag (\S+)"):
        two_stages(bench, "echo lift 9 drag 4", "echo {{2 * cd}}", early={"outputs": {"cd": {"regex": regex}}})
        if regex != slip:
            bench.call("retry", "1", "--stage", "post")
        bench.call("run")
    assert (bench.column("cd"), bench.column("value"), starts(bench)["1 solve"]) == (["4"], ["8"], 1)


def test_reread_does_not_give_one_cases_file_to_another(bench):
    keys = {"cases": {"a": {"re": 1}, "b": {"re": 10}}, "derived": {"value": "sum(cd)"}}
    bench.configure("echo {{x * re}} > {{trial_dir}}/out", [2], outputs={"cd": {"file": "{{trial_dir}}/out"}}, **keys)
    bench.call("run")
    bench.call("reread")
    assert bench.column("value") == ["22"]


def test_reread_corrects_a_rejected_trials_outputs(bench):
    for regex in (r"a (\S+)", r"b (\S+)"):
        gate = {"outputs": {"gap": {"regex": regex}}, "require": "gap >= 0"}
        two_stages(bench, "echo a {{x - 1}} b {{x - 2}}", "echo 1", [0, 5], gate, budget=1)
        bench.call("reread" if bench.rows() else "run")
    assert (bench.column("status"), bench.column("gap")) == (["rejected", "done"], ["-2", "3"])


def test_reread_passes_over_a_file_whose_name_an_earlier_run_had_no_value_for(bench):
    bench.write("case/input", "")
    bench.configure("echo {{x}}", [2], template="case")
    bench.call("run")
    outputs = {"value": {}, "steps": {"file": "steps-{{warm}}"}}
    bench.configure("echo {{x}}", [2], template="case", outputs=outputs, warm_start={"copy": {"a": "b"}})
    assert "changed 0" in bench.call("reread")

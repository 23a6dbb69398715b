"""A result is credited only to the design, the study and the config that it was launched for."""

import json
import shutil
import time

import pytest

from bocli.config.load import load_config
from bocli.config.settings import Sharing, sharing_of
from tests.bench import GATED, ledgered, until

pytestmark = pytest.mark.slow
SHARED = {"outputs": {"value": {"file": "out.txt"}}}


def orphan(bench, starts=1):
    """Start trials and kill their driver."""
    driver = bench.spawn()
    bench.await_starts(starts)
    driver.kill()
    driver.wait()


def let_finish(bench):
    bench.write("go", "")
    until(lambda: {each["state"] for each in bench.status()["in_flight"]} == {"finished"})


@pytest.mark.parametrize(
    ("file", "with_template", "without"),
    [
        ("out.txt", Sharing.NOBODY, Sharing.ALL_TRIALS),
        ("out{{trial}}.txt", Sharing.NOBODY, Sharing.OTHER_STUDIES),
        ("out{{x}}.txt", Sharing.NOBODY, Sharing.SOME_TRIALS),
        ("{{trial_dir}}/out.txt", Sharing.NOBODY, Sharing.NOBODY),
        ("{{trial_dir}}/../out.txt", Sharing.ALL_TRIALS, Sharing.ALL_TRIALS),
        ("{{config_dir}}/out.txt", Sharing.ALL_TRIALS, Sharing.ALL_TRIALS),
        ("post/../../out.txt", Sharing.ALL_TRIALS, Sharing.ALL_TRIALS),
        ("{{scratch}}/out.txt", Sharing.ALL_TRIALS, Sharing.ALL_TRIALS),
        ("/scratch/{{trial:04d}}/out.txt", Sharing.OTHER_STUDIES, Sharing.OTHER_STUDIES),
    ],
)
def test_who_shares_a_file(bench, file, with_template, without):
    bench.write("case/input", "")
    for keys, expected in (({"template": "case"}, with_template), ({}, without)):
        bench.configure("true", outputs={"value": {"file": file}}, derived={"scratch": "'/scratch'"}, **keys)
        config = load_config(bench.config)
        (stage,) = config.simulator.stages
        assert sharing_of(stage.outputs[0].file, stage, config) is expected


@pytest.mark.parametrize(
    "reader",
    [
        {"outputs": {"value": {"file": "{{config_dir}}/result.txt"}}},
        {"fail_if": [{"file": "../log", "regex": "diverged"}]},
    ],
)
def test_check_refuses_a_file_that_parallel_trials_with_a_template_would_share(bench, reader):
    bench.write("case/input", "")
    bench.configure("true", [1, 2, 3], template="case", parallel=3, **reader)
    assert "would share the file" in bench.call("check", code=2)


def test_a_second_study_waits_for_a_file_that_the_first_is_writing(bench):
    bench.configure(ledgered(result="echo {{x}} > out.txt; until [ -e go ]; do sleep 0.05; done"), budget=2, **SHARED)
    first = bench.spawn()
    bench.await_starts(1)
    second = bench.spawn("--study", str(bench.folder / "other"), "--seed", "2")
    until(lambda: "would share" in bench.log())
    assert len(bench.ledger("start")) == 1
    bench.write("go", "")
    assert (first.wait(), second.wait()) == (0, 0)
    for name in ("config.study", "other"):
        bench.study = bench.folder / name
        assert bench.column("value") == bench.column("x")
    assert len(bench.ledger("start")) == 4


def test_a_second_study_does_not_write_over_results_that_wait_to_be_collected(bench):
    bench.configure(GATED + " > out.txt", [1], **SHARED)
    orphan(bench)
    let_finish(bench)
    assert "not recorded yet" in bench.call("run", "--study", str(bench.folder / "other"), code=1)
    bench.call("stop")
    bench.assert_each_ran_once(1)


@pytest.mark.parametrize("file", ["{{trial_dir}}/out.txt", "out.txt"])
def test_a_deleted_studys_trial_never_reports_for_a_new_one(bench, file):
    outputs = {"value": {"file": file}}
    bench.configure(f"{GATED} > {file}", [1], outputs=outputs)
    orphan(bench)
    shutil.rmtree(bench.study)
    bench.configure(ledgered(result=f"echo {{{{x}}}} > {file}; touch go; sleep 0.3"), [2], outputs=outputs)
    bench.call("run")
    assert bench.column("value") == ["2"]
    assert [entry[2] for entry in bench.ledger("end")] == ["2"]


@pytest.mark.parametrize("stop", [True, False])
def test_a_trial_whose_folder_was_deleted_is_ended_before_it_runs_again(bench, stop):
    bench.configure(GATED, [1])
    orphan(bench)
    folder = bench.study / "trials/0001"
    while folder.exists():  # the supervisor may still be writing its first records
        shutil.rmtree(folder, ignore_errors=True)
    if stop:
        bench.call("stop")
        assert bench.processes() == []
    driver = bench.spawn()
    bench.await_starts(2)
    bench.write("go", "")
    assert driver.wait() == 0
    assert (bench.column("value"), len(bench.ledger("end"))) == (["1"], 1)


def test_each_trial_has_one_version_of_a_template_that_is_edited(bench):
    bench.write("case/filled", "old {{x}}\n")
    bench.write("case/copied", "old\n")
    bench.configure(GATED, [1, 2], template="case")
    driver = bench.spawn()
    bench.await_starts(1)
    for name, text in (("filled", "new {{x}}\n"), ("copied", "new\n"), ("added", "new\n")):
        bench.write(f"case/{name}", text)
    bench.write("go", "")
    assert driver.wait() == 0
    first, second = (bench.study / "trials" / name for name in ("0001", "0002"))
    assert [(first / name).read_text() for name in ("filled", "copied")] == ["old 1.0\n", "old\n"]
    assert [(second / name).read_text() for name in ("filled", "copied", "added")] == ["new 2.0\n", "new\n", "new\n"]
    assert (
        "changed since trial 1 ran: the template's copied, the template's filled, the template's added" in bench.log()
    )


def test_a_slip_in_the_template_of_a_live_study_costs_no_trial(bench):
    bench.write("case/input", "{{x}}")
    bench.configure(GATED, [1, 2], template="case")
    driver = bench.spawn()
    bench.await_starts(1)
    bench.write("case/input", "{{ex}}")
    bench.write("go", "")
    assert driver.wait() == 1 and "case/input:1: the placeholder names 'ex'" in bench.log()
    assert bench.column("status") == ["done"]


@pytest.mark.parametrize(
    "edited",
    [
        {**SHARED},
        {"template": "case", "outputs": {"value": {"file": "old.txt"}}},
        {"template": "case", "ok_exit_codes": [3], **SHARED},
    ],
    ids=["no template", "another file", "other exit codes"],
)
def test_a_run_is_read_as_it_was_launched(bench, edited):
    for name in ("out.txt", "case/old.txt"):
        bench.write(name, "99\n")
    bench.configure(GATED + " > out.txt", [1], template="case", **SHARED)
    orphan(bench)
    bench.configure(GATED + " > out.txt", [1], **edited)
    bench.write("go", "")
    bench.await_file("config.study/trials/0001/.bocli/exit.json")
    bench.call("stop")  # which collects it, and runs no check
    bench.assert_each_ran_once(1)


def test_a_constraint_on_a_new_output_does_not_fail_the_trials_that_were_running(bench):
    bench.configure(GATED, [1, 2], parallel=2)
    orphan(bench, starts=2)
    bench.configure(GATED, [1, 2], parallel=2, constraints=["g <= 0"])
    bench.write("go", "")
    bench.call("run")
    bench.assert_each_ran_once(2)


@pytest.mark.parametrize(
    "command",
    [
        GATED + " > {{trial_dir}}/out.txt",
        "echo 99 > {{trial_dir}}/out.txt; " + GATED + " >> {{trial_dir}}/out.txt; true",
    ],
    ids=["crash", "cut short"],
)
def test_a_trial_that_writes_by_its_path_runs_again_after_a_move(bench, command):
    bench.configure(command, [1], outputs={"value": {"file": "{{trial_dir}}/out.txt"}})
    orphan(bench)
    bench.study = bench.study.rename(bench.folder / "moved")
    bench.write("go", "")
    assert "its folder was moved" in bench.call("run", "--study", str(bench.study))
    assert (bench.column("status"), bench.column("value")) == (["done"], ["1"])


def test_a_trial_that_finished_before_a_move_is_kept(bench):
    bench.configure(GATED + " > {{trial_dir}}/out.txt", [1], outputs={"value": {"file": "{{trial_dir}}/out.txt"}})
    orphan(bench)
    let_finish(bench)
    bench.study = bench.study.rename(bench.folder / "moved")
    bench.call("run", "--study", str(bench.study))
    bench.assert_each_ran_once(1)


def test_a_shared_file_that_is_dated_ahead_is_read_once(bench):
    bench.configure(ledgered() + f" > out.txt; touch -d @{time.time() + 100:.0f} out.txt", [1], **SHARED)
    bench.call("run")
    bench.assert_each_ran_once(1)


def test_a_shared_file_that_is_overwritten_within_the_second_is_no_result(bench):
    bench.configure(GATED + " > out.txt", [1], **SHARED)
    orphan(bench)
    let_finish(bench)
    bench.write("out.txt", "7\n")
    assert "overwritten" in bench.call("run")
    assert bench.column("value") == ["1"]


@pytest.mark.parametrize("damaged", ["config.yaml", "config.study/trials.csv", "config.study/study.json"])
def test_stop_stops_whatever_is_damaged(bench, damaged):
    bench.configure(GATED, [1])
    driver = bench.spawn()
    bench.await_starts(1)
    bench.write(damaged, "{{ nonsense\n")
    bench.call("stop")
    driver.wait(10)
    assert bench.processes() == []


def test_stop_ends_a_trial_whose_row_was_deleted_with_no_driver(bench):
    bench.configure(GATED, [1, 2], parallel=2)
    orphan(bench, starts=2)
    bench.edit((bench.study / "trials.csv").read_text().splitlines(keepends=True)[1], "")
    bench.call("stop")
    assert bench.processes() == []


@pytest.mark.parametrize("note", ["the prism layer is missing", "value is missing", "exit code 1 on the workstation"])
def test_reread_lets_a_told_failure_stand_whatever_its_words(bench, note):
    bench.configure("echo {{x}}", [1])
    bench.call("run")
    bench.edit("1,done,", "1,pending,")
    bench.call("tell", "1", "--failed", "--note", note)
    bench.call("reread")
    assert (bench.column("status"), bench.column("note")) == (["failed"], [note])


def test_a_study_is_read_without_its_template_but_not_run(bench):
    bench.write("case/input", "{{x}}")
    bench.configure("cat input", [1, 2, 3], template="case")
    bench.call("run")
    shutil.rmtree(bench.folder / "case")
    for path in bench.study.iterdir():
        if path.name != "trials.csv":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert bench.call("predict", "x=2").splitlines()[1].startswith("2,2")
    assert json.loads(bench.call("best", "--json"))[0]["trial"] == 1
    for command in ("check", "run"):
        assert "does not exist" in bench.call(command, code=2)


def test_a_driver_runs_no_row_of_a_parameter_that_it_does_not_know(bench):
    bench.configure(GATED, [1, 2, 3])
    driver = bench.spawn()
    bench.await_starts(1)
    bench.configure(GATED, budget=3, parameters={"x": {"min": 0, "max": 10}, "z": {"min": 0, "max": 10, "was": 0}})
    bench.call("ask")
    bench.edit("\n2,asked", "\n,,0,10\n2,asked")
    bench.write("go", "")
    assert driver.wait() == 1 and "parameters (z)" in bench.log()
    assert [(row["status"], row["z"]) for row in bench.rows() if row["status"] == "done"] == [("done", "0")]
    assert len(bench.ledger("start")) == 1

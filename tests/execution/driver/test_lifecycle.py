"""Real drivers and trials, under signals, edits and a failing disk."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from datetime import datetime

import psutil
import pytest

from tests import needs
from tests.bench import GATED, Bench, ledgered, until

pytestmark = pytest.mark.slow


def running(bench, count=2, **keys):
    bench.configure(GATED, [1, 2, 3], parallel=count, **keys)
    driver = bench.spawn()
    bench.await_starts(count)
    return driver


def states(bench):
    return [each["state"] for each in bench.status()["in_flight"]]


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_trials_outlive_the_driver_and_are_adopted(bench, number):
    driver = running(bench)
    os.killpg(driver.pid, number)
    assert driver.wait() in (128 + number, -signal.SIGKILL)
    assert (bench.status()["driver"], states(bench)) == (None, ["running"] * 2)
    driver = bench.spawn()
    until(lambda: bench.status()["driver"])
    bench.write("go", "")
    assert driver.wait() == 0
    bench.assert_each_ran_once(3)


def test_under_nohup_a_hang_up_changes_nothing(bench):
    bench.configure(GATED, [1, 2])
    driver = bench.spawn(nohup=True)
    bench.await_starts(1)
    os.killpg(driver.pid, signal.SIGHUP)
    bench.write("go", "")
    assert driver.wait() == 0
    bench.assert_each_ran_once(2)


def test_finished_trials_are_collected_with_their_true_times(bench):
    running(bench).kill()
    bench.write("go", "")
    until(lambda: states(bench) == ["finished"] * 2)
    finished = time.time()
    assert "not yet collected" in bench.call("status")
    time.sleep(0.3)
    bench.call("run")
    bench.assert_each_ran_once(3)
    assert datetime.fromisoformat(bench.column("started")[0]).timestamp() + float(bench.column("seconds")[0]) < finished


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_after_a_reboot_trials_run_again_in_clean_folders_at_no_cost(bench, number):
    running(bench).kill()
    bench.write("config.study/trials/0001/half-written", "")
    for process in bench.supervisors() + bench.processes():
        with suppress(psutil.Error):
            process.send_signal(number)
    until(lambda: states(bench) == ["cut off"] * 2)
    bench.write("go", "")
    bench.call("run")
    assert (bench.column("status"), bench.column("x")) == (["done"] * 3, ["1", "2", "3"])
    assert not (bench.study / "trials/0001/half-written").exists()


def test_a_trial_whose_supervisor_is_killed_runs_once_more_and_never_beside_the_first(bench):
    driver = running(bench, count=1)
    bench.supervisors()[0].kill()
    bench.await_starts(2)
    assert int(bench.ledger()[0][3]) not in [each.pid for each in bench.processes()]
    bench.write("go", "")
    assert driver.wait() == 0
    assert [entry[:2] for entry in bench.ledger()[:3]] == [["start", "1"], ["start", "1"], ["end", "1"]]


def test_a_trial_that_is_cut_off_again_and_again_stops_the_study(bench):
    bench.configure("kill -9 $PPID", [1])
    assert "cut off 5 times" in bench.call("run", code=1)
    assert bench.column("status") == ["pending"]
    bench.configure("echo 1", [1])
    assert "edited" not in bench.call("run")


def test_a_second_driver_is_refused_with_the_holders_name(bench):
    driver = running(bench)
    assert f"process {driver.pid} on" in bench.call("run", code=1)


def test_status_goes_by_a_live_drivers_flags(bench):
    bench.configure(GATED, [1, 2, 3])
    driver = bench.spawn("--budget", "2")
    bench.await_starts(1)
    assert bench.status()["budget"] == 2
    driver.kill()
    driver.wait()
    assert bench.status()["budget"] == 3


def test_the_first_interrupt_waits_and_starts_nothing(bench):
    driver = running(bench)
    os.killpg(driver.pid, signal.SIGINT)
    until(lambda: "Ctrl-C again" in bench.log())
    bench.write("go", "")
    assert driver.wait() == 130
    bench.assert_each_ran_once(2)


def test_the_second_interrupt_ends_the_trials(bench):
    driver = running(bench)
    os.killpg(driver.pid, signal.SIGINT)
    until(lambda: "Ctrl-C again" in bench.log())
    os.killpg(driver.pid, signal.SIGINT)
    assert driver.wait() == 130
    assert (bench.column("status"), bench.processes()) == (["pending"] * 2, [])


@pytest.mark.parametrize("driver_state", [signal.SIGCONT, signal.SIGSTOP, signal.SIGKILL])
def test_stop_ends_the_driver_and_the_trials(bench, driver_state):
    driver = running(bench)
    driver.send_signal(driver_state)
    assert "trials 1, 2" in bench.call("stop")
    driver.wait(10)
    assert (bench.column("status"), bench.processes()) == (["pending"] * 2, [])
    assert "Nothing is running" in bench.call("stop")


def test_a_solver_that_exits_0_when_it_is_stopped_gives_no_result(bench):
    bench.configure("trap 'echo 1; exit 0' TERM; " + GATED, [1])
    bench.spawn()
    bench.await_starts(1)
    bench.call("stop")
    assert bench.column("status") == ["pending"]


def test_a_study_can_be_moved_while_its_trials_run(bench):
    driver = running(bench)
    driver.kill()
    driver.wait()
    bench.study = bench.study.rename(bench.folder / "moved")
    bench.write("go", "")
    bench.call("run", "--study", str(bench.study))
    bench.assert_each_ran_once(3)


def test_a_copy_of_a_live_study_leaves_the_originals_trials_alone(bench):
    driver = running(bench)
    shutil.copytree(bench.study, bench.folder / "copy")
    bench.call("stop", "--study", str(bench.folder / "copy"))
    bench.write("go", "")
    assert driver.wait() == 0
    bench.assert_each_ran_once(3)


def test_ask_tell_and_edits_beside_a_live_driver(bench):
    bench.configure(GATED, [1, 2, 3, 4], parallel=2)
    driver = bench.spawn()
    bench.await_starts(2)
    bench.call("ask")
    bench.call("tell", "3", "value=30")
    bench.edit("2,running,2,", "2,done,2,20")
    bench.await_starts(3)
    bench.write("go", "")
    assert driver.wait() == 0
    assert bench.column("value") == ["1", "20", "30", "4"]
    assert sorted(entry[1] for entry in bench.ledger("end")) == ["1", "4"]


@pytest.mark.parametrize(("edited", "value"), [("1,pending,1,", "1"), ("1,running,9,", "9")])
def test_a_live_trials_row_edited_between_runs_runs_again_alone(bench, edited, value):
    running(bench, count=1).kill()
    bench.edit("1,running,1,", edited)
    driver = bench.spawn("--budget", "1")
    bench.await_starts(2)
    bench.write("go", "")
    assert driver.wait() == 0
    assert (bench.column("value"), len(bench.ledger("end"))) == ([value], 1)


def test_a_shared_file_that_was_written_after_a_trial_ended_is_not_its_result(bench):
    bench.configure(GATED + " > result", [1], outputs={"value": {"file": "result"}})
    driver = bench.spawn()
    bench.await_starts(1)
    driver.kill()
    bench.write("go", "")
    until(lambda: states(bench) == ["finished"])
    os.utime(bench.write("result", "99"), (time.time() + 60,) * 2)
    assert "overwritten" in bench.call("run")
    assert bench.column("value") == ["1"]


def test_an_unreadable_csv_pauses_a_live_driver_until_it_is_put_right(bench):
    driver = running(bench)
    bench.edit("trial,status,", "trial,stats,")
    until(lambda: "trials.csv:1" in bench.log())
    bench.write("go", "")
    until(lambda: len(bench.ledger("end")) == 2)
    bench.edit("trial,stats,", "trial,status,")
    assert driver.wait() == 0
    bench.assert_each_ran_once(3)


def test_a_free_worker_does_not_wait_for_the_others(bench):
    bench.configure(ledgered("[ {{x}} != 1 ] || until grep -q 'end 4' ledger; do sleep 0.05; done"), [1, 2, 3, 4])
    bench.call("run", "--parallel", "2")
    assert [entry[1] for entry in bench.ledger("end")] == ["2", "3", "4", "1"]


@pytest.mark.parametrize(
    "shape",
    [
        "sh -c 'sleep 100; :'",
        "sleep 100 & wait",
        "setsid sleep 100 & sleep 100",
        "(env -i setsid sleep 100 >/dev/null 2>&1 &); sleep 100",
        "set -m; timeout 100 sleep 100 | cat",
        "trap '' TERM; while :; do sleep 100 & sleep 0.1; done",
        "mpirun --allow-run-as-root --oversubscribe -n 2 sh -c 'echo up; sleep 100'",
    ],
)
def test_a_timeout_leaves_no_process(bench, shape):
    uses_mpi = "mpirun" in shape
    needs.programs(*["mpirun"] * uses_mpi)
    bench.configure(shape, [1], timeout=4 if uses_mpi else 0.3)
    bench.call("run")
    assert bench.column("note")[0].startswith("timeout")
    assert (bench.study / "trials/0001/stdout.log").read_text() == "up\n" * 2 * uses_mpi
    assert bench.processes() == []


def test_what_a_finished_command_leaves_behind_is_ended(bench):
    bench.configure("setsid sleep 100 & exec > >(sleep 0.2; cat); echo 1", [1])
    bench.call("run")
    assert (bench.column("value"), bench.processes()) == (["1"], [])


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path], capture_output=True).returncode:
        needs.absent("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_stops_the_driver_and_loses_no_result(small_disk, tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("outside"))
    bench.study = small_disk / "study"
    bench.configure(GATED, [1, 2, 3], parallel=2)
    try:
        driver = bench.spawn("--study", str(bench.study))
        bench.await_starts(2)
        before = (bench.study / "trials.csv").read_bytes()
        subprocess.run(f"cat /dev/zero > {small_disk}/filler", shell=True, capture_output=True)
        bench.write("go", "")
        assert driver.wait(30) == 1
        assert "No space left on device" in bench.log() and "Traceback" not in bench.log()
        assert "No space left" in bench.call("run", "--study", str(bench.study), code=1)
        assert (bench.study / "trials.csv").read_bytes() == before
        (small_disk / "filler").unlink()
        bench.call("run", "--study", str(bench.study))
        bench.assert_each_ran_once(3)
    finally:
        bench.close()


def test_a_table_that_a_full_disk_cut_short_is_no_result(small_disk, bench):
    command = "seq $([ -e roomy ] && echo 7 || echo 999999) > {{trial_dir}}/table; true"
    bench.configure(command, [1], outputs={"value": {"file": "{{trial_dir}}/table", "column": 1}})
    study = ["--study", str(bench.study)]
    assert "No space left" in bench.call("run", *study, code=1)
    subprocess.run(["mount", "-o", "remount,size=20m", small_disk], check=True)
    bench.write("roomy", "")
    bench.call("run", *study)
    assert bench.column("value") == ["7"]


def test_a_read_only_disk_gets_a_message(small_disk, bench):
    bench.configure("echo {{x}}", [1, 2])
    bench.call("run", "--budget", "1")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert "Read-only file system" in bench.call("run", code=1)
    assert bench.status()["counts"]["done"] == 1

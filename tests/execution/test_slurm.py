"""Trials on a real Slurm. Where one node cannot produce an event, a wrapper around the real command does."""

import os
import shlex
import shutil
import signal
import sys
import time
from contextlib import ExitStack
from itertools import pairwise

import pytest

from bocli.execution.job import Job, Phase, State
from bocli.execution.slurm import SlurmExecutor
from tests import needs
from tests.bench import BOCLI, GATED, ledgered, until
from tests.cluster import finishes_once, live_jobs, on_slurm, start_one, wrapped
from tests.execution.jobs import WAITING, make_job
from tests.storm import UNEVEN, fault_count, weather

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("empty_queue")]

# Rewrites the state in each line of the queue.
AS_REVOKED = "sed -E 's/^([^|]*[|][^|]*[|])[A-Z]+/\\1REVOKED/'"


def test_storm_on_slurm(bench, slurm):
    """Every third driver is killed within `sbatch`, and halfway the controller is killed and comes back."""
    faults = fault_count(6)
    kills = ['kill -9 $PPID; sleep 0.5; real "$@" <<<"$script"', 'real "$@" <<<"$script"; kill -9 $PPID']

    def between(index):
        if index == faults // 2:
            slurm.signal_controller(signal.SIGKILL)
            blind = bench.spawn()
            time.sleep(12)
            blind.kill()
            blind.wait()
            slurm.up()
            afterwards.enter_context(slurm.tended())
        return wrapped(bench, "sbatch", f"script=$(cat); {kills[index % 2]}") if index % 3 == 1 else None

    bench.configure(UNEVEN, budget=10_000, parallel=4, search={"design_size": 1000}, **on_slurm())
    with ExitStack() as afterwards:
        bench.assert_each_ran_once(weather(bench, faults, longest=2.0, between=between))


def test_the_openfoam_example_needs_only_executor_and_parallel(bench):
    needs.programs("simpleFoam")
    shutil.copytree(needs.ROOT / "examples/openfoam/template", bench.folder / "template")
    bench.config.write_text(
        (needs.ROOT / "examples/openfoam/config.yaml").read_text() + "executor: {type: slurm}\nparallel: 4\n"
    )
    bench.call("run", "--budget", "6", "--seed", "1")
    assert len(bench.rows()) == 6 and any(0 < float(row["cp"]) < 0.2 for row in bench.rows() if row["status"] == "done")


def test_options_reach_the_job_and_waiting_is_no_part_of_the_timeout(bench, slurm):
    bench.configure("echo $SLURM_NTASKS", [1], timeout=1, **on_slurm("--ntasks 3", "--hold", "--job-name=mine"))
    driver = bench.spawn("--study", str(bench.folder / "a %j b"))
    bench.study = bench.folder / "a %j b"
    until(lambda: "JobHeldUser" in bench.log())
    assert "queued (JobHeldUser)" in bench.call("status", "--study", str(bench.study))
    time.sleep(1)
    slurm("scontrol", "release", *live_jobs(slurm))
    assert driver.wait(60) == 0, bench.log()
    assert bench.column("value") == ["3"] and float(bench.column("seconds")[0]) < 1


def test_a_bad_partition_is_caught_by_check_and_costs_run_no_trial(bench):
    bench.configure("echo 1", [1], **on_slurm("--partition=absent"))
    assert "invalid partition" in bench.call("check", code=2)
    assert "invalid partition" in bench.call("run", code=1)
    assert bench.column("status") == ["pending"]
    bench.configure("echo $SLURM_JOB_ID", [1], **on_slurm())
    assert "its trial works" in bench.call("check", "--run")
    assert "edited" not in bench.call("run") and bench.column("status") == ["done"]


def test_a_job_that_can_never_start_says_so_and_stop_cancels_it(bench, slurm):
    bench.configure("echo 1", [1], **on_slurm("--ntasks=999"))
    bench.call("check", code=2)
    driver = bench.spawn()
    until(lambda: "PartitionConfig: it cannot start" in bench.log())
    bench.call("stop")
    assert (driver.wait(), bench.column("status"), live_jobs(slurm)) == (130, ["pending"], [])


def test_stop_ends_running_jobs_with_no_driver(bench, slurm):
    start_one(bench, "trap 'echo 1; exit 0' TERM; " + GATED).kill()
    bench.call("stop")
    assert (bench.column("status"), live_jobs(slurm), bench.processes()) == (["pending"], [], [])


def test_a_job_cancelled_while_it_waits_runs_again(bench, slurm):
    bench.configure(GATED, [1], **on_slurm("--hold"))
    driver = bench.spawn()
    held = until(lambda: live_jobs(slurm))
    slurm("scancel", *held)
    slurm("scontrol", "release", *until(lambda: live_jobs(slurm)))
    finishes_once(bench, driver)


def test_a_failed_node_costs_no_budget(bench, slurm):
    driver = start_one(bench)
    slurm(
        "scontrol", "update", f"NodeName={slurm('sinfo', '-h', '-p', 'debug', '-o', '%N')}", "State=DOWN", "Reason=test"
    )
    until(lambda: "its node failed" in bench.log())
    slurm.up()
    bench.await_starts(2)
    bench.write("go", "")
    assert (driver.wait(60), bench.column("status")) == (0, ["done"])


def test_a_preempted_job_costs_no_budget(bench, slurm):
    driver = start_one(bench, "trap 'echo 2; exit 0' TERM; " + GATED)
    slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    until(lambda: "it was preempted" in bench.log())
    bench.write("go", "")
    assert (driver.wait(60), bench.column("status"), bench.column("value")) == (0, ["done"], ["1"])


def test_a_job_over_its_memory_fails_the_trial(bench):
    hog = f"{sys.executable} -c 'import time; kept = b\"x\" * 200_000_000; time.sleep(60)'; echo 1"
    bench.configure(hog, [1], **on_slurm("--mem=100M"))
    bench.call("run")
    assert bench.column("note")[0].startswith("out of memory")


def test_out_of_memory_counts_although_the_script_exits_0(bench):
    """So it goes where cgroups kill only the solver. This cluster has none, so the queue's answer is rewritten."""
    seen = bench.write("seen", "")
    env = wrapped(bench, "squeue", 'real "$@" | sed -E "s/COMPLET(ED|ING)/OUT_OF_MEMORY/" | tee -a seen')
    driver = start_one(bench, env=env)
    until(lambda: "|RUNNING|" in seen.read_text())
    bench.write("go", "")
    assert driver.wait(60) == 0 and bench.column("note")[0].startswith("out of memory")


def test_slurms_time_limit_even_once_the_queue_has_forgotten_the_job(bench, slurm):
    """The shortest limit takes up to 90 s to fire, so the job's end is brought forward."""
    start_one(bench, "trap 'echo 1; exit 0' TERM; " + GATED).kill()
    slurm("scontrol", "update", f"JobId={live_jobs(slurm)[0]}", "EndTime=now+2")
    until(lambda: not live_jobs(slurm), seconds=150)
    assert "time limit" in bench.call("status")
    assert bench.spawn(env=wrapped(bench, "squeue", "true")).wait(60) == 0
    assert bench.column("note")[0].startswith("Slurm's time limit")


def test_a_finished_job_is_collected_after_the_queue_has_forgotten_it(bench, slurm):
    start_one(bench).kill()
    bench.write("go", "")
    until(lambda: not live_jobs(slurm))
    finishes_once(bench, bench.spawn(env=wrapped(bench, "squeue", "true")))


def test_a_result_file_that_appears_late_is_waited_for(bench, slurm):
    """The file is hidden for a while, as NFS hides one that another node has written."""
    bench.write("case/empty", "")
    start_one(bench, f"{GATED} > result", template="case", outputs={"value": {"file": "result", "column": 1}}).kill()
    bench.write("go", "")
    until(lambda: not live_jobs(slurm))
    result = bench.study / "trials/0001/result"
    hidden = result.rename(bench.folder / "hidden")
    driver = bench.spawn()
    time.sleep(4)
    hidden.rename(result)
    finishes_once(bench, driver)


def test_a_job_that_slurm_cannot_launch_is_tried_again(bench):
    env = wrapped(bench, "sbatch", 'mkdir once && set -- "$@" --output=/absent/log; real "$@"')
    bench.configure(GATED, [1], **on_slurm())
    finishes_once(bench, bench.spawn(env=env))
    assert "JobLaunchFailure" in bench.log()


def test_a_frozen_controller_makes_a_job_unknown_and_not_failed(bench, slurm):
    driver = start_one(bench)
    slurm.signal_controller(signal.SIGSTOP)
    try:
        until(lambda: "Slurm does not answer" in bench.log())
    finally:
        slurm.signal_controller(signal.SIGCONT)
    finishes_once(bench, driver)


@pytest.mark.parametrize(
    "fate", ['real "$@" <<<"$script"', "true", '(sleep 3; real "$@" <<<"$script") >/dev/null 2>&1 &']
)
def test_an_sbatch_that_times_out_whether_its_job_exists_or_not_or_comes_late(bench, slurm, fate):
    timing_out = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"
    env = wrapped(bench, "sbatch", f'mkdir once || {{ real "$@"; exit; }}\nscript=$(cat)\n{fate}\n{timing_out}')
    driver = start_one(bench, env=env)
    if "sleep" in fate:
        time.sleep(3)
    finishes_once(bench, driver)


def test_a_run_stays_done_although_a_crashed_controller_forgot_its_end(bench, slurm, monkeypatch):
    monkeypatch.setattr("bocli.execution.slurm.LINGER_SECONDS", 1)
    executor, job = SlurmExecutor(), make_job(bench.folder / "job", WAITING, executor="slurm")
    executor.launch(job)
    until(job.started)
    with slurm.forgetting():
        (job.folder / "go").touch()
        until(lambda: not live_jobs(slurm))
    (number,) = live_jobs(slurm)
    until(lambda: executor.poll([job]) == [State(Phase.FINISHED)])
    assert live_jobs(slurm) == [number]
    with slurm.tended():
        until(lambda: not live_jobs(slurm))
    assert slurm.queue("--states=all", "--format=%T", "--job", number) == ["NODE_FAIL"]
    assert SlurmExecutor().poll([job]) == [State(Phase.FINISHED)]


def test_a_job_that_slurm_starts_twice_runs_once(bench, slurm):
    env = wrapped(bench, "sbatch", 'script=$(cat); real "$@" <<<"$script"; real "$@" <<<"$script"')
    finishes_once(bench, start_one(bench, env=env))


def test_one_squeue_call_serves_all_jobs_and_backs_off_whatever_the_environment_hides(bench):
    env = wrapped(bench, "squeue", 'date +%s.%N >> calls; real "$@"') | {"SQUEUE_PARTITION": "absent"}
    bench.write("bin/sacct", "#!/bin/sh\nexit 1\n").chmod(0o755)
    bench.configure(GATED, range(6), parallel=6, **on_slurm())
    driver = bench.spawn(env=env)
    bench.await_starts(6)
    time.sleep(5)
    calls = [float(each) for each in (bench.folder / "calls").read_text().split()]
    finishes_once(bench, driver, 6)
    assert min(later - earlier for earlier, later in pairwise(calls)) >= 1
    assert calls[-1] - calls[-2] >= 1.5


def test_a_blocking_submit_command_runs_under_the_local_executor(bench):
    """The route that the manual gives to PBS and LSF users, with Slurm's blocking submit in place of theirs."""
    bench.write("case/job.sh", "#!/bin/bash\necho {{x}} > result\n")
    bench.configure(ledgered("sbatch --wait job.sh"), [1], template="case", outputs={"value": {"file": "result"}})
    bench.call("run")
    bench.assert_each_ran_once(1)


@pytest.mark.parametrize(("code", "queue_remembers"), [(0, True), (1, True), (0, False)])
def test_a_job_preempted_with_a_grace_time_runs_again_whatever_its_exit_code(bench, slurm, code, queue_remembers):
    """Only srun's tasks get the signal, and the solver then prints an unconverged value."""
    bench.write("solver", f"trap 'echo 2; exit {code}' TERM\ntouch ready\nuntil [ -e go ]; do sleep 0.05; done; echo 1")
    bench.configure("srun bash solver", [1], **on_slurm("--partition=grace"))
    driver = bench.spawn()
    until((bench.folder / "ready").exists)
    if not queue_remembers:
        driver.kill()
    (preempted,) = live_jobs(slurm)
    slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    until(lambda: preempted not in live_jobs(slurm))
    bench.write("go", "")
    if not queue_remembers:
        driver = bench.spawn(env=wrapped(bench, "squeue", f'real "$@" | sed "/^{preempted}|/d"'))
    assert (driver.wait(60), bench.column("status"), bench.column("value")) == (0, ["done"], ["1"])
    assert "it was preempted" in bench.log()


@pytest.mark.parametrize(
    ("options", "variables"),
    [(["--export=NONE"], {}), ([], {"SBATCH_EXPORT": "PATH"}), ([], {"SRUN_EXPORT_ENV": "NONE"})],
)
def test_env_reaches_the_ranks_whatever_slurm_is_told_to_export(bench, options, variables):
    bench.configure("srun bash -c 'echo ${SPEED:-0}'", [7], env={"SPEED": "{{x}}"}, **on_slurm(*options))
    assert bench.spawn(env=os.environ | variables).wait(60) == 0, bench.log()
    assert bench.column("value") == ["7"]


def test_a_driver_inside_a_job_does_not_hand_that_jobs_variables_on(bench, slurm):
    bench.configure("srun bash -c 'echo $SLURM_NTASKS'", [1], **on_slurm("--mem-per-cpu=100"))
    driver = shlex.join(["env", "SRUN_CPUS_PER_TASK=9", *BOCLI, "run", str(bench.config)])
    slurm("sbatch", "--mem=1000", "--ntasks=3", f"--output={bench.folder}/driver.log", f"--wrap={driver}")
    until(lambda: not live_jobs(slurm))
    assert (bench.column("status"), bench.column("value")) == (["done"], ["1"]), bench.log()


@pytest.mark.parametrize(("options", "variables"), [([], {"SBATCH_WAIT": "1"}), (["--wait"], {})])
def test_sbatch_never_waits_for_its_job(bench, options, variables):
    bench.configure(GATED, range(3), parallel=3, **on_slurm(*options))
    driver = bench.spawn(env=os.environ | variables)
    bench.await_starts(3)
    finishes_once(bench, driver, 3)


def test_at_a_submit_limit_a_trial_waits_for_the_studys_own_jobs(bench):
    limit = "echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; touch refused; exit 1"
    env = wrapped(bench, "sbatch", f'[ -z "$(squeue --noheader)" ] || {{ {limit}; }}; real "$@"')
    bench.configure(GATED, range(2), parallel=2, **on_slurm())
    driver = bench.spawn(env=env)
    until((bench.folder / "refused").exists)
    finishes_once(bench, driver, 2)


def test_suspended_time_is_no_part_of_the_timeout(bench, slurm):
    driver = start_one(bench, timeout=6)
    slurm("scontrol", "suspend", *live_jobs(slurm))
    time.sleep(8)
    slurm("scontrol", "resume", *live_jobs(slurm))
    finishes_once(bench, driver)
    assert float(bench.column("seconds")[0]) < 6


@pytest.mark.parametrize("sibling_is_listed", [False, True])
def test_a_job_that_another_cluster_of_a_federation_runs_is_not_repeated(bench, slurm, sibling_is_listed):
    script = f'real "$@" | {AS_REVOKED}; echo >> calls'
    driver = start_one(bench, env=wrapped(bench, "squeue", f'real "$@"; {script}' if sibling_is_listed else script))
    calls = bench.write("calls", "")
    until(lambda: len(calls.read_text()) >= 2)
    finishes_once(bench, driver)
    assert "cut off" not in bench.log()


@pytest.mark.parametrize("options", [[], ["--hold"]], ids=["running", "waiting"])
def test_a_job_that_another_cluster_has_taken_can_be_cancelled(bench, slurm, monkeypatch, options):
    job = make_job(bench.folder / "job", WAITING, executor="slurm", options=options)
    monkeypatch.setenv("PATH", wrapped(bench, "squeue", f'real "$@" | {AS_REVOKED}')["PATH"])
    executor = SlurmExecutor()
    executor.launch(job)
    until(lambda: options or (job.folder / "ready").exists())
    assert executor.poll([job])[0].phase.live
    executor.cancel([job])
    assert executor.poll([job])[0].phase is Phase.CUT_OFF
    until(lambda: executor.poll([job]) and executor.release(job))
    until(lambda: not live_jobs(slurm))


def test_a_signal_for_the_batch_shell_reaches_the_solver(bench, slurm):
    """`scancel --batch` sends what --signal=B:USR1 would, without the wait for the time limit."""
    bench.write("solver", "trap 'echo 5; exit' USR1; touch ready; while :; do sleep 0.05; done")
    bench.configure("bash solver | tee log; true", [1], **on_slurm("--signal=B:USR1", "--time=10"))
    driver = bench.spawn()
    until((bench.folder / "ready").exists)
    slurm("scancel", "--batch", "--signal=USR1", *live_jobs(slurm))
    assert (driver.wait(60), bench.column("value")) == (0, ["5"])


def test_a_backslash_and_a_bar_in_the_studys_path(bench):
    bench.study = bench.folder / "a\\b %j|c"
    bench.configure(ledgered(), [1], **on_slurm())
    bench.call("run", "--study", str(bench.study))
    bench.assert_each_ran_once(1)


def test_stop_in_a_backup_leaves_the_moved_originals_job_alone(tmp_path, slurm):
    executor, job = SlurmExecutor(), make_job(tmp_path / "a", WAITING, executor="slurm")
    executor.launch(job)
    until((job.folder / "ready").exists)
    backup = Job.find(shutil.copytree(job.folder, tmp_path / "backup"))
    moved = Job.find(job.folder.rename(tmp_path / "b"))
    executor = SlurmExecutor()
    executor.cancel([backup])
    assert [state.phase for state in executor.poll([backup, moved])] == [Phase.CUT_OFF, Phase.RUNNING]
    assert executor.release(backup) and len(live_jobs(slurm)) == 1


def test_strays_are_ended_whether_they_run_or_wait_and_a_moved_job_is_none(tmp_path, slurm):
    running, moved = (make_job(tmp_path / "study" / name, WAITING, executor="slurm") for name in ("running", "moved"))
    held = make_job(tmp_path / "study/held", WAITING, executor="slurm", options=["--hold"])
    for job in (running, moved, held):
        SlurmExecutor().launch(job)
    until(lambda: (running.folder / "ready").exists() and (moved.folder / "ready").exists())
    moved.folder.rename(tmp_path / "elsewhere")
    shutil.rmtree(tmp_path / "study")
    assert SlurmExecutor().end_strays(tmp_path / "study")
    assert slurm.queue("--format=%j") == [f"bocli-moved-{moved.spec.token}"]


def test_looking_for_strays_costs_one_squeue_call_for_all_trials(bench, monkeypatch):
    monkeypatch.setenv("PATH", wrapped(bench, "squeue", 'echo >> calls; real "$@"')["PATH"])
    executor = SlurmExecutor()
    assert all(executor.end_strays(bench.folder / str(number)) for number in range(20))
    assert (bench.folder / "calls").read_text() == "\n"


@pytest.mark.parametrize("ending", ["time limit", "scancel"])
def test_a_step_that_exits_0_on_slurms_signal_is_not_done(bench, slurm, ending):
    bench.write("solver", "trap 'echo 2; exit 0' TERM\ntouch ready\nuntil [ -e go ]; do sleep 0.05; done; echo 1")
    bench.configure("srun bash solver", [1], **on_slurm())
    driver = bench.spawn()
    until((bench.folder / "ready").exists)
    (job,) = live_jobs(slurm)
    slurm(*(["scancel", job] if ending == "scancel" else ["scontrol", "update", f"JobId={job}", "EndTime=now+2"]))
    until(lambda: job not in live_jobs(slurm), seconds=150)
    bench.write("go", "")
    driver.wait(60)
    if ending == "scancel":
        assert (bench.column("status"), bench.column("value")) == (["done"], ["1"])
    else:
        assert bench.column("note")[0].startswith("Slurm's time limit")

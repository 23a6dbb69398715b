"""How Slurm's ending of a job bears on a command that exits by itself. Scripts stand in for sbatch and squeue."""

import os
import time
from datetime import datetime

import pytest

from bocli.execution import slurm as slurm_executor
from bocli.execution import slurm_queue
from bocli.execution.job import Phase, State
from bocli.execution.slurm import SlurmExecutor
from tests.execution.jobs import make_job

STEP = "slurmstepd: error: *** STEP {}.0 ON node CANCELLED AT 2020-02-02T02:02:02 DUE TO TIME LIMIT ***"


def time_in(seconds):
    return datetime.fromtimestamp(time.time() + seconds).isoformat(timespec="seconds")


class Cluster:
    """One job, with the id 7, which has run by the time that sbatch returns."""

    def __init__(self, bench, script="true"):
        self.bench, self.executor = bench, SlurmExecutor()
        self.job = make_job(bench.folder / "job", script, executor="slurm")
        self.executor.launch(self.job)

    def log(self, words, seconds_later=0):
        at = time_in(seconds_later)
        self.job.file("supervisor.log").write_text(f"slurmstepd: error: *** JOB 7 ON node CANCELLED AT {at}{words} ***")

    def state(self, word, reason="None", started="N/A", ended="N/A"):
        """The job's state while the queue has this word for it, or with None has forgotten it."""
        line = f"7|{slurm_queue.job_name(self.job)}|{word}|{reason}|N/A|{started}|{ended}|/\n"
        self.bench.write("queue", line if word else "")
        return self.executor.poll([self.job])[0]


@pytest.fixture(autouse=True)
def programs(bench, monkeypatch):
    bench.write("bin/sbatch", "#!/bin/sh\nSLURM_JOB_ID=7 bash\n").chmod(0o755)
    listing = f'case "$*" in *--me*) exit 1;; *--user={os.getuid()}*) cat {bench.folder}/queue;; esac'
    bench.write("bin/squeue", f"#!/bin/sh\n{listing}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{bench.folder}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(slurm_queue, "FIRST_PAUSE", 0)


@pytest.mark.parametrize("script", ["true", "exit 1"])
def test_slurms_ending_is_awaited_and_overrules_the_exit_code(bench, script):
    cluster = Cluster(bench, script)
    for word in ("PENDING", "RUNNING", "COMPLETING"):
        assert cluster.state(word).phase is Phase.RUNNING
    for word, failure in {"TIMEOUT": "time limit", "DEADLINE": "deadline", "OUT_OF_MEMORY": "out of memory"}.items():
        assert failure in cluster.state(word).failure
    for word in ("CANCELLED", "NODE_FAIL", "PREEMPTED"):
        assert cluster.state(word).phase is Phase.CUT_OFF
    assert (cluster.state("COMPLETED").phase, cluster.state("COMPLETED").failure) == (Phase.FINISHED, "")


@pytest.mark.parametrize(("seconds_later", "phase"), [(-5, Phase.CUT_OFF), (15, Phase.FINISHED)])
def test_the_ending_of_a_second_start_does_not_void_a_finished_run(bench, seconds_later, phase):
    assert Cluster(bench).state("CANCELLED", started=time_in(seconds_later)).phase is phase


@pytest.mark.parametrize(
    ("word", "seconds_later", "stands"),
    [
        ("NODE_FAIL", -5, False),
        ("NODE_FAIL", 15, True),
        ("TIMEOUT", 15, False),
        ("TIMEOUT", 900, True),
        ("CANCELLED", 15, False),
        ("CANCELLED", 900, True),
    ],
)
def test_an_ending_long_after_the_exit_does_not_void_a_finished_run(bench, word, seconds_later, stands):
    state = Cluster(bench).state(word, ended=time_in(seconds_later))
    assert (state == State(Phase.FINISHED)) is stands


def test_a_late_ending_still_counts_if_the_log_confirms_it(bench):
    """The node's clock is an hour behind."""
    cluster = Cluster(bench)
    cluster.log(" DUE TO TIME LIMIT")
    assert "time limit" in cluster.state("TIMEOUT", ended=time_in(3600)).failure


def test_the_log_tells_once_the_queue_has_forgotten_the_job(bench):
    cluster = Cluster(bench)
    assert cluster.state(None).phase is Phase.FINISHED
    cluster.log(" DUE TO TIME LIMIT")
    assert "time limit" in cluster.state(None).failure
    cluster.log(" DUE TO NODE FAILURE")
    assert cluster.state(None).detail == "its node failed"
    cluster.log("")
    assert cluster.state(None).detail == "its job was cancelled"


@pytest.mark.parametrize(("job_id", "word", "fails"), [(7, None, True), (6, None, False), (7, "COMPLETED", False)])
def test_a_step_that_this_jobs_limit_stopped_tells_too(bench, job_id, word, fails):
    assert bool(Cluster(bench, f"echo '{STEP.format(job_id)}' >&2").state(word).failure) is fails


@pytest.mark.parametrize(("seconds_later", "fails"), [(1, True), (20, False), (3600, True)])
def test_a_command_that_ended_before_the_limit_stays_done(bench, seconds_later, fails):
    cluster = Cluster(bench)
    cluster.log(" DUE TO TIME LIMIT", seconds_later)
    state = cluster.state("TIMEOUT", "TimeLimit")
    assert (state.phase, bool(state.failure)) == (Phase.FINISHED, fails)


@pytest.mark.slow
def test_a_suspension_does_not_make_a_run_seem_to_have_ended_before_its_limit(bench):
    cluster = Cluster(bench, "sleep 0.2; kill -STOP $PPID; sleep 8; kill -CONT $PPID; sleep 0.2; touch last")
    at_the_exit = (cluster.job.folder / "last").stat().st_mtime - time.time()
    assert cluster.job.record().seconds < 8
    assert cluster.state("NODE_FAIL", ended=time_in(at_the_exit)).phase is Phase.CUT_OFF
    cluster.log(" DUE TO TIME LIMIT", at_the_exit)
    assert "time limit" in cluster.state("TIMEOUT", "TimeLimit").failure


def test_a_job_that_hangs_in_completing_is_judged_without_its_ending(bench, monkeypatch):
    monkeypatch.setattr(slurm_executor, "LINGER_SECONDS", -10)
    cluster = Cluster(bench)
    assert cluster.state("COMPLETING").phase is Phase.FINISHED
    assert "time limit" in cluster.state("COMPLETING", "TimeLimit").failure


@pytest.mark.parametrize("script", ["true", "exit 1"])
def test_a_finished_job_that_the_queue_lists_as_live_is_not_awaited_for_ever(bench, monkeypatch, script):
    monkeypatch.setattr(slurm_executor, "LINGER_SECONDS", -10)
    cluster = Cluster(bench, script)
    assert cluster.state("RUNNING") == cluster.state("PENDING") == State(Phase.FINISHED)
    assert cluster.state("COMPLETING").phase.live is (script != "true")


def test_a_job_that_waits_for_drained_nodes_may_still_start(bench):
    bench.write("bin/sbatch", "#!/bin/sh\n")
    cluster = Cluster(bench)
    assert "drained" in cluster.state("PENDING", "PartitionNodeLimit").detail
    assert "cannot start" in cluster.state("PENDING", "PartitionTimeLimit").detail

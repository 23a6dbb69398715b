"""What sbatch's errors mean. A script stands in for sbatch, since these limits need an accounting database."""

import os

import pytest

from bocli.errors import BocliError, InputError
from bocli.execution.job import QueueFull
from bocli.execution.slurm import SlurmExecutor
from tests.execution.jobs import make_job

POLICY = (
    "Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)


@pytest.fixture
def refusing(bench, monkeypatch):
    def refuse_with(*lines):
        bench.write("error", "".join(f"sbatch: error: {line}\n" for line in lines))
        bench.write("bin/sbatch", f"#!/bin/sh\ncat {bench.folder}/error >&2; exit 1\n").chmod(0o755)
        monkeypatch.setenv("PATH", f"{bench.folder}/bin:{os.environ['PATH']}")

    return refuse_with


@pytest.mark.parametrize(
    "lines",
    [
        ["AssocMaxSubmitJobLimit", POLICY],
        ["QOSMaxSubmitJobPerUserLimit", POLICY],
        ["AssocGrpSubmitJobsLimit", POLICY],
        [POLICY],
        ["Batch job submission failed: Rate limit exceeded"],
        ["Slurm temporarily unable to accept job, sleeping and retrying", "Resource temporarily unavailable"],
    ],
)
def test_a_submit_limit_is_a_full_queue_and_the_job_can_never_start(bench, refusing, lines):
    refusing(*lines)
    job = make_job(bench.folder, "true", executor="slurm")
    with pytest.raises(QueueFull):
        SlurmExecutor().launch(job)
    assert not job.revoke()
    (warning,) = SlurmExecutor().check([])
    assert "no more jobs for now" in warning


@pytest.mark.parametrize("limit", ["QOSMaxWallDurationPerJobLimit", "AssocMaxCpuPerJobLimit", "QOSMinGRES"])
def test_a_limit_that_waiting_cannot_lift_is_a_refusal(bench, refusing, limit):
    refusing(limit, POLICY)
    with pytest.raises(BocliError, match=f"refuses the job.*{limit}") as raised:
        SlurmExecutor().launch(make_job(bench.folder, "true", executor="slurm"))
    assert not isinstance(raised.value, QueueFull)


@pytest.mark.parametrize("option", ["--clusters=other", "--cluster other", "-M other", "-Mother", None])
def test_another_cluster_is_refused(bench, refusing, monkeypatch, option):
    refusing("sbatch must not be called")
    if option is None:
        monkeypatch.setenv("SBATCH_CLUSTERS", "other")
    options = [option] if option else []
    with pytest.raises(InputError, match="cannot follow them"):
        SlurmExecutor().check(options)
    with pytest.raises(InputError, match="cannot follow them"):
        SlurmExecutor().launch(make_job(bench.folder, "true", executor="slurm", options=options))

"""The local executor: whose job a live process is, and jobs whose folder is gone."""

import shutil
import signal
import subprocess

import psutil
import pytest

from bocli.execution.executors import LocalExecutor
from bocli.execution.job import Job, Phase
from tests.bench import lives, until
from tests.execution.jobs import WAITING, final_state, make_job, run_locally


@pytest.fixture
def running(bench):
    """A job in `a/0001` that waits for the file `go`, and its shell. The bench ends what a test leaves running."""
    job, executor = make_job(bench.folder / "a/0001", WAITING), LocalExecutor()
    executor.launch(job)
    until((job.folder / "ready").exists)
    return job, psutil.Process(int((job.folder / "pid").read_text()))


@pytest.mark.parametrize("flag", ["-r", "-a", "-al"])
@pytest.mark.parametrize("place", ["backup", "a"])
def test_a_copy_owns_no_process_even_once_the_original_has_moved(bench, running, flag, place):
    _, shell = running
    subprocess.run(f"cp {flag} a copy && mv a b && mv copy {place}", shell=True, cwd=bench.folder, check=True)
    copy, moved, executor = Job.find(bench.folder / place / "0001"), Job.find(bench.folder / "b/0001"), LocalExecutor()
    executor.cancel([copy])
    assert executor.release(copy) and executor.end_strays(bench.folder / place) and lives(shell)
    assert [state.phase for state in executor.poll([copy, moved])] == [Phase.CUT_OFF, Phase.RUNNING]
    executor.cancel([moved])
    assert not lives(shell)


def test_a_finished_job_counts_after_a_move_to_another_file_system(tmp_path):
    job = make_job(tmp_path / "a", "exit 3")
    run_locally(job)
    moved = Job.find(shutil.copytree(job.folder, tmp_path / "b"))
    shutil.rmtree(job.folder)
    assert (final_state(LocalExecutor(), moved).phase, moved.record().code) == (Phase.FINISHED, 3)


def test_changing_permissions_does_not_make_a_copy(running):
    job, _ = running
    subprocess.run(["chmod", "-R", "g+w", job.folder], check=True)
    assert not job.is_copy()


def test_a_supervisor_whose_folder_is_deleted_ends_its_solver(running):
    job, shell = running
    supervisor = shell.parent()
    shutil.rmtree(job.folder)
    until(lambda: not lives(shell) and not lives(supervisor), seconds=20)


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "killed"])
def test_a_stray_is_ended_although_its_supervisor_cannot_act(bench, running, fate):
    job, shell = running
    shell.parent().send_signal(fate)
    assert LocalExecutor().end_strays(job.folder) and lives(shell)
    shutil.rmtree(bench.folder / "a")
    make_job(job.folder, "true")
    assert LocalExecutor().end_strays(bench.folder / "a/000") and lives(shell)
    assert LocalExecutor().end_strays(bench.folder / "a") and not lives(shell)

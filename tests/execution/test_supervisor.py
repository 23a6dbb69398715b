"""The supervisor, as a real process."""

import signal
import subprocess
import time

import psutil
import pytest

from bocli.execution.executors import LocalExecutor
from bocli.execution.job import Job, Phase
from tests.bench import BOCLI, ledgered, until
from tests.execution.jobs import WAITING, change_supervisor, final_state, make_job, run_locally


@pytest.fixture
def prelude(monkeypatch):
    """Sets Python code that runs in the supervisor's process before the supervisor does."""

    def set_prelude(code):
        change_supervisor(monkeypatch, lambda program: f"import os, sys\n{code}\n{program}")

    return set_prelude


def start(job):
    """Returns the job's executor and its shell, once the script has made the file `ready`."""
    executor = LocalExecutor()
    executor.launch(job)
    until((job.folder / "ready").exists)
    return executor, psutil.Process(int((job.folder / "pid").read_text()))


def test_two_jobs_use_one_folder_in_turn(tmp_path):
    mesh = make_job(tmp_path, "echo a; echo b >&2; exit 4", ".bocli-mesh", logs=["m.out", "m.err"], ok_exit_codes=[4])
    run_locally(mesh)
    run_locally(make_job(tmp_path, "echo c"))
    assert [(tmp_path / name).read_text() for name in ("m.out", "m.err", "stdout.log")] == ["a\n", "b\n", "c\n"]
    assert Job.find(tmp_path, ".bocli-mesh").spec == mesh.spec
    assert (mesh.record().code, Job.find(tmp_path).record().code) == (4, 0)


def test_the_record_has_the_signatures_of_the_watched_files(tmp_path):
    job = make_job(
        tmp_path / "job", "echo 1 > in.dat; echo 22 > ../out.dat; touch other", watched=["*.dat", "../*.dat"]
    )
    run_locally(job)
    inside, outside = job.folder / "in.dat", (tmp_path / "out.dat").resolve()
    expected = {"../in.dat": (inside.stat().st_mtime_ns, 2), str(outside): (outside.stat().st_mtime_ns, 3)}
    assert job.record().written == expected


@pytest.mark.parametrize(
    "limitation",
    [
        "del os.posix_spawn, os.posix_spawnp",
        "sys.modules['_ctypes'] = None",
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))",
    ],
)
def test_it_runs_and_times_out_on_a_limited_python(bench, prelude, limitation):
    prelude(limitation)
    job = make_job(bench.folder, "echo started; sleep 60", timeout=0.3)
    assert run_locally(job).phase is Phase.FINISHED
    assert (job.record().ending, (job.folder / "stdout.log").read_text()) == ("timeout", "started\n")
    assert bench.processes() == []


@pytest.mark.parametrize(
    ("fault", "error"),
    [("sys.modules['select'] = None", "import of select halted"), ("os.fork = None", "TypeError: 'NoneType'")],
)
def test_a_crash_shows_its_real_error(tmp_path, prelude, fault, error):
    prelude(fault)
    state = run_locally(make_job(tmp_path, "true"))
    assert state.phase is Phase.CUT_OFF and "its supervisor crashed" in state.detail and error in state.detail


@pytest.mark.slow
def test_a_study_runs_with_few_file_descriptors(bench):
    bench.configure(ledgered(), range(4), parallel=4)
    subprocess.run(["bash", "-c", 'ulimit -n 48; exec "$@"', "bash", *BOCLI, "run", bench.config], check=True)
    bench.assert_each_ran_once(4)


def test_a_supervisor_that_cannot_start_is_quoted(tmp_path, monkeypatch):
    monkeypatch.setattr(Job, "supervisor_command", lambda job: ["bash", "-c", "/absent/python"])
    assert "/absent/python: No such file" in run_locally(make_job(tmp_path, "true")).detail


def test_a_shell_that_cannot_start_says_why(tmp_path):
    job = make_job(tmp_path, "true", env={"HUGE": "x" * 5_000_000})
    run_locally(job)
    assert job.record().code == 126 and "Argument list too long" in (tmp_path / "stderr.log").read_text()


def test_the_jobs_own_path_need_not_hold_bash(tmp_path):
    run_locally(make_job(tmp_path, "echo $PATH", env={"PATH": "/absent"}))
    assert (tmp_path / "stdout.log").read_text() == "/absent\n"


@pytest.mark.parametrize(("script", "was_full"), [("touch scratch; sleep 1.5; rm scratch", True), ("sleep 0.2", False)])
def test_a_disk_that_was_full_for_a_while_is_recorded(tmp_path, prelude, script, was_full):
    prelude(
        "free = lambda: 0 if os.path.exists('../scratch') else 10**6\n"
        "os.statvfs = lambda path: os.statvfs_result((4096, 4096, 10**7, free(), free(), 0, 0, 0, 0, 255))"
    )
    job = make_job(tmp_path, script)
    run_locally(job)
    assert job.record().disk_full is was_full


@pytest.mark.parametrize("command", ["{}", "{} | tee log; true", "trap 'touch cleaned' EXIT; {}", "bash -c '{}; true'"])
@pytest.mark.parametrize("name", ["USR1", "USR2"])
def test_a_warning_signal_reaches_the_solver_and_kills_no_wrapper(bench, command, name):
    bench.write("solver", f"trap 'echo warned; exit' {name}; touch ready; while :; do sleep 0.05; done")
    job = make_job(bench.folder, "echo $$ > pid; " + command.format("bash solver"))
    executor, shell = start(job)
    shell.parent().send_signal(signal.Signals[f"SIG{name}"])
    final_state(executor, job)
    assert (job.record().code, (job.folder / "stdout.log").read_text()) == (0, "warned\n")


@pytest.mark.slow
def test_suspended_time_is_no_part_of_the_timeout(bench):
    job = make_job(bench.folder, WAITING, timeout=3)
    executor, shell = start(job)
    shell.parent().suspend()
    time.sleep(3.5)
    shell.parent().resume()
    time.sleep(0.2)
    bench.write("go", "")
    final_state(executor, job)
    assert job.record().ending == "exited" and job.record().seconds < 3

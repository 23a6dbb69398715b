"""Locks on file systems where one kind holds on one node only, or neither exists. Stubs stand in for those."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from bocli.storage import locks
from tests.bench import BOCLI, GATED
from tests.cluster import finishes_once


def is_refused(path, function):
    """Whether another process fails to take a lock of one kind."""
    script = f"import fcntl, sys; fcntl.{function}(open(sys.argv[1], 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    return (
        "BlockingIOError" in subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("function", ["flock", "lockf"])
def test_both_kinds_are_held_although_the_holder_opens_and_closes_the_file(tmp_path, function):
    path = tmp_path / "lock"
    with locks.locked(path):
        path.read_bytes()
        assert locks.is_locked(path) and is_refused(path, function)
    assert not locks.is_locked(path) and not is_refused(path, function)


@pytest.mark.slow
def test_where_flock_holds_on_one_node_only_another_node_sees_the_driver_and_its_trial(bench, monkeypatch):
    bench.configure(GATED, [1])
    driver = bench.spawn()
    bench.await_starts(1)
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    assert "already being run" in bench.call("run", code=1)
    driver.kill()
    driver.wait()
    control = bench.study / "trials/0001/.bocli"
    assert locks.is_locked(control / "supervisor.lock") and locks.is_locked(control / "solver.lock")
    other_node = "import fcntl, bocli.interface.cli; fcntl.flock = lambda *_: None; bocli.interface.cli.main()"
    finishes_once(bench, subprocess.Popen([BOCLI[0], "-c", other_node, "run", bench.config]))


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
@pytest.mark.parametrize("command", ["run", "status", "stop", "ask"])
def test_a_file_system_without_locks_gets_a_message_that_says_so(bench, monkeypatch, command, number):
    def unsupported(*_):
        raise OSError(number, os.strerror(number))

    bench.configure("echo 1", [1])
    bench.call("run")
    monkeypatch.setattr(fcntl, "flock", unsupported)
    output = bench.call(command, code=1)
    assert "needs a file system with file locks" in output and "Make room" not in output

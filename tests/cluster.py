"""A real one-node Slurm for the tests."""

import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psutil
import pytest

from tests import needs
from tests.bench import GATED, lives, until

SLURM_UP = ["bash", needs.ROOT / ".ci" / "slurm-up.sh"]


class Slurm:
    def __init__(self, folder):
        self.folder = folder

    def up(self):
        subprocess.run([*SLURM_UP, self.folder], check=True, stdout=subprocess.DEVNULL)

    @contextmanager
    def tended(self):
        """Do what an administrator would after a controller's crash.

        A node may drain itself some time later. And the controller may list a job as running that it never launched,
        until the node next reports its jobs, which `reconfigure` brings about.
        """
        done = threading.Event()

        def tend():
            for visit in count(1):
                if done.wait(3):
                    return
                self.up()
                if visit % 4 == 0:
                    self("scontrol", "reconfigure")

        thread = threading.Thread(target=tend)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    @contextmanager
    def forgetting(self):
        """End the block with a crash of the controller, which has saved nothing of what happened within it."""
        state, saved = self.folder / "state", self.folder / "state.saved"
        self._end_controller(signal.SIGTERM)
        shutil.copytree(state, saved)
        self.up()
        yield
        self._end_controller(signal.SIGKILL)
        shutil.rmtree(state)
        saved.rename(state)
        self.up()

    def _end_controller(self, number):
        controller = self.signal_controller(number)
        until(lambda: not lives(controller))

    def signal_controller(self, number):
        """Returns the controller's process."""
        controller = psutil.Process(int((self.folder / "slurmctld.pid").read_text()))
        controller.send_signal(number)
        return controller

    def queue(self, *options):
        """The words that squeue prints, once it gets an answer. A controller may drop a call while it is tended."""

        def answered():
            done = subprocess.run(["squeue", "--noheader", *options], capture_output=True, text=True)
            print(done.stderr, end="")
            return done.returncode == 0 and done

        return until(answered).stdout.split()

    def __call__(self, *command):
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def slurm(shared_slurm):
    """The Slurm for one test at a time, since some tests cancel every job or crash the controller."""
    with (shared_slurm.folder / "tests.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shared_slurm.up()
        yield shared_slurm


@pytest.fixture(scope="module")
def shared_slurm():
    """A one-node Slurm of the tests' own, on loopback: the one that .ci/run started, or a new one."""
    needs.programs("slurmctld", "slurmd", "munged", "sbatch")
    if os.geteuid():
        needs.absent("only root can start Slurm")
    given = os.environ.get("BOCLI_TEST_SLURM")
    cluster = Slurm(Path(given or tempfile.mkdtemp(prefix="slurm.", dir="/tmp")))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLURM_CONF", str(cluster.folder / "slurm.conf"))
            yield cluster
    finally:
        if not given:
            subprocess.run([*SLURM_UP, cluster.folder, "stop"], check=True)
            shutil.rmtree(cluster.folder)


def on_slurm(*options):
    return {"executor": {"type": "slurm", "options": list(options)}}


def wrapped(bench, program, script):
    """An environment in which `program` is the script, and `real` within it the real program."""
    bench.write(
        f"bin/{program}", f'#!/bin/bash\nreal() {{ {shutil.which(program)} "$@"; }}\ncd {bench.folder}\n{script}\n'
    ).chmod(0o755)
    return {**os.environ, "PATH": f"{bench.folder}/bin:{os.environ['PATH']}"}


def live_jobs(slurm):
    return slurm.queue("--format=%i")


def start_one(bench, command=GATED, env=None, **keys):
    bench.configure(command, [1], **on_slurm(), **keys)
    driver = bench.spawn(env=env)
    bench.await_starts(1)
    return driver


def finishes_once(bench, driver, count=1):
    bench.write("go", "")
    assert driver.wait(90) == 0, bench.log()
    bench.assert_each_ran_once(count)

"""A folder with a config in it, real drivers, and a solver that keeps its own ledger."""

import csv
import json
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import psutil
from click.testing import CliRunner

from bocli.interface.cli import group

BOCLI = [sys.executable, "-m", "bocli"]


def ledgered(work="true", result="echo {{x}}"):
    def entry(word):
        return f"echo {word} {{{{trial}}}} {{{{x}}}} $$ >> {{{{config_dir}}}}/ledger"

    return f"{entry('start')}; {work}; {entry('end')}; {result}"


# The solver waits until the test lets it go.
GATED = ledgered("until [ -e {{config_dir}}/go ]; do sleep 0.05; done")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return result


def lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Bench:
    def __init__(self, folder):
        self.folder, self.config, self.study = folder, folder / "config.yaml", folder / "config.study"
        self._drivers = []

    def configure(self, command, points=None, **keys):
        """With `points`, the study is those values of x, and needs no model."""
        listed = {"start": [{"x": x} for x in points], "budget": len(points), "search": {"noise": 0}} if points else {}
        config = {"parameters": {"x": {"min": 0, "max": 10}}, "command": command, "seed": 1, **listed, **keys}
        self.config.write_text(json.dumps(config))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def call(self, command, *arguments, code=0):
        """In this process; returns stdout and stderr together."""
        result = CliRunner().invoke(group, [command, str(self.config), *arguments], catch_exceptions=False)
        assert result.exit_code in (code if isinstance(code, tuple) else [code]), result.output
        return result.output

    def best(self):
        """The entries of `best --json`, which are none while no trial can be the answer."""
        return json.loads(
            CliRunner().invoke(group, ["best", str(self.config), "--json"], catch_exceptions=False).stdout
        )

    def status(self):
        return json.loads(self.call("status", "--json"))

    def spawn(self, *arguments, env=None, nohup=False):
        with (self.folder / "driver.log").open("ab") as log:
            command = [*BOCLI, "run", str(self.config), *arguments]
            hang_up = partial(signal.signal, signal.SIGHUP, signal.SIG_IGN if nohup else signal.SIG_DFL)
            driver = subprocess.Popen(
                command, stdout=log, stderr=log, env=env, start_new_session=True, preexec_fn=hang_up
            )
        self._drivers.append(driver)
        return driver

    def log(self):
        return (self.folder / "driver.log").read_text()

    def rows(self):
        with suppress(FileNotFoundError), (self.study / "trials.csv").open(newline="") as file:
            return list(csv.DictReader(file))
        return []

    def column(self, name):
        return [row[name] for row in self.rows()]

    def edit(self, old, new):
        text = (self.study / "trials.csv").read_text()
        assert old in text
        self.write("edited", text.replace(old, new)).replace(self.study / "trials.csv")

    def ledger(self, word=None):
        path = self.folder / "ledger"
        entries = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
        return [entry for entry in entries if word in (None, entry[0])]

    def await_file(self, name):
        until((self.folder / name).exists)

    def await_starts(self, count):
        until(lambda: len(self.ledger("start")) >= count)

    def assert_each_ran_once(self, count):
        """Started once, finished once and recorded once, at the point and with the value that the solver saw."""
        recorded = Counter((row["trial"], row["x"]) for row in self.rows())
        assert self.column("status") == ["done"] * count
        assert [float(each) for each in self.column("value")] == [float(each) for each in self.column("x")]
        for word in ("start", "end"):
            assert Counter((trial, x) for _, trial, x, _ in self.ledger(word)) == recorded

    def processes(self):
        """Those that work in this folder, which only this test's trials do."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if f"{process.cwd()}/".startswith(f"{self.folder}/"):
                    found.append(process)
        return found

    def supervisors(self):
        return [each for each in self.processes() if each.cwd().endswith(".bocli")]

    def close(self):
        for driver in self._drivers:
            driver.kill()
            driver.wait()
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()

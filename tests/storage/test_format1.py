"""format1/ is a study as the first release left it. Never change it: every later version must pass these on it."""

import fcntl
import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bocli.trial import Origin, Status, Trial
from tests.bench import BOCLI
from tests.commands import bocli, trials


@pytest.fixture(autouse=True)
def frozen(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def files():
    return {path: path.read_bytes() for path in Path("c.study").rglob("*") if path.is_file()}


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def test_every_kind_of_row_is_read():
    before, read = files(), trials()
    point = {"x": 2.5, "tol": 1e-6, "layers": 5, "gap": 1, "naca": "0012", "flap": True, "level": "-O2"}
    outputs = {"lift": 1.7984721441039566, "drag": 1 / 3, "chord": 1.2, "ratio": 5.39541643231187}
    started = datetime(2026, 12, 25, 19, 7, 9, 413000, UTC)
    assert read[0] == Trial(1, Status.DONE, point, outputs, Origin.START, started, 0.0155)
    assert {trial.status for trial in read} == {"pending", "asked", "running", "done", "failed"}
    assert {trial.origin for trial in read} == set(Origin) - {Origin.CHECK}
    assert (read[1].parameters["level"], read[7].note) == ("a, b; ü", "=1+1; burnt")
    assert [(each["trial"], each["confirmed"]) for each in json.loads(bocli("best", "--json"))] == [(4, True)]
    assert not any(trial.doubt for trial in read)
    assert files() == before


def test_it_resumes_with_its_seed_and_collects_the_trial_that_ran_on():
    before = files()
    bocli("run", "--budget", "9")
    after = files()
    assert [trial.status for trial in trials()[8:]] == ["asked", "done", "done", "done"]
    assert trials()[9].outputs["lift"] == 2.1974949866040543
    assert all(
        after[path] == data for path, data in before.items() if path.suffix != ".csv" and path.name != "study.json"
    )
    assert after[Path("c.study/trials.csv")].splitlines()[1].endswith(b",night shift")


def test_a_new_output_is_read_from_its_folders():
    edit("c.yaml", "outputs:\n", "outputs:\n  moment: {file: forces.txt, regex: 'moment (\\S+)'}\n")
    bocli("reread")
    assert trials()[0].outputs["moment"] == -0.625


def test_a_failure_that_its_note_shows_to_come_from_reading_is_undone():
    assert trials()[1].note.startswith("exit code")
    edit("c.yaml", "outputs:\n", "ok_exit_codes: [0, 3]\noutputs:\n")
    bocli("reread")
    assert "exit code" not in trials()[1].note


@pytest.mark.parametrize(
    ("path", "old", "new"), [("case/solve.sh", "lift", "lift "), ("c.yaml", "LC_ALL: C", "LC_ALL: POSIX")]
)
def test_an_edit_since_it_last_ran_is_seen(path, old, new):
    edit(path, old, new)
    assert "Best: trial 4 (unconfirmed)" in bocli("best")


def test_a_job_that_still_runs_is_waited_for():
    control = Path("c.study/trials/0010/.bocli")
    ended = (control / "exit.json").rename("exit.json")
    with (control / "supervisor.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        driver = subprocess.Popen([*BOCLI, "run", "c.yaml", "--budget", "7"], stderr=subprocess.PIPE, text=True)
        assert "Trial 10 was started by an earlier version of bocli" in driver.stderr.readline()
        ended.rename(control / "exit.json")
    driver.communicate(timeout=60)
    assert driver.returncode == 0 and trials()[9].outputs["lift"] == 2.1974949866040543


@pytest.mark.parametrize("call", ["run", "status", "best", "ask", "tell 9 --failed", "reread", "stop", "report"])
def test_a_later_format_is_refused_untouched(call):
    edit("c.study/study.json", '"format": 1', '"format": 4')
    before = files()
    assert "later version" in bocli(*call.split(), code=2)
    assert files() == before

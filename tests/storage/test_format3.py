"""format3/ is a study with two setups, shortcuts and checks. Never change it: later versions read it."""

import json
import shutil
from pathlib import Path

import pytest

from tests.commands import bocli, trials


@pytest.fixture(autouse=True)
def frozen(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format3"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def answer():
    return [(each["trial"], each["confirmed"]) for each in json.loads(bocli("best", "--json"))]


def test_each_row_has_its_setup_and_its_standing():
    read = trials()
    assert json.loads(Path("c.study/study.json").read_text())["format"] == 3
    assert [trial.status for trial in read] == ["done"] * 8 + ["pending"]
    assert [trial.setup for trial in read[:8]] == [1, 1, 1, 2, 2, 2, 2, 2]
    assert [trial.id for trial in read if trial.took] == [2, 4, 5]
    assert {trial.id: trial.doubt.repeated_by for trial in read if trial.doubt} == {1: 6, 2: 3, 3: None, 4: 7, 5: 8}
    assert answer() == [(8, True)] and "Setup:" not in bocli("status")


def test_its_earlier_setup_is_known_again():
    Path("c.yaml").write_text(Path("c.yaml").read_text().replace("offset: 2", "offset: 1"))
    assert answer() == [(1, True)]


def test_its_folders_are_read_as_they_were():
    assert "Read 8 again, and changed 0." in bocli("reread")


@pytest.mark.slow
def test_it_resumes_with_a_warm_start():
    bocli("run", "--budget", "5")
    assert "started from trial 8" in trials()[8].note and answer() == [(10, True)]

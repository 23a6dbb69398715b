"""Studies that later versions must read, and so never change.

format3/ has two setups, shortcuts and checks. format3-curves/ has a curve and a list, and no folders.
"""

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


def test_its_curves_give_the_misfit_of_other_measurements(monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format3-curves"), "curves"))
    assert [trial.outputs["misfit"] for trial in trials()] == pytest.approx([237, 2, 277])
    Path("m.csv").write_text("t,y\n2,6\n")
    assert [trial.outputs["misfit"] for trial in trials()] == pytest.approx([1605, 400, 5])


@pytest.mark.slow
def test_it_resumes_with_a_warm_start():
    bocli("run", "--budget", "5")
    assert "started from trial 8" in trials()[8].note and answer() == [(10, True)]

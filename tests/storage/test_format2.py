"""format2/ is a study with stages, cases, levels, watching and gradients. Never change it: later versions read it."""

import json
import shutil
from pathlib import Path

import pytest

from tests.commands import bocli, trials


@pytest.fixture(autouse=True)
def frozen(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format2"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def table():
    return Path("c.study/trials.csv").read_text()


def test_every_kind_of_row_is_read():
    before, read = table(), trials()
    assert json.loads(Path("c.study/study.json").read_text())["format"] == 2
    assert [trial.status for trial in read] == ["done", "rejected", "partial", "done", "done", "dropped", "pending"]
    assert read[0].parameters == {"u[0]": 0.5, "u[1]": 0.25, "flap": False, "angle": 0, "cells": 40}
    assert (read[0].outputs["drag[fast]"], read[0].outputs["settled[fast]"]) == (1.5, True)
    assert read[0].gradients["d(drag[fast])/d(u[1])"] == 2
    assert read[2].outputs["sd(drag[fast])"] == pytest.approx(0.005)
    assert [each["trial"] for each in json.loads(bocli("best", "--json"))] == [1]
    assert [" ".join(trial.shortcuts) for trial in read[:5]] == ["settled", "", "pruned warm", "settled", "warm"]
    assert all(trial.stands for trial in read) and "Setup:" not in bocli("status") and table() == before


def test_it_resumes_with_warm_starts_and_confirms_its_answer():
    before = trials()[:6]
    bocli("run", "--budget", "5")
    queued = trials()[6]
    assert (queued.status, queued.outputs["total"]) == ("done", pytest.approx(2.1))
    assert "started from trial" in queued.note and trials()[:6] == before
    assert [each["confirmed"] for each in json.loads(bocli("best", "--json"))] == [True]


def test_a_new_output_is_read_from_the_folder_of_each_case():
    config = Path("c.yaml")
    config.write_text(
        config.read_text().replace("outputs: {drag:", "outputs: {slope: {file: gradient.txt, regex: '^(\\d)'}, drag:")
    )
    bocli("reread")
    first = trials()[0].outputs
    assert (first["slope[slow]"], first["slope[fast]"], first["settled[fast]"]) == (1, 2, True)

"""Curves through the commands: run, stored, read again, told, imported, predicted and reported."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.calibrations import PARAMETERS, SD, TIMES, TRUTH, cooling, noise, save, solver
from tests.commands import bocli, configure, imported, trials

TENTHS = np.arange(51) / 10
MATCH = {"y": {"file": "m.csv", "column": "y", "over": "t", "sd": SD}}
STUDY = {"parameters": PARAMETERS, "objectives": {}, "outputs": {"y": {"column": "y", "over": "t"}}, "match": MATCH}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("m.csv", "t,y", TIMES, cooling(**TRUTH) + noise())


def run(budget=3, **keys):
    configure(**STUDY | {"command": solver(), "budget": budget} | keys)
    return bocli("run")


def rows():
    return list(csv.DictReader(io.StringIO(Path("c.study/trials.csv").read_text())))


def misfit(trial, times, measured, scale=1):
    simulated = np.interp(times, TENTHS, scale * cooling(**trial.parameters, t=TENTHS))
    return float(np.sum(((simulated - measured) / SD) ** 2))


@pytest.mark.slow
def test_a_study_ends_with_intervals_and_can_be_predicted_and_reported():
    printed = run(30, stop={"converged": True})
    assert "converged" in printed and "95% interval" in printed
    assert list(rows()[0])[:7] == ["trial", "status", "a", "k", "y", "misfit", "rms(y)"]
    (best,) = json.loads(bocli("best", "--json"))
    assert all(best["intervals"][name]["low"] < true < best["intervals"][name]["high"] for name, true in TRUTH.items())
    assert 0.5 < best["correlations"]["a"]["k"] < 0.9 and len(best["outputs"]["y"]) == len(TIMES)
    (predicted,) = csv.DictReader(io.StringIO(bocli("predict", "a=2.2", "k=0.6")))
    at, mean, low, high = (
        np.array([float(predicted[f"y[{i}]_{part}"]) for i in range(30)]) for part in ("at", "mean", "low", "high")
    )
    true = np.interp(TIMES, TENTHS, cooling(2.2, 0.6, TENTHS))
    assert at == pytest.approx(TIMES) and mean == pytest.approx(true, abs=0.02)
    assert np.mean((low <= true) & (true <= high)) > 0.5 and (high - low).max() < 0.2
    bocli("report")
    page = Path("c.study/report.html").read_text()
    assert all(f'id="{section}"' in page for section in ("intervals", "correlations", "fit"))
    assert "noisy" not in page


def test_new_measurements_need_no_run_and_no_trial_folder():
    run()
    shutil.rmtree("c.study/trials")
    times, measured = np.array([0.25, 4.9, 0.25]), np.array([1.0, 0.5, 1.1])
    save("m.csv", "t,y", times, measured)
    expected = [misfit(trial, times, measured) for trial in trials()]
    assert json.loads(bocli("best", "--json"))[0]["outputs"]["misfit"] == pytest.approx(min(expected))
    bocli("run")
    assert [float(row["misfit"]) for row in rows()] == pytest.approx(expected)


def test_measurements_beyond_the_stored_curves_are_never_extrapolated_and_lose_nothing():
    run()
    before, original = rows(), Path("m.csv").read_text()
    save("m.csv", "t,y", [1, 6], [1, 0])
    assert "y stops short: it runs from 0 to 5, and is needed from 1 to 6" in bocli("best", code=1)
    bocli("run")
    assert [row["misfit"] for row in rows()] == [""] * 3
    Path("m.csv").write_text(original)
    bocli("run")
    assert rows() == before


@pytest.mark.parametrize(
    ("command", "note"),
    [
        (solver(40), "y stops short: it runs from 0 to 4, and is needed from 0.1 to 5"),
        (solver() + "; echo 4.5 0.1", "y doubles back: it turns at 5"),
        (solver() + "; echo 5.1 nan", "y is not finite: in stdout, line 53"),
    ],
)
def test_a_bad_curve_fails_its_trial(command, note):
    configure(**STUDY, command=command, budget=1)
    assert note in bocli("check", "--run", code=1)


@pytest.mark.slow
def test_settling_never_cuts_off_a_curve():
    command = "echo t y; for t in $(seq 0 40); do echo $t $((t < 3 ? 3 - t : 0)); sleep 0.1; done"
    outputs = {"y": {"column": "y", "over": "t", "at": [0, 40]}, "last": {"column": "y"}}
    run(2, command=command, outputs=outputs, watch={"settle": {"last": 0.1}, "last": 3}, parallel=2)
    assert "ran in full, as settling had cut its files short" in trials()[0].note
    assert {each.status for each in trials()} == {"done"}


def test_check_shows_the_residuals():
    configure(**STUDY, command=solver(), start=[TRUTH])
    lines = bocli("check", "--run").splitlines()
    first = lines[lines.index("y at 30 measured points, of which these are 20:") + 2].split()
    measured, simulated = cooling(**TRUTH)[0] + noise()[0], cooling(**TRUTH)[0]
    assert list(map(float, first[:4])) == pytest.approx([0.1, measured, simulated, simulated - measured], rel=3e-3)


def test_reread_renews_a_curve_and_a_backup_keeps_the_old_one():
    run()
    configure(**STUDY | {"outputs": {"y": {"row": "2 * y", "over": "t"}}}, command=solver())
    old, measured = Path("c.study/trials.csv").read_text(), cooling(**TRUTH) + noise()
    bocli("reread")
    assert [each.outputs["misfit"] for each in trials()] == pytest.approx(
        [misfit(each, TIMES, measured, 2) for each in trials()]
    )
    assert all(Path("c.study", row["y"]).exists() for row in csv.DictReader(io.StringIO(old)))


def test_a_lost_curve_is_named_and_reread_brings_it_back():
    run()
    before = rows()
    Path("c.study", before[1]["y"]).write_bytes(b"\x93NUMPY")
    assert "misfit" not in trials()[1].outputs and trials()[1].outputs["y"] == before[1]["y"]
    bocli("reread")
    assert rows() == before and "misfit" in trials()[1].outputs


def test_an_output_can_become_a_curve_and_a_number_again():
    scalar = {"outputs": {"y": {"column": "y"}}, "match": {}, "objectives": {"y": "minimize"}}
    run(**scalar)
    before = [row["y"] for row in rows()]
    run()
    assert all("misfit" in each.outputs for each in trials()) and len(trials()) == 3
    run(**scalar)
    assert [row["y"] for row in rows()] == before


def test_a_spreadsheet_may_save_the_file():
    run()
    before, path = trials(), Path("c.study/trials.csv")
    lines = [
        [cell if "curves/" in cell or ":" in cell else cell.replace(".", ",") for cell in line.split(",")]
        for line in path.read_text().splitlines()
    ]
    path.write_text("\r\n".join(map(";".join, [lines[0], *lines[:0:-1]])))
    assert trials() == before


def test_stages_and_cases_give_their_curves_to_one_misfit():
    save("one.csv", "t,y", TIMES, cooling(**TRUTH))
    save("two.csv", "t,y", TIMES[:9], 2 * cooling(**TRUTH)[:9])
    stages = {
        "solve": {"command": solver(amplitude="{{a * load}}"), "outputs": STUDY["outputs"], "require": "max(y) <= 9"},
        "post": {"command": "echo peak = {{max(y)}}", "outputs": {"peak": {}}},
    }
    match, cases = {"y": MATCH["y"] | {"file": "{{case}}.csv"}}, {"one": {"load": 1}, "two": {"load": 2}}
    run(2, command=[], outputs={}, stages=stages, cases=cases, match=match, start=[{"a": 5, "k": 0.1}], parallel=2)
    done = [each for each in trials() if each.status == "done"]
    assert trials()[0].status == "rejected" and len(done) >= 2
    for trial in done:
        parts = misfit(trial, TIMES, cooling(**TRUTH)), misfit(trial, TIMES[:9], 2 * cooling(**TRUTH)[:9], 2)
        assert trial.outputs["misfit"] == pytest.approx(sum(parts))
        assert trial.outputs["peak[two]"] == pytest.approx(2 * cooling(**trial.parameters)[0])


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("echo MODE 1 {{a}}; echo MODE 2 {{k}}", {"regex": r"MODE \d (\S+)"}),
        ("""echo '{"f": [{{a}}, {{k}}]}'""", {"json": "f"}),
        ("""echo '{"f": [{{a}}, {{k}}], "t": [0, 1]}'""", {"json": "f", "over": "t", "at": [0, 1]}),
        ("echo {{a}} {{k}}", {}),
    ],
)
def test_a_list_of_values_reads_all_the_entries(command, output):
    run(1, command=command, outputs={"y": output}, match={"y": {"value": [1, 1], "sd": 1}}, start=[{"a": 3, "k": 2}])
    assert trials()[0].outputs["misfit"] == 5


def test_a_curve_is_told_or_imported_as_a_file_or_a_list():
    configure(**STUDY, start=[TRUTH, TRUTH])
    save("run.dat", "t,y", TENTHS, cooling(**TRUTH, t=TENTHS))
    bocli("ask", "-n", 2)
    assert "there is no file" in bocli("tell", 1, "y=lost.dat", code=2)
    bocli("tell", 1, "y=run.dat")
    bocli("tell", 2, "y=" + ",".join(map(str, np.interp(TIMES, TENTHS, cooling(**TRUTH, t=TENTHS)))))
    assert "old.csv:2" in imported("a,k,y\n2,0.71,lost.dat\n", code=2)
    imported("a,k,y,misfit\n2,0.71,run.dat,1\n")
    expected = misfit(trials()[0], TIMES, cooling(**TRUTH) + noise())
    assert [each.outputs["misfit"] for each in trials()] == pytest.approx([expected] * 3)
    Path("c.study").rename("other.study")
    for _ in range(2):
        bocli("import", "other.study/trials.csv")
    shutil.rmtree("other.study")
    assert [each.outputs["misfit"] for each in trials()] == pytest.approx([expected] * 3)


def test_curves_are_as_private_as_the_table():
    run(1)
    Path("c.study/trials.csv").chmod(0o600)
    run(2)
    assert [path.stat().st_mode & 0o077 for path in Path("c.study/curves").iterdir()] == [0, 0]

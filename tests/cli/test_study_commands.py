import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner
from openpyxl import Workbook

from bocli import InputError, Optimizer
from bocli.cli import group
from bocli.config.load import load_config
from bocli.study import Study
from tests import needs

X = {"parameters": {"x": {"min": 0, "max": 1}}, "objectives": {"f": "minimize"}, "seed": 1}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure()


def configure(**keys):
    Path("c.yaml").write_text(json.dumps(X | keys))


def bocli(command, *words, code=0):
    result = CliRunner().invoke(group, [command, "c.yaml", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


def imported(text, *words, code=0):
    Path("old.csv").write_text(text)
    return bocli("import", "old.csv", *words, code=code)


def trials():
    return list(Study(load_config("c.yaml")).read())


def test_python_and_the_shell_propose_the_same_points():
    configure(start=[{"x": 0.9}])
    optimizer = Optimizer(X | {"start": [{"x": 0.9}]})
    for _ in range(8):
        (asked,), trial = json.loads(bocli("ask", "--json")), optimizer.ask()
        assert (asked["trial"], asked["parameters"]) == (trial.id, trial.parameters)
        value = (trial.parameters["x"] - 0.3) ** 2
        bocli("tell", trial.id, f"f={value}")
        optimizer.tell(trial.id, {"f": value})
    assert (trials()[0].parameters, trials()[-1].origin) == ({"x": 0.9}, "model")
    assert json.loads(bocli("best", "--json"))[0]["parameters"] == optimizer.best()[0].parameters
    assert optimizer.predict({"x": 0.6})["f_mean"] == pytest.approx([0.09], abs=0.01)
    with pytest.raises(InputError, match="already done"):
        optimizer.tell(1, {"f": 1})


@pytest.mark.parametrize(
    ("words", "message"),
    [("1 ff=1 g=1", "Did you mean 'f'"), ("1 f=1", "value for g"), ("1 f=1,234 g=1", "could be"), ("7 --failed", "7")],
)
def test_a_slip_in_tell_records_nothing(words, message):
    configure(constraints=["g <= 1"])
    bocli("ask")
    assert message in bocli("tell", *words.split(), code=2)
    assert trials()[0].status == "asked"
    assert "failed (f is nan)" in bocli("tell", 1, "f=nan", "g=1")


def test_best_shows_the_nearest_miss_and_then_margins_and_bounds():
    configure(constraints=["g <= 1"], search={"noise": 0})
    imported("x,f,g\n0.2,1,5\n0.4,2,1.5\n")
    assert "nearest miss is trial 2" in bocli("best", code=1)
    imported("x,f,g\n1,3,0.75\n")
    assert {"  x = 1  (at its max)", "  g <= 1: margin 0.25"} <= set(bocli("best").splitlines())


def test_under_noise_best_goes_by_the_mean():
    imported("x,f\n" + "0.2,1\n0.2,1.4\n0.2,0.6\n0.8,3\n0.8,3.5\n0.8,2.5\n" * 3 + "0.8,0.1\n")
    said = bocli("best")
    assert "x = 0.2" in said and "model's mean" in said and "Best observed f: 0.1, in trial 19" in said


def test_import_keeps_replicates_and_failures_and_adds_nothing_twice():
    text = "X;cost;State\n0,5;1;done\n0,5;1;done\n0,1;;FAIL\n0,2;0;PRUNED\n3;-1;done\n"
    said = imported(text, "--map", "cost=f")
    assert "3 done, 1 failed" in said and "(PRUNED), at line 5" in said and "outside" in said
    assert "Imported 0 rows" in imported(text, "--map", "cost=f")
    assert [trial.id for trial in Optimizer("c.yaml").best()] == [1]


def test_a_bad_row_imports_nothing():
    assert "old.csv:3: f: '2 kg' is not a number" in imported("x,f\n0.1,1\n0.2,2 kg\n", code=2)
    assert trials() == []


def test_import_finds_the_table_in_a_workbook():
    workbook = Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Runs")
    for row in (["Campaign 2"], [], ["x", "f"], [0.125, 1.234], [0.5, "#DIV/0!"]):
        sheet.append(row)
    workbook.save("old.xlsx")
    bocli("import", "old.xlsx")
    assert [(trial.status, trial.outputs) for trial in trials()] == [("done", {"f": 1.234}), ("failed", {})]


@pytest.mark.parametrize(("count", "origin"), [(2, "design"), (50, "model")])
def test_enough_imported_rows_replace_the_design(count, origin):
    imported("x,f\n" + "".join(f"{n / count},{(n / count - 0.31) ** 2}\n" for n in range(count)))
    assert Optimizer("c.yaml").ask().origin == origin


@pytest.mark.parametrize(
    ("file", "names", "objective", "goal", "count", "best"),
    [
        ("pvlab_perovskite.csv", "CsPbI FAPbI MAPbI", "Instability index", "minimize", 139, 23707),
        ("pvlab_crossed_barrel.csv", "n theta r t", "toughness", "maximize", 1800, 51.54260273),
        ("dakota_cantilever.dat", "w t L p E X Y", "mass", "minimize", 70, 0.678927827),
        ("optuna_half_pruned.csv", "batch_size gamma", "reward", "maximize", 15, 155.631429),
        ("optuna_pruned_running.csv", "batch_size gamma", "value", "maximize", 4, 0),
        ("ax_cifar10.csv", "layer1 learning_rate", "total_accuracy", "maximize", 50, 82.21),
    ],
)
def test_other_tools_files(file, names, objective, goal, count, best):
    parameters = {name: {"min": 0, "max": 1e9} for name in names.split()}
    configure(parameters=parameters, objectives={objective: goal}, search={"noise": 0})
    bocli("import", needs.outside_data(file))
    assert (len(trials()), json.loads(bocli("best", "--json"))[0]["outputs"][objective]) == (count, best)


def process(command, *words):
    call = [sys.executable, "-m", "bocli", command, "c.yaml", *words]
    return subprocess.run(call, check=True, capture_output=True, text=True).stdout


def ask_and_tell(_):
    (asked,) = json.loads(process("ask", "--json"))
    process("tell", str(asked["trial"]), f"f={asked['parameters']['x']}")
    return asked["trial"]


@pytest.mark.slow
def test_twenty_processes_beside_a_live_run_lose_nothing():
    waiting = "until [ -e go ]; do sleep 0.1; done; echo f={{x}}"
    configure(command=waiting, timeout=300, budget=25, search={"design_size": 25}, seed=None)
    with ThreadPoolExecutor(21) as pool:
        running = pool.submit(process, "run")
        try:
            numbers = list(pool.map(ask_and_tell, range(20)))
        finally:
            Path("go").touch()
        running.result()
    assert len(set(numbers)) == 20
    assert len({trial.parameters["x"] for trial in trials()}) == 25
    assert all(trial.outputs["f"] == trial.parameters["x"] for trial in trials())


@pytest.mark.parametrize("path", sorted((needs.ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_small_config_runs(path):
    shutil.copy(path, "c.yaml")
    process("run", "--budget", "8")
    assert [trial.status for trial in trials()] == ["done"] * 8
    assert {"learn": "leave-one-out RMSE", "pareto": "Pareto front"}.get(path.stem, "Best: trial") in bocli("best")


def test_init_overwrites_nothing():
    assert CliRunner().invoke(group, ["init"]).exit_code == 0
    Path("config.yaml").write_text("mine")
    assert (CliRunner().invoke(group, ["init"]).exit_code, Path("config.yaml").read_text()) == (2, "mine")


def test_help_and_tell_load_no_numpy():
    bocli("ask")
    for words in (["--help"], ["tell", "c.yaml", "1", "f=1"]):
        call = [sys.executable, "-X", "importtime", "-m", "bocli", *words]
        assert "numpy" not in subprocess.run(call, check=True, capture_output=True, text=True).stderr


@pytest.mark.parametrize(("a", "note"), [(0, "has no value"), (9, "fail_if: a > 5")])
def test_a_told_result_fails_on_an_expression_and_keeps_its_outputs(a, note):
    trial = Optimizer(X | {"derived": {"f": "1 / a"}, "fail_if": ["a > 5"]}).add({"x": 0.5}, {"a": a})
    assert (trial.status, trial.outputs["a"]) == ("failed", a)
    assert note in trial.note

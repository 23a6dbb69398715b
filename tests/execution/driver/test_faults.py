"""No run is lost or repeated, by the solver's own ledger."""

import itertools
import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from tests import calibrations
from tests.bench import Bench, ledgered
from tests.execution.driver import dying
from tests.execution.jobs import change_supervisor
from tests.storm import UNEVEN, fault_count, strike, weather, weather_gradients, weather_stages

pytestmark = pytest.mark.slow

# Each write is a moment or two at which to strike. The stride is odd, so that it meets both kinds.
STRIDE = 1 if "BOCLI_TEST_FAULTS" in os.environ else 5


def start_afresh(bench):
    shutil.rmtree(bench.study)
    (bench.folder / "ledger").unlink()


def test_storm_on_a_workstation(bench):
    bench.configure(UNEVEN, budget=10_000, parallel=4, search={"design_size": 12}, objectives={"value": "learn"})
    bench.assert_each_ran_once(weather(bench, fault_count(8), longest=1.0))


def test_storm_with_stages_and_cases(bench):
    weather_stages(bench, fault_count(8), longest=1.0)


@contextmanager
def striker(bench, fault, command):
    """Yields a function that runs the command with the fault at a given moment, and returns its exit code."""
    words, pipe = [sys.executable, dying.__file__, fault, command, bench.config], subprocess.PIPE
    with (
        (bench.folder / "driver.log").open("w") as log,
        subprocess.Popen(words, text=True, stdin=pipe, stdout=pipe, stderr=log) as server,
    ):

        def strike_at(moment):
            print(moment, file=server.stdin, flush=True)
            return int(server.stdout.readline())

        yield strike_at


def strike_each_write(bench, fault, moments):
    """Yields the struck driver's exit code, once the next driver has been seen to lose and repeat nothing."""
    bench.write("case/input", "{{x}}")
    bench.write("case/mesh", "large")
    bench.configure(ledgered(result="cat input"), [2, 1], template="case", link=["mesh"], keep="best", parallel=2)
    with striker(bench, fault, "run") as strike_at:
        for moment in moments:
            code = strike_at(moment)
            bench.call("run")
            bench.assert_each_ran_once(2)
            assert [(bench.study / f"trials/000{number}/input").exists() for number in (1, 2)] == [False, True]
            start_afresh(bench)
            yield code


def test_a_driver_that_dies_before_or_after_any_write(bench):
    codes = list(itertools.takewhile(bool, strike_each_write(bench, "kill", itertools.count(1, STRIDE))))
    print(f"{len(codes)} moments")
    assert set(codes) == {-9} and len(codes) * STRIDE > 100


def test_a_driver_whose_disk_is_full_at_any_write(bench):
    """A few writes may fail with no harm, so the moments end with ten runs in a row that go through."""
    codes = []
    for code in strike_each_write(bench, "full", itertools.count(1, STRIDE)):
        codes.append(code)
        if codes[-10:] == [0] * 10:
            break
    print(f"{len(codes) - 10} moments")
    assert set(codes) == {0, 1} and (len(codes) - 10) * STRIDE > 100 and "Traceback" not in bench.log()


def test_a_reread_that_dies_before_or_after_any_write(bench):
    """One trial is to become done, one is to fail, and one has a corrected value that must stay."""
    command = ledgered(result="echo a = {{x}}; echo b = {{10 * x}}")
    bench.configure(command, [1, 2, 3], outputs={"value": {"regex": r"a = (\S+)"}}, fail_if="x == 1")
    bench.call("run")
    bench.edit("3,done,3,3,", "3,done,3,3.5,")
    bench.call("run")
    bench.configure(command, [1, 2, 3], outputs={"value": {"regex": r"b = (\S+)"}}, fail_if="x == 2")
    shutil.copytree(bench.study, before := bench.folder / "before")
    with striker(bench, "kill", "reread") as strike_at:
        for moment in itertools.count(1):
            code = strike_at(moment)
            bench.call("reread")
            assert bench.column("status") == ["done", "failed", "done"], moment
            assert bench.column("value") == ["10", "20", "3.5"], moment
            shutil.rmtree(bench.study)
            shutil.copytree(before, bench.study)
            if code == 0:
                break
    assert moment > 20 and len(bench.ledger("start")) == 3


def test_a_supervisor_that_dies_before_or_after_any_write(bench, monkeypatch):
    doomed = []

    def with_death(program):
        death = f"import runpy; runpy.run_path({dying.__file__!r})['die_at']({doomed.pop()}); " if doomed else ""
        return program.replace("supervisor.main()", f"{death}supervisor.main()")

    change_supervisor(monkeypatch, with_death)
    bench.configure(ledgered("sleep 0.05"), [1])
    for moment in itertools.count(1):
        doomed.append(moment)
        output = bench.call("run")
        assert (bench.column("status"), bench.column("value")) == (["done"], ["1"])
        shells = [shell for shell, _ in itertools.groupby(entry[3] for entry in bench.ledger())]
        assert len(shells) == len(set(shells)) <= 1 + ("cut off" in output)
        start_afresh(bench)
        if "cut off" not in output:
            break
    print(f"{moment - 1} moments")
    assert moment > 15


def test_a_killed_serial_study_ends_with_the_points_of_an_uninterrupted_one(bench, tmp_path_factory):
    calm, parameters = Bench(tmp_path_factory.mktemp("calm")), {name: {"min": 0, "max": 10} for name in "xy"}
    for each in (calm, bench):
        each.configure("sleep 0.1; echo {{(x - 3)**2 + sin(y)}}", parameters=parameters, budget=16)
    calm.call("run")
    chance = random.Random(1)
    codes = [strike(bench, chance, longest=0.4) for _ in range(6)]
    bench.call("run")
    assert all(codes[:4]) and "model" in bench.column("origin")
    assert [bench.column(name) for name in ("x", "y", "value")] == [calm.column(name) for name in ("x", "y", "value")]


def configure_curves(bench, work, **keys):
    times, measured = calibrations.TIMES, calibrations.cooling(**calibrations.TRUTH) + calibrations.noise()
    calibrations.save(bench.folder / "m.csv", "t,y", times, measured)
    bench.configure(
        ledgered(work, calibrations.solver(amplitude="{{x}}")),
        parameters={"x": calibrations.PARAMETERS["a"], "k": calibrations.PARAMETERS["k"]},
        outputs={"y": {"column": "y", "over": "t"}},
        match={"y": {"file": "m.csv", "column": "y", "over": "t", "sd": calibrations.SD}},
        **keys,
    )


def assert_each_curve_came_once(bench):
    rows = bench.rows()
    for word in ("start", "end"):
        assert sorted(entry[1:3] for entry in bench.ledger(word)) == sorted([row["trial"], row["x"]] for row in rows)
    for row in rows:
        times, values = np.load(bench.study / row["y"])
        assert values == pytest.approx(calibrations.cooling(float(row["x"]), float(row["k"]), times)) and row["misfit"]


def test_storm_with_curves(bench):
    configure_curves(bench, "sleep {{0.1 + x * 1000 % 1:.2f}}", budget=10_000, parallel=4, keep="best")
    assert weather(bench, fault_count(8), longest=1.0) == len(bench.rows())
    assert_each_curve_came_once(bench)


def test_a_driver_that_dies_at_any_write_loses_no_curve(bench):
    configure_curves(bench, "true", budget=1, start=[{"x": 2, "k": 1}], keep="best")
    with striker(bench, "kill", "run") as strike_at:
        for moment in itertools.count(1, STRIDE):
            code = strike_at(moment)
            bench.call("run")
            assert_each_curve_came_once(bench)
            start_afresh(bench)
            if code == 0:
                break
    assert moment > 40


def test_a_killed_calibration_ends_with_the_points_of_an_uninterrupted_one(bench, tmp_path_factory):
    calm = Bench(tmp_path_factory.mktemp("calm"))
    for each in (calm, bench):
        configure_curves(each, "sleep 0.15", budget=18)
    calm.call("run")
    chance = random.Random(1)
    codes = [strike(bench, chance, longest=0.4) for _ in range(6)]
    bench.call("run")
    assert all(codes[:4]) and bench.best()[0]["intervals"] == calm.best()[0]["intervals"]
    assert all(bench.column(name) == calm.column(name) for name in ("x", "k", "y", "misfit"))


EVERYTHING = """\
parameters:
  a: {min: 0, max: 1}
  b: {min: 0, max: 1}
  tolerance: {min: 1e-6, max: 1e-2, log: true}
  layers: {min: 1, max: 6, type: int}
  gap: {min: 0.5, max: 4, step: 0.25}
  scheme: {choices: [upwind, "linear; limited"]}
derived: {depth: layers * gap, ratio: lift / drag}
template: case/
command:
  - echo start {{trial}} {{a}} >> {{config_dir}}/ledger
  - sleep {{0.2 + 0.5 * a:.2f}}
  - echo end {{trial}} {{a}} >> {{config_dir}}/ledger
  - awk -v scheme={{scheme}} -f solver.awk
objectives: {lift: maximize, drag: minimize}
constraints: [a + b == 1, 1 <= depth <= 12, ratio >= 0.5, drag <= 3]
start: [{a: 0.9, b: 0.1, tolerance: 1e-4, layers: 2, gap: 1, scheme: upwind}]
budget: 26
parallel: 4
seed: 1
"""
NOISY_SOLVER = """\
BEGIN {
    srand({{trial}})
    if ({{a}} > 0.8) { print "Error: diverged"; exit 1 }
    print "lift =", {{a + 0.1 * depth}} + 0.02 * rand()
    print "drag =", {{0.3 + a * a + 0.02 * depth**2 + sqrt(tolerance)}} + 0.2 * (scheme == "upwind") + 0.02 * rand()
}
"""


def test_every_feature_in_one_study_with_kills_and_resumes(bench):
    bench.config.write_text(EVERYTHING)
    bench.write("case/solver.awk", NOISY_SOLVER)
    chance = random.Random(2)
    assert all(strike(bench, chance, longest=0.6) for _ in range(3))
    bench.call("run")

    rows = bench.rows()
    assert len(rows) == len({(row["a"], row["tolerance"], row["depth"], row["scheme"]) for row in rows}) == 26
    for word in ("start", "end"):
        assert sorted(entry[1:] for entry in bench.ledger(word)) == sorted([row["trial"], row["a"]] for row in rows)
    for row in rows:
        assert row["status"] == ("failed" if float(row["a"]) > 0.8 else "done")
        assert float(row["a"]) + float(row["b"]) == pytest.approx(1, rel=1e-9)
        assert 1 <= int(row["layers"]) * float(row["gap"]) <= 12 and float(row["gap"]) % 0.25 == 0
    assert 2 <= max(itertools.accumulate(1 if entry[0] == "start" else -1 for entry in bench.ledger())) <= 4
    front = json.loads(bench.call("best", "--json"))
    assert len(front) >= 3 and "model" in {rows[each["trial"] - 1]["origin"] for each in front}
    assert all(each["outputs"]["ratio"] >= 0.5 and each["outputs"]["drag"] <= 3 for each in front)


def test_storm_with_stages_and_cases_on_slurm(bench, slurm):
    weather_stages(bench, fault_count(4), longest=2.0, executor="slurm")


def test_storm_with_levels_and_gradients_on_slurm(bench, slurm):
    weather_gradients(bench, fault_count(4), longest=2.0, executor="slurm")


def test_each_stage_is_a_slurm_job_with_its_own_options(bench, slurm):
    report = "echo $SLURM_CPUS_PER_TASK"
    stages = {
        "mesh": {"command": report, "outputs": {"small": {"regex": r"(\d+)"}}},
        "solve": {"command": report, "outputs": {"value": {}}, "executor": {"options": ["--cpus-per-task=4"]}},
    }
    bench.configure(None, [1], stages=stages, executor={"type": "slurm", "options": ["--cpus-per-task=1"]})
    bench.call("run")
    assert (bench.column("small"), bench.column("value")) == (["1"], ["4"])

"""Seeded kills and hang-ups of real drivers. BOCLI_TEST_FAULTS sets how many."""

import math
import os
import random
import signal
import sys
import time

import pytest

from tests import staged
from tests.bench import ledgered, until

# Each trial takes its own time, so that kills meet every stage of several trials.
UNEVEN = ledgered("sleep {{0.1 + x * 1000 % 1:.2f}}")


def fault_count(short):
    return int(os.environ.get("BOCLI_TEST_FAULTS", short))


def strike(bench, chance, longest, env=None):
    """Start a driver, and end it at a random moment: a quarter of the time during its start, else at its work."""
    before, driver = bench.rows(), bench.spawn(env=env)
    if chance.random() < 0.75:
        until(lambda: driver.poll() is not None or len(bench.rows()) > len(before))
    time.sleep(chance.uniform(0, longest))
    if driver.poll() is None:
        os.killpg(driver.pid, chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGHUP, signal.SIGTERM]))
    code = driver.wait(60)
    assert code in (0, 129, 143) or code < 0, bench.log()
    return code


def weather(bench, faults, longest, between=lambda index: None):
    """The budget is never reached, so that every fault meets a working driver. Returns how many trials there are."""
    chance = random.Random(faults)
    for index in range(faults):
        assert strike(bench, chance, longest, between(index)) != 0
    count = len(bench.rows()) + 4
    assert bench.spawn("--budget", str(count)).wait(120) == 0, bench.log()
    print(f"{faults} faults: {len(bench.ledger('start'))} started, {len(bench.ledger('end'))} finished, {count} rows")
    return count


def weather_stages(bench, faults, longest, **keys):
    """The same storm on a study with stages and cases. Each stage of each case must start once and be recorded."""
    sleep = "sleep {{0.05 + x * re * 1000 % 1 / 3:.2f}}"
    staged.configure(bench, None, solve=sleep, budget=10_000, parallel=4, search={"design_size": 1000}, **keys)
    chance = random.Random(faults)
    for _ in range(faults):
        assert strike(bench, chance, longest) != 0
    assert bench.spawn("--budget", str(len(bench.rows()) + 2)).wait(140) == 0, bench.log()
    expected = []
    for row in bench.rows():
        is_rejected = float(row["x"]) < 1
        assert row["status"] == ("rejected" if is_rejected else "done")
        assert is_rejected or float(row["value"]) == pytest.approx(11 * float(row["x"]))
        expected += [f"{row['trial']} {name}" for name in (["mesh"] if is_rejected else staged.RUNS)]
    print(f"{faults} faults: {len(expected)} runs in {len(bench.rows())} trials")
    assert staged.starts(bench) == dict.fromkeys(expected, 1)


def weather_gradients(bench, faults, longest, **keys):
    """The same storm with two levels and an adjoint stage. The coarse level is off by a tilted plane."""
    value = "(x - 3) ** 2 + 2 * (y - x) ** 2 + tilt * (1 + x)"
    slopes = "{{2 * (x - 3) - 4 * (y - x) + tilt}} {{4 * (y - x)}}"
    solve = staged.logged("solve", "sleep {{0.05 + x * 1000 % 1 / 3:.2f}}", f"echo f = {{{{{value}}}}}")
    stages = {
        "solve": {"command": solve, "outputs": {"f": {}}},
        "adjoint": {"command": staged.logged("adjoint", f"echo {slopes} > g"), "gradients": {"f": {"file": "g"}}},
    }
    plane = {name: {"min": 0, "max": 8} for name in "xy"}
    bench.configure(
        None,
        parameters={**plane, "level": {"fidelity": [1, 2], "cost": [1, 4]}},
        derived={"tilt": "0.5 * (2 - level)"},
        stages=stages,
        objectives={"f": "minimize"},
        budget=10_000,
        parallel=3,
        **keys,
    )
    chance = random.Random(faults)
    for _ in range(faults):
        assert strike(bench, chance, longest) != 0
    spent = sum(int(level) ** 2 / 4 for level in bench.column("level"))
    assert bench.spawn("--budget", str(math.ceil(spent) + 2)).wait(140) == 0, bench.log()
    rows = bench.rows()
    print(f"{faults} faults: {len(rows)} trials, {bench.column('level').count('1')} coarse")
    for row in rows:
        x, y, tilt = float(row["x"]), float(row["y"]), 0.5 * (row["level"] == "1")
        expected = [(x - 3) ** 2 + 2 * (y - x) ** 2 + tilt * (1 + x), 2 * (x - 3) - 4 * (y - x) + tilt, 4 * (y - x)]
        assert row["status"] == "done"
        assert [float(row[name]) for name in ("f", "d(f)/d(x)", "d(f)/d(y)")] == pytest.approx(expected, abs=1e-8)
    assert staged.starts(bench) == {f"{row['trial']} {name}": 1 for row in rows for name in stages}
    (best,) = bench.best()
    assert set(bench.column("level")) == {"1", "2"} and best["parameters"]["level"] == 2 and best["confirmed"]


def weather_savings(bench, solver):
    """The same storm with stages, mesh levels, watching and warm starts. A run may have ended early or not."""
    bench.write("case/solver.py", solver)
    solve = staged.logged("solve", f"{sys.executable} -S solver.py {{{{x}}}} 60")
    stages = {"mesh": {"command": staged.logged("mesh")}, "solve": {"command": solve, "outputs": {"f": {}}}}
    bench.configure(
        None,
        parameters={"x": {"min": 0, "max": 8}, "level": {"fidelity": [1, 2], "cost": [1, 2]}},
        stages=stages,
        template="case",
        objectives={"f": "minimize"},
        watch={"settle": {"f": 1e-4}, "prune": True, "last": 5},
        warm_start={"copy": {"restart": "start"}},
        budget=10_000,
        parallel=4,
    )
    faults = fault_count(8)
    chance = random.Random(faults)
    for _ in range(faults):
        assert strike(bench, chance, longest=1.0) != 0
    assert bench.spawn("--budget", str(len(bench.rows()) + 1)).wait(140) == 0, bench.log()
    rows = bench.rows()
    print(f"{faults} faults: {len(rows)} trials, {bench.column('settled').count('true')} settled")
    for row in rows:
        error = float(row["sd(f)"]) * 2 if row["status"] == "partial" else 1e-3
        assert row["status"] in ("done", "partial") and abs(float(row["f"]) - float(row["x"])) <= error + 1e-9
    assert staged.starts(bench) == {f"{row['trial']} {name}": 1 for row in rows for name in stages}
    assert "true" in bench.column("settled") and any("started from" in note for note in bench.column("note"))

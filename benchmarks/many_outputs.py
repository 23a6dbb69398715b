"""The cost of studies with many outputs: python benchmarks/many_outputs.py [suggestions] [commands]

`suggestions` times eight in a row, after 150 trials of the truss with 24 parameters and 39 constraints. `commands`
times `ask`, `status` and `report` on 100 trials with 50 cases of 5 outputs, from the start of the process to its end.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bocli import Optimizer

sys.path.append(str(Path(__file__).parent / "race"))
import limits
import structures


def suggestions():
    (problem,) = (each for each in structures.PROBLEMS if each.name == "bridge-24")
    (optimizer, names), times = limits.optimizer_for(problem, seed=0), []
    for _ in range(158):
        began = time.process_time()
        trial = optimizer.ask()
        times.append(time.process_time() - began)
        outputs = np.concatenate(problem.model(np.array(list(trial.parameters.values()))))
        optimizer.tell(trial.id, dict(zip(names, outputs.tolist(), strict=True)))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"a suggestion: {np.mean(times[150:]):.2f} s on average, {max(times[150:]):.2f} s at most, {memory:.0f} MB")
    print(f"the whole study: {sum(times[:150]):.0f} s, and {max(times[:150]):.2f} s for its slowest suggestion")


def commands():
    config = {
        "parameters": {"u": {"size": 6, "min": 0, "max": 1}},
        "cases": {f"c{index}": {"a": index} for index in range(50)},
        "outputs": {name: {} for name in "opqrs"},
        "derived": {"total": "sum(o)"},
        "objectives": {"total": "minimize"},
        "constraints": [f"{name} <= 2" for name in "pqrs"],
        "seed": 1,
    }
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "config.yaml")).write_text(json.dumps(config))
        optimizer, rng = Optimizer(path), np.random.default_rng(0)
        centres, bends = (
            rng.uniform(0.2, 0.8, (5, 1, 6)) + 0.1 * rng.normal(size=(5, 50, 6)),
            rng.normal(size=(5, 50, 6)),
        )
        for u in rng.random((100, 6)):
            outputs = ((u - centres) ** 2).sum(axis=2) + 0.2 * np.sin(bends @ u)
            optimizer.add({"u": u}, dict(zip("opqrs", outputs, strict=True)))
        for command in ["status", "report", *["ask"] * 4]:
            began = time.monotonic()
            process = subprocess.Popen([sys.executable, "-m", "bocli", command, path], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            elapsed, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
            print(f"{command}: {elapsed:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["suggestions", "commands"]:
        {"suggestions": suggestions, "commands": commands}[name]()

"""Time, memory and size of `bocli predict`, `models` and `report`: python benchmarks/surrogate_speed.py

The study has random trials of a smooth function, with a constraint on a second output and a corner where it crashes,
so that each command works with three models; --plain has the objective alone. Each is a whole process, start-up and
fitting included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

BOCLI = [sys.executable, "-m", "bocli"]


def save_table(path, names, rows):
    np.savetxt(path, rows, fmt="%.12g", delimiter=",", header=",".join(names), comments="")


def make_study(folder, trials, parameters, points, plain):
    names, rng = [f"x{index}" for index in range(parameters)], np.random.default_rng(0)
    config = {
        "parameters": {name: {"min": 0, "max": 1} for name in names},
        "objectives": {"f": "minimize"},
        "constraints": [] if plain else ["g <= 1.5"],
        "seed": 1,
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    x = rng.random((trials, parameters))
    f = np.sin(4 * x) @ (1 / np.arange(1, parameters + 1)) + 3 * x[:, 0] * x[:, -1]
    rows = np.column_stack([x, f, x[:, 0] ** 2 + np.exp(x[:, 1]) / 2]).tolist()
    lines = [
        f"{k},{'failed' if min(row[:2]) > 0.75 and not plain else 'done'},{','.join(map(str, row))}"
        for k, row in enumerate(rows, 1)
    ]
    (folder / "config.study").mkdir()
    (folder / "config.study" / "trials.csv").write_text("\n".join([f"trial,status,{','.join(names)},f,g", *lines, ""]))
    save_table(folder / "points.csv", names, rng.random((points, parameters)))


def measure(folder, command, *words):
    """Prints a row of the table."""
    printed, started = folder / f"{command}.out", time.perf_counter()
    with printed.open("w") as stream:
        process = subprocess.Popen([*BOCLI, command, "config.yaml", *words], cwd=folder, stdout=stream)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"bocli {command} failed")
    elapsed, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    size = (folder / "config.study" / "report.html" if command == "report" else printed).stat().st_size
    print(f"| `{command}` | {elapsed:.1f} s | {cpu:.1f} s | {memory / 1e6:.0f} MB | {size / 1e6:.2f} MB |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--parameters", type=int, default=10)
    parser.add_argument("--points", type=int, default=100_000)
    parser.add_argument("--plain", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_study(folder, options.trials, options.parameters, options.points, options.plain)
        print("| Command | Elapsed | CPU | Peak memory | Output |\n|---|---|---|---|---|")
        measure(folder, "predict", "points.csv")
        measure(folder, "report")
        measure(folder, "models")


if __name__ == "__main__":
    main()

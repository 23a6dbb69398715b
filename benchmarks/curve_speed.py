"""The cost of a calibration: python benchmarks/curve_speed.py POINTS [--trials 200]

A spectrum of 20 parameters is matched at so many points, with the study on disk. The suggestions are timed throughout.
The last ones follow a finished fit, so the search is also timed where it is still descending: after as many random
trials. Then the commands are timed, from the start of the process to its end.
"""

import argparse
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

PARAMETERS, SD = 20, 0.01


def spectrum(u, x):
    """Ten peaks, each with a height and a place."""
    places = (np.arange(10) + 0.2 + 0.6 * u[10:]) / 10
    return (0.5 + u[:10]) @ (1 / (1 + ((x - places[:, None]) / 0.03) ** 2))


def new_study(folder, x, rng):
    measured = spectrum(rng.uniform(0.1, 0.9, PARAMETERS), x) + SD * rng.normal(size=len(x))
    np.savetxt(folder / "m.csv", np.c_[x, measured], delimiter=",", header="x,y", comments="")
    config = {
        "parameters": {"u": {"size": PARAMETERS, "min": 0, "max": 1}},
        "match": {"y": {"file": "m.csv", "column": "y", "over": "x", "sd": SD}},
        "seed": 1,
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


def suggestions(optimizer, x, count):
    """The CPU seconds of each."""
    times = []
    for _ in range(count):
        began = time.process_time()
        trial = optimizer.ask()
        times.append(time.process_time() - began)
        optimizer.tell(trial.id, {"y": spectrum(np.array(trial.parameters["u"]), x)})
    return times


def show(label, times):
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{label}: {np.mean(times):.2f} s on average, {max(times):.2f} s at most, {memory:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("points", type=int)
    parser.add_argument("--trials", type=int, default=200)
    args = parser.parse_args()
    x, rng = np.linspace(0, 1, args.points), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        times = suggestions(Optimizer(searched := new_study(Path(first), x, rng)), x, args.trials + 10)
        show("the whole search", times)
        show("its last ten", times[-10:])
        optimizer = Optimizer(new_study(Path(second), x, rng))
        for u in rng.random((args.trials, PARAMETERS)):
            optimizer.add({"u": u}, {"y": spectrum(u, x)})
        show("ten after random trials", suggestions(optimizer, x, 10))
        for command in ("ask", "best", "report"):
            process = subprocess.Popen([sys.executable, "-m", "bocli", command, searched], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            print(f"{command}: {usage.ru_utime + usage.ru_stime:.1f} s")


if __name__ == "__main__":
    main()

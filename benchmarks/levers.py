"""What mesh levels, warm starts and watching each earn on the real SU2 and OpenFOAM examples.

    python benchmarks/levers.py su2 --seeds 5 --variants plain all
    python benchmarks/levers.py sduct --seeds 3 --variants all

SU2 runs until the drag is 0.0006, and the S-duct for its 30 trials. Each seed runs every variant in turn. A row gives
the runs' CPU seconds, their wall seconds, which depend on the machine's load, the finest mesh's iterations, and the
work: cells times iterations at all levels, checks included, in iterations of the finest mesh.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from bocli.config.document import Document
from bocli.config.load import load_config
from bocli.study.study import Study

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
LEVERS = {
    "plain": (),
    "levels": ("levels",),
    "warm": ("warm_start",),
    "watch": ("watch",),
    "warm+watch": ("warm_start", "watch"),
    "all": ("levels", "warm_start", "watch"),
}
TARGET_DRAG = 0.0006
# A driver that prints, as it exits, the CPU time of the processes that it has started.
DRIVER = "import atexit, os; atexit.register(lambda: print(sum(os.times()[2:4]))); import bocli.__main__"


def su2(levers):
    config = Document.read(EXAMPLES / "su2/fast.yaml").root.plain()
    flow = config["stages"]["flow"]
    if "levels" not in levers:
        del config["parameters"]["level"]
        config["derived"]["level"] = 3
    if "warm_start" not in levers:
        del flow["warm_start"], flow["command"][1]
    if "watch" not in levers:
        del flow["watch"]
        flow["fail_if"] = "residual > -8"
    return config | {"budget": 100, "stop": {"target": TARGET_DRAG}}


def sduct(levers):
    config = Document.read(EXAMPLES / "sduct/config.yaml").root.plain()
    if "warm_start" not in levers:
        del config["warm_start"]
    if "watch" not in levers:
        del config["watch"]
        config["fail_if"] = "iterations >= 1000"
    return config


def run(case, config, folder, seed):
    """The finished study, and its runs' CPU seconds."""
    shutil.copytree(EXAMPLES / case / "template", folder / "template")
    (folder / "config.yaml").write_text(json.dumps(config | {"seed": seed}))
    command = [sys.executable, "-c", DRIVER, "run", folder / "config.yaml"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return Study(load_config(folder / "config.yaml")), float(printed.split()[-1])


def share_of_cells(trial):
    """Of the finest mesh. Each of SU2's three levels has four times the cells of the one below."""
    return 4.0 ** (trial.parameters.get("level", 3) - 3)


def measure(case, variant, seed, budget, folder):
    """`cold` is the best design's objective when it is run again, from cold and to convergence.

    `after_30` is the best objective of the first 30 trials.
    """
    build = {"su2": su2, "sduct": sduct}[case]
    study, cpu = run(case, build(LEVERS[variant]) | ({"budget": budget} if budget else {}), folder / "study", seed)
    trials, problem = list(study.read()), study.config.problem
    (best,), objective = study.best(), problem.objectives[0].name
    point = {name: value for name, value in best.parameters.items() if name != "level"}
    (again,) = run(case, build(()) | {"start": [point], "budget": 1}, folder / "cold", seed)[0].read()
    fine = [trial for trial in trials if not problem.is_coarse(trial.parameters)]
    return {
        "trials": len(trials),
        "cpu": cpu,
        "wall": sum(trial.seconds or 0 for trial in trials),
        "iterations": sum(trial.outputs.get("iterations", 0) for trial in fine),
        "work": sum(trial.outputs.get("iterations", 0) * share_of_cells(trial) for trial in trials),
        "after_30": problem.best(trials[:30])[0].outputs[objective],
        "best": best.outputs[objective],
        "cold": again.outputs.get(objective, float("nan")),
        "cold_feasible": study.config.problem.without_levels.is_feasible(again),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=["su2", "sduct"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--variants", nargs="+", choices=LEVERS, default=["plain", "all"])
    parser.add_argument("--budget", type=int, help="a smaller budget, to compare the cost of the first runs")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the studies")
    arguments = parser.parse_args()
    rows = {variant: [] for variant in arguments.variants}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            for variant in arguments.variants:
                folder = (arguments.keep or Path(scratch)) / f"{arguments.case}-{variant}-{seed}"
                rows[variant].append(measure(arguments.case, variant, seed, arguments.budget, folder))
                print(variant, seed, rows[variant][-1], flush=True)
    for variant, results in rows.items():
        print("median of", variant, {key: median(row[key] for row in results) for key in results[0]})


if __name__ == "__main__":
    main()

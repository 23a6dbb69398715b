"""The default engine with one thing changed: python variants.py RESULTS VARIANT... [--seeds N] [--only KIND...]

A variant is a part left out of the strategy, or a setting of the config. Runs that RESULTS already holds are
skipped. The table compares each variant with the default on the same seeds, as score.py does.
"""

import argparse
import json
import runpy
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from entrants import bocli_config
from run import race
from score import evaluations_ratio, load

from bocli.config.load import load_config
from bocli.engine.search import global_move, policy
from bocli.study.study import Study

HERE = Path(__file__).parent
MOVES = global_move.GlobalMoves
PARTS = {
    "no-local-move": patch.object(policy, "LOCAL", policy.NEUTRAL),
    "no-trend-move": patch.object(policy, "TREND", policy.NEUTRAL),
    "no-stall-escape": patch.object(MOVES, "_has_stalled", return_value=False),
    "no-plateau-avoidance": patch.object(policy, "PLATEAU_RADIUS", 0),
    "no-boundary-penalty": patch.object(MOVES, "_boundary_weight", return_value=0),
}
SETTINGS = {
    "default": {},
    "textbook": {"kernel": "matern52"},
    **{method: {"inference": method} for method in ("ml", "metropolis", "slice")},
    **{kind: {"acquisition": kind} for kind in ("ucb", "pi", "thompson")},
}


def variant(name, problem, seed, evaluate):
    """An entrant, once `name` is bound."""
    study = Study(load_config(bocli_config(problem, seed, SETTINGS.get(name))))
    with PARTS.get(name, nullcontext()):
        for _ in range(problem.budget):
            trial = study.ask()
            outputs = evaluate(trial.parameters)
            study.tell(trial.id, outputs and {key: float(value) for key, value in outputs.items()})


def print_table(runs, names):
    with tempfile.NamedTemporaryFile("w") as chosen:
        chosen.write("".join(json.dumps(run) + "\n" for run in runs))
        chosen.flush()
        curves, seconds = load([Path(chosen.name), *HERE.glob("peers/random*.jsonl")])
    rows = [problem for problem in curves if "default" in curves[problem]]
    print("| Variant | Evaluations | Regret | CPU time | Hurts most |\n|---|---|---|---|---|")
    for name in names:
        ratios = [
            (evaluations_ratio(ours, usual), ours[-1] / usual[-1], seconds[row][name] / seconds[row]["default"])
            for row in rows
            for ours, usual in [(curves[row][name], curves[row]["default"])]
        ]
        means, worst = np.exp(np.log(ratios).mean(axis=0)), int(np.argmax(ratios, axis=0)[1])
        print(f"| {name} | {' | '.join(f'{mean:.2f}' for mean in means)} | {rows[worst]}, {ratios[worst][1]:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("variants", nargs="+", choices=[*PARTS, *SETTINGS])
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--only", nargs="*", default=["plain", "noisy"], help="names or kinds of problems")
    parser.add_argument("--suite", default=HERE / "problems.py")
    args = parser.parse_args()
    problems = {p.name: p for p in runpy.run_path(args.suite)["PROBLEMS"] if {p.name, p.kind} & set(args.only)}
    args.results.touch()
    runs = {(r["entrant"], r["problem"], r["seed"]): r for r in map(json.loads, args.results.read_text().splitlines())}
    wanted = [(name, p, seed) for name in ["default", *args.variants] for seed in range(args.seeds) for p in problems]
    for name, problem, seed in wanted:
        if (name, problem, seed) not in runs:
            run = {"entrant": name, "problem": problem, "seed": seed}
            run |= race(partial(variant, name), problems[problem], seed)
            runs[name, problem, seed] = run
            with args.results.open("a") as file:
                print(json.dumps(run, separators=(",", ":")), file=file)
    print_table([runs[key] for key in wanted], args.variants)


if __name__ == "__main__":
    main()

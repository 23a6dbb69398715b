"""Does the verdict on more runs agree with what 20 further runs gain? python benchmarks/advice.py studies.jsonl

Each of the race's problems is run 20 trials past its budget, and recorded in the file; a study that is there already is
not run again. The verdict is then taken at a half, three quarters and all of the budget. Further runs paid if, without
the noise, they gained more than the least gain that the verdict names: for a front that is 1% of its hypervolume, and
with nothing feasible it is a feasible design. Perhaps counts as Yes, and "Too early to tell" is left out.
"""

import argparse
import json
import os
import runpy
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np

from bocli.config.load import load_config
from bocli.engine.analysis.advice import FURTHER, WORTHWHILE, Forecast, Recommendation, advise, least_gain
from bocli.engine.analysis.findings import Findings
from bocli.study.study import Study
from bocli.trial import History, Origin, Status, Trial

RACE = Path(__file__).with_name("race")
CHECKS = (0.5, 0.75, 1.0)

bocli_config = runpy.run_path(RACE / "entrants.py")["bocli_config"]


def config_of(problem, seed):
    return load_config(bocli_config(problem, seed) | {"budget": problem.budget + FURTHER})


def record(problem, seed):
    """Each trial's point and origin, its true outputs, and those that the optimizer was told."""
    study, noise, trials = Study(config_of(problem, seed)), np.random.default_rng([seed, 1]), []
    for _ in range(problem.budget + FURTHER):
        trial = study.ask()
        true = problem.function(dict(trial.parameters))
        told = true | {"f": true["f"] + problem.noise * noise.normal()} if true and problem.noise else true
        study.tell(trial.id, told)
        trials.append({"point": dict(trial.parameters), "origin": trial.origin, "true": true, "told": told})
    return {"problem": problem.name, "seed": seed, "trials": trials}


def findings_of(problem, study, count, outputs):
    """The findings after `count` trials, from their `told` or their `true` outputs."""
    config = config_of(problem, study["seed"])
    if outputs == "true":
        config = replace(config, search=replace(config.search, noise=0.0))
    trials = (
        Trial(number, Status.DONE if row["true"] else Status.FAILED, row["point"], row[outputs] or {}, origin)
        for number, row in enumerate(study["trials"][:count], start=1)
        for origin in [Origin(row["origin"])]
    )
    return Findings(config, History(trials), study["seed"])


def further_runs_paid(known, truth, count):
    if not known.front:
        return bool(truth.front)
    if len(known.problem.optimized) > 1:
        return bool(truth.hypervolume.at(count) < (1 - WORTHWHILE) * truth.hypervolume.values[-1])
    (objective,) = known.problem.optimized
    return bool(real_gain(truth, count) > least_gain(known, objective)[0])


def real_gain(truth, count):
    curve = truth.progress(truth.problem.optimized[0])
    return curve.at(count) - curve.values[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--record-only", action="store_true")
    options = parser.parse_args()
    options.studies.touch()
    lines = options.studies.read_text().splitlines()
    studies = {(study["problem"], study["seed"]): study for study in map(json.loads, lines)}
    counts, ratios = Counter(), []
    for seed in options.seeds:
        for problem in runpy.run_path(RACE / "problems.py")["PROBLEMS"]:
            if (study := studies.get((problem.name, seed))) is None:
                study = record(problem, seed)
                with options.studies.open("a") as file:
                    print(json.dumps(study), file=file)
            for count in () if options.record_only else (round(share * problem.budget) for share in CHECKS):
                known = findings_of(problem, study, count, "told")
                truth = findings_of(problem, study, count + FURTHER, "true")
                paid = further_runs_paid(known, truth, count)
                counts[verdict := advise(known).recommendation, paid] += 1
                if verdict is Recommendation.YES and known.front and len(problem.objectives) == 1:
                    ratios.append(real_gain(truth, count) / Forecast.of(known, known.problem.optimized[0]).expected)
                print(problem.name, seed, count, verdict, "paid" if paid else "did not pay", sep="\t", file=sys.stderr)
    if counts:
        print_table(counts)
    if ratios:
        low, middle, high = np.quantile(ratios, [0.25, 0.5, 0.75])
        print(
            f"Real gain over forecast, in {len(ratios)} cases: median {middle:.2f}, quartiles {low:.2f} and {high:.2f}."
        )


def print_table(counts):
    print("| Verdict | Further runs paid | They did not |\n|---|---|---|")
    for verdict in Recommendation:
        if counts[verdict, True] or counts[verdict, False]:
            print(f"| {verdict} | {counts[verdict, True]} | {counts[verdict, False]} |")
    judged = {key: count for key, count in counts.items() if key[0] is not Recommendation.EARLY}
    hopeful = (Recommendation.YES, Recommendation.PERHAPS)
    agreed = sum(count for (verdict, paid), count in judged.items() if (verdict in hopeful) == paid)
    print(f"\nThe verdict agrees in {agreed} of {sum(judged.values())} cases ({agreed / sum(judged.values()):.0%}).")


if __name__ == "__main__":
    main()

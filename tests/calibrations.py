"""A cooling curve with known constants, its measurements, and studies that match them."""

from pathlib import Path

import numpy as np

from bocli.config.load import load_config
from bocli.study.study import Study

TIMES = np.linspace(0.1, 5, 30)
TRUTH = {"a": 2.0, "k": 0.7}
PARAMETERS = {"a": {"min": 0.5, "max": 5}, "k": {"min": 0.1, "max": 3, "log": True}}
SD = 0.02
AWK = (
    """awk 'BEGIN {print "t y"; for (i = 0; i <= %s; i++) printf "%%g %%.12g\\n", i / 10, %s * exp(-{{k}} * i / 10)}'"""
)


def cooling(a, k, t=TIMES):
    return a * np.exp(-k * t)


def noise(seed=0, size=TIMES.size):
    return SD * np.random.default_rng(seed).normal(size=size)


def solver(steps=50, amplitude="{{a}}"):
    """A command that prints the curve at each tenth, from 0 on."""
    return AWK % (steps, amplitude)


def save(path, header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    Path(path).write_text("\n".join([header, *rows]) + "\n")


def study_of(measured, sd=SD, **keys):
    match = {"y": {"value": measured, "sd": sd}}
    return Study(load_config({"parameters": PARAMETERS, "match": match, "seed": 1} | keys))


def calibrate(study, model, runs, workers=1):
    """Runs a study on `model(**parameters)`, which gives y, or the results by name, or None for a crash."""
    for _ in range(runs // workers):
        for trial in [study.ask() for _ in range(workers)]:
            result = model(**trial.parameters)
            study.tell(trial.id, {"y": result} if isinstance(result, np.ndarray) else result)
    return study.standing().best, study.uncertainty(study.standing())

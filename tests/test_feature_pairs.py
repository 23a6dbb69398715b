"""No feature switches another off: with any two of them, the search differs from that with either alone."""

import itertools
import math
from functools import cache

import numpy as np
import pytest

from bocli import Optimizer

UNIT = {"min": 0, "max": 1}
EARLIER = [{"x": x, "y": y} for x, y in np.random.default_rng(3).random((9, 2)).round(2).tolist()]
METHODS = {"kernel": "matern32", "acquisition": "ucb", "inference": "ml"}
FEATURES = [*METHODS, "noise", "error bars", "known limit", "learnt limit", "crashes", "steps", "front", "learn"]
FEATURES += ["workers", "gradients", "cases", "levels"]
SECOND_OBJECTIVES = [("front", "g", "minimize"), ("learn", "h", "learn")]
LIMITS = [("known limit", "x - y <= 0.3"), ("learnt limit", "load <= 0.4")]
CENTRES = [("a", 0.6), ("b", 0.9)]


def config_with(features):
    config = {"parameters": {"x": UNIT, "y": UNIT}, "objectives": {"f": "minimize"}, "seed": 1}
    config["objectives"] |= {name: goal for key, name, goal in SECOND_OBJECTIVES if key in features}
    config["constraints"] = [text for key, text in LIMITS if key in features]
    config["outputs"] = {name: {} for name in ("cd" if "cases" in features else "f", "g", "h", "load", "bar")}
    config["search"] = {key: value for key, value in METHODS.items() if key in features}
    if features & {"noise", "error bars"}:
        config["search"]["noise"] = {"cd" if "cases" in features else "f": "bar" if "error bars" in features else 0.1}
    if "steps" in features:
        config["parameters"]["y"] = UNIT | {"step": 0.01}
    if "levels" in features:
        config["parameters"]["mesh"] = {"fidelity": ["coarse", "fine"], "cost": [1, 8]}
    if "cases" in features:
        config["cases"] = {name: {"at": at} for name, at in CENTRES}
        config["derived"] = {"f": "max(cd)", "g2": "mean(g)", "h2": "mean(h)"}
        config["objectives"] = {name + "2" * (name != "f"): goal for name, goal in config["objectives"].items()}
    return config


def solve(point, features, bar=0.0):
    """The outputs. Without the feature `cases`, the worst case is told as a bare score."""
    x, y, bias = point["x"], point["y"], 0.1 * (point.get("mesh") == "coarse")
    cases = {name: math.hypot(1, 3 * (x - at)) + math.cosh(2 * y - 0.6) + bias * y for name, at in CENTRES}
    others = {"g": math.sin(2 * x + y), "h": math.sin(5 * x * y), "load": x * x, "bar": bar}
    if "cases" not in features:
        return others | {"f": max(cases.values())}
    return {f"{name}[{case}]": value for case, cd in cases.items() for name, value in (others | {"cd": cd}).items()}


def results(point, features, number):
    """The arguments that tell a result. Every other one has an error bar, and with `noise` so have the rest."""
    outputs = solve(point, features, bar=0.2 if number % 2 else 0.1 * ("noise" in features))
    moved = {name: solve(point | {name: point[name] + 1e-7}, features) for name in "xy"}
    gradients = {
        output: {name: (each[output] - value) / 1e-7 for name, each in moved.items()}
        for output, value in outputs.items()
        if not output.startswith("bar")
    }
    return {"outputs": outputs, "gradients": gradients if "gradients" in features else None}


@cache
def proposals(features):
    """The next four designs, after the same earlier ones."""
    optimizer, trials = Optimizer(config_with(features)), []
    meshes = [{"mesh": "coarse"}, {"mesh": "fine"}] if "levels" in features else [{}]
    for number, (design, mesh) in enumerate(itertools.product(EARLIER, meshes)):
        if mesh.get("mesh") != "fine" or number < 4:
            optimizer.add(design | mesh, **results(design | mesh, features, number // len(meshes)))
    for x in (0.6, 0.7, 0.8) if "crashes" in features else ():
        optimizer.add({"x": x, "y": 0.32} | meshes[0], None)
    for number in range(4):
        trials.append(trial := optimizer.ask())
        if "workers" not in features:
            optimizer.tell(trial.id, **results(trial.parameters, features, number))
    return np.array([[trial.parameters["x"], trial.parameters["y"]] for trial in trials])


@pytest.mark.slow
@pytest.mark.parametrize("pair", list(itertools.combinations(FEATURES, 2)), ids=" and ".join)
def test_both_features_act(pair):
    both = proposals(frozenset(pair))
    for alone, other in (pair, pair[::-1]):
        assert np.abs(both - proposals(frozenset([alone]))).max() > 1e-4, f"{other} has no effect"

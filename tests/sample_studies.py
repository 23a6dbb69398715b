"""Studies of every kind, on cheap functions, for the tests of the surrogate's commands and report."""

import math
from dataclasses import dataclass, field

import numpy as np
import yaml

from bocli.config.load import load_config
from bocli.engine.analysis.findings import Findings
from bocli.engine.search.strategy import Strategy
from bocli.engine.space.region import Region, space_of
from bocli.engine.surrogate.observe import observe
from bocli.engine.surrogate.surrogate import Surrogate
from bocli.study.study import Study
from bocli.trial import History, Origin, Status, Trial

SEED = 1


def box(count, low=0, high=1):
    return {f"x{index}": {"min": low, "max": high} for index in range(1, count + 1)}


@dataclass(frozen=True)
class Sample:
    """`solver` takes the parameters, and gives the outputs or the reason for a failure."""

    settings: dict
    solver: object
    trials: int
    extra: list = field(default_factory=list)

    @property
    def _mapping(self):
        return {"objectives": {"f": "minimize"}, "seed": SEED, **self.settings}

    @property
    def config(self):
        return load_config(self._mapping)

    def history(self, searched=False, trials=None):
        """Random points, which are quick, or those that the search proposes."""
        config, history, count = self.config, History(), self.trials if trials is None else trials
        problem, space = config.problem, space_of(config.problem)
        strategy = Strategy.of(problem, config.search, SEED)
        random = Region(problem, space).sample(count + 1, np.random.default_rng(SEED))
        for number in range(1, count + 1):
            if number <= len(config.start):
                point, origin = config.start[number - 1], Origin.START
            elif searched:
                proposal = strategy.propose(observe(problem, history), number)
                point, origin = proposal.parameters, Origin.MODEL if proposal.from_model else Origin.DESIGN
            else:
                point, origin = space.decode(random[number]), Origin.DESIGN
            history.put(self._trial(problem, number, point, origin))
        for trial in self.extra:
            history.put(trial)
        return history

    def _trial(self, problem, number, point, origin):
        result = self.solver(point)
        if isinstance(result, str):
            return Trial(number, Status.FAILED, point, origin=origin, seconds=3.0, note=result)
        outputs = problem.outputs_of(point, result, None)
        return Trial(number, Status.DONE, point, outputs, origin, seconds=60.0 + number)

    def save(self, folder, **how):
        """As a study on disk. Gives its config's path."""
        path = folder / "config.yaml"
        path.write_text(yaml.safe_dump(self._mapping, sort_keys=False))
        with Study(load_config(path)).editing() as history:
            for trial in self.history(**how):
                history.put(trial)
        return path

    def surrogate(self, **how):
        return Surrogate.of(observe(self.config.problem, self.history(**how)), self.config.search, SEED)

    def findings(self, **how):
        return Findings(self.config, self.history(**how), SEED)


def branin(x, y):
    return (
        (y - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6) ** 2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10
    )


def _wing(p):
    if p["angle"] > 8 + p["layers"] / 10:
        return f"exit code 1: diverged at iteration {int(p['angle'] * 37)}"
    if p["tol"] > 4e-4:
        return "timeout after 7200 s"
    lift = 0.2 + 0.11 * p["angle"] - 0.02 * (p["gap"] - 2) ** 2
    scheme = {"upwind": 0.004, "linear": 0.0, "limited linear": 0.0015}[p["scheme"]]
    mesh = 0.0002 * (math.log10(p["tol"]) + 6) ** 2 + 0.004 / p["layers"]
    return {"lift": lift, "drag": 0.008 + 0.0004 * p["angle"] ** 2 + scheme + mesh}


def _spheres(count):
    def solve(p):
        return {
            f"f{k}": sum((x - (index == k)) ** 2 for index, x in enumerate(p.values(), 1)) for k in range(1, count + 1)
        }

    return {"parameters": box(4), "objectives": {f"f{k}": "minimize" for k in range(1, count + 1)}}, solve


def _scatter(p):
    return np.random.default_rng(int(1e9 * p["x1"])).normal()


def _ishigami(p):
    return {"f": math.sin(p["x1"]) + 7 * math.sin(p["x2"]) ** 2 + 0.1 * p["x3"] ** 4 * math.sin(p["x1"])}


def _section(p):
    u = [x / 0.008 for x in p.values()]
    if u[0] > 0.85:
        return "exit code 1: the mesh has negative volumes near the trailing edge, in 1,204 of 2,400,000 cells"
    drag = 1e-4 * (60 + sum((x - 0.2) ** 2 / k for k, x in enumerate(u, 1)))
    return {"drag": drag, "stiffness": 1e8 * (2 + u[0] + u[1] / 2), "lift": 1e-7 * (u[2] + 0.6)}


def _flight(p):
    bowl = 1 + sum((p[f"u[{k}]"] - 0.1 * k) ** 2 / (k + 1) for k in range(4)) + 0.05 * p["angle"]
    moment = -0.4 * p["u[0]"] - 0.3 * p["u[1]"] ** 2
    return {"cd[cruise]": bowl, "cd[climb]": bowl - p["u[0]"], "cm[cruise]": moment, "cm[climb]": 1.5 * moment}


WING = {
    "parameters": {
        "angle": {"min": 0, "max": 12},
        "tol": {"min": 1e-9, "max": 1e-3, "log": True},
        "layers": {"min": 1, "max": 20, "type": "int"},
        "gap": {"min": 0.5, "max": 4, "step": 0.25},
        "scheme": {"choices": ["upwind", "linear", "limited linear"]},
    },
    "objectives": {"drag": "minimize"},
    "constraints": ["lift >= 0.8", "gap * layers <= 50"],
    "start": [{"angle": 7, "tol": 1e-4, "layers": 5, "gap": 1, "scheme": "upwind"}],
}
PLANE = {"parameters": {"x": {"min": -5, "max": 10}, "y": {"min": 0, "max": 15}}}
TYPED = ("<script>alert(1)</script>", "$x_1$", "a & b \"c\" 'd'", "揚力")
DESIGNED = {
    "parameters": {
        "u": {"size": 4, "min": -1, "max": 1},
        "flap": {"choices": ["none", "slotted"]},
        "angle": {"min": 1, "max": 30, "log": True, "when": "flap == 'slotted'", "otherwise": 0},
    },
    "cases": {"cruise": {"w": 0.7}, "climb": {"w": 0.3}},
    "command": "true",
    "outputs": {"cd": {}, "cm": {}},
    "derived": {"f": "sum(w * cd)"},
    "constraints": ["cm >= -0.5", "diff(u[2:]) >= 0"],
    "start": [{"u": 0.5, "flap": "slotted", "angle": 10}],
}
_PLAIN = {"u[0]": 0.9, "u[1]": -0.9, "u[2]": 0, "u[3]": 0.5, "flap": "none", "angle": 0}
_ENDED_OTHERWISE = [
    Trial(41, Status.REJECTED, _PLAIN, note="geometry: gap >= 0", seconds=0.1),
    Trial(42, Status.PARTIAL, _PLAIN | {"u[0]": 0.1}, {"cd[cruise]": 1.9, "cd[climb]": 1.8, "f": 1.87}),
    Trial(43, Status.DROPPED, _PLAIN | {"u[0]": 0.2}, seconds=5.0),
    Trial(
        44, Status.FAILED, _PLAIN | {"u[0]": 0.3}, {"cd[cruise]": 1.9, "cm[cruise]": -0.363}, note="climb: exit code 1"
    ),
]

SAMPLES = {
    "one": Sample(
        {"parameters": box(1)},
        lambda p: "no mesh" if p["x1"] > 0.9 else {"f": (6 * p["x1"] - 2) ** 2 * math.sin(12 * p["x1"] - 4)},
        10,
    ),
    "two": Sample({**PLANE, "start": [{"x": 0, "y": 10}], "budget": 30}, lambda p: {"f": branin(**p)}, 30),
    "twenty": Sample(
        {"parameters": box(20)}, lambda p: {"f": sum((x - 0.3) ** 2 / k for k, x in enumerate(p.values(), 1))}, 60
    ),
    "wing": Sample(WING, _wing, 40, [Trial(41, Status.RUNNING, WING["start"][0] | {"angle": 2})]),
    "front": Sample(
        {**WING, "objectives": {"drag": "minimize", "lift": "maximize"}, "constraints": ["drag <= 0.03"]}, _wing, 35
    ),
    "three": Sample(*_spheres(3), 25),
    "four": Sample(*_spheres(4), 25),
    "learn": Sample({"parameters": box(3, -math.pi, math.pi), "objectives": {"f": "learn"}}, _ishigami, 50),
    "noisy": Sample(
        {"parameters": box(2), "objectives": {"f": "maximize"}, "search": {"noise": 0.1}},
        lambda p: {"f": 3 - 4 * (p["x1"] - 0.6) ** 2 - 2 * (p["x2"] - 0.3) ** 2 + 0.1 * _scatter(p)},
        30,
    ),
    "mixture": Sample(
        {"parameters": box(3), "constraints": ["x1 + x2 + x3 == 1"]},
        lambda p: {"f": (p["x1"] - 0.2) ** 2 + 2 * (p["x2"] - 0.5) ** 2 + p["x1"] * p["x3"]},
        15,
    ),
    "infeasible": Sample({**PLANE, "constraints": ["g <= -1"]}, lambda p: {"f": branin(**p), "g": p["x"] ** 2}, 12),
    "imported": Sample(
        PLANE,
        lambda p: {"f": branin(**p)},
        8,
        [Trial(9 + k, Status.DONE, {"x": 3 * k, "y": 5}, {"f": branin(3 * k, 5)}, Origin.IMPORT) for k in range(6)],
    ),
    "decades": Sample(
        {"parameters": box(2, -2, 2)}, lambda p: {"f": 100 * (p["x2"] - p["x1"] ** 2) ** 2 + (1 - p["x1"]) ** 2}, 40
    ),
    "choices": Sample(
        {
            "parameters": {
                "cells": {"choices": [16, 64, 32]},
                "wall": {"choices": [True, False]},
                "c": {"choices": ["x"]},
            }
        },
        lambda p: {"f": 1 / p["cells"] + 0.01 * p["wall"]},
        6,
    ),
    "constant": Sample(PLANE, lambda p: {"f": 2.5}, 12),
    "typed": Sample(
        {
            "parameters": {TYPED[0]: {"min": 0, "max": 1}, TYPED[1]: {"choices": list(TYPED)}},
            "objectives": {TYPED[2]: "minimize"},
        },
        lambda p: TYPED[0] if p[TYPED[0]] > 0.8 else {TYPED[2]: p[TYPED[0]] + len(p[TYPED[1]])},
        14,
    ),
    "twelve": Sample(
        {
            "parameters": {"thickness_ratio": {"size": 12, "min": -0.008, "max": 0.008}},
            "objectives": {"drag": "minimize", "stiffness": "maximize"},
            "constraints": ["lift >= 0"],
            "start": [{"thickness_ratio": 0}],
        },
        _section,
        70,
    ),
    "designed": Sample(DESIGNED, _flight, 40, _ENDED_OTHERWISE),
    "levels": Sample(
        {
            "parameters": {**box(2), "mesh": {"fidelity": ["coarse", "fine"], "cost": [1, 8]}},
            "start": [{"x1": x, "x2": 0.5, "mesh": mesh} for mesh in ("coarse", "fine") for x in (0.9, 0.6, 0.4)],
        },
        lambda p: {"f": (p["x1"] - 0.3) ** 2 + p["x2"] + 0.25 * (p["mesh"] == "coarse")},
        16,
    ),
    "few": Sample(PLANE, lambda p: {"f": branin(**p)}, 2),
    "failing": Sample(PLANE, lambda p: "command not found", 3),
    "empty": Sample(PLANE, None, 0),
}

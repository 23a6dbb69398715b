"""The calibrations of examples/ for fits.py, on real XFOIL and ngspice."""

import json
import shlex
from functools import cached_property

import numpy as np
from curves import Fit
from scipy.optimize import least_squares
from simulators import CASES, solve


class Printed(Fit):
    """A fit whose solver prints few digits, so that its differences need steps of 1%."""

    @cached_property
    def best(self):
        return least_squares(self.residuals, self.guess, x_scale=np.abs(self.guess), diff_step=0.01, jac="3-point")


def table(text):
    return np.loadtxt(text.splitlines())


STATIONS, UPPER, LOWER = np.loadtxt(CASES / "pressures/taps.csv", delimiter=",", skiprows=1).T
TIMES, VOLTAGES = np.loadtxt(CASES / "filter/measured.csv", delimiter=",", skiprows=1).T


def pressures(x):
    """The pressures at the taps, or NaN if XFOIL fails."""
    design = shlex.quote(json.dumps({"u": x[:6].tolist(), "l": x[6:].tolist()}))
    command = f"echo {design} > parameters.json && python3 geometry.py && xvfb-run -a xfoil < xfoil.in"
    texts = solve(CASES / "pressures/template", command, {}, "cp.txt")
    if texts is None or "VISCAL:  Convergence failed" in texts[0]:
        return np.full(2 * len(STATIONS), np.nan)
    rows = table(texts[1])
    nose = rows[:, 0].argmin()
    return np.concatenate([np.interp(STATIONS, *side.T) for side in (rows[nose - 1 :: -1], rows[nose + 1 :])])


def voltages(x):
    texts = solve(CASES / "filter", "ngspice -b ladder.cir", dict(zip(PARTS, x, strict=True)), "sim.txt")
    return np.interp(TIMES, *table(texts[1]).T)


COEFFICIENTS = {f"u{i}": {"min": 0.1, "max": 0.3} for i in range(6)}
COEFFICIENTS |= {f"l{i}": {"min": -0.22, "max": -0.01} for i in range(6)}
SECTION = np.array([0.17, 0.24, 0.18, 0.26, 0.16, 0.23, -0.17, -0.09, -0.15, -0.05, -0.11, -0.04])
RANGES = {"R1": (1, 100), "L1": (1e-4, 3e-3), "C1": (1e-6, 3e-5), "C2": (1e-7, 1e-5)}
PARTS = {name: {"min": low, "max": high, "log": True} for name, (low, high) in RANGES.items()}
PROBLEMS = [
    Printed("pressures-12", COEFFICIENTS, pressures, np.r_[UPPER, LOWER], 0.003, SECTION, 100),
    Printed("filter-4", PARTS, voltages, VOLTAGES, 0.005, np.array([6, 1e-3, 2.2e-6, 6.8e-7]), 100),
]

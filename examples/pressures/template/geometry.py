"""Writes foil.dat from the CST coefficients in parameters.json."""

import json
import math
from pathlib import Path

design = json.loads(Path("parameters.json").read_text())


def height(x, side):
    """The class function of a round nose and a sharp tail, times a Bernstein polynomial."""
    terms = (weight * math.comb(5, i) * x**i * (1 - x) ** (5 - i) for i, weight in enumerate(design[side]))
    return math.sqrt(x) * (1 - x) * sum(terms)


stations = [(1 - math.cos(math.pi * i / 80)) / 2 for i in range(81)]
upper = [(x, height(x, "u") + 0.001 * x) for x in reversed(stations)]
lower = [(x, height(x, "l") - 0.001 * x) for x in stations[1:]]
Path("foil.dat").write_text("cst\n" + "".join(f"{x:.6f} {y:.6f}\n" for x, y in upper + lower))

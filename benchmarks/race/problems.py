"""The open problems of the race: published test functions with known optima.

Every objective is minimized, and a constraint holds where its output is <= 0.
A function returns None where the simulator it stands for would crash.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Point = dict[str, float | int | str]
Outputs = dict[str, float] | None


@dataclass(frozen=True)
class Problem:
    name: str
    kind: str  # plain, noisy, crash, mixed, constrained or pareto
    parameters: dict[str, dict]  # in the vocabulary of a bocli config
    function: Callable[[Point], Outputs]
    budget: int
    optimum: float  # for a pareto problem, minus the largest hypervolume
    objectives: tuple[str, ...] = ("f",)
    constraints: tuple[str, ...] = ()
    noise: float = 0.0  # standard deviation added to what the optimizer is told
    reference: tuple[float, ...] = ()  # scores the hypervolume; no optimizer sees it


def box(*bounds: tuple[float, float]) -> dict[str, dict]:
    return {f"x{i}": {"min": float(lo), "max": float(hi)} for i, (lo, hi) in enumerate(bounds)}


def scalar(f: Callable[[np.ndarray], float]) -> Callable[[Point], Outputs]:
    return lambda point: {"f": float(f(np.array(list(point.values()))))}


def branin(x):
    valley = x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10


def goldstein_price(x):
    a, b = x
    left = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2)
    right = 30 + (2 * a - 3 * b) ** 2 * (18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2)
    return left * right


def hartmann(rates, centres):
    depths = np.array([1.0, 1.2, 3.0, 3.2])
    rates, centres = np.array(rates), 1e-4 * np.array(centres)
    return lambda x: -depths @ np.exp(-(rates * (x - centres) ** 2).sum(axis=1))


hartmann3 = hartmann(
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
)
hartmann6 = hartmann(
    [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]],
    [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991],
     [2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]],
)  # fmt: skip


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean())) - np.exp(np.cos(2 * np.pi * x).mean())


def levy(x):
    w = 1 + (x - 1) / 4
    body = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    return np.sin(np.pi * w[0]) ** 2 + body + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)


def styblinski_tang(x):
    return 0.5 * (x**4 - 16 * x**2 + 5 * x).sum()


def off_centre(half_width: float, dims: int) -> list[tuple[float, float]]:
    """Bounds that leave the origin far from both the centre and the faces of the box."""
    shifts = half_width * 0.6 * np.cos(2.4 * np.arange(1, dims + 1))
    return [(s - half_width, s + half_width) for s in shifts]


def crashing_rosenbrock(point):
    """Half of the box crashes, and its edge passes close to the optimum."""
    x = np.array(list(point.values()))
    return None if x[0] + x[1] > 2.3 or x[2] < -0.5 or x[0] - x[1] > 1.5 else {"f": float(rosenbrock(x))}


def remeshed(x):
    """A narrow valley seen through a coarse mesh: flat terraces, with jumps between them."""
    cells = np.round(16 * np.array([x[0] + x[1] - 0.9, x[0] - x[1] + x[2] - 0.45, x[2] - 0.7]))
    return cells**2 @ [30.0, 4.0, 1.0]


def mixed(point):
    offset, centre = {"upwind": (1.0, 0.2), "linear": (0.4, 0.8), "limited": (0.0, 0.55), "cubic": (2.0, 0.4)}[
        point["scheme"]
    ]
    f = offset + 8 * (point["relax"] - centre) ** 2 + 0.3 * (np.log10(point["tol"]) + 5.3) ** 2
    f += 0.05 * (point["layers"] - 7) ** 2 + 0.5 * (point["gap"] - 1.75 - point["relax"] + centre) ** 2
    return {"f": float(f + {"gamg": 0.0, "pcg": 0.3, "smooth": 0.7}[point["solver"]])}


def speed_reducer(point):
    a, b, c, d, e, f, g = point.values()
    weight = 0.7854 * a * b**2 * (3.3333 * c**2 + 14.9334 * c - 43.0934) - 1.508 * a * (f**2 + g**2)
    weight += 7.4777 * (f**3 + g**3) + 0.7854 * (d * f**2 + e * g**2)
    limits = [
        np.hypot(745 * d / (b * c), np.sqrt(16.9e6)) / (110 * f**3),
        np.hypot(745 * e / (b * c), np.sqrt(157.5e6)) / (85 * g**3),
        5 * b / a,
        (1.1 * g + 1.9) / e,
    ]  # the four of Golinski's eleven limits that bind at the optimum
    return {"f": float(weight)} | {f"g{i}": float(v - 1) for i, v in enumerate(limits)}


def gramacy(point):
    a, b = point.values()
    return {
        "f": a + b,
        "g0": float(1.5 - a - 2 * b - 0.5 * np.sin(2 * np.pi * (a**2 - 2 * b))),
        "g1": a**2 + b**2 - 1.5,
    }


def branin_currin(point):
    a, b = point.values()
    currin = (
        (1 - np.exp(-1 / (2 * max(b, 1e-12))))
        * np.polyval([2300, 1900, 2092, 60], a)
        / np.polyval([100, 500, 4, 20], a)
    )
    return {"f0": float(branin([15 * a - 5, 15 * b])), "f1": float(currin)}


def dtlz2(point):
    x = np.array(list(point.values()))
    radius, angle = 1 + ((x[1:] - 0.35) ** 2).sum(), x[0] * np.pi / 2
    return {"f0": float(radius * np.cos(angle)), "f1": float(radius * np.sin(angle))}


MIXED_SPACE = {
    "scheme": {"choices": ["upwind", "linear", "limited", "cubic"]},
    "solver": {"choices": ["gamg", "pcg", "smooth"]},
    "relax": {"min": 0.0, "max": 1.0},
    "tol": {"min": 1e-9, "max": 1e-3, "log": True},
    "layers": {"min": 1, "max": 20, "type": "int"},
    "gap": {"min": 0.5, "max": 4.0, "step": 0.25},
}
REDUCER_SPACE = box((2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5.0, 5.5))
UNIT = (0, 1)

PROBLEMS = [
    Problem("branin-2", "plain", box((-5, 10), (0, 15)), scalar(branin), 30, 0.397887),
    Problem("goldstein-price-2", "plain", box((-2, 2), (-2, 2)), scalar(goldstein_price), 40, 3.0),
    Problem("rosenbrock-4", "plain", box(*[(-2.048, 2.048)] * 4), scalar(rosenbrock), 60, 0.0),
    Problem("styblinski-tang-4", "plain", box(*[(-5, 5)] * 4), scalar(styblinski_tang), 60, -156.664663),
    Problem("hartmann-6", "plain", box(*[UNIT] * 6), scalar(hartmann6), 60, -3.322368),
    Problem("levy-8", "plain", box(*off_centre(10, 8)), scalar(levy), 80, 0.0),
    Problem("ackley-10", "plain", box(*off_centre(16, 10)), scalar(ackley), 80, 0.0),
    Problem("hartmann-6-in-30", "plain", box(*[UNIT] * 30), scalar(lambda x: hartmann6(x[2::5])), 80, -3.322368),
    Problem("remeshed-3", "plain", box(*[UNIT] * 3), scalar(remeshed), 30, 0.0),
    Problem("noisy-hartmann-3", "noisy", box(*[UNIT] * 3), scalar(hartmann3), 50, -3.862780, noise=0.1),
    Problem("crashing-rosenbrock-3", "crash", box(*[(-2, 2)] * 3), crashing_rosenbrock, 60, 0.0),
    Problem("mixed-6", "mixed", MIXED_SPACE, mixed, 60, 0.0),
    Problem("gramacy-2", "constrained", box(UNIT, UNIT), gramacy, 40, 0.599788, constraints=("g0", "g1")),
    Problem(
        "speed-reducer-7",
        "constrained",
        REDUCER_SPACE,
        speed_reducer,
        40,
        2994.471,
        constraints=("g0", "g1", "g2", "g3"),
    ),
    Problem(
        "branin-currin-2", "pareto", box(UNIT, UNIT), branin_currin, 40, -59.36, ("f0", "f1"), reference=(18.0, 6.0)
    ),
    Problem("dtlz2-5", "pareto", box(*[UNIT] * 5), dtlz2, 50, np.pi / 4 - 1.21, ("f0", "f1"), reference=(1.1, 1.1)),
]

"""More problems, to tune on without fitting the open ones: shifted and rotated families, and engineering models.

    python run.py bocli results.jsonl --suite wider.py
    python score.py bocli results.jsonl peers/random-wider.jsonl

Where no closed form is noted, the optimum is the best that differential evolution found.
"""

import numpy as np
from problems import UNIT, Problem, ackley, box, branin, hartmann3, levy, off_centre, rosenbrock, scalar


def turned(f, dims, seed, width=1.0):
    """f of the unit cube, rotated about a random point at least 0.1 from every face."""
    rng = np.random.default_rng(seed)
    centre, rotation = rng.uniform(0.1, 0.9, dims), np.linalg.qr(rng.standard_normal((dims, dims)))[0]
    return lambda x: f(width * rotation @ (x - centre))


def ellipsoid(x):
    return x**2 @ np.logspace(0, 2.5, len(x))


def rastrigin(x):
    return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum()


def griewank(x):
    return 1 + x @ x / 4000 - np.prod(np.cos(x / np.sqrt(np.arange(1, len(x) + 1))))


def camel(x):
    a, b = x
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2


def beale(x):
    return sum((c - x[0] + x[0] * x[1] ** k) ** 2 for k, c in enumerate((1.5, 2.25, 2.625), start=1))


def dixon_price(x):
    return (x[0] - 1) ** 2 + np.arange(2, len(x) + 1) @ (2 * x[1:] ** 2 - x[:-1]) ** 2


def michalewicz(x):
    return -(np.sin(x) * np.sin(np.arange(1, len(x) + 1) * x**2 / np.pi) ** 6).sum()


def wells(dims, seed):
    """Five Gaussian wells of different depths, widths and slants; the deepest is 1."""
    shapes = [turned(lambda z: z**2 @ np.linspace(2, 12, dims), dims, [seed, k]) for k in range(5)]
    return lambda x: (
        -max(depth * np.exp(-shape(x)) for depth, shape in zip((1, 0.85, 0.7, 0.6, 0.5), shapes, strict=True))
    )


def kinked(x):
    """The largest of several stresses, as a minimax design has it."""
    return np.abs(x * np.linspace(1, 3, len(x))).max() + 0.3 * x @ x


def decay_fit(x):
    """Calibrating a damped oscillation against data."""
    t = np.linspace(0, 3, 25)

    def signal(height, rate, frequency, offset):
        return height * np.exp(-rate * t) * np.cos(frequency * t) + offset

    return np.sqrt(np.mean((signal(*x) - signal(1.4, 0.8, 3.1, 0.25)) ** 2))


def wing_weight(x):
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = x
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * pressure**0.006 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    return 0.036 * area**0.758 * fuel**0.0035 * shape * (load * gross) ** 0.49 + area * paint


def lift_over_drag(x):
    """A wing that gains until it stalls, with a drag bucket."""
    alpha, camber, thickness, aspect, twist = x
    lift = (0.1 * alpha + 9 * camber) * aspect / (aspect + 2) / (1 + np.exp(alpha - 5 - 50 * thickness - 0.4 * twist))
    profile = 0.006 + 0.4 * thickness**2 + 0.02 * (lift - 14 * camber) ** 2 + 0.8 * camber**2 + 4e-5 * aspect**2
    return -lift / (profile + lift**2 * (1 + 0.02 * (twist - 2) ** 2) / (np.pi * aspect))


def pressure_vessel(point):
    shell, head, radius, length = point.values()
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2 + shell**2 * (3.1661 * length + 19.84 * radius)
    volume = np.pi * radius**2 * (length + 4 * radius / 3)
    return {"f": cost, "g0": 0.0193 * radius - shell, "g1": 0.00954 * radius - head, "g2": 1296000 - volume}


def spring(point):
    wire, coil, turns = point.values()
    shear = (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4)) + 1 / (5108 * wire**2)
    limits = [1 - coil**3 * turns / (71785 * wire**4), shear - 1, 1 - 140.45 * wire / (coil**2 * turns)]
    return {"f": (turns + 2) * coil * wire**2} | {f"g{i}": value for i, value in enumerate(limits)}


def cantilever(point):
    x = np.array(list(point.values()))
    return {"f": float(0.0624 * x.sum()), "g0": float([61, 37, 19, 7, 1] @ x**-3.0 - 1)}


def crashing(f, crashes):
    return lambda point: None if crashes(np.array(list(point.values()))) else scalar(f)(point)


def flaky(x):
    """One run in six fails, with no pattern that a model could learn."""
    return 1e6 * np.sin(x).sum() % 1 < 1 / 6


def heat_sink(point):
    conductivity, price = {"steel": (50, 1.0), "aluminium": (200, 1.6), "copper": (390, 4.0)}[point["metal"]]
    mixing = {"plate": 1.0, "pin": 1.35, "louvre": 1.5}[point["fin"]]
    fins, thickness, height, speed = (point[name] for name in ("fins", "thickness", "height", "speed"))
    gap = 100 / fins - thickness
    transfer = 12 * mixing * speed**0.6 * (1 - np.exp(-gap / 2))
    slenderness = 1e-3 * height * np.sqrt(2e3 * transfer / (conductivity * thickness))
    resistance = 5e3 / (transfer * fins * height * np.tanh(slenderness) / slenderness)
    return {"f": float(resistance + 6e-5 * price * fins * thickness * height + 4e-3 * (mixing * speed) ** 2 / gap)}


def zdt(exponent):
    def objectives(point):
        x = np.array(list(point.values()))
        g = 1 + 9 * np.abs(x[1:] - 0.3).mean() ** 2
        return {"f0": float(x[0]), "f1": float(g * (1 - (x[0] / g) ** exponent))}

    return objectives


def four_bar_truss(point):
    a, b, c, d = point.values()
    root = np.sqrt(2)
    return {"f0": 200 * (2 * a + root * b + np.sqrt(c) + d), "f1": 0.02 * (1 / a + root / b - root / c + 1 / d)}


def cube(dims):
    return box(*[UNIT] * dims)


def plain(name, parameters, f, budget, optimum=0.0):
    return Problem(name, "plain", parameters, scalar(f), budget, optimum)


WING = box(
    (150, 200), (220, 300), (6, 10), (-7, 13), (16, 45), (0.5, 1), (0.08, 0.18), (2.5, 6), (1700, 2500), (0.025, 0.08)
)
SINK = {
    "metal": {"choices": ["steel", "aluminium", "copper"]},
    "fin": {"choices": ["plate", "pin", "louvre"]},
    "fins": {"min": 5, "max": 30, "type": "int"},
    "thickness": {"min": 0.4, "max": 3.0, "step": 0.2},
    "height": {"min": 10.0, "max": 120.0},
    "speed": {"min": 0.5, "max": 20.0, "log": True},
}
LATTICE = {f"x{i}": {"min": 0, "max": 15, "type": "int"} for i in range(5)}
G3, PAIR = ("g0", "g1", "g2"), ("f0", "f1")
bowl, valley = turned(ellipsoid, 4, 21), turned(ellipsoid, 3, 22)

PROBLEMS = [
    plain("camel-2", box((-2, 3), (-1.4, 2)), camel, 30, -1.0316285),
    plain("beale-2", box((-4.5, 4.5), (-4.5, 4.5)), beale, 40),
    plain("michalewicz-3", box(*[(0, np.pi)] * 3), michalewicz, 45, -2.773174),
    plain("turned-ellipsoid-6", cube(6), turned(ellipsoid, 6, 1), 50),
    plain("turned-rosenbrock-3", cube(3), turned(lambda z: rosenbrock(z + 1), 3, 2, 4), 50),
    plain("turned-ackley-5", cube(5), turned(ackley, 5, 3, 20), 60),
    plain("turned-levy-4", cube(4), turned(lambda z: levy(z + 1), 4, 4, 15), 50),
    plain("rastrigin-3", box(*off_centre(3, 3)), rastrigin, 50),
    plain("griewank-6", box(*off_centre(100, 6)), griewank, 50),
    plain("dixon-price-5", box(*[(-4, 6)] * 5), dixon_price, 60),
    plain("wells-4", cube(4), wells(4, 5), 60, -1.0),
    plain("kinked-5", cube(5), turned(kinked, 5, 6), 50),
    plain("decay-fit-4", box((0.2, 3), (0.1, 3), (1, 8), (-1, 1)), decay_fit, 50),
    plain("lift-over-drag-5", box((0, 14), (0, 0.08), (0.04, 0.2), (4, 20), (-2, 6)), lift_over_drag, 45, -25.97097),
    plain("wing-weight-10", WING, wing_weight, 30, 123.2537),
    plain("branin-2-in-12", cube(12), lambda x: branin([15 * x[3] - 5, 15 * x[8]]), 45, 0.397887),
    plain("meshed-bowl-4", cube(4), lambda x: np.round(np.sqrt(bowl(x)) * 4) / 4, 40),
    Problem("noisy-branin-2", "noisy", box((-5, 10), (0, 15)), scalar(branin), 40, 0.397887, noise=1.0),
    Problem("noisy-wells-4", "noisy", cube(4), scalar(wells(4, 9)), 60, -1.0, noise=0.03),
    Problem(
        "crashing-hartmann-3",
        "crash",
        cube(3),
        crashing(hartmann3, lambda x: x[1] + x[2] > 1.45 or x[0] > 0.7),
        40,
        -3.86278,
    ),
    Problem(
        "crash-edge-3",
        "crash",
        cube(3),
        crashing(valley, lambda x: np.hypot(x[0] - 0.2, x[1]) + 0.3 * x[2] < 0.62),
        45,
        0.05861495,
    ),
    Problem("flaky-branin-2", "crash", box((-5, 10), (0, 15)), crashing(branin, flaky), 30, 0.397887),
    Problem(
        "crash-pocket-5",
        "crash",
        cube(5),
        crashing(lambda x: ((x - 0.9) ** 2).sum(), lambda x: ((x - 0.4) ** 2).sum() > 0.49),
        50,
        (0.5 * 5**0.5 - 0.7) ** 2,
    ),
    Problem("heat-sink-6", "mixed", SINK, heat_sink, 50, 0.2707291),
    Problem("lattice-5", "mixed", LATTICE, scalar(lambda x: np.sqrt(turned(ellipsoid, 5, 7)(x / 15))), 50, 0.186796),
    Problem(
        "pressure-vessel-4",
        "constrained",
        box((0.1, 3), (0.1, 3), (10, 100), (10, 200)),
        pressure_vessel,
        40,
        5885.33,
        constraints=G3,
    ),
    Problem("spring-3", "constrained", box((0.05, 0.2), (0.25, 1.3), (2, 15)), spring, 40, 0.012665, constraints=G3),
    Problem("cantilever-5", "constrained", box(*[(1, 10)] * 5), cantilever, 45, 1.339956, constraints=("g0",)),
    Problem("convex-front-4", "pareto", cube(4), zdt(0.5), 40, 1 / 3 - 1.21, PAIR, reference=(1.1, 1.1)),
    Problem("concave-front-4", "pareto", cube(4), zdt(2), 40, 2 / 3 - 1.21, PAIR, reference=(1.1, 1.1)),
    Problem(
        "four-bar-truss-4",
        "pareto",
        box((1, 3), (2**0.5, 3), (2**0.5, 3), (1, 3)),
        four_bar_truss,
        40,
        -55.03054,
        PAIR,
        reference=(3050.0, 0.044),
    ),
]

"""Design problems for limits.py, on which the search was tuned. `published.py` has those on which it was not.

They are small physical models and random families: with power laws, thin feasible regions, outputs that span decades,
worst cases, mesh noise and several valleys. `python optima.py designs.py` finds each optimum again.
"""

from dataclasses import replace

import numpy as np
from problems import box
from structures import Design, truss


def rotation(size, rng):
    return np.linalg.qr(rng.normal(size=(size, size)))[0]


def pipe_network(x):
    """The cost of a branched water main, which must leave a least pressure at each outlet."""
    parents, demands = [-1, 0, 1, 2, 1, 4, 0, 6], np.array([5, 8, 6, 12, 4, 15, 9, 7]) * 1e-3
    lengths = np.array([900, 600, 400, 700, 300, 800, 500, 1000])
    paths = np.eye(8)
    for pipe, parent in enumerate(parents[1:], 1):
        paths[pipe] += paths[parent]
    losses = 10.7 * lengths * (demands @ paths / 120) ** 1.85 / x**4.87
    return [lengths @ x**1.5], paths @ losses - np.array([12, 20, 22, 30, 18, 35, 15, 25])


def wing(x):
    """The drag of a light aircraft, which must lift its own wing, land slowly and keep its spar's stress down."""
    aspect, area, speed, thickness, spar = x
    span = np.sqrt(aspect * area)
    weight = 5000 + 45 * area + 2.6e4 * spar * span
    lift, reynolds = weight / (0.6 * speed**2 * area), 7e4 * speed * area / span
    drag = 0.6 * speed**2 * area * (0.03 / area + 0.15 * (1 + 2 * thickness + 60 * thickness**4) / reynolds**0.2)
    stress = 4 * weight * span / (8 * spar * thickness * area / span)
    limits = [weight / (0.9 * 22**2 * area) - 1, stress - 2.5e8, lift - 1.1, 30 - speed]
    return [drag + weight * lift / (3 * aspect)], limits


def amplifier(x):
    """The power of a two-stage amplifier, under limits on gain, bandwidth, phase margin, slew rate and area."""
    tail, output, first, second, length, capacitor = x
    gm1, gm2 = np.sqrt(2e-4 * first / length * tail), np.sqrt(4e-4 * second / length * output)
    gain = gm1 * gm2 * (12 * length) ** 2 / (2 * tail * output)
    unity, pole = gm1 / capacitor, gm2 / (4e-12 + 2e-15 * second * length)
    margin = 90 - np.degrees(np.arctan(unity / pole) + np.arctan(gm1 / gm2))
    area = length * (4 * first + 2 * second) + 4e14 * capacitor
    return [1.8e3 * (tail + output)], [8000 - gain, 3e8 - unity, 60 - margin, 5e7 - tail / capacitor, area - 900]


def reactors(x):
    """The cost of three stirred tanks in a row, which must convert the feed and make little of a by-product."""
    feed, product, waste = 1.0, 0.0, 0.0
    for time, temperature in zip(x[:3], x[3:], strict=True):
        first, second = 4e7 * np.exp(-6500 / temperature), 2e12 * np.exp(-11500 / temperature)
        feed /= 1 + first * time
        product = (product + first * time * feed) / (1 + second * time)
        waste += second * time * product
    return [(x[:3] ** 0.7).sum() + 0.004 * (x[3:] - 300).sum()], [feed - 0.02, waste - 0.1]


def heat_sink(x):
    """The mass of a finned plate, under limits on its temperature, its pressure drop and the fan's power."""
    height, thickness, gap, speed, base = x
    fins = 0.1 / (thickness + gap)
    transfer = 0.026 / gap * (3.8**3 + (0.66 * np.sqrt(speed * gap**2 / 1.5e-6)) ** 3) ** (1 / 3)
    slender = height * np.sqrt(2 * transfer / (200 * thickness))
    flow = speed * fins * gap * height
    resistance = slender / (np.tanh(slender) * transfer * fins * 0.2 * height) + 1 / (2400 * flow) + 4e-4 / base
    drop = 2.2e-5 * speed / gap**2 + 0.5 * speed**2
    mass = 2700 * (0.01 * base + 0.1 * fins * thickness * height)
    return [mass], [150 * resistance - 50, drop - 60, drop * flow - 0.8, height - 70 * thickness]


def rotor(x):
    """The mass of a shaft of six sections, whose first two frequencies must each lie in a narrow band."""
    stiffness, inertia = x**4, 1 + 0.3 * x**2
    matrix = np.diag(stiffness + np.r_[stiffness[1:], 0]) - np.diag(stiffness[1:], 1) - np.diag(stiffness[1:], -1)
    first, second = np.sqrt(np.linalg.eigvalsh(matrix / np.sqrt(np.outer(inertia, inertia))))[:2]
    return [x @ x], [0.6 - first, first - 0.61, 1.5 - second, second - 1.53, (x**-3.0).max() - 1.2]


def crane(x):
    """The mass of a cantilever truss of three bays: 12 sections and 2 depths, under two loads."""
    nodes = np.array([[0, 0], [0, 3], [3, 0], [3, x[12]], [6, 0], [6, x[13]], [9, 0], [9, 1]])
    bars = [bar for i in (0, 2, 4) for bar in [(i, i + 2), (i + 1, i + 3), (i + 1, i + 2), (i + 2, i + 3)]]
    limits = []
    for node, force in ((13, -1e5), (14, 2e5)):
        loads = force * (np.arange(16) == node)
        lengths, stress, moved = truss(nodes, bars, [0, 1, 2, 3], loads, 1e-4 * x[:12], 2e11)
        limits += [*(stress / 2e8 - 1), *(-stress / 1.2e8 - 1), abs(moved[13]) / 0.04 - 1]
    return [0.785 * lengths @ x[:12]], limits


def girder(x):
    """The area of a welded girder, under limits on bending, shear, buckling and sag."""
    depth, width, web, flange = x
    second_moment = web * depth**3 / 12 + width * flange * (depth + flange) ** 2 / 2
    stress = 2e9 * (depth / 2 + flange) / second_moment
    limits = [stress - 220, 6e5 / (depth * web) - 9e5 * (web / depth) ** 2, width - 24 * flange]
    return [depth * web + 2 * width * flange], [*limits, 2.4e11 / second_moment - 30, stress - 2.2e-3 * width**2]


def dampers(x):
    """The largest amplitude of a mass with two tuned dampers, at 21 frequencies."""
    omega = np.linspace(0.7, 1.3, 21)
    springs = x[:2, None] ** 2 + 2j * x[2:, None] * x[:2, None] * omega
    added = (0.04 * omega**2 * springs / (springs - omega**2)).sum(axis=0)
    return np.abs(1 / (1 - omega**2 + 0.02j * omega - added)), []


def antenna(x):
    """The highest side lobe of a symmetric array of 14 elements with these gaps."""
    positions = np.cumsum(x) - x[0] / 2
    return np.abs(np.cos(2 * np.pi * np.outer(np.linspace(0.13, 1, 30), positions)).mean(axis=1)), []


def ladder(x):
    """The worst loss in the pass band of an LC filter with lossy coils, which must also block two frequencies."""
    omega = np.r_[np.linspace(0.3, 1, 8), 1.6, 2.2]
    voltage, current = np.ones(10, dtype=complex), np.ones(10, dtype=complex)
    for index, value in enumerate(x):
        if index % 2:
            voltage = voltage + current * value * (1j * omega + 0.04)
        else:
            current = current + voltage * 1j * omega * value
    passed = np.abs(2 / (voltage + current))
    return -20 * np.log10(passed[:8]), passed[8:] - [0.04, 0.008]


def lamps(x):
    """The darkness of the worst of 16 desks under three lamps, each with a place and a height."""
    desks = np.stack(np.meshgrid(np.linspace(0, 3, 4), np.linspace(0, 2, 4) ** 1.2), axis=-1).reshape(-1, 1, 2)
    squares = ((desks - x[:6].reshape(3, 2)) ** 2).sum(axis=2) + x[6:] ** 2
    return 1 / (x[6:] / squares**1.5).sum(axis=1), []


def cascade(x):
    """The area of three exchangers whose temperatures are parameters too. Their balances leave a sliver."""
    areas, (first, second), (a, b, c) = x[:3], x[3:5], x[5:]
    duties = np.array([first - 40, second - first, 330 - second])
    balances = duties - np.array([210 - a, 300 - b, 420 - c])
    return [areas.sum()], np.r_[balances, 900 * duties - areas * [1.4, 0.9, 0.6] * [a - 40, b - first, c - second]]


def crescent(x):
    """A cubic cost between two spheres that nearly coincide."""
    outer, inner = ((x - [4, 3, 5]) ** 2).sum() - 64, 57 - ((x - [3.4, 3, 5]) ** 2).sum()
    return [(x[0] + 2) ** 3 + 2 * (x[1] - 9) ** 2 + (x[2] + 1) ** 3 + 900], [outer, inner + 9]


def islands(x):
    """A bowl of which only some patches are feasible."""
    waves = np.sin(2.2 * x[0] + 0.5) * np.cos(1.8 * x[1]) + 0.5 * np.sin(1.5 * x[2] + x[0])
    return [2 + 0.3 * ((x - [1.0, 1.9, 0.4]) ** 2).sum()], [0.9 - waves, x[0] * x[1] - 5 - x[2]]


def posynomials(size, count, seed, ratio=True):
    """Sums of power laws. The limits are ratios or, if not, differences, and all hold at one random point."""
    rng = np.random.default_rng(seed)
    inside = np.exp(rng.uniform(-1, 1, size))
    powers = rng.choice([-3, -2, -1, -0.5, 0.5, 1, 2, 3], (count, 3, size)) * (rng.random((count, 3, size)) < 2 / size)
    shares, costs = 0.8 * rng.dirichlet([1, 1], count), rng.choice([-1, 0, 0, 1, 1, 2], (3, size)) * 3 / (size + 1)

    def model(x):
        terms = ((x / inside) ** powers).prod(axis=2)
        limits = (shares * terms[:, :2]).sum(axis=1) - 1
        return [((x / inside) ** costs).prod(axis=1).sum()], limits if ratio else 1e3 * limits * terms[:, 2]

    return model


def polynomials(size, count, seed, degree):
    """A sparse polynomial cost under sparse polynomial limits, in a box that is far wider than the feasible region."""
    rng = np.random.default_rng(seed)
    centres, turn = rng.uniform(-3, 3, (count + 1, size)), rng.normal(size=(count + 1, size))
    powers = rng.choice(np.arange(2, degree + 1, 2), (count + 1, size))
    weights = rng.uniform(0.3, 3, (count + 1, size)) * (rng.random((count + 1, size)) < 0.5)
    weights[0], inside = rng.uniform(0.3, 3, size), rng.uniform(-2, 2, size)

    def values(x):
        return (weights * (x - centres) ** powers / 3.0 ** (powers - 2)).sum(axis=1) + 3 * turn @ x + x[0] * x[-1]

    bounds = values(inside)[1:] + 4
    return lambda x: ([values(x)[0] + 100], values(x)[1:] - bounds)


def quadratics(size, costs, count, seed):
    """The largest of some rotated bowls, under limits that are rotated bowls too. Every parameter is in each."""
    rng = np.random.default_rng(seed)
    turns = np.array([rotation(size, rng) * np.geomspace(0.5, 2, size) for _ in range(costs + count)])
    inside = rng.uniform(-0.5, 0.5, size)
    centres = inside + rng.normal(size=(costs + count, size)) * 0.5

    def values(x):
        return (np.einsum("ki,kij->kj", x - centres, turns) ** 2).mean(axis=1)

    bounds = 1.1 * values(inside)[costs:]
    return lambda x: (0.3 + values(x)[:costs], values(x)[costs:] - bounds)


def exponentials(size, count, seed):
    """A linear cost under leaks that grow exponentially, and so span ten decades."""
    rng = np.random.default_rng(seed)
    rates, inside = 5 * rng.normal(size=(count, 2, size)), rng.uniform(0.25, 0.75, size)
    rates[:, 1] += rates[:, 0]
    price = -rates[: size + 1].mean(axis=(0, 1))
    return lambda x: ([3 + price @ (x - inside)], np.exp(rates @ (x - inside)).sum(axis=1) - 4)


def vertex(size, seed):
    """A concave cost under linear limits, whose optimum is a vertex."""
    rng = np.random.default_rng(seed)
    rows, prices = rng.uniform(0, 1, (size, size)) * (rng.random((size, size)) < 0.4), rng.uniform(0.5, 2, size)
    return lambda x: ([-prices @ x - 0.15 * x @ x], rows @ x - 0.35 * rows.sum(axis=1) - 0.1)


def remeshed(problem):
    """The problem with mesh noise: each run is that of a design up to 0.3% away, which is the same at each visit."""

    def model(x):
        return problem.model(x * (1 + 0.003 * np.sin(1e4 * np.cumsum(np.log(np.abs(x) + 1e-9)))))

    return replace(problem, name=f"remeshed-{problem.name}", model=model)


def logs(*bounds):
    return {name: spec | {"log": True} for name, spec in box(*bounds).items()}


AMPLIFIER = (2e-6, 2e-4), (1e-5, 2e-3), (1, 100), (2, 400), (0.3, 3), (2e-13, 5e-12)
HEAT_SINK = (0.01, 0.08), (2e-4, 3e-3), (8e-4, 8e-3), (0.5, 10), (1e-3, 0.015)
LAMPS = (0, 1.5), (0, 2.3), (1.5, 3), (0, 1.2), (1.5, 3), (1.1, 2.3), *[(0.4, 2.5)] * 3
PROBLEMS = [
    Design("pipe-network-8", box(*[(0.04, 0.5)] * 8), pipe_network, 321.9338, 80),
    Design("wing-5", box((3, 25), (5, 40), (20, 90), (0.06, 0.25), (2e-4, 8e-3)), wing, 187.0189, 60),
    Design("amplifier-6", logs(*AMPLIFIER), amplifier, 0.05063148, 70),
    Design("reactors-6", box(*[(0.2, 20)] * 3, *[(300, 420)] * 3), reactors, 24.60715, 90),
    Design("heat-sink-5", box(*HEAT_SINK), heat_sink, 0.1134184, 60),
    Design("rotor-6", box(*[(0.7, 3)] * 6), rotor, 18.38864, 80),
    Design("crane-14", box(*[(1, 60)] * 12, (1, 4), (0.8, 3)), crane, 288.981, 100),
    Design("girder-4", box((400, 2500), (100, 900), (4, 40), (6, 80)), girder, 23489.55, 50),
    Design("dampers-4", box((0.7, 1), (0.9, 1.3), (0.02, 0.3), (0.02, 0.3)), dampers, 4.228646, 60),
    Design("antenna-7", box(*[(0.3, 0.9)] * 7), antenna, 0.08900875, 80),
    Design("ladder-5", box(*[(0.6, 3)] * 5), ladder, 1.403247, 70),
    Design("lamps-9", box(*LAMPS), lamps, 2.363591, 80),
    Design("cascade-8", box(*[(50, 8000)] * 3, *[(20, 600)] * 5), cascade, 3502.1, 90),
    Design("crescent-3", box((-2, 40), (-5, 40), (-1, 40)), crescent, 1300.121, 50),
    Design("islands-3", box(*[(0, 4)] * 3), islands, 2.051333, 60),
    Design("powers-3", box(*[(0.1, 6)] * 3), posynomials(3, 4, 1), 1.274938, 50),
    Design("powers-6", box(*[(0.2, 8)] * 6), posynomials(6, 7, 2, ratio=False), 1.291788, 70),
    Design("powers-10", box(*[(0.2, 5)] * 10), posynomials(10, 12, 3), 1.338706, 90),
    Design("quartics-5", box(*[(-10, 10)] * 5), polynomials(5, 4, 4, degree=6), 69.85457, 70),
    Design("squares-9", box(*[(-10, 10)] * 9), polynomials(9, 7, 5, degree=2), 110.0335, 90),
    Design("worst-bowl-6", box(*[(-2, 2)] * 6), quadratics(6, 5, 0, 6), 0.5645526, 70),
    Design("dense-30", box(*[(-1, 1)] * 30), quadratics(30, 1, 4, 7), 0.4173991, 150),
    Design("leaks-5", box(*[(0, 1)] * 5), exponentials(5, 8, 8), 2.648331, 60),
    Design("vertex-12", box(*[(0, 1)] * 12), vertex(12, 9), -7.496949, 70),
]
PROBLEMS += [remeshed(PROBLEMS[index]) for index in (0, 1, 4, 7, 10, 19)]

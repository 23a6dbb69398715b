"""Well-known test problems for limits.py, on which the search was not tuned. Use them to report, never to decide.

The names with a g are those of the CEC 2006 suite. `python optima.py published.py` finds each optimum again.
"""

import numpy as np
from problems import box
from structures import Design


def spring(x):
    wire, coil, turns = x
    shear = (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4)) + 1 / (5108 * wire**2)
    limits = [1 - coil**3 * turns / (71785 * wire**4), shear - 1, 1 - 140.45 * wire / (coil**2 * turns)]
    return [(turns + 2) * coil * wire**2], [*limits, (wire + coil) / 1.5 - 1]


def welded_beam(x):
    weld, length, height, width = x
    radius = np.hypot(length, weld + height) / 2
    polar = 2 * np.sqrt(2) * weld * length * (length**2 / 12 + (weld + height) ** 2 / 4)
    direct, twisting = 6000 / (np.sqrt(2) * weld * length), 6000 * (14 + length / 2) * radius / polar
    shear = np.sqrt(direct**2 + direct * twisting * length / radius + twisting**2)
    buckling = 4.013 * 30e6 * height * width**3 / (6 * 196) * (1 - height / 28 * np.sqrt(30 / 48))
    limits = [shear - 13600, 504000 / (width * height**2) - 30000, weld - width, 2.1952 / (height**3 * width) - 0.25]
    return [1.10471 * weld**2 * length + 0.04811 * height * width * (14 + length)], [*limits, 6000 - buckling]


def pressure_vessel(x):
    shell, head, radius, length = x
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2 + shell**2 * (3.1661 * length + 19.84 * radius)
    volume = np.pi * radius**2 * (length + 4 / 3 * radius)
    return [cost], [0.0193 * radius - shell, 0.00954 * radius - head, 1296000 - volume]


def three_bar(x):
    a, b = x
    stiffness = np.sqrt(2) * a**2 + 2 * a * b
    stresses = [(np.sqrt(2) * a + b) / stiffness, b / stiffness, 1 / (a + np.sqrt(2) * b)]
    return [100 * (2 * np.sqrt(2) * a + b)], 2 * np.array(stresses) - 2


def compressor(x):
    a, b, c, d = x
    cost = 8.61e5 * a**0.5 * b * c ** (-2 / 3) * d**-0.5 + 3.69e4 * c + (7.72e8 * b**0.219 - 765.43e6) / a
    return [cost], [(d + 1) / b**2 - 1]


def cantilever(x):
    return [0.0624 * x.sum()], [np.array([61, 37, 19, 7, 1]) @ x**-3.0 - 1]


def g01(x):
    pairs = [(0, 1), (0, 2), (1, 2)]
    limits = [2 * x[i] + 2 * x[j] + x[9 + i] + x[9 + j] - 10 for i, j in pairs]
    limits += [*(x[9:12] - 8 * x[:3]), *(x[9:12] - 2 * x[3:9:2] - x[4:9:2])]
    return [5 * x[:4] @ (1 - x[:4]) - x[4:].sum()], limits


def g04(x):
    a, b, c, d, e = x
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    cost = 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141
    return [cost], [u - 92, -u, v - 110, 90 - v, w - 25, 20 - w]


def g06(x):
    a, b = x
    return [(a - 10) ** 3 + (b - 20) ** 3], [100 - (a - 5) ** 2 - (b - 5) ** 2, (a - 6) ** 2 + (b - 5) ** 2 - 82.81]


def g07(x):
    a, b, c, d, e, f, g, h, i, j = x
    rest = np.array([1, 4, 1, 2, 5, 7, 2, 1]) @ (x[2:] - [10, 5, 3, 1, 0, 11, 10, 7]) ** 2
    return [a**2 + b**2 + a * b - 14 * a - 16 * b + rest + 45], [
        4 * a + 5 * b - 3 * g + 9 * h - 105,
        10 * a - 8 * b - 17 * g + 2 * h,
        -8 * a + 2 * b + 5 * i - 2 * j - 12,
        3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c**2 - 7 * d - 120,
        5 * a**2 + 8 * b + (c - 6) ** 2 - 2 * d - 40,
        a**2 + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f,
        0.5 * (a - 8) ** 2 + 2 * (b - 4) ** 2 + 3 * e**2 - f - 30,
        -3 * a + 6 * b + 12 * (i - 8) ** 2 - 7 * j,
    ]


def g09(x):
    a, b, c, d, e, f, g = x
    cost = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6 + 7 * f**2 + g**4
    return [cost - 4 * f * g - 10 * f - 8 * g], [
        2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
        7 * a + 3 * b + 10 * c**2 + d - e - 282,
        23 * a + b**2 + 6 * f**2 - 8 * g - 196,
        4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
    ]


def g10(x):
    a, b, c, d, e, f, g, h = x
    balances = [0.0025 * (d + f) - 1, 0.0025 * (e + g - d) - 1, 0.01 * (h - e) - 1]
    areas = [100 * a - a * f + 833.33252 * d - 83333.333, b * (d - g) + 1250 * (e - d), c * (e - h) - 2500 * e + 1.25e6]
    return [a + b + c], balances + areas


def g24(x):
    a, b = x
    return [-a - b], [b - np.polyval([2, -8, 8, 0, 2], a), b - np.polyval([4, -32, 88, -96, 36], a)]


def rosen_suzuki(x):
    """In its minimax form."""
    cost = [1, 1, 2, 1] @ x**2 + [-5, -5, -21, 7] @ x
    squares, slopes = [[1, 1, 1, 1], [1, 2, 1, 2], [2, 1, 1, 0]], [[1, -1, 1, -1], [-1, 0, 0, -1], [2, -1, 0, -1]]
    return cost + 10 * np.r_[0, squares @ x**2 + slopes @ x - [8, 10, 5]], []


def charalambous_bandler(x):
    a, b = x
    return [a**2 + b**4, (2 - a) ** 2 + (2 - b) ** 2, 2 * np.exp(b - a)], []


def brown_dennis(x):
    """In its minimax form."""
    t = np.arange(1, 21) / 5
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2, []


PROBLEMS = [
    Design("spring-3", box((0.05, 2), (0.25, 1.3), (2, 15)), spring, 0.01266524, 60),
    Design("welded-beam-4", box((0.125, 2), (0.1, 10), (0.1, 10), (0.1, 2)), welded_beam, 1.724852, 60),
    Design("pressure-vessel-4", box((0.0625, 6), (0.0625, 6), (10, 200), (10, 200)), pressure_vessel, 5885.333, 60),
    Design("three-bar-2", box((0.01, 1), (0.01, 1)), three_bar, 263.8958, 40),
    Design("compressor-4", box((20, 50), (1, 10), (20, 50), (0.1, 60)), compressor, 2964895, 60),
    Design("cantilever-5", box(*[(1, 30)] * 5), cantilever, 1.339956, 60),
    Design("g01-13", box(*[(0, 1)] * 9, *[(0, 100)] * 3, (0, 1)), g01, -15, 90),
    Design("g04-5", box((78, 102), (33, 45), *[(27, 45)] * 3), g04, -30665.54, 50),
    Design("g06-2", box((13, 100), (0, 100)), g06, -6961.81, 40),
    Design("g07-10", box(*[(-10, 10)] * 10), g07, 24.30621, 100),
    Design("g09-7", box(*[(-10, 10)] * 7), g09, 680.6301, 90),
    Design("g10-8", box((100, 1e4), (1e3, 1e4), (1e3, 1e4), *[(10, 1e3)] * 5), g10, 7049.248, 90),
    Design("g24-2", box((0, 3), (0, 4)), g24, -5.508013, 40),
    Design("rosen-suzuki-4", box(*[(-3, 4)] * 4), rosen_suzuki, -44, 60),
    Design("charalambous-bandler-2", box(*[(-2, 4)] * 2), charalambous_bandler, 1.952224, 40),
    Design("brown-dennis-4", box((-25, 25), (-5, 25), (-5, 5), (-5, 5)), brown_dennis, 115.7064, 60),
]

"""Calibration problems for fits.py, with the models of NIST's Statistical Reference Datasets for nonlinear regression.

Each has about the published constants, abscissae and noise, but the measurements are drawn anew. The bounds are drawn
too, so that the answer lies neither in the middle nor where an author would put it.
"""

import zlib

import numpy as np
from curves import Fit


def nist(name, formula, constants, x, sd, narrow=None):
    """A bound is 1.3 to 4 times off, or up to the amount that `narrow` gives by index, as for the place of a peak."""
    rng, true = np.random.default_rng(zlib.crc32(name.encode())), np.array(constants, dtype=float)
    parameters = {}
    for index, value in enumerate(true):
        low, high = sorted(value * np.exp(rng.uniform(np.log(1.3), np.log(4), 2) * [-1, 1]))
        if index in (narrow or {}):
            low, high = value + narrow[index] * rng.uniform(0.2, 1, 2) * [-1, 1]
        parameters[f"b{index}"] = {"min": float(f"{low:.4g}"), "max": float(f"{high:.4g}")}
    measured = formula(x, *true) + sd * rng.normal(size=len(x))
    return Fit(f"{name}-{len(true)}", parameters, lambda b: formula(x, *b), measured, sd, true, 40 + 8 * len(true))


def decays(x, a, p, b, q, c, r):
    return a * np.exp(-p * x) + b * np.exp(-q * x) + c * np.exp(-r * x)


def peaks(x, a, rate, b, first, wide, c, second, narrow):
    return (
        a * np.exp(-rate * x) + b * np.exp(-(((x - first) / wide) ** 2)) + c * np.exp(-(((x - second) / narrow) ** 2))
    )


def rational(x, *b):
    above = len(b) // 2 + 1
    return np.polyval(b[:above][::-1], x) / np.polyval([1, *b[above:]][::-1], x)


def cycles(x, level, a, b, period, c, d, other, e, f):
    waves = ((12, a, b), (period, c, d), (other, e, f))
    return level + sum(p * np.cos(2 * np.pi * x / t) + q * np.sin(2 * np.pi * x / t) for t, p, q in waves)


span = np.linspace
PROBLEMS = [
    nist("misra1a", lambda x, a, b: a * (1 - np.exp(-b * x)), [238.9, 5.5e-4], span(77, 760, 14), 0.1),
    nist("boxbod", lambda x, a, b: a * (1 - np.exp(-b * x)), [213.8, 0.547], np.array([1, 2, 3, 5, 7, 10]), 17),
    nist("danwood", lambda x, a, b: a * x**b, [0.769, 3.86], span(1.31, 1.68, 6), 0.033),
    nist("chwirut", lambda x, a, b, c: np.exp(-a * x) / (b + c * x), [0.167, 5.17e-3, 0.0122], span(0.5, 6, 54), 3.2),
    nist("rat42", lambda x, a, b, c: a / (1 + np.exp(b - c * x)), [72.5, 2.62, 0.0674], span(9, 79, 9), 1.16),
    nist(
        "eckerle4",
        lambda x, a, b, c: a / b * np.exp(-0.5 * ((x - c) / b) ** 2),
        [1.55, 4.09, 451.5],
        span(420, 480, 35),
        0.0068,
        {2: 40},
    ),
    nist(
        "mgh10",
        lambda x, a, b, c: a * np.exp(b / (x + c)),
        [5.61e-3, 6181, 345.2],
        span(50, 125, 16),
        2.6,
        {1: 600, 2: 40},
    ),
    nist(
        "rat43",
        lambda x, a, b, c, d: a / (1 + np.exp(b - c * x)) ** (1 / d),
        [699.6, 5.28, 0.76, 1.28],
        span(1, 15, 15),
        28,
    ),
    nist(
        "mgh09",
        lambda x, a, b, c, d: a * (x**2 + b * x) / (x**2 + c * x + d),
        [0.193, 0.191, 0.123, 0.136],
        np.geomspace(0.0625, 4, 11),
        0.0066,
    ),
    nist(
        "mgh17",
        lambda x, a, b, c, p, q: a + b * np.exp(-p * x) + c * np.exp(-q * x),
        [0.375, 1.94, -1.46, 0.0129, 0.0221],
        span(0, 320, 33),
        0.0014,
    ),
    nist("kirby2", rational, [1.67, -0.139, 2.6e-3, -1.72e-3, 2.17e-5], span(10, 371, 151), 0.16),
    nist("lanczos", decays, [0.0868, 0.955, 0.844, 2.95, 1.58, 4.99], span(0, 1.15, 24), 1e-3),
    nist(
        "thurber",
        rational,
        [1288, 1491, 583, 75.4, 0.966, 0.398, 0.0497],
        span(-3.07, 2.2, 37),
        13.7,
        {4: 0.2, 5: 0.08, 6: 0.02},
    ),
    nist("gauss1", peaks, [98.8, 0.0105, 100.5, 67.5, 23.1, 72, 179, 18.4], span(1, 250, 250), 2.3, {3: 40, 6: 40}),
    nist(
        "enso", cycles, [10.5, 3.08, 0.533, 44.3, -1.62, 0.526, 26.9, 0.212, 1.5], span(1, 168, 168), 2.2, {3: 10, 6: 6}
    ),
]

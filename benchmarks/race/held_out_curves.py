"""Calibration problems for fits.py by which no choice of method was made: textbook laws from several fields.

The bounds and the noise are drawn as in nist_curves.py.
"""

import numpy as np
from nist_curves import nist, span
from scipy.integrate import odeint
from scipy.special import exp1, lambertw


def diode(v, light, saturation, series, shunt, thermal):
    """The current of a solar cell, by the single-diode model."""
    total = series + shunt
    exponent = shunt * (series * (light + saturation) + v) / (thermal * total)
    w = lambertw(series * shunt * saturation / (thermal * total) * np.exp(exponent)).real
    return (shunt * (light + saturation) - v) / total - thermal / series * w


def predators(t, birth, hunting, death, feeding):
    def rates(y, _):
        return [y[0] * (birth - hunting * y[1]), y[1] * (feeding * y[0] - death)]

    return odeint(rates, [30, 4], t[: len(t) // 2], rtol=1e-10, atol=1e-10).T.ravel()


def tyre(slip, stiffness, shape, peak, curvature):
    x = stiffness * slip
    return peak * np.sin(shape * np.arctan(x - curvature * (x - np.arctan(x))))


def dose(t, absorption, first, fast, second, slow):
    return first * np.exp(-fast * t) + second * np.exp(-slow * t) - (first + second) * np.exp(-absorption * t)


def lines(x, floor, *each):
    return floor + sum(height / (1 + ((x - place) / width) ** 2) for height, place, width in np.reshape(each, (-1, 3)))


PROBLEMS = [
    nist("theis", lambda t, a, s: exp1(900 * s / (4 * a * t)) / a, [0.32, 1.8e-4], np.geomspace(0.1, 800, 30), 0.1),
    nist("michaelis", lambda s, v, m, i: v * s / (m + s + s * s / i), [12, 0.8, 9], np.geomspace(0.05, 50, 14), 0.15),
    nist(
        "genuchten",
        lambda h, dry, wet, a, n: dry + (wet - dry) * (1 + (a * h) ** n) ** (1 / n - 1),
        [0.06, 0.41, 0.075, 1.9],
        np.geomspace(1, 1e4, 20),
        0.004,
        {3: 0.7},
    ),
    nist(
        "carreau",
        lambda rate, zero, limit, time, n: np.log(limit + (zero - limit) * (1 + (time * rate) ** 2) ** ((n - 1) / 2)),
        [0.056, 0.0035, 3.3, 0.36],
        np.geomspace(0.01, 1e4, 25),
        0.02,
        {3: 0.3},
    ),
    nist("tyre", tyre, [10, 1.9, 1, 0.6], span(0.01, 1, 40), 0.01, {1: 0.6, 3: 0.4}),
    nist("predators", predators, [0.55, 0.028, 0.8, 0.024], np.tile(span(0, 20, 21), 2), 3),
    nist("dose", dose, [4, 9, 0.7, 3, 0.07], np.geomspace(0.1, 48, 20), 0.08),
    nist("diode", diode, [0.76, 3.2e-7, 0.036, 54, 0.039], span(-0.2, 0.59, 26), 0.001, {0: 0.2, 4: 0.004}),
    nist("lines", lines, [0.2, 1, 3, 0.5, 0.6, 4.6, 0.4, 0.8, 7, 0.7], span(0, 10, 120), 0.015, {2: 1, 5: 1, 8: 1.5}),
]
